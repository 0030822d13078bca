"""How many clusters there are: the most that have a gap between every two.

Leiden divides any cloud of cells. Two of its clusters are distinct only if, along the line between
them, cells are scarcer in the middle than on both sides, by more than chance allows for so many
cells. Phases of the cell cycle and library preparations also make such gaps, by changing how
contacts fall off with distance, so the gap must remain after allowing for that decay curve.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.special import ndtr
from xxhash import xxh3_128_digest

from hiczarr.steps.cluster.communities import Communities, Partition

SIGNIFICANCE = 0.05
_SHALLOW = 10_000
"""With fewer cis contacts in the median cell, noise fills the gaps between types, and the decay
curve is much of what tells them apart."""
_LOOSE_OVERLAP = 0.1
"""Where no split is distinct, the most overlap that still makes one."""
_OVERLAP_CELLS = 100
"""Among fewer cells, chance alone gives so low an overlap."""

_SHRINKAGE = 4
"""Times the mean variance, added to the covariance. With less, the axis learns the noise."""
_BANDWIDTH = 0.12
"""Of the kernel density, as a share of the distance between the clusters' centres."""
_GRID = np.linspace(-0.7, 0.7, 29)
_MIDDLE = np.abs(_GRID) < 0.31
_SHALLOW_VALLEY = 0.8
"""The density between two clusters, over the lower peak's, that still makes them one. Scaling
cells to unit length piles them up a little at both ends of a continuum."""
_MOST_SPLITS = 5
"""Beyond this the level stays at 1%: among many clusters, one false split matters less."""
_LEAST_CELLS = 3
_MANY_CLUSTERS = 7
_FEW_CELLS = 2000
_FITTED_CELLS = 2000
"""The covariance of a larger pair comes from about so many of its cells."""
_DECAY_RIDGE = 0.02
_MOSTLY_DECAY = 0.6
_LOOSE_SIGNIFICANCE, _LOOSE_DECAY = 0.2, 2 / 3
_STRATA = 2 ** np.array([14.5, 17, 19.5, 20.5, 21.5, 22.5, 23.5, 24.5, 25.5])
"""The distances, in base pairs, at which a decay curve is cut into strata."""
_NEAR_STRATA = 3


class Gap(NamedTuple):
    """One-sided p-values against there being no gap between two clusters."""

    plain: float
    beyond_decay: float
    decay_share: float
    """The share of the distance between them that their decay curves predict."""

    @property
    def follows_decay(self) -> bool:
        return self.decay_share > _MOSTLY_DECAY

    def p_value(self, clusters: int) -> float:
        """With Bonferroni's correction for the splits that gave so many clusters.

        The second test can only overrule the first, so it needs none. It grows up to ten times
        stricter as the decay curves come to be most of the difference.
        """
        beyond = self.beyond_decay * 10 ** np.clip(2 * self.decay_share / _MOSTLY_DECAY - 1, 0, 1)
        return min(1.0, max(self.plain * min(clusters - 1, _MOST_SPLITS), float(beyond)))

    def distinct(self, clusters: int, strict: bool = True) -> bool:
        if strict:
            return self.p_value(clusters) <= SIGNIFICANCE
        return self.plain <= _LOOSE_SIGNIFICANCE and self.decay_share <= _LOOSE_DECAY


def decay_curves(counts: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """The roots of cells' shares of contacts by distance, from their counts at these distances.

    The share of near contacts varies so much that the far ones are given as shares of their own.
    """
    strata = np.searchsorted(_STRATA, distances, "right")
    near, far = np.split(counts @ np.eye(len(_STRATA) + 1)[strata], [_NEAR_STRATA], axis=1)
    parts = np.column_stack([near, far.sum(axis=1)]), far
    return np.hstack([np.sqrt(x / np.maximum(x.sum(axis=1, keepdims=True), 1)) for x in parts])


def gap_between(scores: np.ndarray, second: np.ndarray, decay: np.ndarray | None) -> Gap:
    """`second` marks the cells of one of the two clusters. `decay` has each cell's decay curve."""
    if min(second.sum(), (~second).sum()) < _LEAST_CELLS:
        return Gap(1, 1, 0)
    positions = discriminant_positions(scores, second)
    plain = valley_p_value(positions)
    if decay is None:
        return Gap(plain, plain, 0)
    # The slopes come from within the clusters, so a real difference between them is kept.
    curves = _within(decay, second)
    scatter = curves.T @ curves
    ridge = _DECAY_RIDGE * (1 + 100 / len(curves)) * np.trace(scatter) / len(scatter) + 1e-30
    slopes = np.linalg.solve(scatter + ridge * np.eye(len(scatter)), curves.T @ positions)
    rest = positions - decay @ slopes
    low, high = rest[~second].mean(), rest[second].mean()
    if high <= low:
        return Gap(plain, 1, 1)
    apart = max(positions[second].mean() - positions[~second].mean(), high - low)
    beyond = valley_p_value((rest - (low + high) / 2) / (high - low))
    return Gap(plain, beyond, float(1 - (high - low) / apart))


def discriminant_positions(scores: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Each cell's position on a shrunken Fisher discriminant that was fitted without that cell.

    The clusters' centres are at -0.5 and 0.5. A cell that helped to fit the axis would be pushed
    towards its own cluster, and open a gap where there is none.
    """
    means, sizes = _means(scores, second), np.bincount(second)
    residuals, size = scores - means[second * 1], sizes[second * 1]
    step = -(-len(scores) // _FITTED_CELLS)
    scatter = step * residuals[::step].T @ residuals[::step]
    ridge = _SHRINKAGE * np.trace(scatter) / len(scatter) + 1e-9 * np.ptp(means) ** 2 + 1e-30
    inverse = np.linalg.inv(scatter + ridge * np.eye(len(scatter)))
    # Leaving a cell out moves its cluster's mean, and changes the inverse by Sherman-Morrison.
    difference, pull = means[1] - means[0], inverse @ (means[1] - means[0])
    along, leverage = residuals @ pull, np.einsum("ij,ij->i", residuals @ inverse, residuals)
    shift, weight = np.where(second, 1, -1) / (size - 1), size / (size - 1)
    residual_product = along - shift * leverage
    inflation = 1 / np.maximum(1 - weight * leverage, 1e-6)
    length = difference @ pull - shift * (along + residual_product)
    length += weight * inflation * residual_product**2
    return second - 0.5 + weight * inflation * residual_product / np.maximum(length, 1e-30)


def valley_p_value(positions: np.ndarray) -> float:
    """Compares the kernel density's deepest valley with the lower of the peaks beside it.

    The densities are weighted counts, so their square roots have a known variance.
    """
    density = np.exp(-0.5 * ((positions[:, None] - _GRID) / _BANDWIDTH) ** 2).sum(axis=0)
    peaks = np.minimum(np.maximum.accumulate(density), np.maximum.accumulate(density[::-1])[::-1])
    depth = np.sqrt(_SHALLOW_VALLEY * peaks) - np.sqrt(density)
    return float(ndtr(-depth[_MIDDLE].max() / np.sqrt((1 + _SHALLOW_VALLEY) / (4 * np.sqrt(2)))))


@dataclass(frozen=True, eq=False)
class GapTests:
    communities: Communities
    decay: np.ndarray | None
    _known: dict[bytes, Gap] = field(default_factory=dict)

    def gaps(self, partition: Partition) -> Iterator[tuple[tuple[int, int], Gap]]:
        """Of the pairs that edges join, by falling overlap. The others are clearly distinct."""
        for pair in partition.touching():
            rows = np.flatnonzero((partition.labels == pair[0]) | (partition.labels == pair[1]))
            second = partition.labels[rows] != partition.labels[rows[0]]
            if (key := xxh3_128_digest(rows.tobytes() + second.tobytes())) not in self._known:
                decay = None if self.decay is None else self.decay[rows]
                self._known[key] = gap_between(self.communities.scores[rows], second, decay)
            yield pair, self._known[key]

    def p_value(self, partition: Partition) -> float:
        """Of the least distinct pair."""
        return max((gap.p_value(partition.count) for _, gap in self.gaps(partition)), default=0)

    def candidate(self, count: int) -> Partition:
        return self._refined(self.communities.best(count))

    def choose(self, depth: float) -> Partition:
        """The most clusters that are distinct. If that is one, a looser test is tried. It is
        believed for shallow cells, and where it finds many clusters, which chance does not."""
        if (distinct := self._finest(strict=True)).count > 1:
            return distinct
        loose = self._finest(strict=False)
        if depth >= _SHALLOW:
            return loose if loose.count >= _MANY_CLUSTERS else distinct
        return loose if loose.count > 1 else self._loose_halves() or distinct

    def _loose_halves(self) -> Partition | None:
        """Shallow types can run together with no gap at all, and yet share few neighbours."""
        halves = self.communities.best(2)
        if len(halves.labels) < _OVERLAP_CELLS or halves.overlap > _LOOSE_OVERLAP:
            return None
        gaps = self.gaps(self.candidate(2))
        return halves if all(gap.decay_share <= _LOOSE_DECAY for _, gap in gaps) else None

    def _finest(self, *, strict: bool) -> Partition:
        """Leiden's partition of each count has its indistinct clusters joined. This is the finest
        of what remains. Unless `strict`, a gap need not remain beyond the decay curve."""
        best, count = self.communities.best(1), 1
        # Modularity lumps small types together, and such mixtures show no gap. So among few cells,
        # where finer partitions cost little, those are tried as well.
        top = self.communities.found
        top += min(2 * top, 20) if len(best.labels) <= _FEW_CELLS else 0
        most = min(self.communities.most, len(best.labels) // _LEAST_CELLS)
        while count < (limit := min(most, max(top, best.count * 5 // 4 + 2))):
            count = min(self.communities.count_after(count), limit)
            candidate, fewest = self.candidate(count), max(_MANY_CLUSTERS, best.count * 3 // 2)
            best = self._joined(candidate, best.count + 1, strict) or best
            if best.count < fewest:
                best = self._joined_at_once(candidate, fewest) or best
        return best

    def _joined(self, partition: Partition, fewest: int, strict: bool) -> Partition | None:
        """With indistinct clusters joined; None if that leaves too few."""
        refined = True
        while (count := partition.count) >= fewest:
            failing = (p for p, gap in self.gaps(partition) if not gap.distinct(count, strict))
            if pair := next(failing, None):
                partition, refined = partition.joined(*pair), False
            elif refined:
                return partition
            else:  # Joined pieces have ragged borders, which can imitate a gap.
                partition, refined = self._refined(partition), True
        return None

    def _joined_at_once(self, partition: Partition, fewest: int) -> Partition | None:
        """For many small types, of which a few pairs fail by chance. Tested again, a joined pair
        would show no gap to its neighbours, and swallow them one by one."""
        spare = min(partition.count - fewest, partition.count // 2)
        failing = (pair for pair, gap in self.gaps(partition) if not gap.distinct(partition.count))
        if spare < 0 or len(pairs := list(islice(failing, spare + 1))) > spare:
            return None
        links = np.zeros_like(partition.between)
        links[tuple(np.array(pairs, int).reshape(-1, 2).T)] = 1
        return self.communities.partition(connected_components(links)[1][partition.labels])

    def _refined(self, partition: Partition) -> Partition:
        """By k-means alone, since whitening would widen the gaps."""
        return self.communities.partition(self.communities.refined(partition.labels, whiten=False))


def count_by_overlap(communities: Communities, max_overlap: float) -> int:
    """The highest count at which no clusters overlap more; failing that, the clearest split."""
    top = max(2, communities.found)
    while communities.best(top).overlap <= max_overlap and top < communities.most:
        top += 1
    counts = range(2, top + 1)
    overlaps = {count: communities.best(count).overlap for count in counts}
    if distinct := [count for count in counts if overlaps[count] <= max_overlap]:
        return max(distinct)
    clearest = min(counts, key=overlaps.__getitem__)
    return clearest if overlaps[clearest] <= _LOOSE_OVERLAP else 1


def _means(values: np.ndarray, second: np.ndarray) -> np.ndarray:
    members = np.array([~second, second], float)
    return members @ values / members.sum(axis=1, keepdims=True)


def _within(values: np.ndarray, second: np.ndarray) -> np.ndarray:
    return values - _means(values, second)[second * 1]
