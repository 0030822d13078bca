"""The chromosomes that a model expects, and how much of them each cell lacks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from hiczarr.dataset.cells import Cells
from hiczarr.genome import Genome


@dataclass(frozen=True)
class Presence:
    """For each chromosome, by name, which cells have a contact on it."""

    cells: int
    contact_on: Mapping[str, np.ndarray]

    @classmethod
    def of(cls, cells: Cells, genome: Genome) -> Self:
        present = np.ones((len(genome.chromosomes), len(cells)), bool)
        for row, empty in enumerate(own for batch in cells.batches for own in batch.cells.empty):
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
