"""From bulk maps and compartment tracks to each type's pattern: a weight for every pixel.

A pattern says where a type has more contacts than distance and coverage explain. Everything here
works on one chromosome, and a pattern covers its pixels above the diagonal, row by row.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg, sparse
from scipy.ndimage import gaussian_filter, gaussian_filter1d

_CLIP = 2
"""Standard deviations. Beyond this a bin is no more of an A or a B."""
_HALF_WEIGHT = 2
"""Bins. Nearer contacts show less of a cell's type, and more of its protocol and its phase."""
_ARM_SCALE = 10
_SMOOTHING = 0.7
_LEAST_COVERAGE = 0.2
LEAST_BINS = 8
_EIGENVECTORS = 2
_CHECKER = 4


@dataclass(frozen=True, eq=False)
class Triangle:
    """The pixels above the diagonal of one chromosome."""

    usable: np.ndarray
    """Whether each bin has values. The pixels of the other bins get no weight."""

    @cached_property
    def bins(self) -> tuple[np.ndarray, np.ndarray]:
        first, second = np.triu_indices(len(self.usable), 1)
        return first, second

    @cached_property
    def distance(self) -> np.ndarray:
        return self.bins[1] - self.bins[0]

    @cached_property
    def frequency(self) -> np.ndarray:
        """How often a typical cell has a contact in each pixel, up to a factor."""
        return (self.usable[self.bins[0]] & self.usable[self.bins[1]]) / self.distance

    @property
    def taper(self) -> np.ndarray:
        """A column of weights that are low near the diagonal."""
        return (self.distance / (self.distance + _HALF_WEIGHT))[:, None]

    def gram(self, patterns: np.ndarray) -> np.ndarray:
        """The inner products of the columns, weighted by `frequency`."""
        weighted = patterns * np.sqrt(self.frequency)[:, None]
        return weighted.T @ weighted

    def residuals(self, patterns: np.ndarray) -> np.ndarray:
        """The columns, less their least-squares fit by one term for each distance and each bin.

        A cell's decay curve and coverage bias then add nothing to its score.
        """
        design, factor = self._nuisance
        fit = linalg.cho_solve(factor, design.multiply(self.frequency[:, None]).T @ patterns)
        return ((patterns - design @ fit) * (self.frequency > 0)[:, None]).astype(np.float32)

    @cached_property
    def _nuisance(self) -> tuple[sparse.csr_array, tuple[np.ndarray, bool]]:
        size, pixels = len(self.usable), len(self.distance)
        columns = np.stack([*self.bins, size + self.distance], axis=1).ravel()
        design = sparse.csr_array(
            (np.ones(3 * pixels), columns, np.arange(pixels + 1) * 3), (pixels, 2 * size)
        )
        normal = (design.multiply(self.frequency[:, None]).T @ design).toarray()
        return design, linalg.cho_factor(normal + 1e-7 * np.eye(2 * size))


def octave(distance: np.ndarray) -> np.ndarray:
    return np.log2(distance, dtype=np.float32).astype(np.int32)


def track_patterns(triangle: Triangle, tracks: np.ndarray) -> np.ndarray:
    """Pixels by tracks. Bins of one compartment meet more often, whichever sign it has."""
    values = np.ascontiguousarray(tracks.T)
    return triangle.residuals(values[triangle.bins[0]] * values[triangle.bins[1]] * triangle.taper)


def standardised(track: np.ndarray) -> np.ndarray:
    """Clipped standard scores; all NaN if the track has too little to say."""
    known = track[np.isfinite(track)]
    if len(known) < max(LEAST_BINS, len(track) / 4) or np.ptp(known) <= 1e-9 * np.abs(known).max():
        return np.full(len(track), np.nan)
    return np.clip((track - known.mean()) / known.std(), -_CLIP, _CLIP)


def aligned(tracks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Standardised tracks turned the same way up, and each one's correlation with the rest."""
    filled = np.nan_to_num(tracks)
    signs = np.where(np.linalg.eigh(filled @ filled.T)[1][:, -1] < 0, -1, 1)[:, None]
    filled = filled * signs
    others = filled.sum(axis=0) - filled
    lengths = np.linalg.norm(filled, axis=1) * np.linalg.norm(others, axis=1)
    agreement = np.full(len(tracks), np.nan)
    np.divide((filled * others).sum(axis=1), lengths, out=agreement, where=lengths > 1e-9)
    return tracks * signs, agreement


def shows_arms(tracks: np.ndarray) -> np.ndarray:
    """Which standardised tracks have under half the short-range variation of the most detailed."""
    filled, known = np.nan_to_num(tracks), np.isfinite(tracks)
    sums, counts = (
        gaussian_filter1d(x, _ARM_SCALE, mode="constant") for x in (filled, known.astype(float))
    )
    detail = np.square(known * (filled - sums / np.maximum(counts, 1e-9))).sum(axis=1)
    detail /= np.maximum(np.square(filled).sum(axis=1), 1e-9)
    present = known.any(axis=1)
    return present & (detail < np.quantile(detail[present], 0.75, method="higher") / 2)


def filled_in(values: np.ndarray) -> np.ndarray:
    """Where a sample has no value it gets the mean of the others, which favours no type."""
    known = np.isfinite(values)
    mean = np.nansum(values, axis=0) / np.maximum(known.sum(axis=0), 1)
    return np.where(known, values, mean)


def log_enrichment(upper: np.ndarray) -> np.ndarray:
    """The log of a map over what distance and coverage predict; NaN for bins with few contacts.

    `upper` is the upper triangle, raw or balanced, in units of about one contact.
    """
    observed = np.triu(upper, 1).astype(float) + np.triu(upper, 1).T
    coverage, distance = observed.sum(axis=0), _distances(len(upper))
    usable = coverage > _LEAST_COVERAGE * np.median(coverage[coverage > 0] if coverage.any() else 0)
    observed *= np.outer(usable, usable)
    if usable.sum() < LEAST_BINS or not observed.any():
        return np.full(upper.shape, np.nan)
    totals, bias = np.bincount(distance.ravel(), observed.ravel()), usable.astype(float)
    for _ in range(12):
        expected = np.outer(bias, bias)
        expected *= _ratio(totals, np.bincount(distance.ravel(), expected.ravel()))[distance]
        bias *= np.sqrt(_ratio(observed.sum(axis=0), expected.sum(axis=0)))
    smooth = [gaussian_filter(m, _SMOOTHING, mode="constant") for m in (observed, expected)]
    enrichment = np.log((smooth[0] + 1) / (smooth[1] + 1))
    known = np.outer(usable, usable) & (totals > 0)[distance]
    sums = np.bincount(distance.ravel(), (enrichment * known).ravel())
    enrichment -= _ratio(sums, np.bincount(distance.ravel(), known.ravel()))[distance]
    return np.where(known, enrichment, np.nan)


def regridded(maps: np.ndarray, length: int, old: int, new: int) -> np.ndarray:
    """Square matrices on bins of another size, as means by overlap. NaN stays where all is NaN."""
    if old == new:
        return maps
    before, after = (np.minimum(np.arange(0, length + size, size), length) for size in (old, new))
    overlap = np.minimum.outer(after[1:], before[1:]) - np.maximum.outer(after[:-1], before[:-1])
    overlap = np.maximum(overlap / new, 0).astype(np.float32)
    sums, areas = (overlap @ x @ overlap.T for x in (np.nan_to_num(maps), np.isfinite(maps)))
    return np.where(areas > 0, _ratio(sums, areas), np.nan)


def split_maps(triangle: Triangle, maps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pixels by maps, twice: the part along the mean map's leading eigenvectors, and the rest.

    The first averages over whole rows of a map, so it has far less noise than the second.
    """
    vectors = leading_eigenvectors(maps)
    along = maps @ vectors
    broad = along @ vectors.T
    broad = broad + broad.transpose(0, 2, 1) - vectors @ (vectors.T @ along) @ vectors.T
    first, second = (
        triangle.residuals(x[:, *triangle.bins].T * triangle.taper) for x in (broad, maps - broad)
    )
    return first, second


def leading_eigenvectors(maps: np.ndarray) -> np.ndarray:
    return np.linalg.eigh(maps.mean(axis=0))[1][:, : -_EIGENVECTORS - 1 : -1]


def half_profiles(maps: np.ndarray) -> np.ndarray:
    """Two by maps by bins: each map's compartments, from two interleaved halves of its pixels."""
    squares = np.arange(maps.shape[1]) // _CHECKER
    black, vector = np.add.outer(squares, squares) % 2, leading_eigenvectors(maps)[:, 0]
    halves = np.stack([(maps * half) @ vector for half in (black, 1 - black)])
    return _ratio(halves, np.sqrt(np.square(halves).mean(axis=2, keepdims=True)))


def _distances(size: int) -> np.ndarray:
    return np.abs(np.subtract.outer(np.arange(size), np.arange(size)))


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    return np.divide(above, below, out=np.zeros(above.shape), where=below > 0)
