"""Which training cells a fit reads, and how they are dealt into inner folds and pooled rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np

_MAX_ROWS = 1200
"""Of the regressions, whose time is cubic in this, unless each class and fold needs one more."""
_SAMPLE_CELLS = 1000
_SAMPLE_A_CLASS = 40
BLOCK_CELLS = 64


@dataclass(frozen=True, eq=False)
class Block:
    """Cells of one inner fold that are read together."""

    cells: np.ndarray
    fold: int
    sampled: bool
    """Its cells make the pooled map and the validation, besides the regressions."""


@dataclass(frozen=True)
class Design:
    blocks: list[Block]
    """Fold by fold."""
    group: np.ndarray
    """Each cell's row in the regressions."""
    group_label: np.ndarray
    group_fold: np.ndarray

    @classmethod
    def of(cls, labels: np.ndarray, folds: int, max_cells: int) -> Self:
        """For cells in random order. Every limit takes from the largest classes first."""
        _, first, codes, sizes = np.unique(
            labels, return_index=True, return_inverse=True, return_counts=True
        )
        # Classes go by their first cells, not their numbers, so renaming one changes nothing.
        order = np.argsort(first[codes], kind="stable")
        place = np.argsort(order)
        rank = place - place[first][codes]
        used = rank < _quota(sizes, max_cells)
        fold = (np.cumsum(used[order])[place] - 1) % folds
        sampled = used & (rank < max(_SAMPLE_A_CLASS, _quota(sizes, _SAMPLE_CELLS)))
        blocks = [
            Block(part, k, is_sample)
            for k in range(folds)
            for is_sample in (True, False)
            if len(own := np.flatnonzero(used & (fold == k) & (sampled == is_sample)))
            for part in np.array_split(own, -(-len(own) // BLOCK_CELLS))
        ]
        # A multiple of the folds, so that the cells of a row share their fold.
        rows = -(-_quota(sizes, _MAX_ROWS) // folds) * folds
        leader = order[place - rank + rank % rows]
        leaders = np.unique(leader[used])
        return cls(blocks, np.searchsorted(leaders, leader), labels[leaders], fold[leaders])


def _quota(sizes: np.ndarray, total: int) -> int:
    """The most cells a class may give, at least one, for all to give no more than `total`."""
    ordered = np.sort(sizes)
    level = (total - np.cumsum(ordered) + ordered) // np.arange(len(sizes), 0, -1)
    return max(1, int(level[level < ordered][0] if (level < ordered).any() else ordered[-1]))
