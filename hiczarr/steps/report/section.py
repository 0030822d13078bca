"""The report's given section: one cell's map, and each group's mean map and distance decay."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from hiczarr.dataset.counts import Counts
from hiczarr.dataset.pooling import MAP_BINS, Pooled, coarsening_for, pool
from hiczarr.dataset.subject import Subject
from hiczarr.genome import Chromosome, spaced_size
from hiczarr.reporting.content import Plot, Section
from hiczarr.reporting.figures import decay_curve, distance_decay
from hiczarr.reporting.palette import Look
from hiczarr.schema.impute import ImputeParameters
from hiczarr.steps.impute.matrices import band_of, impute_counts
from hiczarr.steps.report import figures
from hiczarr.text import counted

POSITION = 70
_MOST_FEATURES = 8_000_000
"""An imputation with more in one chromosome would take seconds and gigabytes for one picture."""
_PRIOR_CONTACTS = 1.0
"""Added to both sides of a ratio, so that pixels with hardly a contact stay white."""


def sections(subject: Subject) -> Iterator[Section]:
    if not subject.usable.any():
        return
    section, pooled = Section("maps", "Contact maps"), pool(subject, subject.sample)
    section.introduction = (
        f"Maps of {pooled.chromosome.name}. `--cell` and `--chromosome` choose others."
    )
    section.blocks += [_one_cell(subject), *_means(subject, pooled), *_decay(subject, pooled)]
    yield section


def _decay(subject: Subject, pooled: Pooled) -> Iterator[Plot]:
    size, codes = subject.store.resolution, list(pooled.distances)
    curves = [decay_curve(contacts, size) for contacts in pooled.distances.values()]
    if any(np.count_nonzero(shares) > 1 for _, shares in curves):
        caption = (
            f"The cis contacts of {subject.sampled} on all chromosomes, without those within one "
            f"{spaced_size(size)} bin."
        )
        names, looks = [*map(subject.groups.name, codes)], [*map(Look.of, codes)]
        draw = partial(distance_decay, curves, names, looks)
        yield Plot("distance-decay", "Distance decay", caption, draw)


def _one_cell(subject: Subject) -> Plot:
    cells, chromosome = subject.cells, subject.chromosome
    if subject.cell is None:
        rows = np.flatnonzero(subject.usable)
        row, which = rows[np.argsort(cells.cis[rows], kind="stable")[len(rows) // 2]], "median"
    else:
        row, which = subject.cell, "chosen"
    parameters, stored = _imputation(subject, chromosome)
    size = parameters.resolution or subject.store.resolution
    counts = Counts.of(subject.store, size).cis([row])[chromosome.name]
    # One cell costs less to impute again than to read, and a run may have kept only its bits.
    imputed = impute_counts(counts, parameters)

    side = min(counts.bins, MAP_BINS)
    coverage = np.bincount(counts.bin1, counts.count > 0, counts.bins)
    start = int(np.convolve(coverage, np.ones(side), "valid").argmax())

    def window(bin1: np.ndarray, bin2: np.ndarray, values: np.ndarray, mirror: bool) -> np.ndarray:
        inside = (np.minimum(bin1, bin2) >= start) & (np.maximum(bin1, bin2) < start + side)
        matrix = np.zeros((side, side), np.float32)
        matrix[bin1[inside] - start, bin2[inside] - start] = values[inside]
        return np.maximum(matrix, matrix.T) if mirror else matrix

    band = imputed.band
    features = band.feature_bins()
    draw = partial(
        figures.cell_maps,
        window(counts.bin1, counts.bin2, counts.count, True),
        window(*features, imputed.values()[0], band.symmetric),
        window(*features, band.unpack(imputed.bits[0]), band.symmetric),
        chromosome.name,
        (start * size / 1e6, (start + side) * size / 1e6),
    )
    group = subject.groups.codes[row]
    kind = f"{subject.groups.name(group)}, " if subject.groups.title and group >= 0 else ""
    caption = (
        f"The {which} cell, {cells.names[row]} ({kind}{counted(cells.contacts[row], 'contact')}), "
        f"in {spaced_size(size)} bins, imputed by {parameters.method}"
        + (" as in the store." if stored else " for this picture only.")
    )
    return Plot("cell-maps", "One cell", caption, draw)


def _imputation(subject: Subject, chromosome: Chromosome) -> tuple[ImputeParameters, bool]:
    """The store's newest walk and True, or else the default one and False."""
    store = subject.store
    for run in reversed(store.runs("impute")):
        given = run.parameters(ImputeParameters).resolved(store.resolution)
        bins = chromosome.bins(given.resolution or store.resolution)
        if given.walks and not run.auxiliary and band_of(bins, given).features <= _MOST_FEATURES:
            return given.model_copy(update={"bits_only": False}), True
    coarsening = coarsening_for(chromosome.bins(store.resolution), MAP_BINS)
    return ImputeParameters.given(resolution=coarsening * store.resolution), False


def _means(subject: Subject, pooled: Pooled) -> Iterator[Plot]:
    from scipy.ndimage import gaussian_filter

    sums = {subject.groups.name(code): matrix for code, matrix in pooled.maps.items()}
    # The diagonal's share of a cell's contacts depends on the protocol more than on the type.
    apart = {name: matrix - np.diag(np.diag(matrix)) for name, matrix in sums.items()}
    apart = {name: matrix for name, matrix in apart.items() if matrix.any()}
    if not apart:
        return
    shares = {name: sums[name] / matrix.sum() for name, matrix in apart.items()}
    where = pooled.chromosome.name, pooled.chromosome.length / 1e6
    by = f"s by {subject.groups.title}" if subject.groups.title else ""
    caption = (
        f"Raw contacts in {spaced_size(pooled.resolution)} bins, pooled from "
        f"{subject.sampled}. Deep cells are weighted down to the median depth."
    )
    yield Plot("mean-maps", f"Mean map{by}", caption, partial(figures.mean_maps, shares, *where))
    if len(apart) > 1:
        usual = gaussian_filter(
            np.mean([matrix / matrix.sum() for matrix in apart.values()], axis=0), 1
        )
        ratios = {
            name: np.log2(gaussian_filter(matrix, 1) + _PRIOR_CONTACTS)
            - np.log2(matrix.sum() * usual + _PRIOR_CONTACTS)
            for name, matrix in apart.items()
        }
        caption = (
            "The same maps against their mean, lightly smoothed: red has more contacts and blue "
            "fewer. A group with few contacts stays pale."
        )
        draw = partial(figures.differences, ratios, *where)
        yield Plot("differences", "Where they differ", caption, draw)
