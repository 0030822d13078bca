"""Which cells the files make, and which of those the store has already."""

import logging
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

from hiczarr.dataset.names import cell_name, require_few
from hiczarr.errors import InputError
from hiczarr.formats.assemblies import split_name
from hiczarr.formats.contacts.layouts import LAYOUTS
from hiczarr.formats.contacts.paths import split_triples_name, stem
from hiczarr.formats.contacts.rows import Source
from hiczarr.schema.ingest import Barcodes, BatchCells, IngestParameters, Sources
from hiczarr.steps.ingest.survey import Surveyed
from hiczarr.store.store import Store
from hiczarr.text import listed

logger = logging.getLogger(__name__)

Origin = tuple[tuple[str, str], ...]
"""The checksum and the reading of each file behind a cell."""


@dataclass(frozen=True)
class Unit:
    """What one task reads from start to end: a cell, or a library of many."""

    name: str
    sources: tuple[Source, ...]
    files: tuple[Surveyed, ...]
    filters: str
    """In words, the options that drop its rows."""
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
        pairs = zip(self.files, self.sources, strict=True)
        return tuple((file.sha256, source.reading + self.filters) for file, source in pairs)


@dataclass
class Holdings:
    """Where each of a store's cells came from."""

    origins: dict[str, Origin] = field(default_factory=dict)
    libraries: set[tuple[str, Origin, str]] = field(default_factory=set)
    """The name, origin and selection of each barcoded file."""

    @classmethod
    def of(cls, store: Store | None) -> Self:
        held = cls()
        for run in store.runs("ingest") if store else ():
            assert store
            data = store.read(run)
            sources = data.document(Sources)
            files = list(zip(sources.sha256, sources.readings, strict=True))
            for name, own in zip(data.document(BatchCells).names, sources.of_cell, strict=True):
                held.origins[name] = tuple(files[index] for index in own)
            if data.has(Barcodes.key):
                found = data.document(Barcodes).libraries
                held.libraries |= {(x.name, (files[x.file],), x.selection) for x in found}
        return held

    def has(self, name: str, origin: Origin, shown: str) -> bool:
        """Whether this very cell is stored. Another under its name is refused."""
        stored = self.origins.get(name)
        if stored is None or stored == origin:
            return stored is not None
        if [digest for digest, _ in stored] == [digest for digest, _ in origin]:
            then, now = next((a[1], b[1]) for a, b in zip(stored, origin, strict=True) if a != b)
            raise InputError(
                f"{shown} is in the store as the cell {name!r}, but was read as {then}, not as "
                f"{now}. A cell never changes: repeat those options, or use a new store."
            )
        raise InputError(
            f"The store has a cell {name!r} from a different file than {shown}. A cell never "
            "changes: rename the file, or give these cells a prefix with --library."
        )


def plan_units(files: list[Surveyed], parameters: IngestParameters, filters: str) -> list[Unit]:
    """One unit for each cell or library, in order of name."""
    by_chromosome = parameters.format == "triples" or any(
        file.sources[0].format == "triples" for file in files
    )
    grouped: dict[str, dict[str, tuple[Source, Surveyed]]] = {}
    for file in files:
        for source in file.sources:
            name, part = _name(file, source, parameters, by_chromosome)
            parts = grouped.setdefault(name, {})
            if parts and (part in parts or "" in (part, *parts)):
                other, _ = parts.get(part) or next(iter(parts.values()))
                raise InputError(
                    f"{other.shown} and {source.shown} would both be named {name!r}. Rename one, "
                    "tell them apart by folder with --name-from both, or ingest them one by one "
                    "with --library."
                )
            parts[part] = source, file
    require_few(len(grouped), "Give the files in batches.")
    units = []
    for name, parts in sorted(grouped.items()):
        sources, own = zip(*(parts[part] for part in sorted(parts)), strict=True)
        units.append(Unit(name, sources, own, filters))
    return units


def new_units(units: list[Unit], held: Holdings, selection: str) -> list[Unit]:
    """The units that would add something."""
    new = []
    by_origin: dict[Origin, list[str]] = {}
    for name, origin in held.origins.items():
        by_origin.setdefault(origin, []).append(name)
    libraries = {origin: name for name, origin, _ in sorted(held.libraries)}
    copies = []
    for unit in units:
        origin = unit.origin
        if unit.barcoded:
            if (unit.name, origin, selection) not in held.libraries:
                new.append(replace(unit, known=frozenset(by_origin.get(origin, ()))))
                if (twin := libraries.setdefault(origin, unit.name)) != unit.name:
                    copies.append(f"{unit.name!r} of {twin!r}")
        elif not held.has(unit.name, origin, unit.shown):
            new.append(unit)
            twins = by_origin.setdefault(origin, [])
            if twins and unit.sources[0].member is None and unit.sources[0].format != "empty":
                copies.append(f"{unit.name!r} of {twins[0]!r}")
            twins.append(unit.name)
    if copies:
        logger.warning(
            "Some files are copies, byte for byte, and their cells will count twice: %s.",
            listed(copies),
        )
    return new


def readings(units: list[Unit]) -> Counter[str]:
    """How many files are read in each way."""
    return Counter(
        {id(f): s.reading for u in units for f, s in zip(u.files, u.sources, strict=True)}.values()
    )


def _name(
    file: Surveyed, source: Source, parameters: IngestParameters, by_chromosome: bool
) -> tuple[str, str]:
    """The unit's name and, for a file of one chromosome, that chromosome."""
    path, part = file.input.path, ""
    own, split = stem(path.name), split_triples_name(path.name) if by_chromosome else None
    if split and source.format in ("triples", "empty"):
        own, part = split[0], split_name(split[1])[1]
    layout = LAYOUTS.get("adj" if own == "adj" else source.format)
    name_from = parameters.name_from or (layout.name_from if layout else "file")
    if name_from == "both" and parameters.library and not parameters.name_from:
        name_from = "file"  # The folder would only stand for the library.
    if name_from != "file":
        folder = path.parent.resolve().name if path.parent.name == ".." else path.parent.name
        own = folder if name_from == "folder" else f"{folder}_{own}"
    own = file.input.name or own
    if source.barcoded:
        return cell_name(None, parameters.library or own, source.shown), part
    if source.member is not None:
        own = f"{own}_{source.member}" if file.input.name or parameters.name_from else source.member
    return cell_name(parameters.library, own, source.shown), part
