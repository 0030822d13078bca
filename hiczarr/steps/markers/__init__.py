"""Marker contacts: the bin pairs and regions that each group of cells has more of."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache, partial, reduce
from operator import add

import numpy as np
import pandas as pd
from pydantic import Field

from hiczarr.dataset.cells import Cells
from hiczarr.dataset.counts import Counts
from hiczarr.dataset.rows import in_blocks
from hiczarr.errors import InputError
from hiczarr.execution.job import Job
from hiczarr.genome import parse_size
from hiczarr.schema.base import Parameters
from hiczarr.steps.markers.enrichment import Features, Tally, enrichment, false_discovery_rates
from hiczarr.steps.score.annotation import bin_frame
from hiczarr.text import listed

logger = logging.getLogger(__name__)

MIN_CELLS = 3
_DEFAULT_RESOLUTION = 1_000_000
_BLOCK = 128
_TALLY_BYTES = 32
_TEST_BYTES = 200
"""For each feature: one group's sums, and the arrays of one group's test."""


class MarkerParameters(Parameters):
    fdr: float = Field(0.05, gt=0, le=1)
    min_log2_fold: float = Field(0.25, ge=0)


Groups = Mapping[str, np.ndarray] | Mapping[str | None, np.ndarray]

_features = lru_cache(maxsize=1)(Features)


@dataclass(frozen=True)
class Markers:
    """Both frames list each group's markers together, the surest first."""

    column: str
    resolution: int
    groups: dict[str, int]
    """The number of cells tested in each group."""
    contacts: pd.DataFrame = field(repr=False)
    """chrom1, start1, end1, chrom2, start2, end2, group, log2_fold, fdr, and the shares of the
    cells inside and outside the group that have the contact: share_in, share_out."""
    regions: pd.DataFrame = field(repr=False)
    """chrom, start, end, group, and the log2_fold and fdr of the region's surest bin."""


def find_markers(
    job: Job,
    column: str,
    *,
    groups: Groups | None = None,
    resolution: int | str | None = None,
    max_distance: int | str | None = None,
    parameters: MarkerParameters | None = None,
) -> Markers:
    """Test each value of a column against the others, on cells that pass. Writes nothing.

    `groups` gives the rows of each value where the column is not one of the cell table.
    """
    store, parameters = job.store, parameters or MarkerParameters.given()
    cells = Cells.of(store).required()
    tested = tested_groups(cells, column, cells.groups(column) if groups is None else groups)
    default = -(-_DEFAULT_RESOLUTION // store.resolution) * store.resolution
    counts = Counts.of(store, resolution or default)
    reach = parse_size(max_distance) // counts.resolution if max_distance else None
    if reach == 0:
        raise InputError(f"--max-distance {max_distance} is less than one bin.")
    features = _features(store.genome, counts.resolution, reach)
    job.require(
        memory=len(features) * (_TALLY_BYTES * (len(tested) + 10) + _TEST_BYTES),
        remedy="Use a coarser --resolution or a shorter --max-distance.",
    )

    # Deeper cells are scaled down to the median, or a few of them would speak for their group.
    typical = np.median(cells.cis[np.concatenate(list(tested.values()))])
    weights = np.minimum(1, typical / np.maximum(cells.cis, 1))
    blocks = [(value, part) for value, rows in tested.items() for part in in_blocks(rows, _BLOCK)]
    parts = job.stream(
        partial(_tally, counts, reach),
        [(rows, weights[rows]) for _, rows in blocks],
        label="Finding markers",
        memory=len(features) * 2 * _TALLY_BYTES,
    )
    tallies: dict[str, Tally] = {}
    for (value, _), part in zip(blocks, parts, strict=True):
        tallies[value] = tallies[value] + part if value in tallies else part
    total = reduce(add, tallies.values())

    bins = bin_frame(store.genome, counts.resolution)
    contacts, regions = [], []
    for value, group in tallies.items():
        found = _significant(features, group, total - group, parameters)
        found.insert(0, "group", value)
        contacts.append(_contacts(found[found.index < features.pixels], features, bins))
        regions.append(_regions(found[found.index >= features.pixels], features, bins))
    return Markers(
        column=column,
        resolution=counts.resolution,
        groups={value: len(rows) for value, rows in tested.items()},
        contacts=pd.concat(contacts, ignore_index=True),
        regions=pd.concat(regions, ignore_index=True),
    )


def tested_groups(cells: Cells, column: str, groups: Groups) -> dict[str, np.ndarray]:
    """The cells that pass, of each group that has enough of them."""
    usable = cells.passed & (cells.cis > 0)
    passing = {value: rows[usable[rows]] for value, rows in groups.items() if value is not None}
    tested = {value: rows for value, rows in passing.items() if len(rows) >= MIN_CELLS}
    if len(tested) < 2:
        raise InputError(
            f"Markers need two values of {column!r} that each have {MIN_CELLS} or more cells that "
            f"pass quality control; it has {len(tested)}. See `hiczarr qc --label`."
        )
    if small := [value for value in passing if value not in tested]:
        logger.warning(
            "Markers leave out the values of %r with under %d cells: %s.",
            *(column, MIN_CELLS, listed(map(repr, small))),
        )
    return tested


def _tally(counts: Counts, reach: int | None, block: tuple[np.ndarray, np.ndarray]) -> Tally:
    rows, weights = block
    features = _features(counts.genome, counts.resolution, reach)
    cells = (
        features.of_cell(pixels.bin1, pixels.bin2, pixels.count * weight)
        for pixels, weight in zip(counts.pixels(rows), weights, strict=True)
    )
    return Tally.of(cells, features.stratum)


def _significant(
    features: Features, group: Tally, rest: Tally, parameters: MarkerParameters
) -> pd.DataFrame:
    """The features that mark one group, indexed by their numbers."""
    result = enrichment(group, rest, features.stratum)
    seen = np.flatnonzero(group.detected + rest.detected)
    fdr = np.ones(len(features))
    for family in np.split(seen, [np.searchsorted(seen, features.pixels)]):
        fdr[family] = false_discovery_rates(result.p[family])
    marks = (fdr <= parameters.fdr) & (result.log2_fold >= parameters.min_log2_fold)
    found = np.flatnonzero(marks & (result.log2_fold > 0))
    columns = {
        "log2_fold": result.log2_fold[found],
        "fdr": fdr[found],
        "share_in": group.detected[found] / group.cells,
        "share_out": rest.detected[found] / rest.cells,
    }
    return pd.DataFrame(columns, index=found).sort_values(
        ["fdr", "log2_fold"], ascending=[True, False]
    )


def _contacts(found: pd.DataFrame, features: Features, bins: pd.DataFrame) -> pd.DataFrame:
    ends = (
        bins.iloc[numbers].add_suffix(str(end))
        for end, numbers in enumerate(features.bins_of(found.index.to_numpy()), 1)
    )
    return pd.concat([part.reset_index(drop=True) for part in (*ends, found)], axis=1)


def _regions(found: pd.DataFrame, features: Features, bins: pd.DataFrame) -> pd.DataFrame:
    """Runs of adjacent bins, joined."""
    numbers = found.index.to_numpy() - features.pixels
    table = pd.concat([part.reset_index(drop=True) for part in (bins.iloc[numbers], found)], axis=1)
    # Along a run, a bin's number and its rank rise together.
    run = numbers - numbers.argsort().argsort() + features.chromosome[numbers]
    joined = table.groupby(run, sort=False).agg(
        {"chrom": "first", "start": "min", "end": "max"}
        | dict.fromkeys(("group", "log2_fold", "fdr"), "first")
    )
    return joined.reset_index(drop=True)
