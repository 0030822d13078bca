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
from hiczarr.formats.contacts.columns import Sample, check_columns
from hiczarr.formats.contacts.layouts import LAYOUTS, kinds_of, roles_in
from hiczarr.formats.contacts.options import ENDS, ReadOptions, holds_names, part_of
from hiczarr.formats.contacts.rows import (
    BLOCK_ROWS,
    ROLES,
    CellReader,
    Columns,
    Part,
    Rows,
    Source,
    Words,
    fill_counts,
    whole_numbers,
)


@dataclass(frozen=True)
class _Block(Columns):
    batch: pa.RecordBatch
    names: list[str]

    def words(self, first: int, last: int, part: Part | None = None) -> Words:
        column = self.batch[self.names[first]]
        if first < last:
            parts = (self.batch[name].cast(pa.string()) for name in self.names[first : last + 1])
            column = pc.binary_join_element_wise(*parts, "-")
        coded = column.dictionary_encode()
        words = [word or "" for word in coded.dictionary.cast(pa.string()).to_pylist()] + [""]
        words = [part_of(word, part) for word in words] if part else words
        # A stored dictionary may hold words that no row of this block has.
        spelled = pa.array(words).dictionary_encode()
        codes = spelled.indices.take(coded.indices.cast(pa.int64()).fill_null(len(words) - 1))
        used = codes.dictionary_encode()
        return used.indices.cast(pa.int64()).to_numpy(), spelled.dictionary.take(
            used.dictionary
        ).to_pylist()


@dataclass(frozen=True, kw_only=True)
class ParquetSource(Source):
    def rows(self) -> Iterator[Rows]:
        done, cells, watched = 0, CellReader(self), {watch.column for watch in self.watched}
        with _parquet(self.path, self.shown) as file:
            names = file.schema_arrow.names
            used = [name for i, name in enumerate(names) if self.columns[i] != "." or i in watched]
            for batch in file.iter_batches(BLOCK_ROWS, columns=used, use_threads=False):
                block = _Block(batch, names)
                yield cells.read(self._rows(block, done), block)
                done += len(batch)
        self.verify()

    def _rows(self, block: _Block, done: int) -> Rows:
        rows = Rows.numbered(done, len(block.batch), (), counted="count" in self.columns)
        words: dict[int, list[str]] = {field.PAIR_TYPE: []}
        for number, (name, role) in enumerate(zip(block.names, self.columns, strict=True)):
            if role not in ROLES or role == "cell":
                continue
            index, column = ROLES.index(role), block.batch[name]
            if column.null_count and index < field.MAPQ1:
                row = pc.index(column.is_null(), True).as_py()
                raise InputError(f"{self.where(done + row + 1)}: {name} is empty.")
            if index < field.CELL:
                rows[index][:], words[index] = block.words(number, number)
            elif index >= field.MAPQ1:
                rows[index][:] = column.cast(pa.int64()).fill_null(-1)
            elif index == field.COUNT:
                fill_counts(rows, column.to_numpy(zero_copy_only=False), self)
            else:
                numbers = column.to_numpy(zero_copy_only=False)
                rows[index][:] = whole_numbers(numbers, name, self, done + 1)
        rows[field.CHROM2][:] += len(words[field.CHROM1])
        chromosomes = words[field.CHROM1] + words[field.CHROM2]
        rows = Rows(rows.values, chromosomes, rows.counted, words[field.PAIR_TYPE])
        return rows.at_midpoints(self) if "end1" in self.columns else rows


def parquet_sources(path: Path, shown: str, options: ReadOptions) -> Iterator[Source]:
    def first_rows(count: int) -> list[list[str]]:
        with _parquet(path, shown) as file:
            first = next(file.iter_batches(count, use_threads=False), None)
            columns = [map(str, column.to_pylist()) for column in first.columns] if first else []
        return list(map(list, zip(*columns, strict=True)))

    with _parquet(path, shown) as file:
        names, size = tuple(file.schema_arrow.names), file.metadata.num_rows
    kinds = options.mapped(names, len(names), shown) if options.columns else kinds_of(names)
    if missing := ENDS - set(kinds):
        raise InputError(
            f"{shown} has no column for {', '.join(sorted(missing))}; it has {', '.join(names)}. "
            "Name them with --columns chrom1=NAME,pos1=NAME,chrom2=NAME,pos2=NAME."
        )
    kinds = options.with_barcode(kinds, names, len(names), shown)
    roles = roles_in(kinds)
    source = ParquetSource(
        path=path,
        shown=shown,
        format="parquet",
        coordinates=options.positions(0, roles),
        columns=roles,
        named=holds_names(roles, names),
    )
    sample = Sample(names, kinds, first_rows(100), size <= 100, first_rows)
    yield check_columns(source, LAYOUTS["table"], sample, options, {})


@contextmanager
def _parquet(path: Path, shown: str) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(path, pre_buffer=False, buffer_size=2**20) as file:
            yield file
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{shown} cannot be read as Parquet: {error}") from None
