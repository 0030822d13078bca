"""Bringing a query to a model's chromosomes, bins and assembly."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from hiczarr.classifiers.predictions import MAX_LACKING
from hiczarr.dataset.cells import Cells
from hiczarr.dataset.counts import Counts
from hiczarr.dataset.rows import pixel_blocks
from hiczarr.errors import InputError
from hiczarr.execution.job import Job, Scheduler, Workers
from hiczarr.formats.assemblies import ASSEMBLIES, disagreement, species_of, split_name
from hiczarr.formats.chains import Chain
from hiczarr.formats.pixels import Pixels
from hiczarr.genome import Genome, format_size, genome_name
from hiczarr.schema.classify import ModelCard
from hiczarr.steps.classify.protocol import StoredModel
from hiczarr.steps.reference.result import BulkReference
from hiczarr.store.store import Store
from hiczarr.text import counted, listed

logger = logging.getLogger(__name__)

_LEAST_LIFTED = 0.5
_LIFTING_BYTES = 200 * 10**6


@dataclass(frozen=True)
class Match:
    """How a store's cells are read for a model."""

    resolution: int
    chromosomes: dict[str, str]
    """The cells' name for each of the model's chromosomes that they have, once lifted."""
    chain: Chain | None = None


def match(model: StoredModel | BulkReference, store: Store, chain: Path | None) -> Match:
    """Refuse, with a remedy, cells that the model cannot read."""
    card = model.card
    difference = _other_assembly(card, store.genome)
    if chain and not difference:
        raise InputError(f"The model and {store.location} have one assembly. Leave out --chain.")
    if difference and not chain:
        raise InputError(
            f"The model is for the genome {card.genome.name}, and {store.location} holds "
            f"{store.genome.name}: {difference}. {_assembly_remedy(store.genome, card.genome)}"
        )
    resolution = _resolution(model, store)
    if chain:
        names = {chromosome.name: chromosome.name for chromosome in card.genome.chromosomes}
        return Match(resolution, names, Chain.between(chain, store.genome, card.genome))
    names = _shared_chromosomes(card.genome, store.genome)
    if absent := [name for name in card.chromosomes if name not in names]:
        logger.warning(
            "The genome of %s lacks %s. A cell that lacks over %.0f%% of the model's is unknown.",
            *(store.location, listed(absent), 100 * MAX_LACKING),
        )
    return Match(resolution, names)


@contextmanager
def lifted(
    job: Job, cells: Cells, chain: Chain, resolution: int, scheduler: Scheduler, workers: Workers
) -> Iterator[tuple[Job, np.ndarray]]:
    """A job on a temporary store of the cells in the chain's target, and each cell's row there.

    Every kind of model can read such a store, also one that has to impute it first.
    """
    from hiczarr.formats.scool import write_scool
    from hiczarr.steps.ingest import ingest

    bins = chain.bins(job.store.resolution, resolution)
    if (share := np.mean(bins >= 0)) < _LEAST_LIFTED:
        raise InputError(f"{chain.path} lifts only {share:.0%} of the genome. Is it cut short?")
    logger.info(
        "Lifting %s to %s in a temporary store.",
        *(counted(len(cells), "cell"), genome_name(chain.target)),
    )
    task = partial(_lift, Counts.of(job.store), bins, chain.target, resolution)
    blocks = pixel_blocks(np.arange(len(cells)), cells.contacts)
    images = job.stream(task, blocks, label="Lifting cells", memory=_LIFTING_BYTES)
    # A cluster's workers cannot see this machine's temporary folder.
    local = scheduler if scheduler in ("sync", "processes") else "threads"
    memory = job.executor.memory
    with TemporaryDirectory(prefix="hiczarr-") as folder:
        path, names = Path(folder, "lifted.scool"), [f"cell{row:09}" for row in range(len(cells))]
        found = (cell for block in images for cell in block)
        named = ((name, *cell) for name, cell in zip(names, found, strict=True))
        write_scool(path, chain.target, resolution, named)
        store = Store.create(Path(folder, "lifted.zarr"), chain.target, resolution)
        options: dict[str, Any] = {"dask_scheduler": local, "memory": memory, "workers": workers}
        ingest(store, path, no_qc=True, library="", allow_copies=True, **options)
        path.unlink()
        store.refresh()
        with Job.start(store, local, memory, job.device, workers) as inner:
            yield inner, Cells.of(store).rows_of(names)


def _lift(
    counts: Counts, bins: np.ndarray, genome: Genome, resolution: int, rows: np.ndarray
) -> list[tuple[int, bytes]]:
    """Each cell's number of contacts and its `.cool` file."""
    from hiczarr.formats.cool import encode

    cells = []
    for pixels in counts.pixels(rows):
        bin1, bin2 = bins[pixels.bin1], bins[pixels.bin2]
        kept = (bin1 >= 0) & (bin2 >= 0)
        moved = Pixels.summed(bin1[kept], bin2[kept], pixels.count[kept])
        cells.append((int(moved.count.sum()), encode(moved, genome, resolution)))
    return cells


def _shared_chromosomes(model: Genome, query: Genome) -> dict[str, str]:
    by_spelling = {split_name(c.name)[1]: c for c in query.chromosomes}
    return {
        c.name: twin.name
        for c in model.chromosomes
        if (twin := by_spelling.get(split_name(c.name)[1])) and twin.length == c.length
    }


def _other_assembly(card: ModelCard, genome: Genome) -> str | None:
    """In words, why the genome is not the model's."""
    if difference := disagreement(card.genome, genome.chromosomes):
        return difference
    shared = _shared_chromosomes(card.genome, genome).keys() & set(card.chromosomes)
    return None if shared else f"it has none of {listed(card.chromosomes, 4)}"


def _assembly_remedy(query: Genome, model: Genome) -> str:
    if not {query.name, model.name} <= ASSEMBLIES.keys():
        return "If they are two assemblies of one species, give a liftOver chain with --chain."
    if (species := species_of(query.name)) != species_of(model.name):
        return f"Use a {species} model: --chain is for two assemblies of one species."
    name = f"{query.name}To{model.name[0].upper()}{model.name[1:]}.over.chain.gz"
    return f"Give --chain a liftOver chain in either direction, such as UCSC's {name}."


def _resolution(model: StoredModel | BulkReference, store: Store) -> int:
    """The bins to score in. A bulk reference can be brought to any; another model cannot."""
    wanted, stored = model.card.resolution, store.resolution
    if isinstance(model, BulkReference):
        return stored * max(1, round(wanted / stored))
    if wanted % stored == 0:
        return wanted
    common = format_size(math.lcm(stored, wanted if stored < wanted else model.store.resolution))
    label = model.parameters.label
    if model.store.runs("ingest") and model.store.location.writable:
        remedy = (
            f"Train a model on bins that both stores have: run `hiczarr classify` on "
            f"{model.store.location} with --label {label} --resolution {common}."
        )
    else:
        remedy = f"Ask the model's maker for one trained with --resolution {common}."
    if _from_reads(store):
        remedy += (
            f" Or ingest the read pairs into a new store with --resolution {format_size(wanted)}."
        )
    problem = "are coarser" if stored > wanted else "do not add up to those"
    raise InputError(
        f"The model has bins of {format_size(wanted)}, and the {format_size(stored)} bins of "
        f"{store.location} {problem}. {remedy}"
    )


def _from_reads(store: Store) -> bool:
    """Whether all the cells are known to have come from files with reads' positions."""
    batches, name = map(store.read, store.runs("ingest")), "distances/precision"
    return all(data.has(name) and (data.load(name) == 1).all() for data in batches)
