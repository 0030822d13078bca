"""Views of a cell whose expected value does not depend on its depth.

Each is linear in the cell's shares of contacts, less the shares that the study's mean predicts,
over the root of the mean: a shallow cell's view is a deep one's plus noise.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hiczarr.numerics.jit import kernel
from hiczarr.numerics.pools import Contacts, Nodes, Tiles

_WINDOWS = 3300
"""Lengths are in windows: the fewest bins that cut the genome into no more pieces than this,
which for a mammal is about 1 Mb."""
_SHELLS = (0.1, 0.3, 1, 2, 4, 10, 30)
_SHELL_WIDTH = 2
_TILES = ((1, 1, 4), (2, 4, 16), (5, 16, np.inf))
"""Width, and the distances from and to."""
_STRATA = (0.1, 0.3, 1, 2, 3, 4, 6, 10, 16, 30, 60)
_COVERAGE_WIDTH = 10
_FLOOR = 0.1
"""Added to each pool's mean, as a share of the typical one, so that rare pools stay quiet."""

SHELLS, DECAY, COVERAGE = "shells", "decay", "coverage"
SIDES = DECAY, COVERAGE
"""The views of few numbers. The others are the map's structure."""
_TILE_WEIGHT = 0.4
"""Of each view of tiles, beside the shells."""

Arrays = dict[str, np.ndarray]
Columns = tuple[np.ndarray, ...]


@dataclass(frozen=True)
class Views:
    """How contacts are pooled, for chromosomes of these numbers of bins."""

    bins: tuple[int, ...]

    def pool(self, contacts: Contacts) -> Arrays:
        """Each view's counts, with a row for each cell."""
        tiles = {name: _pooled(contacts, pools) for name, pools in self._tiles.items()}
        fine, coarse = self._nodes
        shells = np.zeros((contacts.cells, self._shells[-1] + 1, fine.counts.sum()), np.float32)
        coverage = np.zeros((contacts.cells, coarse.counts.sum()), np.float32)
        _add_ends(shells, coverage, contacts.columns, self._shells, fine.tents, coarse.tents)
        # The main diagonal's share follows the library's preparation more than the cell's type.
        decay = contacts.by_distance(self._strata)[:, 1:].astype(np.float32)
        return {SHELLS: shells, **tiles, COVERAGE: coverage, DECAY: decay}

    @cached_property
    def _nodes(self) -> list[Nodes]:
        widths = _SHELL_WIDTH, _COVERAGE_WIDTH
        return [Nodes.of(np.array(self.bins), width * self._window) for width in widths]

    @cached_property
    def _tiles(self) -> dict[str, Tiles]:
        longest, window = max(self.bins), self._window
        return {
            f"tiles{width}": Tiles(
                np.array(self.bins), width * window, near * window, int(min(far * window, longest))
            )
            for width, near, far in _TILES
            if near * window < longest
        }

    @cached_property
    def _shells(self) -> np.ndarray:
        return self._by_distance(_SHELLS)

    @cached_property
    def _strata(self) -> np.ndarray:
        return self._by_distance(_STRATA)

    @property
    def _window(self) -> int:
        return -(-sum(self.bins) // _WINDOWS)

    def _by_distance(self, windows: tuple[float, ...]) -> np.ndarray:
        """For each distance in bins, how many of these edges it has reached."""
        edges = np.unique(np.ceil(np.array(windows) * self._window - 1e-9).astype(int))
        return np.searchsorted(edges, np.arange(max(self.bins) + 1), "right")


@kernel
def _add_ends(
    shells: np.ndarray,
    coverage: np.ndarray,
    pixels: Columns,
    shell_at: np.ndarray,
    fine: Columns,
    coarse: Columns,
) -> None:
    """Share both ends of each contact between their two nearest nodes, in one sweep for all."""
    cell, bin1, bin2, count = pixels
    for p in range(len(cell)):
        row, shell = cell[p], shell_at[bin2[p] - bin1[p]]
        for end in (bin1[p], bin2[p]):
            node, moved = fine[0][end], count[p] * fine[1][end]
            shells[row, shell, node] += count[p] - moved
            shells[row, shell, node + 1] += moved
            node, moved = coarse[0][end], count[p] * coarse[1][end]
            coverage[row, node] += count[p] - moved
            coverage[row, node + 1] += moved


def totals(counts: np.ndarray) -> np.ndarray:
    return counts.reshape(len(counts), -1).sum(axis=1)


def fit_scales(pooled: Arrays) -> tuple[Arrays, Arrays]:
    """The arrays that `standardise` needs, and these cells' features. `pooled` is overwritten."""
    model: Arrays = {}
    features = {}
    for name, counts in pooled.items():
        depths = totals(counts)
        model[f"{name}/mean"] = mean = _mean_shares(counts)
        features[name] = values = _residuals(counts, mean, depths)
        if name == DECAY:
            model["spread"] = _spread(values, depths)
        # A plain mean would carry shallow cells' noise into every deep cell, as a shared signal.
        precisions = _inverse_lengths(model, name, values, depths) ** 2
        model[f"{name}/centre"] = precisions @ values / max(precisions.sum(), 1e-30)
        _normalise(model, name, values, depths)
    return model, features


def standardise(model: Arrays, pooled: Arrays) -> tuple[Arrays, Arrays]:
    """Each view's features, and the factor of each cell's. `pooled` is overwritten."""
    features, factors = {}, {}
    for name, counts in pooled.items():
        depths = totals(counts)
        features[name] = _residuals(counts, model[f"{name}/mean"], depths)
        factors[name] = _normalise(model, name, features[name], depths)
    return features, factors


def _normalise(model: Arrays, name: str, values: np.ndarray, depths: np.ndarray) -> np.ndarray:
    """Centre in place, and make of one length at every depth. Gives each cell's factor."""
    values -= model[f"{name}/centre"]
    weight = 1 if name in (SHELLS, *SIDES) else _TILE_WEIGHT
    factors = weight**0.5 * _inverse_lengths(model, name, values, depths)
    values *= factors[:, None]
    return factors


def _inverse_lengths(
    model: Arrays, name: str, values: np.ndarray, depths: np.ndarray
) -> np.ndarray:
    """Decay has so few numbers that its length is part of its signal, so it takes the expected."""
    if name == DECAY:
        squares = model["spread"] + _noise(values, depths)
    else:
        squares = np.einsum("ij,ij->i", values, values)
    return np.where((depths > 0) & (squares > 1e-14), squares, np.inf).astype(np.float32) ** -0.5


def _noise(values: np.ndarray, depths: np.ndarray) -> np.ndarray:
    """The squared length that sampling alone gives the residuals of shares."""
    return (values.shape[1] - 1) / np.maximum(depths, 1)


def _spread(values: np.ndarray, depths: np.ndarray) -> np.ndarray:
    """The squared length beyond sampling, which deep cells measure best."""
    beyond = (values**2).sum(axis=1) - _noise(values, depths)
    weights = np.minimum(depths, np.median(depths)) + 1e-9
    return np.array([max(0.0, np.average(beyond, weights=weights))])


def _mean_shares(counts: np.ndarray) -> np.ndarray:
    """Shallow cells count by their depth, and those above the median depth alike."""
    depths = totals(counts)
    weights = 1 / np.maximum(depths, max(np.median(depths), 1))
    mean = np.tensordot(weights, counts, 1)
    return mean / max(mean.sum(), 1e-30)


def _residuals(counts: np.ndarray, mean: np.ndarray, depths: np.ndarray) -> np.ndarray:
    """Pearson residuals of each cell's shares. They overwrite `counts`, and are 0 if it is."""
    counts /= np.maximum(depths, 1e-30).reshape(-1, *[1] * mean.ndim)
    if mean.ndim == 1:
        counts -= mean
    else:
        counts -= _with_margins(mean, counts.sum(axis=2), counts.sum(axis=1))
    counts[depths == 0] = 0
    typical = mean.sum(-1, keepdims=True) / np.maximum((mean > 0).sum(-1, keepdims=True), 1)
    counts /= np.sqrt(np.where(typical > 0, mean + _FLOOR * typical, np.inf))
    return counts.reshape(len(counts), -1)


def _with_margins(mean: np.ndarray, decay: np.ndarray, coverage: np.ndarray) -> np.ndarray:
    """The mean of shells by position, scaled to each cell's own decay and coverage.

    Those two vary with the library and the cell cycle, and would drown each position's reach.
    """
    by_position = np.ones_like(coverage)
    for _ in range(2):
        by_shell = decay / np.maximum(by_position @ mean.T, 1e-20)
        by_position = coverage / np.maximum(by_shell @ mean, 1e-20)
    expected = by_shell[:, :, None] * mean
    expected *= by_position[:, None, :]
    return expected


def _pooled(contacts: Contacts, pools: Tiles) -> np.ndarray:
    counts = np.zeros((contacts.cells, pools.size), np.float32)
    pools.add(contacts, counts)
    return counts
