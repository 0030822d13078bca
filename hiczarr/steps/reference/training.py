"""One pattern for each type, from any mix of maps and tracks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hiczarr.steps.reference import patterns
from hiczarr.steps.reference.patterns import Triangle, filled_in, standardised

_TRACK_LEAD, _MAP_LEAD = 0.55, 0.85
"""The lead that a type's own cells reach, as `Space.match` measures it, where another
laboratory made the reference. A track holds less of a type than a map does, and leads
by more where it has few rivals."""
_OCTAVES = 32
_CLEAN_TRACK = 0.75
"""In published tracks, the autocorrelation of a type's own part over that of the shared part."""


@dataclass(frozen=True)
class Sample:
    """One file, by chromosome: a standardised track, or a map's log enrichment. NaN is missing."""

    type: int
    chromosomes: list[np.ndarray]

    @property
    def is_map(self) -> bool:
        return self.chromosomes[0].ndim == 2

    @property
    def present(self) -> np.ndarray:
        return np.array([np.isfinite(values).any() for values in self.chromosomes])


@dataclass(frozen=True)
class Fitted:
    triangles: list[Triangle]
    patterns: list[np.ndarray]
    """For each chromosome, pixels by types."""
    expected_lead: np.ndarray


def without_bad_chromosomes(tracks: Sequence[Sample]) -> list[Sample]:
    """The tracks turned one way up, less chromosomes that show arms or match no other track."""
    stacks, agreement = [], []
    for values in zip(*(track.chromosomes for track in tracks), strict=True):
        stack = np.array(values)
        if np.isfinite(stack).any():
            stack[patterns.shows_arms(stack)] = np.nan
        stack, correlations = patterns.aligned(stack)
        stacks.append(stack)
        agreement.append(correlations)
    table = np.ma.masked_invalid(agreement)
    # Of two tracks that disagree, nothing says which is wrong.
    unrelated = (table < np.ma.median(table, axis=0) / 2) & (table.count(axis=1) > 2)[:, None]
    for stack, rows in zip(stacks, unrelated.filled(False), strict=True):
        stack[rows] = np.nan
    return [Sample(track.type, [stack[i] for stack in stacks]) for i, track in enumerate(tracks)]


def fit(samples: Sequence[Sample], present: np.ndarray) -> Fitted:
    """`present` says, for each type and chromosome, whether the samples' values are to be used."""
    types = len(present)
    maps = [sample for sample in samples if sample.is_map]
    tracks = [sample for sample in samples if not sample.is_map]
    triangles = [_triangle(samples, c, used) for c, used in enumerate(present.T)]
    has_map = np.isin(np.arange(types), [sample.type for sample in maps])
    expected_lead = np.full(types, _TRACK_LEAD * (1 + 1 / types))
    if maps:
        enrichments = [filled_in(_by_type(maps, c)) for c in range(len(triangles))]
        columns = _map_patterns(triangles, enrichments)
        expected_lead[has_map] = _MAP_LEAD * _reliability(enrichments)
    if tracks:
        has_track = np.isin(np.arange(types), [sample.type for sample in tracks])
        means = [filled_in(_by_type(tracks, c)) for c in range(len(triangles))]
        of_tracks = [
            patterns.track_patterns(triangle, _standard(values))
            for triangle, values in zip(triangles, means, strict=True)
        ]
        alone = has_track & ~has_map
        expected_lead[alone] *= _smoothness(means)[alone[has_track]]
        if maps:
            columns, shared = _on_scale_of_tracks(triangles, enrichments, columns, means)
            columns = [
                _spread(of_map, has_map) + _spread(of_track + rest, has_track)
                for of_map, of_track, rest in zip(columns, of_tracks, shared, strict=True)
            ]
        else:
            columns = of_tracks
    squares = sum(t.frequency @ np.square(c) for t, c in zip(triangles, columns, strict=True))
    scale = np.sqrt(sum(t.frequency.sum() for t in triangles) / np.maximum(squares, 1e-12))
    return Fitted(triangles, [(c * scale).astype(np.float16) for c in columns], expected_lead)


def _triangle(samples: Sequence[Sample], chromosome: int, types: np.ndarray) -> Triangle:
    """Over the bins where at least half of these types have values."""
    known = np.zeros((len(types), len(samples[0].chromosomes[chromosome])), bool)
    for sample in samples:
        values = np.isfinite(sample.chromosomes[chromosome])
        known[sample.type] |= values.reshape(len(values), -1).any(axis=1)
    return Triangle(known[types].sum(axis=0) >= max(types.sum() / 2, 1))


def _by_type(samples: Sequence[Sample], chromosome: int) -> np.ndarray:
    """The mean of each type's replicates, for the types that these samples have."""
    means = []
    for number in sorted({sample.type for sample in samples}):
        values = np.array([s.chromosomes[chromosome] for s in samples if s.type == number])
        known = np.isfinite(values).sum(axis=0)
        means.append(np.where(known, np.nansum(values, axis=0) / np.maximum(known, 1), np.nan))
    return np.array(means)


def _standard(tracks: np.ndarray) -> np.ndarray:
    return np.nan_to_num([standardised(track) for track in tracks])


def _spread(columns: np.ndarray, types: np.ndarray) -> np.ndarray:
    spread = np.zeros((len(columns), len(types)), np.float32)
    spread[:, types] = columns
    return spread


def _map_patterns(triangles: list[Triangle], maps: list[np.ndarray]) -> list[np.ndarray]:
    """A Wiener filter: each part, at each octave of distance, counts as much as the maps agree."""
    parts = [patterns.split_maps(t, m) for t, m in zip(triangles, maps, strict=True)]
    octaves = [patterns.octave(triangle.distance) for triangle in triangles]
    count, (products, squares) = len(maps[0]), np.zeros((2, 2, _OCTAVES))
    for triangle, octave, both in zip(triangles, octaves, parts, strict=True):
        for k, part in enumerate(both):
            square = np.square(part).sum(axis=1)
            across = np.square(part.sum(axis=1)) - square
            squares[k] += np.bincount(octave, square * triangle.frequency, _OCTAVES)
            products[k] += np.bincount(octave, across * triangle.frequency, _OCTAVES)
    gain = np.clip(products / np.maximum(squares * (count - 1), 1e-12), 0.02, 1)
    filtered = [
        broad * gain[0, octave, None] + rest * gain[1, octave, None]
        for octave, (broad, rest) in zip(octaves, parts, strict=True)
    ]
    # With types equally strong at each distance, a cell's decay curve favours none of them.
    strength = np.full((_OCTAVES, count), 1e-12)
    for triangle, octave, columns in zip(triangles, octaves, filtered, strict=True):
        np.add.at(strength, octave, np.square(columns) * triangle.frequency[:, None])
    scale = np.sqrt(strength.mean(axis=1, keepdims=True) / strength)
    return [
        triangle.residuals(columns * scale[octave])
        for triangle, octave, columns in zip(triangles, octaves, filtered, strict=True)
    ]


def _reliability(maps: list[np.ndarray]) -> np.ndarray:
    """How well two halves of each map agree on what sets it apart from the others."""
    if len(maps[0]) < 2:
        return np.ones(1)
    halves = np.concatenate([patterns.half_profiles(m) for m in maps], axis=2)
    first, second = halves - halves.mean(axis=1, keepdims=True)
    squares = (np.square(first) + np.square(second)).sum(axis=1) / 2
    return np.clip((first * second).sum(axis=1) / np.maximum(squares, 1e-12), 0.2, 1)


def _smoothness(tracks: list[np.ndarray]) -> np.ndarray:
    """From 1 down, as more of what sets each track apart is noise, such as rounding to A and B.

    Compartments span neighbouring bins and noise does not, so it lowers the autocorrelation.
    """
    values = np.concatenate([_standard(chromosome) for chromosome in tracks], axis=1)
    shared = values.mean(axis=0)
    if len(values) < 2 or not shared.any():
        return np.ones(len(values))
    parts = np.vstack([values - np.outer(values @ shared / (shared @ shared), shared), shared])
    lagged = (parts[:, 1:] * parts[:, :-1]).sum(axis=1) / (np.square(parts).sum(axis=1) + 1e-9)
    ratios = lagged[:-1] / max(lagged[-1], 0.1)
    return np.clip(np.minimum(ratios, np.median(ratios)) / _CLEAN_TRACK, 0.4, 1)


def _on_scale_of_tracks(
    triangles: list[Triangle],
    maps: list[np.ndarray],
    columns: list[np.ndarray],
    tracks: list[np.ndarray],
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """The maps' patterns with compartments as strong as a track's, and what else they share.

    All cells have domains and arms, so a map would fit any cell better than a track does. The
    tracks' patterns therefore get the part that the maps have in common.
    """
    compartments = [
        patterns.track_patterns(triangle, _standard(m @ values.mean(axis=0)))
        for triangle, m, values in zip(triangles, maps, tracks, strict=True)
    ]
    chromosomes = list(zip(triangles, columns, compartments, strict=True))
    products = sum(t.frequency @ (whole * part) for t, whole, part in chromosomes)
    squares = sum(t.frequency @ np.square(part) for t, _, part in chromosomes)
    scale = squares / np.maximum(products, 1e-12)
    return (
        [whole * scale for _, whole, _ in chromosomes],
        [(whole * scale - part).mean(axis=1, keepdims=True) for _, whole, part in chromosomes],
    )
