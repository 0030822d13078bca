"""Fitting the multiview model, in a few passes over blocks of cells and in bounded memory."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hiczarr.classifiers.predictions import Scores, Validation
from hiczarr.numerics.pools import Contacts
from hiczarr.schema.classify import MultiviewSettings
from hiczarr.steps.classify.multiview.coefficients import (
    Block,
    Design,
    Regression,
    Template,
    Templates,
    add_up,
    weigh,
)
from hiczarr.steps.classify.multiview.discriminant import Evidence, Verdict, sampling_covariance
from hiczarr.steps.classify.multiview.model import MultiviewModel
from hiczarr.steps.classify.multiview.views import PooledMap, Views

_KEPT_PIXELS = 12_000_000
_USUAL_COPIES = 10

_THINNING = 1 / 3
_LEAST_CONTACTS = 100
_NOISE_COPIES = 3
"""Thinner copies than these are left out of the sampling covariance: they may be nearly empty."""


@dataclass(frozen=True)
class TrainingCells:
    """Labelled cells in random order."""

    read: Callable[[np.ndarray], Contacts]
    """The contacts of the cells at some positions."""
    labels: np.ndarray
    classes: int
    bins: np.ndarray
    contacts: np.ndarray | None = None
    """Each one's cis contacts, by which answers are calibrated, if `read` gives only some."""


def fit_multiview(
    cells: TrainingCells, settings: MultiviewSettings, seed: int
) -> tuple[MultiviewModel, Validation]:
    present, codes, sizes = np.unique(cells.labels, return_inverse=True, return_counts=True)
    design = Design.of(codes, settings.inner_folds, settings.max_cells)
    read = _Reader(cells.read)
    sample = [block for block in design.blocks if block.sampled]

    pooled = PooledMap(cells.bins)
    depths = np.concatenate([pooled.add(read(block)) for block in sample])
    views, usual = Views(cells.bins, pooled.loadings(settings.patterns)), pooled.by_stratum()

    blocks = ((block, read(block)) for block in design.blocks)
    sums = add_up(views, design, blocks, float(np.median(depths)))
    regressions = {n: Regression(n, views, sums, usual, settings.penalty) for n in views.pools}

    rng = np.random.default_rng(seed)
    parts: list[HeldOut] = []
    mean: dict[str, Template] = {}
    for done, fold in enumerate(sorted({block.fold for block in sample}), 1):
        held_out = [block for block in sample if block.fold == fold]
        usual = pooled.without(map(read, held_out)).by_stratum()
        templates = {name: own.without(fold, usual) for name, own in regressions.items()}
        # The model is the mean of the folds', so new cells score on the scale that these do.
        mean = {n: mean.get(n, own).towards(own, 1 / done) for n, own in templates.items()}
        for block in held_out:
            parts += hold_out(views, templates, block, read(block), rng)

    held, log_priors = HeldOut.joined(parts), np.full(cells.classes, -np.inf)
    log_priors[present] = (1 - settings.balance) * np.log(sizes)
    held = held if cells.contacts is None else held.counted_as(cells.contacts)
    model = MultiviewModel(views, mean, held.verdict(cells.labels, log_priors))
    return model, held.validation(cells.labels, log_priors)


def peak_bytes(bins: np.ndarray, labels: np.ndarray, settings: MultiviewSettings) -> int:
    """An upper estimate of the memory that fitting on these cells, or on fewer, takes."""
    views = Views(bins, np.zeros((bins.sum(), settings.patterns)))
    design = Design.of(labels, settings.inner_folds, settings.max_cells)
    pools, classes = sum(own.size for own in views.pools.values()), len(np.unique(labels))
    rows, scores = len(design.group_label), classes * len(views.pools)
    copies = _USUAL_COPIES * sum(len(block.cells) for block in design.blocks if block.sampled)
    regressions = 4 * pools * (rows + 4 * classes) + 8 * rows**2 * (len(views.pools) + 3)
    return regressions + 8 * scores * (4 * copies + 8 * scores) + 2 * 16 * _KEPT_PIXELS


class _Reader:
    """Keeps the sampled blocks, which every pass reads, as far as `_KEPT_PIXELS` allows."""

    def __init__(self, read: Callable[[np.ndarray], Contacts]) -> None:
        self._read, self._room = read, _KEPT_PIXELS
        self._kept: dict[Block, Contacts] = {}

    def __call__(self, block: Block) -> Contacts:
        if block in self._kept:
            return self._kept[block]
        contacts = self._read(block.cells)
        if block.sampled and len(contacts.count) <= self._room:
            self._kept[block], self._room = contacts, self._room - len(contacts.count)
        return contacts


@dataclass(frozen=True)
class HeldOut:
    evidence: Evidence
    contacts: np.ndarray
    cell: np.ndarray
    fold: np.ndarray
    copy: np.ndarray
    """0 for the whole cell, then the number of times that it was thinned."""

    @staticmethod
    def joined(parts: Sequence["HeldOut"]) -> "HeldOut":
        evidence = replace(
            parts[0].evidence,
            values=np.concatenate([part.evidence.values for part in parts]),
            depths=np.concatenate([part.evidence.depths for part in parts]),
        )
        tags = zip(*((p.contacts, p.cell, p.fold, p.copy) for p in parts), strict=True)
        return HeldOut(evidence, *map(np.concatenate, tags))

    def counted_as(self, contacts: np.ndarray) -> "HeldOut":
        """With the contacts that the views leave out. `contacts` are every training cell's."""
        seen = np.bincount(self.cell, self.contacts * (self.copy == 0), len(contacts))
        return replace(self, contacts=self.contacts * (contacts / np.maximum(seen, 1))[self.cell])

    def verdict(self, labels: np.ndarray, log_priors: np.ndarray, without: int = -1) -> Verdict:
        """Fitted on these cells, less those of one fold. `labels` are every training cell's."""
        whole = np.flatnonzero((self.fold != without) & (self.copy == 0))
        copies = (self.fold != without) & (self.copy > 0) & (self.copy <= _NOISE_COPIES)
        original = np.zeros(len(labels), np.intp)
        original[self.cell[whole]] = whole
        sampling = sampling_covariance(
            self.evidence[original[self.cell[copies]]], self.evidence[copies]
        )
        return Verdict.fit(self.evidence[whole], labels[self.cell[whole]], sampling, log_priors)

    def validation(self, labels: np.ndarray, log_priors: np.ndarray) -> Validation:
        """Each fold's scores by the others' verdict, so that neither stage has seen the cell."""
        logits = np.empty((len(self.cell), len(log_priors)), np.float32)
        novelty = np.empty(len(self.cell), np.float32)
        for fold in np.unique(self.fold):
            own = self.fold == fold
            scores = self.verdict(labels, log_priors, fold).scores(self.evidence[own])
            logits[own], novelty[own] = scores.logits, scores.novelty
        return Validation(Scores(logits, novelty), labels[self.cell], self.contacts)


def hold_out(
    views: Views, templates: Templates, block: Block, contacts: Contacts, rng: np.random.Generator
) -> Iterator[HeldOut]:
    """A block's cells whole, then ever thinner, until each has only a few contacts left."""
    rows, copy = np.arange(contacts.cells), 0
    while len(rows):
        totals = contacts.by_distance(views.strata).sum(axis=1)
        folds, copies = np.full(len(rows), block.fold), np.full(len(rows), copy)
        evidence = weigh(views, templates, contacts)[rows]
        yield HeldOut(evidence, totals[rows], block.cells[rows], folds, copies)
        # However shallow a cell is, one copy of it is needed to measure sampling noise.
        again = (totals > _LEAST_CONTACTS) | (copy == 0)
        contacts = contacts.thinned(again * _THINNING, rng.integers(2**62, size=len(again)))
        rows, copy = np.flatnonzero(again), copy + 1
