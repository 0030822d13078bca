"""The chromosomes that a model expects, what each cell lacks of them, and their decay curve."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from hiczarr.dataset.cells import Cells
from hiczarr.dataset.counts import ContactSource
from hiczarr.dataset.rows import in_blocks
from hiczarr.genome import Genome

_DECAY_CELLS = 256
_DECAY_BINS = 1024


@dataclass(frozen=True)
class Presence:
    """For each chromosome, by name, which cells have a contact on it."""

    cells: int
    contact_on: Mapping[str, np.ndarray]

    @classmethod
    def of(cls, cells: Cells, genome: Genome) -> Self:
        present = np.ones((len(genome.chromosomes), len(cells)), bool)
        for row, empty in enumerate(e for batch in cells.batches for e in batch.cells.empty):
            present[empty, row] = False
        return cls(len(cells), {c.name: present[i] for i, c in enumerate(genome.chromosomes)})

    def renamed(self, names: Mapping[str, str]) -> "Presence":
        """Under another genome's names, each mapped to this one's."""
        return Presence(self.cells, {new: self.contact_on[old] for new, old in names.items()})

    def usual(self, genome: Genome, rows: np.ndarray) -> list[str]:
        """The featured chromosomes that these cells have at least half as often as any other."""
        shares = {c.name: self.contact_on[c.name][rows].mean() for c in genome.featured}
        return [name for name, share in shares.items() if share >= max(shares.values()) / 2]

    def lacking(self, genome: Genome, expected: Sequence[str]) -> np.ndarray:
        """Each cell's share of the expected chromosomes, by length, without a contact."""
        lengths = {c.name: c.length for c in genome.chromosomes if c.name in expected}
        covered = np.zeros(self.cells, np.int64)
        for name in lengths.keys() & self.contact_on.keys():
            covered += lengths[name] * self.contact_on[name]
        return 1 - covered / max(1, sum(lengths.values()))


def mean_decay(source: ContactSource, rows: np.ndarray) -> list[float]:
    """The mean share of cis contacts at 0, 1, 2 ... bins apart, in an even sample of these cells.

    There are at most 1,024 shares, of which the last includes all greater distances.
    """
    distances = np.minimum(np.arange(source.bins.max()), _DECAY_BINS - 1)
    total = np.zeros(distances[-1] + 1)
    for block in in_blocks(rows[:: max(1, -(-len(rows) // _DECAY_CELLS))], 4):
        counts = source.read(block).by_distance(distances)
        total += (counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)).sum(axis=0)
    return [float(f"{share:.4g}") for share in total / (total.sum() or 1)]
