"""Before stores are merged: their common bins, and a name of its own for every cell."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, count
from pathlib import Path

import numpy as np

from hiczarr.dataset.batches import Batch, batch_cells, batches_of, subset_of
from hiczarr.dataset.cells import Cells
from hiczarr.dataset.names import cell_name
from hiczarr.errors import InputError
from hiczarr.formats.assemblies import disagreement, split_name
from hiczarr.genome import Genome, format_size
from hiczarr.schema.ingest import Sources
from hiczarr.schema.store import Run
from hiczarr.steps.ingest.filters import stored_filters
from hiczarr.store.addresses import is_store
from hiczarr.store.store import Store

_Identity = tuple[tuple[str, ...], int, int]
"""The checksums of a cell's files, its contacts and its cis contacts."""


@dataclass
class Source:
    """A store that is merged into another."""

    store: Store
    label: str
    cells: Cells
    names: dict[str, str] = field(default_factory=dict)
    """Each cell's name in the merged store."""
    new: list[str] = field(default_factory=list)
    """The cells that the merged store lacks, by their names here."""
    replacing: set[str] = field(default_factory=set)
    """The cells of the merged store that this one has replaced since they were merged."""

    def new_batches(self) -> Sequence[Batch]:
        chosen = np.isin(np.arange(len(self.cells)), self.cells.rows_of(self.new))
        return batches_of(self.store, subset_of(self.cells.batches, chosen))


def open_sources(inputs: Sequence[str]) -> list[Source]:
    """Each is labelled by its name, and by its folders if that does not tell it from another."""
    stores: dict[tuple[str, ...], Store] = {}
    for address in inputs:
        if not is_store(address):
            raise InputError(f"{address} is no store. Ingest stores and files in two commands.")
        store = Store.open(address)
        store.require_complete()
        name = str(store.location)
        path = name.partition("://")[2] or str(Path(name).expanduser().resolve())
        stores.setdefault(tuple(filter(None, path.split("/"))), store)
        if store.unknown or any(run.recipe.is_newer for run in store.runs("ingest")):
            raise store.location.newer("Part of the log")

    def label(parts: tuple[str, ...], depth: int) -> str:
        return re.sub(r"(?i)(?<=.)(\.zarr)?(\.zip)?$", "", "_".join(parts[-depth:]), count=1)

    labels: list[str] = []
    for parts in stores:
        depths = range(1, len(parts) + 1)
        unique = (d for d in depths if sum(label(p, d) == label(parts, d) for p in stores) == 1)
        labels.append(label(parts, depth) if (depth := next(unique, 0)) else parts[-1])
    pairs = zip(stores.values(), labels, strict=True)
    return [Source(store, name, Cells.of(store).required()) for store, name in pairs]


def common_grid(
    sources: Sequence[Source], existing: Store | None, genome: Genome | None, resolution: int | None
) -> tuple[Genome, int]:
    """The genome and resolution of the merged store. Stores that cannot be pooled are refused."""
    stores = [source.store for source in sources]
    first = existing or max(stores, key=lambda store: len(store.genome.chromosomes))
    shown = "--genome" if genome and not existing else str(first.location)
    genome = first.genome if existing or not genome else genome
    for store in stores:
        lacking = [
            c.name
            for c, n in zip(
                store.genome.chromosomes, chromosome_positions(store.genome, genome), strict=True
            )
            if n < 0
        ]
        if problem := disagreement(genome, store.genome.chromosomes) or (
            lacking and f"{genome.name} has no {lacking[0]}"
        ):
            raise InputError(
                f"{store.location} holds {store.genome.name}, and {shown} {genome.name}: "
                f"{problem}. Only stores of one assembly can be merged."
            )
    filtered = [(store, stored_filters(store)) for store in filter(None, [existing, *stores])]
    (model, filters), *others = [(store, found) for store, found in filtered if found]
    for store, found in others:
        if difference := filters.difference(found):
            raise InputError(
                f"{model.location} and {store.location} filter their rows differently: "
                f"{difference}. Their cells would differ for that reason alone. Ingest all the "
                "files with the same filters."
            )
    finest = math.lcm(*(store.resolution for store in stores))
    wanted = existing.resolution if existing else resolution or finest
    if misfit := next((store for store in stores if wanted % store.resolution), None):
        common = format_size(math.lcm(finest, wanted) if existing else finest)
        remedy = (
            f"Merge them all into a new store, which gets {common}"
            if existing
            else f"Give a multiple of {common}"
        )
        raise InputError(
            f"The {format_size(misfit.resolution)} bins of {misfit.location} do not add up to "
            f"{format_size(wanted)}. {remedy}."
        )
    return genome, wanted


def chromosome_positions(genome: Genome, target: Genome) -> list[int]:
    """Where each chromosome stands in another genome, under any spelling; -1 if nowhere."""
    exact = {c: n for n, c in enumerate(target.chromosomes)}
    spelt = {(split_name(c.name), c.length): n for c, n in exact.items()}
    return [exact.get(c, spelt.get((split_name(c.name), c.length), -1)) for c in genome.chromosomes]


def assign_names(sources: Sequence[Source], existing: Store | None) -> None:
    """A cell that is in two stores is kept once. Different cells of one name get a prefix."""
    known: dict[_Identity, list[str]] = defaultdict(list)
    for run in existing.runs("ingest") if existing else ():  # Replaced cells too.
        assert existing
        for name, identity in _identities(existing, run):
            known[identity].append(name)
    taken = set(chain.from_iterable(known.values()))
    present = [
        {
            name: identity
            for batch in source.cells.batches
            for name, identity in _identities(source.store, batch.run)
        }
        for source in sources
    ]
    owners = Counter(name for name, _ in {item for cells in present for item in cells.items()})
    for source, cells in zip(sources, present, strict=True):
        source.names, source.new, source.replacing = {}, [], set()
        earlier = _merged_earlier(source, known, cells)
        readers = Counter(files for files, _, _ in cells.values())
        for name in source.cells.names:
            twins = sorted(known.get(cells[name], ()), key=lambda twin: twin != name)
            # Barcodes of one file may have equal counts by chance, so they must agree in name too.
            alone = readers[cells[name][0]] == 1
            new = next((twin for twin in twins if alone or _is_prefixed(twin, name)), None)
            if new is None and name in earlier:
                new = earlier[name]
                source.new.append(name)
                source.replacing.add(new)
            elif new is None:
                new = name
                if name in taken or owners[name] > 1:
                    labels = (f"{source.label}{n}" if n > 1 else source.label for n in count(1))
                    names = (cell_name(label, name, source.label) for label in labels)
                    new = next(n for n in names if n not in taken and n not in owners)
                taken.add(new)
                source.new.append(name)
            source.names[name] = new
        for name in source.new:
            known[cells[name]].append(source.names[name])


def _merged_earlier(
    source: Source, known: dict[_Identity, list[str]], present: dict[str, _Identity]
) -> dict[str, str]:
    """For a cell that the source has replaced, the name under which its older form was merged."""
    return {
        name: twin
        for run in source.store.runs("ingest")
        for name, identity in _identities(source.store, run)
        if identity != present.get(name)
        for twin in known.get(identity, ())
        if _is_prefixed(twin, name)
    }


def _is_prefixed(first: str, second: str) -> bool:
    short, long = sorted((first, second), key=len)
    return f"_{long}".endswith(f"_{short}")


def _identities(store: Store, run: Run) -> Iterator[tuple[str, _Identity]]:
    data = store.read(run)
    cells, sources = batch_cells(data), data.document(Sources)
    files = (tuple(sources.sha256[n] for n in numbers) for numbers in sources.of_cell)
    return zip(cells.names, zip(files, cells.contacts, cells.cis, strict=True), strict=True)
