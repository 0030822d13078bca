"""Contacts in Parquet, with columns found by name."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from hiczarr.errors import InputError
from hiczarr.formats.contacts import rows as field
from hiczarr.formats.contacts.layouts import roles_of
from hiczarr.formats.contacts.options import ENDS, ReadOptions, holds_names
from hiczarr.formats.contacts.rows import BLOCK_ROWS, ROLES, Rows, Source, whole_numbers
from hiczarr.formats.contacts.unread import require_barcodes_read, require_counts_read


@dataclass(frozen=True, kw_only=True)
class ParquetSource(Source):
    def rows(self) -> Iterator[Rows]:
        done = 0
        with _parquet(self.path, self.shown) as file:
            pairs = zip(file.schema_arrow.names, self.columns, strict=True)
            used = {name: ROLES.index(role) for name, role in pairs if role != "."}
            for batch in file.iter_batches(BLOCK_ROWS, columns=list(used), use_threads=False):
                yield self._block(batch, used, done)
                done += len(batch)

    def _block(self, batch: pa.RecordBatch, used: dict[str, int], done: int) -> Rows:
        values = Rows.numbered(done, len(batch), (), counted=False).values
        words: dict[int, list[str]] = {field.PAIR_TYPE: [], field.CELL: []}
        text: dict[int, pa.Array] = {}
        for name, index in used.items():
            column = batch[name]
            if column.null_count and index != field.CELL:
                row = pc.index(column.is_null(), True).as_py()
                raise InputError(f"{self.where(done + row + 1)}: {name} is empty.")
            if index > field.CELL:
                numbers = column.to_numpy(zero_copy_only=False)
                values[index] = whole_numbers(numbers, name, self, done + 1)
            elif index in text:
                parts = (part.cast(pa.string()) for part in (text[index], column))
                text[index] = pc.binary_join_element_wise(*parts, "-")
            else:
                text[index] = column
        for index, column in text.items():
            coded = column.dictionary_encode()
            words[index] = [word or "" for word in coded.dictionary.cast(pa.string()).to_pylist()]
            values[index] = coded.indices.cast(pa.int64()).fill_null(len(words[index])).to_numpy()
            words[index] += [""] * bool(column.null_count)
        values[field.CHROM2] += len(words[field.CHROM1])
        rows = Rows(
            values,
            words[field.CHROM1] + words[field.CHROM2],
            "count" in self.columns,
            words[field.PAIR_TYPE],
            words[field.CELL],
        )
        return rows.at_midpoints() if "end1" in self.columns else rows


def sources(path: Path, shown: str, options: ReadOptions) -> Iterator[Source]:
    with _parquet(path, shown) as file:
        names = tuple(file.schema_arrow.names)
        first = next(file.iter_batches(5, use_threads=False), None)
        columns = [map(str, column.to_pylist()) for column in first.columns] if first else []
    roles = options.mapped(names, len(names), shown) if options.columns else roles_of(names)
    if missing := ENDS - set(roles):
        raise InputError(
            f"{shown} has no column for {', '.join(sorted(missing))}; it has {', '.join(names)}. "
            "Name them with --columns chrom1=NAME,pos1=NAME,chrom2=NAME,pos2=NAME."
        )
    roles = options.with_barcode(roles, names, len(names), shown)
    if not options.columns:
        rows = list(map(list, zip(*columns, strict=True)))
        if options.barcode_column is None:
            require_barcodes_read(roles, rows, shown)
        require_counts_read(roles, names, rows, shown)
    yield ParquetSource(
        path=path,
        shown=shown,
        format="parquet",
        coordinates=options.positions(0, roles),
        columns=roles,
        named=holds_names(roles, names),
    )


@contextmanager
def _parquet(path: Path, shown: str) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(path, pre_buffer=False, buffer_size=2**20) as file:
            yield file
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{shown} cannot be read as Parquet: {error}") from None
