"""Fitting the multiview model, in a few passes over blocks of cells and in bounded memory."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hiczarr.classifiers.predictions import Scores, Validation
from hiczarr.numerics.pools import Contacts
from hiczarr.schema.classify import MultiviewSettings, view_scale
from hiczarr.steps.classify.multiview.coefficients import (
    BLOCK_CELLS,
    BLOCK_PIXELS,
    Bias,
    Block,
    Coefficients,
    Design,
    Pseudobulk,
    Regression,
    Sums,
    score_columns,
    view_scores,
)
from hiczarr.steps.classify.multiview.discriminant import (
    Classifier,
    Columns,
    ViewScores,
    sampling_noise,
)
from hiczarr.steps.classify.multiview.model import MultiviewModel
from hiczarr.steps.classify.multiview.pooling import Rules
from hiczarr.steps.classify.multiview.views import VIEWS, PooledMap, Views, depth, in_bins

_THINNING = 1 / 3
_LEAST_CONTACTS = 100
_NOISE_COPIES = 3
"""Thinner copies than these are left out of the sampling covariance: they may be nearly empty."""
_MANY_SCORES = 200
_FEWER_FOLDS = 5
"""Of the validation, when there are so many scores that each discriminant takes long."""

_USUAL_COPIES = 10
_BYTES_A_MAP_PIXEL = 72
_BYTES_A_BLOCK_PIXEL = 60


@dataclass(frozen=True)
class TrainingCells:
    """Labelled cells in random order."""

    read: Callable[[np.ndarray], Contacts]
    """The contacts of the cells at some positions."""
    labels: np.ndarray
    classes: int
    bins: np.ndarray
    contacts: np.ndarray
    """Each one's cis contacts, by which predictions are calibrated. `read` may give only some."""
    pseudobulks: Sequence[Pseudobulk] = ()
    """More cells of the same classes."""


def most_pixels(bins: np.ndarray, contacts: np.ndarray) -> np.ndarray:
    """An upper bound on the pixels of cells with so many contacts."""
    return np.minimum(contacts, (bins * (bins + 1) // 2).sum()).astype(np.int64)


def fit_multiview(
    cells: TrainingCells, settings: MultiviewSettings, seed: int
) -> tuple[MultiviewModel, Validation]:
    design = Design.of(cells.labels, settings.inner_folds, most_pixels(cells.bins, cells.contacts))
    sample = [block for block in design.blocks if block.sampled]
    views, regressions = _regressions(cells, design, sample, settings)

    rng = np.random.default_rng(seed)
    parts: list[HeldOut] = []
    mean: dict[str, Coefficients] = {}
    for done, fold in enumerate(sorted({block.fold for block in sample}), 1):
        fitted = {name: regression.without(fold) for name, regression in regressions.items()}
        # The model is the mean of the folds', so new cells score on the scale that these do.
        mean = {name: mean.get(name, new).towards(new, 1 / done) for name, new in fitted.items()}
        for block in (block for block in sample if block.fold == fold):
            parts += hold_out(views, fitted, block, cells.read(block.cells), rng)
    del regressions

    sizes = np.bincount(cells.labels, minlength=cells.classes)
    for bulk in cells.pseudobulks:
        sizes[bulk.label] += bulk.cells
    log_priors = np.where(sizes > 0, (1 - settings.balance) * np.log(sizes.clip(1)), -np.inf)
    held = HeldOut.joined(parts).counted_as(cells.contacts)
    given = cells.labels, log_priors, score_columns(views, cells.classes)
    classifier = held.classifier(*given)
    rules = Rules.fit(classifier.portable, held.scores, cells.labels[held.cell])
    return MultiviewModel(views, mean, classifier, rules), held.validation(*given)


def _regressions(
    cells: TrainingCells, design: Design, sample: Sequence[Block], settings: MultiviewSettings
) -> tuple[Views, dict[str, Regression]]:
    pooled, depths = PooledMap(cells.bins), []
    # No cell counts for more in the map than the median one.
    weights = np.minimum(1, np.median(cells.contacts) / np.maximum(cells.contacts, 1))
    for block in sample:
        contacts = cells.read(block.cells)
        pooled.add(contacts, weights[block.cells])
        depths.append(depth(contacts.by_distance(pooled.strata)))
    views, typical = Views.of(pooled, settings.patterns), float(np.median(np.concatenate(depths)))
    blocks = ((block, cells.read(block.cells)) for block in design.blocks)
    sums, bias = (
        Sums(views, design, blocks, typical, pooled, cells.pseudobulks),
        Bias(views, pooled),
    )
    return views, {
        name: Regression(name, views, sums, pooled, bias, cells.classes, settings.penalty)
        for name in views.table
    }


def peak_bytes(bins: np.ndarray, labels: np.ndarray, settings: MultiviewSettings) -> int:
    """An upper estimate of the memory that fitting on these cells, or on fewer, takes."""
    scale, loadings = view_scale(bins.tolist()), np.zeros((bins.sum(), settings.patterns))
    views = Views(bins, in_bins(VIEWS, bins, scale), np.arange(bins.max()), loadings)
    design = Design.of(labels, settings.inner_folds, np.ones(len(labels), int))
    pools, classes = sum(view.size for view in views.pools.values()), len(np.unique(labels))
    rows, scores = len(design.group_label), classes * len(views.pools)
    sampled = sum(len(block.cells) for block in design.blocks if block.sampled)
    longest = -(-int(bins.max()) // scale)
    regressions = 4 * pools * (rows + 3 * classes + longest + BLOCK_CELLS)
    regressions += 8 * rows**2 * (len(views.pools) + 3)
    discriminant = 8 * scores * (3 * _USUAL_COPIES * sampled + 8 * min(scores, max(200, sampled)))
    pixels = int((bins * (bins + 1) // 2).sum())
    reading = _BYTES_A_MAP_PIXEL * pixels + _BYTES_A_BLOCK_PIXEL * max(BLOCK_PIXELS, pixels // 2)
    return regressions + discriminant + reading


@dataclass(frozen=True)
class HeldOut:
    """Training cells and thinned copies of them, scored by regressions that left them out."""

    scores: ViewScores
    contacts: np.ndarray
    cell: np.ndarray
    fold: np.ndarray
    copy: np.ndarray
    """0 for the whole cell, then the number of times that it was thinned."""

    @staticmethod
    def joined(parts: Sequence["HeldOut"]) -> "HeldOut":
        tags = zip(*((p.contacts, p.cell, p.fold, p.copy) for p in parts), strict=True)
        return HeldOut(ViewScores.joined([p.scores for p in parts]), *map(np.concatenate, tags))

    def counted_as(self, contacts: np.ndarray) -> "HeldOut":
        """With the contacts that the views leave out. `contacts` are every training cell's."""
        seen = np.bincount(self.cell, self.contacts * (self.copy == 0), len(contacts))
        return replace(self, contacts=self.contacts * (contacts / np.maximum(seen, 1))[self.cell])

    def classifier(
        self,
        labels: np.ndarray,
        log_priors: np.ndarray,
        columns: Columns,
        kept: np.ndarray | bool = True,
    ) -> Classifier:
        """Fitted on the `kept` rows. `labels` are every training cell's."""
        whole = np.flatnonzero(kept & (self.copy == 0))
        copies = kept & (self.copy > 0) & (self.copy <= _NOISE_COPIES)
        original = np.zeros(len(labels), np.intp)
        original[self.cell[whole]] = whole
        noise = sampling_noise(self.scores[original[self.cell[copies]]], self.scores[copies])
        return Classifier.fit(
            self.scores[whole], labels[self.cell[whole]], noise, log_priors, columns
        )

    def validation(
        self, labels: np.ndarray, log_priors: np.ndarray, columns: Columns
    ) -> Validation:
        """Each fold's scores by the others' classifier, so that neither stage has seen the cell."""
        logits = np.empty((len(self.cell), len(log_priors)), np.float32)
        novelty = np.empty(len(self.cell), np.float32)
        folds = self.fold % _FEWER_FOLDS if len(columns.learnt) > _MANY_SCORES else self.fold
        for fold in np.unique(folds):
            test = folds == fold
            scores = self.classifier(labels, log_priors, columns, ~test).scores(self.scores[test])
            logits[test], novelty[test] = scores.logits, scores.novelty
        return Validation(Scores(logits, novelty), labels[self.cell], self.contacts)


def hold_out(
    views: Views,
    coefficients: Mapping[str, Coefficients],
    block: Block,
    contacts: Contacts,
    rng: np.random.Generator,
) -> Iterator[HeldOut]:
    """A block's cells whole, then ever thinner, until each has only a few contacts left."""
    cells, copy = block.cells, 0
    while len(cells):
        totals = contacts.by_distance(views.strata).sum(axis=1)
        folds, copies = np.full(len(cells), block.fold), np.full(len(cells), copy)
        yield HeldOut(view_scores(views, coefficients, contacts), totals, cells, folds, copies)
        # However shallow a cell is, one copy of it is needed to measure sampling noise.
        again = (totals > _LEAST_CONTACTS) | (copy == 0)
        contacts = contacts.thinned(again * _THINNING, rng.integers(2**62, size=len(cells)))
        numbers = np.cumsum(again, dtype=np.int32) - 1
        contacts = replace(contacts, cells=int(again.sum()), cell=numbers[contacts.cell])
        cells, copy = cells[again], copy + 1
