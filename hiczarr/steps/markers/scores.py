"""Differential scores: the compartments and genes in which a group of cells is unlike the rest."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd
from scipy import special

from hiczarr.dataset.cells import Cells
from hiczarr.dataset.rows import in_blocks
from hiczarr.execution.job import Job
from hiczarr.steps.markers import MIN_CELLS, Groups, tested_groups
from hiczarr.steps.markers.enrichment import false_discovery_rates
from hiczarr.steps.score.annotation import Genes
from hiczarr.steps.score.formulas import ranges
from hiczarr.steps.score.result import Scores

MIN_EFFECT = 0.2
"""In standard deviations between cells. Among many cells, far less would be significant."""
_BLOCK_VALUES = 2**21
_TEST_BYTES = 200
"""For each group and feature."""


@dataclass(frozen=True, eq=False)
class Differences:
    """Each group against all the others. The arrays are groups by features, NaN if untested."""

    groups: list[str]
    features: pd.DataFrame = field(repr=False)
    """`chrom`, `start` and `end`, by name."""
    difference: np.ndarray = field(repr=False)
    effect: np.ndarray = field(repr=False)
    """The difference in standard deviations between the cells of one group: Cohen's d."""
    fdr: np.ndarray = field(repr=False)

    def marks(self, fdr: float) -> np.ndarray:
        return (self.fdr <= fdr) & (np.abs(self.effect) >= MIN_EFFECT)

    def table(self, fdr: float = 0.05) -> pd.DataFrame:
        """The markers of each group together: first those that are higher in it, by effect."""
        group, feature = np.nonzero(self.marks(fdr))
        order = np.lexsort((-self.effect[group, feature], group))
        chosen = group[order], feature[order]
        found = self.features[["chrom", "start", "end"]].iloc[chosen[1]].reset_index(names="name")
        found.insert(0, "group", np.array(self.groups, object)[chosen[0]])
        return found.assign(
            difference=self.difference[chosen], effect=self.effect[chosen], fdr=self.fdr[chosen]
        )


def differences(
    job: Job, scores: Scores, groups: Groups, genes: Genes | None = None
) -> Differences:
    """Test every feature, on cells that pass. With `genes`, those of the genes' bins instead."""
    tested = tested_groups(Cells.of(job.store), "the groups", groups)
    width = len(genes.names) if genes else scores.width
    step = max(1, min(scores.scorer.block, _BLOCK_VALUES // width))
    code = np.full(len(scores), -1)
    for number, rows in enumerate(tested.values()):
        code[rows] = number
    blocks = [rows[code[rows] >= 0] for rows in in_blocks(np.arange(len(scores)), step)]
    moments = np.zeros((3, len(tested), width))
    job.require(
        memory=_TEST_BYTES * moments[0].size, remedy="Raise --memory, or make fewer groups."
    )
    for present, part in job.stream(
        partial(_moments, scores, genes),
        [(rows, code[rows]) for rows in blocks if len(rows)],
        label=f"Comparing {'genes' if genes else scores.parameters.kind}",
        memory=2 * scores.scorer.memory,
    ):
        moments[:, present] += part
    inside, outside = moments, moments.sum(axis=1, keepdims=True) - moments
    with np.errstate(divide="ignore", invalid="ignore"):
        (n1, mean1, variance1), (n0, mean0, variance0) = _summary(inside), _summary(outside)
        difference = plain = mean1 - mean0
        if scores.parameters.kind != "genes":
            average = moments[1].sum(axis=0) / moments[0].sum(axis=0)
            difference = _less_trend(difference, _covariates(scores, genes, average))
        # The trend is itself uncertain, so a difference must hold both with and without it.
        least = np.minimum(np.abs(difference), np.abs(plain)) * (difference * plain > 0)
        pooled = ((n1 - 1) * variance1 + (n0 - 1) * variance0) / (n1 + n0 - 2)
        error1, error0 = variance1 / n1, variance0 / n0
        freedom = (error1 + error0) ** 2 / (error1**2 / (n1 - 1) + error0**2 / (n0 - 1))
        # Welch's test takes a run of equal values for certainty, and Student's trusts one odd cell.
        p = 2 * np.maximum(
            special.stdtr(freedom, -least / np.sqrt(error1 + error0)),
            special.stdtr(n1 + n0 - 2, -least / np.sqrt(pooled * (1 / n1 + 1 / n0))),
        )
        within = np.sqrt(np.nansum((n1 - 1) * variance1, axis=0) / np.nansum(n1 - 1, axis=0))
        effect = np.where(np.isfinite(p) & (within > 0), difference / within, np.nan)
    features = genes.frame(job.store.genome) if genes else scores.features
    return Differences(list(tested), features, difference, effect, _dependent_rates(p))


def _moments(
    scores: Scores, genes: Genes | None, block: tuple[np.ndarray, np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """The block's groups; and by group and feature, the sums of 1, the value and its square."""
    rows, code = block
    values = scores.observed(rows).astype(float)
    if scores.parameters.kind == "genes":
        values = _over_expected(values, _length_classes(scores, scores.annotation.genes))
    elif genes:
        values = _over_genes(values, scores, genes)
    present = np.unique(code)
    members, known = 1.0 * (present[:, None] == code), np.isfinite(values)
    values[~known] = 0
    return present, np.array([members @ known, members @ values, members @ np.square(values)])


def _summary(moments: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    cells = np.where(moments[0] >= MIN_CELLS, moments[0], np.nan)
    mean, squares = moments[1] / cells, moments[2] / cells
    spread = squares - mean**2
    return cells, mean, np.where(spread > 1e-10 * squares, spread, 0) * cells / (cells - 1)


def _length_classes(scores: Scores, genes: Genes | None) -> np.ndarray:
    """For each gene, a number from 0 that it shares with those that span about as many bins."""
    assert genes, "the caller has genes"
    first, last = genes.bins(scores.scorer.genome, scores.parameters.resolution)
    return np.rint(np.log2(last - first + 1)).astype(np.intp)


def _over_expected(values: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Each gene over its cell's mean for genes of that length, so depth and decay drop out."""
    members = classes[:, None] == np.arange(classes.max() + 1)
    expected = (values @ members / np.maximum(members.sum(axis=0), 1))[:, classes]
    return np.divide(values, expected, out=np.full_like(values, np.nan), where=expected > 0)


def _over_genes(values: np.ndarray, scores: Scores, genes: Genes) -> np.ndarray:
    """The mean over each gene's bins, of those that have a value."""
    bounds = genes.bins(scores.scorer.genome, scores.parameters.resolution)
    first, last = np.searchsorted(scores.scorer.bins, bounds)
    gene, bins = ranges(first, last + 1)
    taken, starts = values[:, bins], np.searchsorted(gene, np.arange(len(first)))
    sums, known = (
        np.add.reduceat(a, starts, 1, float) for a in (np.nan_to_num(taken), taken == taken)
    )
    return np.divide(sums, known, out=np.full_like(sums, np.nan), where=known > 0)


def _covariates(scores: Scores, genes: Genes | None, average: np.ndarray) -> np.ndarray:
    """What a difference in the strength of compartments, or in decay, would move a score with."""
    genome, track = scores.scorer.genome, scores.annotation.track
    tracks = [] if track is None else [track]
    tracks += [genes.density(genome, scores.parameters.resolution)] if genes else []
    values = np.array([t[scores.scorer.bins] for t in tracks]).reshape(-1, len(scores.scorer.bins))
    return np.vstack((average, _over_genes(values, scores, genes) if genes else values))


def _less_trend(differences: np.ndarray, covariates: np.ndarray) -> np.ndarray:
    """Each row's residuals from a straight-line fit to the covariates."""
    known = np.isfinite(covariates)
    means = np.where(known, covariates, 0).sum(axis=1) / np.maximum(known.sum(axis=1), 1)
    design = np.vstack((np.where(known, covariates - means[:, None], 0), np.ones(known.shape[1]))).T
    residuals = differences.copy()
    for row in residuals:
        if (tested := np.isfinite(row)).any():
            row -= design @ np.linalg.lstsq(design[tested], row[tested])[0]
    return residuals


def _dependent_rates(p: np.ndarray) -> np.ndarray:
    """Benjamini and Yekutieli's rates over all groups, since neighbouring bins move together."""
    rates, tested = np.full(p.shape, np.nan), np.isfinite(p)
    harmonic = special.digamma(tested.sum() + 1) + np.euler_gamma
    rates[tested] = np.minimum(false_discovery_rates(p[tested]) * harmonic, 1)
    return rates
