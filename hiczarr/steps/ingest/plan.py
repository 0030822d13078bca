"""Which cells the files make, and which of those the store has already."""

import logging
import os
from collections import Counter
from collections.abc import Container, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

from hiczarr.dataset.batches import batch_cells
from hiczarr.dataset.names import cell_name, require_few
from hiczarr.errors import InputError
from hiczarr.formats.assemblies import split_name
from hiczarr.formats.contacts.layouts import LAYOUTS
from hiczarr.formats.contacts.options import Target
from hiczarr.formats.contacts.paths import split_chromosome, split_piece, stem
from hiczarr.formats.contacts.rows import Source
from hiczarr.formats.contacts.text import LookupSource
from hiczarr.schema.ingest import Barcodes, IngestParameters, NameFrom, Sources
from hiczarr.schema.store import Run
from hiczarr.steps.ingest import filters
from hiczarr.steps.ingest.survey import BadFile, Surveyed
from hiczarr.store.store import Store
from hiczarr.text import counted, listed

logger = logging.getLogger(__name__)

Origin = tuple[tuple[str, str], ...]
"""The checksum and the reading of each file behind a cell, without the store's row filters."""


@dataclass(frozen=True)
class Unit:
    """What one task reads from start to end: a cell, or a library of many."""

    name: str
    sources: tuple[Source, ...]
    files: tuple[Surveyed, ...]
    readings: tuple[str, ...]
    """In words, how each source is read and filtered."""
    known: frozenset[str] = frozenset()
    """A library's cells that an earlier ingest stored."""

    @property
    def barcoded(self) -> bool:
        return self.sources[0].barcoded

    @property
    def shown(self) -> str:
        return self.sources[0].shown

    def prefix(self, library: str | None) -> str | None:
        """What stands before a library's barcodes, given `--library`."""
        return library if self.sources[0].named or library is not None else self.name

    @cached_property
    def origin(self) -> Origin:
        pairs = zip(self.files, self.readings, strict=True)
        return tuple((file.sha256, filters.without_filters(reading)) for file, reading in pairs)


@dataclass
class Holdings:
    """Where each of a store's present cells came from, and where it is."""

    origins: dict[str, Origin] = field(default_factory=dict)
    rows: dict[str, tuple[Run, int]] = field(default_factory=dict)
    libraries: set[tuple[str, Origin, str]] = field(default_factory=set)
    """The name, origin and selection of each barcoded file."""
    replaced: set[tuple[str, Origin]] = field(default_factory=set)
    """The cells that a later ingest replaced, with the files that they first came from."""

    @classmethod
    def of(cls, store: Store | None) -> Self:
        held = cls()
        for run in store.runs("ingest") if store else ():
            assert store
            data = store.read(run)
            sources, names = data.document(Sources), batch_cells(data).names
            plain = {reading: filters.without_filters(reading) for reading in set(sources.readings)}
            files = [
                (sha, plain[r]) for sha, r in zip(sources.sha256, sources.readings, strict=True)
            ]
            origins = [tuple(files[index] for index in indexes) for indexes in sources.of_cell]
            replaced = {held.origins[name] for name in names if name in held.origins}
            held.libraries = {entry for entry in held.libraries if entry[1] not in replaced}
            held.replaced |= {(name, held.origins[name]) for name in names if name in held.origins}
            held.origins.update(zip(names, origins, strict=True))
            held.rows.update((name, (run, row)) for row, name in enumerate(names))
            if data.has(Barcodes.key):
                of_file = {i[0]: origin for i, origin in zip(sources.of_cell, origins, strict=True)}
                for library in data.document(Barcodes).libraries:
                    origin = of_file.get(library.file, (files[library.file],))
                    held.libraries.add((library.name, origin, library.selection))
        return held

    @cached_property
    def by_origin(self) -> dict[Origin, list[str]]:
        found: dict[Origin, list[str]] = {}
        for name, origin in self.origins.items():
            found.setdefault(origin, []).append(name)
        return found

    def has(self, name: str, origin: Origin, shown: str, *, replace: bool) -> bool:
        """Whether this very cell is stored. Another of its name is refused, unless to `replace`."""
        stored = self.origins.get(name)
        if stored is None or stored == origin or replace:
            return stored == origin
        if [digest for digest, _ in stored] == [digest for digest, _ in origin]:
            then, now = next((a[1], b[1]) for a, b in zip(stored, origin, strict=True) if a != b)
            raise InputError(
                f"{shown} is in the store as the cell {name!r}, but was read as {then}, not as "
                f"{now}. To read it the new way, give --replace."
            )
        raise InputError(
            f"The store has a cell {name!r} from a different file than {shown}. If this file "
            "corrects it, give --replace. If it is another cell, give it a prefix with --library."
        )


def plan_units(
    files: list[Surveyed],
    bad: list[BadFile],
    parameters: IngestParameters,
    target: Target,
    stored: Container[str],
) -> list[Unit]:
    """One unit for each cell or library, in order of name. One with a bad file is left out."""
    grouped = _grouped(files, parameters, stored)
    if clash := _clash(grouped):
        name, one, two = clash
        raise InputError(
            f"{one.shown} and {two.shown} would both be named {name!r}. "
            f"{_clash_remedy(files, parameters, stored, one, two)}"
        )
    require_few(len(grouped), "Give the files in batches.")
    spoiled = {whole for file in bad for whole in _wholes(Path(file.shown))}
    units = []
    for name, parts in sorted(grouped.items()):
        pieces, sources, surveyed = zip(*sorted(parts, key=lambda part: part[0]), strict=True)
        if not (spoiled and pieces[0] and spoiled & set(_wholes(Path(sources[0].shown)))):
            units.append(Unit(name, sources, surveyed, tuple(_reading(s, target) for s in sources)))
    if joined := [u for u in units if len(u.sources) > 1 and u.sources[0].format != "triples"]:
        logger.info(
            "Joined the pieces of %s by their names, such as %s.",
            counted(len(joined), "cell or library", "cells or libraries"),
            listed((source.path.name for source in joined[0].sources), 3),
        )
    return units


def new_units(
    units: list[Unit], held: Holdings, selection: str, parameters: IngestParameters
) -> list[Unit]:
    """The units that would add something."""
    new, copies, given = [], [], {unit.name: unit for unit in units}
    libraries = {origin: name for name, origin, _ in sorted(held.libraries)}
    for unit in units:
        origin, twin = unit.origin, None
        if unit.barcoded:
            if (unit.name, origin, selection) in held.libraries:
                continue
            new.append(replace(unit, known=frozenset(held.by_origin.get(origin, ()))))
            twin = libraries.get(origin)
        elif (unit.name, origin) in held.replaced and not parameters.replace:
            continue  # A folder that is ingested again still holds the file that was corrected.
        elif not held.has(unit.name, origin, unit.shown, replace=parameters.replace):
            new.append(unit)
            if unit.sources[0].member is None and unit.sources[0].format != "empty":
                twin = held.by_origin.get(origin, [None])[0]
        if twin in (None, unit.name) or parameters.allow_copies:
            continue
        if twin in given and given[twin].origin == origin:
            raise copies_refusal([(given[twin].shown, unit.shown)])
        copies.append(f"{unit.name!r} of {twin!r}")
    if copies:
        logger.warning(
            "Some files are copies of ones in the store, and their cells will count twice: %s.",
            listed(copies),
        )
    return new


def copies_refusal(pairs: list[tuple[str, str]]) -> InputError:
    named = "; ".join(f"{one} and {two}" for one, two in pairs[:20])
    more = f"; and {len(pairs) - 20:,} more pairs" * (len(pairs) > 20)
    return InputError(
        f"These files hold the same contacts, which would count twice: {named}{more}. Leave out "
        "one of each pair or, if they are meant to be separate cells, give --allow-copies."
    )


def readings(units: list[Unit]) -> Counter[str]:
    """How many files are read in each way."""
    return Counter(
        {id(f): s.reading for u in units for f, s in zip(u.files, u.sources, strict=True)}.values()
    )


def _reading(source: Source, target: Target) -> str:
    words = source.reading + f", triangles {target.triangles}" * (target.triangles != "auto")
    words += filters.in_words(target.filters, source)
    if isinstance(source, LookupSource) and source.table.checksum:
        table = "fends" if source.numbered != "bin" else "bins"
        words += f", {table} {source.table.checksum.sha256[:16]}"
    return words


Grouped = dict[str, list[tuple[str, Source, Surveyed]]]
"""By name, each source with the piece of the cell that it holds; empty if it holds all."""


def _grouped(
    files: list[Surveyed], parameters: IngestParameters, stored: Container[str]
) -> Grouped:
    by_chromosome = parameters.format == "triples" or any(
        file.sources[0].format == "triples" for file in files
    )
    grouped: Grouped = {}
    pieces: dict[tuple[str, Path, bool], list[str]] = {}
    for file in files:
        for source in file.sources:
            name, part = _name(file, source, parameters, by_chromosome)
            grouped.setdefault(name, []).append((part, source, file))
            split = split_piece(name, library=source.barcoded)
            if split and not (part or file.input.name or source.member):
                pieces.setdefault((split[0], file.input.path.parent, source.barcoded), []).append(
                    name
                )
    for (whole, _, _), names in pieces.items():
        apart = any(name in stored or len(grouped.get(name, ())) != 1 for name in names)
        if len(names) > 1 and not apart and whole not in grouped:
            grouped[whole] = [(name, *grouped.pop(name)[0][1:]) for name in names]
    return grouped


def _wholes(path: Path) -> Iterator[tuple[Path, str]]:
    """The cells that a file may be a piece of."""
    for split in (split_chromosome(path.name), split_piece(stem(path.name))):
        if split:
            yield path.parent, split[0]


def _clash(grouped: Grouped) -> tuple[str, Source, Source] | None:
    for name, parts in grouped.items():
        seen: dict[str, Source] = {}
        for part, source, _ in parts if len(parts) > 1 else ():
            if seen and (part in seen or "" in (part, *seen)):
                return name, seen.get(part) or next(iter(seen.values())), source
            seen[part] = source
    return None


def _clash_remedy(
    files: list[Surveyed],
    parameters: IngestParameters,
    stored: Container[str],
    one: Source,
    two: Source,
) -> str:
    choices: tuple[NameFrom, ...] = (
        ("folder", "both") if one.path.name == two.path.name else ("both",)
    )
    for choice in choices:
        if not _clash(_grouped(files, parameters.model_copy(update={"name_from": choice}), stored)):
            return f"If they are different cells, tell them apart with --name-from {choice}."
    if one.path.parent == two.path.parent and one.member is None:
        return "If they are one cell in two forms, give only one kind of file, with a glob."
    return "Name each in a --file-list, or ingest them one by one with --library."


def _name(
    file: Surveyed, source: Source, parameters: IngestParameters, by_chromosome: bool
) -> tuple[str, str]:
    """The unit's name and, for a file of one chromosome, that chromosome."""
    path, part = file.input.path, ""
    name, split = stem(path.name), split_chromosome(path.name) if by_chromosome else None
    if split and source.format in ("triples", "empty"):
        name, part = split[0], split_name(split[1])[1]
    layout = LAYOUTS.get("adj" if name == "adj" else source.format)
    name_from = parameters.name_from or (layout.name_from if layout else "file")
    if name_from == "both" and parameters.library and not parameters.name_from:
        name_from = "file"  # The folder would only stand for the library.
    if name_from != "file":
        folder = Path(os.path.normpath(path.parent))
        folder = folder.parent if folder.name == "aligned" else folder  # Juicer's, in every sample.
        name = folder.name if name_from == "folder" else f"{folder.name}_{name}"
    name = file.input.name or name
    if source.barcoded:
        return cell_name(None, parameters.library or name, source.shown), part
    if source.member is not None:
        prefixed = file.input.name or parameters.name_from
        name = f"{name}_{source.member}" if prefixed else source.member
    return cell_name(parameters.library, name, source.shown), part
