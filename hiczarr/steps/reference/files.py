"""The bulk files of a reference: their types, their genome and their values."""

from __future__ import annotations

import hashlib
import logging
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from hiczarr.errors import InputError
from hiczarr.formats import tracks
from hiczarr.formats.assemblies import ASSEMBLIES, declared_genome, disagreement
from hiczarr.formats.cell_table import composed
from hiczarr.formats.contacts.bulk import BulkMap
from hiczarr.formats.contacts.paths import find_inputs, stem
from hiczarr.formats.tables import Row, frame_rows, read_rows
from hiczarr.genome import Chromosome, Genome
from hiczarr.schema.classify import MAX_CLASSES, UNKNOWN
from hiczarr.schema.store import digest_of
from hiczarr.text import folded, listed

if TYPE_CHECKING:
    from pandas import DataFrame

logger = logging.getLogger(__name__)

_TRACK_SUFFIX = re.compile(
    r"(\.(bedgraph|bdg|bg|bed|bw|bigwig|bb|bigbed|((cis|trans)\.)?vecs))+$", re.I
)
_OPTIONS = {"--genome", "--resolution", "--format", "--input-resolution"}
_CHROMOSOME_SUFFIX = re.compile(r"[_.]chr(\d+|[XYM])$")
_TYPE_HEADING = re.compile(r"(cell[ _.-]?)?(type|label|line)s?|tissue|class", re.I)


@dataclass(frozen=True)
class Values:
    """What one file holds, for each chromosome of the model."""

    resolution: int
    """Of a map's bins here, or of a track's intervals in its file."""
    chromosomes: list[np.ndarray]
    """A track's mean in each of the model's bins, or a map's upper triangle."""


@dataclass(frozen=True)
class Input:
    path: Path
    shown: str
    type: str
    map: BulkMap | None = None
    """None for a track."""
    digest: str = ""
    status: tuple[int, int] = (0, 0)
    """The size and the time of change when the checksum was taken."""

    def opened(self, resolution: int, format: str | None, input_resolution: int | None) -> Self:
        named_track = _TRACK_SUFFIX.search(stem(self.path.name))
        if named_track or (not format and tracks.is_track(self.path)):
            return self
        with _explaining_options():
            return replace(self, map=BulkMap.open(self.path, resolution, format, input_resolution))

    @property
    def declared(self) -> Sequence[Chromosome]:
        return self.map.declared if self.map else tracks.declared_lengths(self.path)

    def checksummed(self) -> Self:
        status = self._status()
        with self.path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        return replace(self, digest=digest, status=status)

    def read(self, genome: Genome, chosen: Genome, resolution: int) -> Values:
        """Memory follows the bins, however many contacts a map has."""
        rows = [genome.chromosomes.index(chromosome) for chromosome in chosen.chromosomes]
        if self.map:
            with _explaining_options():
                values = Values(self.map.resolution, _cis_maps(self.map, genome, rows))
        else:
            track = tracks.read_track(self.path, genome)
            means = np.split(track.binned(resolution), genome.offsets(resolution)[1:-1])
            values = Values(track.resolution, [means[row] for row in rows])
        if self._status() != self.status:
            raise InputError(f"{self.shown} changed while it was read. Run the command again.")
        return values

    def _status(self) -> tuple[int, int]:
        status = self.path.stat()
        return status.st_size, status.st_mtime_ns


def find_files(
    given: Sequence[str],
    side_files: Sequence[Path],
    scratch: Path,
    resolution: int,
    labels: str | os.PathLike[str] | DataFrame | None,
) -> list[Input]:
    """The files that the arguments name, each with its type."""
    if not given:
        raise InputError("Name the bulk maps or compartment tracks of at least two types.")
    found = find_inputs(given, None, side_files, scratch, resolution).contacts
    files = [Input(file.path, file.shown, type_of(file.path.name)) for file in found]
    if isinstance(labels, str | os.PathLike):
        files = _labelled(files, read_rows(Path(labels).expanduser()), os.fspath(labels))
    elif labels is not None:
        files = _labelled(files, frame_rows(labels), "The table of labels")
    files = _spelled_alike(files)
    types = sorted({file.type for file in files})
    if len(types) < 2:
        raise InputError(
            f"A reference needs at least two types, and there is only {types[0]}. Add files of "
            "other types; if these files differ in type, say so with --labels."
        )
    if len(types) > MAX_CLASSES:
        raise InputError(
            f"These files have {len(types):,} types, and a model has at most {MAX_CLASSES}. Give "
            "replicates one type with --labels."
        )
    if UNKNOWN in map(str.lower, types):
        raise InputError(
            f"No type can be called {UNKNOWN!r}, since that marks a cell with no type. Give it "
            "another name with --labels."
        )
    return files


def common_genome(stated: Genome | None, files: Sequence[Input]) -> Genome:
    """The genome that was named, or else that of the first header. Every header must agree."""
    headers = [(file.shown, declared) for file in files if (declared := file.declared)]
    if stated is None and not headers:
        raise InputError(
            f"{files[0].shown} does not say which genome it is for. Give --genome: a file of "
            f"chromosome sizes, or one of {', '.join(ASSEMBLIES)}."
        )
    genome = stated or declared_genome(headers[0][1], headers[0][0])
    for shown, declared in headers:
        if problem := disagreement(genome, declared):
            raise InputError(
                f"{shown} is for another assembly than {genome.name}: in its header {problem}. "
                "A reference has one assembly. Correct --genome, or drop the file."
            )
    return genome


def digest(genome: Genome) -> str:
    return digest_of(asdict(genome)["chromosomes"])


def type_of(name: str) -> str:
    """A file's name, less its suffixes. The files of one map's chromosomes share a type."""
    return composed(_CHROMOSOME_SUFFIX.sub("", _TRACK_SUFFIX.sub("", stem(name))) or name)


@contextmanager
def _explaining_options() -> Iterator[None]:
    """The readers of contacts offer options that only `ingest` has."""
    try:
        yield
    except InputError as error:
        if not (others := sorted({*re.findall(r"(?<!\S)--[a-z-]+", str(error))} - _OPTIONS)):
            raise
        raise InputError(
            f"{error} Only `hiczarr ingest` has {listed(others)}: ingest the file into a store of "
            "its own, and give `reference` the map that `hiczarr export --to cool` then writes."
        ) from None


def _spelled_alike(files: list[Input]) -> list[Input]:
    """Types that differ only in case or spacing are one, under their commonest spelling."""
    spellings: dict[str, str] = {}
    for name, _ in Counter(sorted(file.type for file in files)).most_common():
        if spellings.setdefault(folded(name), name) != name:
            logger.warning("The type %r is taken to be %r.", name, spellings[folded(name)])
    return [replace(file, type=spellings[folded(file.type)]) for file in files]


def _labelled(files: list[Input], rows: list[Row], source: str) -> list[Input]:
    """A row names a file by its path, the end of its path, or its name without suffixes."""

    def named(text: str) -> list[int]:
        parts = Path(composed(text).replace("\\", "/")).parts
        by_path = [
            number
            for number, file in enumerate(files)
            if text == file.shown or Path(composed(str(file.path))).parts[-len(parts) :] == parts
        ]
        name = parts[-1] if parts else ""
        by_name = (
            i for i, file in enumerate(files) if name in (file.type, composed(file.path.name))
        )
        return by_path or list(by_name)

    width = max((len(row.fields) for row in rows), default=0)
    table = [row.fields + [""] * (width - len(row.fields)) for row in rows]
    matches = [[named(fields[column]) for fields in table] for column in range(width)]
    if not any(map(any, matches)) or width < 2:
        raise InputError(
            f"{source} gives no file a type. It needs two columns: a file's name, such as "
            f"{files[0].path.name}, and its type."
        )
    first = min(row for column in matches for row, found in enumerate(column) if found)
    headed = [i for row in table[:first] for i, x in enumerate(row) if _TYPE_HEADING.fullmatch(x)]
    key = max(range(width), key=lambda i: (len({*chain(*matches[i])}), i not in headed))
    others = [i for i in (*headed, *range(key, width), *range(key)) if i != key]
    column = next((i for i in others if any(fields[i] for fields in table[first:])), others[0])
    types: dict[int, str] = {}
    for row, fields, found in zip(rows, table, matches[key], strict=True):
        for number in found if fields[column] else ():
            if types.setdefault(number, fields[column]) != fields[column]:
                raise InputError(
                    f"{source}, line {row.line}: {files[number].shown} is both {types[number]!r} "
                    f"and {fields[column]!r}. Give each file one row, with its folder if need be."
                )
    if missing := [file.shown for number, file in enumerate(files) if number not in types]:
        raise InputError(f"{source} has no type for {listed(missing)}. Add a row for each.")
    return [replace(file, type=types[number]) for number, file in enumerate(files)]


def _cis_maps(source: BulkMap, genome: Genome, rows: list[int]) -> list[np.ndarray]:
    offsets = np.array(genome.offsets(source.resolution))
    sizes = np.diff(offsets)
    areas = np.square(sizes) * np.isin(np.arange(len(sizes)), rows)
    firsts, totals = np.cumsum(areas) - areas, np.zeros(areas.sum())
    chromosome = np.repeat(np.arange(len(sizes)), sizes)
    within = np.arange(offsets[-1]) - offsets[chromosome]
    row_starts = firsts[chromosome] + within * sizes[chromosome] - offsets[chromosome]
    ends = np.where(areas > 0, offsets[1:], 0)[chromosome]
    for bin1, bin2, value in source.blocks(genome):
        cis = bin2 < ends[bin1]
        np.add.at(totals, row_starts[bin1[cis]] + bin2[cis], value[cis])
    return [totals[firsts[row] :][: areas[row]].reshape(sizes[row], -1) for row in rows]
