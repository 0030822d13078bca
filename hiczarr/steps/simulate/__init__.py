"""Simulated cells, as the files that a sequencing pipeline would deliver."""

import os
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from pydantic import Field

from hiczarr.errors import InputError
from hiczarr.formats.tsv import write_tsv
from hiczarr.genome import Chromosome, Genome
from hiczarr.schema.base import Parameters
from hiczarr.steps.simulate.tissue import Tissue

_DEEPEST = 20_000_000


class SimulateParameters(Parameters):
    """Checked like a step's parameters, though no store records them."""

    cells: int = Field(ge=1, le=1_000_000)
    contacts: int = Field(ge=1, le=10_000_000)
    types: int = Field(ge=1, le=200)
    unlabelled: float = Field(ge=0, le=1)
    depth_spread: float = Field(ge=0, le=2)
    seed: int = Field(ge=0)


GENOME = Genome(
    "simulated",
    (
        Chromosome("chr1", 110_400_000),
        Chromosome("chr2", 94_700_000),
        Chromosome("chr3", 79_500_000),
        Chromosome("chr4", 59_800_000),
        Chromosome("chrX", 54_600_000),
    ),
)


@dataclass(frozen=True)
class PlantedContact:
    """Two 1 Mb bins, by their starts, that meet more often in one type."""

    chrom: str
    start1: int
    start2: int
    label: str


@dataclass(frozen=True)
class Simulation:
    """The files that `simulate` wrote, and the truth behind them."""

    contacts: Path
    cells: Path
    genome: Path
    truth: dict[str, str] = field(repr=False)
    """Every cell's type, including the cells that the table leaves unlabelled."""
    markers: tuple[PlantedContact, ...] = field(repr=False)


def simulate(
    directory: str | os.PathLike[str],
    *,
    cells: int = 150,
    contacts: int = 5000,
    types: int = 3,
    unlabelled: float = 0.0,
    depth_spread: float = 0.5,
    seed: int = 0,
) -> Simulation:
    """Write simulated read pairs, one file a cell, with a cell table and chromosome sizes.

    Args:
        directory: Receives `contacts/`, `cells.tsv`, `chrom.sizes`, and the truth in `truth.tsv`
            and `markers.tsv`. None of them may exist yet.
        cells: How many cells, shared evenly among the types.
        contacts: The median number of contacts in a cell.
        types: How many cell types.
        unlabelled: The share of cells whose label is left blank.
        depth_spread: The standard deviation of the natural log of a cell's depth.
        seed: Another seed gives other cells, with other names, of the same types.
    """
    from hiczarr.formats.pairs_writer import write_pairs

    SimulateParameters.given(
        cells=cells,
        contacts=contacts,
        types=types,
        unlabelled=unlabelled,
        depth_spread=depth_spread,
        seed=seed,
    )
    directory = _prepare(Path(directory))
    tissue = Tissue(GENOME, types)
    rng = np.random.default_rng(seed)
    names = [f"s{seed}_cell{row:0{max(4, len(str(cells)))}d}" for row in range(cells)]
    # Types, folds and batches come from one shuffled rank, which keeps them balanced.
    rank = rng.permutation(cells)
    kinds = rank % types
    depths = np.clip(np.rint(contacts * rng.lognormal(0, depth_spread, cells)), 1, _DEEPEST)
    for name, kind, depth in zip(names, kinds, depths.astype(int), strict=True):
        pairs = tissue.read_pairs(kind, depth, rng)
        write_pairs(directory / "contacts" / f"{name}.pairs.gz", GENOME, pairs)

    truth = [_label(kind) for kind in kinds]
    markers = _planted(tissue)
    table = {
        "cell": names,
        "label": np.where(rank < round(cells * (1 - unlabelled)), truth, ""),
        "batch": [f"batch{number + 1}" for number in rank // types % 2],
        "fold": rank // types % 5,
    }
    write_tsv(directory / "cells.tsv", table)
    write_tsv(directory / "truth.tsv", {"cell": names, "true_label": truth})
    write_tsv(
        directory / "markers.tsv",
        {key: [getattr(m, key) for m in markers] for key in PlantedContact.__annotations__},
    )
    sizes = "".join(f"{c.name}\t{c.length}\n" for c in GENOME.chromosomes)
    (directory / "chrom.sizes").write_text(sizes)
    return Simulation(
        contacts=directory / "contacts",
        cells=directory / "cells.tsv",
        genome=directory / "chrom.sizes",
        truth=dict(zip(names, truth, strict=True)),
        markers=markers,
    )


def _prepare(directory: Path) -> Path:
    """Make the folders, unless that would put simulated files over or among real ones."""
    for name in ("contacts", "cells.tsv", "chrom.sizes", "truth.tsv", "markers.tsv"):
        if (directory / name).exists():
            raise InputError(f"{directory / name} exists. Simulate into a new folder.")
    try:
        (directory / "contacts").mkdir(parents=True)
    except OSError as error:
        raise InputError(f"Cannot write to {directory}: {error.strerror}.") from None
    return directory


def _label(kind: int) -> str:
    return f"type{kind + 1}"


def _planted(tissue: Tissue) -> tuple[PlantedContact, ...]:
    planted = []
    for kind, cell_type in enumerate(tissue.types):
        for pixel in cell_type.markers:
            chromosome, start = tissue.locate(tissue.pixels[:, pixel])
            name = GENOME.chromosomes[chromosome[0]].name
            planted.append(PlantedContact(name, int(start[0]), int(start[1]), _label(kind)))
    return tuple(planted)
