"""Fitting the multiview model, in three passes over blocks of cells and in bounded memory."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from hiczarr.classifiers.multiview.design import SAMPLE_A_CLASS, SAMPLE_CELLS, Design
from hiczarr.classifiers.multiview.discriminant import (
    Discriminant,
    Evidence,
    reliability,
    sampling_covariance,
)
from hiczarr.classifiers.multiview.model import MultiviewModel, Template, weigh
from hiczarr.classifiers.multiview.pooled_map import PooledMap
from hiczarr.classifiers.multiview.ridge import FoldedRidge, Groups
from hiczarr.classifiers.multiview.views import Views, counted, depth, distance_strata, divisor
from hiczarr.classifiers.scores import Scores, Validation
from hiczarr.numerics.pools import Contacts
from hiczarr.schema.multiview import MultiviewSettings

KEPT_PIXELS = 12_000_000
_THINNING = 0.4
_LEAST_CONTACTS = 100
_NOISE_COPIES = 3
_USUAL_COPIES = 10


@dataclass(frozen=True)
class TrainingCells:
    """Labelled cells in random order."""

    read: Callable[[np.ndarray], Contacts]
    """The contacts of the cells at some positions."""
    labels: np.ndarray
    classes: int
    bins: np.ndarray


@dataclass(frozen=True)
class _HeldOut:
    """Evidence of sampled cells and their thinned copies, from templates that never saw them."""

    evidence: Evidence
    contacts: np.ndarray
    cell: np.ndarray
    fold: np.ndarray
    copy: np.ndarray
    """0 for the whole cell, then the number of times that it was thinned."""


def fit_multiview(
    cells: TrainingCells, settings: MultiviewSettings, seed: int
) -> tuple[MultiviewModel, Validation]:
    present, labels = np.unique(cells.labels, return_inverse=True)
    design = Design.of(labels, settings.inner_folds, settings.max_cells)
    read = _Reader(cells.read)
    strata = distance_strata(cells.bins)
    sample = [block for block in design.blocks if block.sampled]

    pooled, depths = PooledMap(cells.bins), []
    for block in sample:
        contacts = read(block.cells, keep=True)
        depths.append(depth(contacts.by_distance(strata)))
        pooled.add(contacts, np.minimum(1, np.median(depths[-1]) / depths[-1]))
    loadings = pooled.loadings(settings.patterns)
    views = Views(cells.bins, loadings)
    regressions = _Regressions(views, pooled, design, read, np.concatenate(depths), settings)

    # The model is the mean of the folds', whose scores are on the scale that validation saw.
    rng, parts, mean = np.random.default_rng(seed), [], {}
    folds = [(fold, list(own)) for fold, own in groupby(sample, lambda block: block.fold)]
    for fold, blocks in folds:
        templates = regressions.without(fold)
        for name, template in templates.items():
            so_far = mean.get(name, Template(0, 0))
            mean[name] = Template(
                so_far.pools + template.pools / len(folds),
                so_far.strata + template.strata / len(folds),
            )
        for block in blocks:
            for copy, (rows, contacts) in enumerate(_copies(read(block.cells), rng)):
                totals = np.bincount(contacts.cell, contacts.count, contacts.cells)
                tags = np.full((2, len(rows)), [[fold], [copy]])
                evidence = weigh(views, templates, contacts)[rows]
                parts.append(_HeldOut(evidence, totals[rows], block.cells[rows], *tags))

    log_priors = np.full(cells.classes, -np.inf)
    log_priors[present] = (1 - settings.balance) * np.log(np.bincount(labels))
    discriminant, validation = _join(_concatenate(parts), cells.labels, log_priors)
    return MultiviewModel(cells.bins, loadings, mean, discriminant), validation


def peak_bytes(bins: np.ndarray, labels: np.ndarray, settings: MultiviewSettings) -> int:
    """An upper estimate of the memory that fitting on these cells, or on fewer, takes."""
    views = Views(bins, np.zeros((bins.sum(), settings.patterns)))
    pools, classes = sum(view.size for view in views.pools.values()), len(np.unique(labels))
    rows = len(Design.of(labels, settings.inner_folds, settings.max_cells).group_label)
    scores = classes * len(views.pools)
    copies = _USUAL_COPIES * min(len(labels), max(SAMPLE_CELLS, SAMPLE_A_CLASS * classes))
    regressions = 4 * pools * (rows + 3 * classes) + 8 * rows**2 * (len(views.pools) + 3)
    return regressions + 8 * scores * (4 * copies + 6 * scores) + 2 * 16 * KEPT_PIXELS


class _Reader:
    """Keeps the blocks that are read again, as far as `KEPT_PIXELS` allows."""

    def __init__(self, read: Callable[[np.ndarray], Contacts]) -> None:
        self._read, self._room = read, KEPT_PIXELS
        self._kept: dict[int, Contacts] = {}

    def __call__(self, cells: np.ndarray, keep: bool = False) -> Contacts:
        contacts = self._kept.get(cells[0]) or self._read(cells)
        if keep and len(contacts.count) <= self._room:
            self._kept[cells[0]], self._room = contacts, self._room - len(contacts.count)
        return contacts


class _Regressions:
    """Each view's regression on shares of contacts, less those that a cell's decay explains."""

    def __init__(
        self,
        views: Views,
        pooled: PooledMap,
        design: Design,
        read: _Reader,
        depths: np.ndarray,
        settings: MultiviewSettings,
    ) -> None:
        rows, strata = len(design.group_label), pooled.by_stratum(views.strata)
        sums = {name: np.zeros((rows, p.size), np.float32) for name, p in views.pools.items()}
        shares = {name: np.zeros((rows, strata.cells), np.float32) for name in sums}
        weights = np.zeros(rows)
        for block in design.blocks:
            contacts, group = read(block.cells), design.group[block.cells]
            totals = contacts.by_distance(views.strata)
            weight = reliability(depth(totals), np.median(depths))
            np.add.at(weights, group, weight)
            for name in sums:
                factor = (weight / divisor(name, totals)).astype(np.float32)
                np.add.at(shares[name], group, totals * factor[:, None])
                for row, own, pools in zip(
                    group, factor, views.pooled(name, contacts), strict=True
                ):
                    sums[name][row] += own * pools

        groups = Groups(design.group_label, design.group_fold, weights)
        self._expected = {name: views.pooled(name, strata) for name in sums}
        self._ridges, self._shares = {}, {}
        for name, own in sums.items():
            own -= shares[name] @ self._expected[name]
            self._ridges[name] = FoldedRidge(own, groups, settings.penalty)

    def without(self, fold: int) -> dict[str, Template]:
        templates = {}
        for name, ridge in self._ridges.items():
            pools = ridge.without(fold)
            centre = np.outer(pools @ ridge.mean, counted(name, len(self._expected[name])))
            templates[name] = Template(pools, pools @ self._expected[name].T + centre)
        return templates


def _copies(contacts: Contacts, rng: np.random.Generator) -> Iterator[tuple[np.ndarray, Contacts]]:
    """The cells whole, then ever thinner, each with the cells that are still worth scoring."""
    rows = np.arange(contacts.cells)
    while len(rows):
        yield rows, contacts
        totals = np.bincount(contacts.cell, contacts.count, contacts.cells)
        rows = np.flatnonzero(totals > _LEAST_CONTACTS)
        contacts = contacts.thinned(np.where(totals > _LEAST_CONTACTS, _THINNING, 0), rng)


def _concatenate(parts: Sequence[_HeldOut]) -> _HeldOut:
    evidence = Evidence(
        np.concatenate([part.evidence.values for part in parts]),
        np.concatenate([part.evidence.depths for part in parts]),
    )
    tags = zip(*((p.contacts, p.cell, p.fold, p.copy) for p in parts), strict=True)
    return _HeldOut(evidence, *map(np.concatenate, tags))


def _join(
    held: _HeldOut, labels: np.ndarray, log_priors: np.ndarray
) -> tuple[Discriminant, Validation]:
    """The discriminant of all cells, and each fold's scores under that of the other folds."""
    whole = np.zeros(len(labels), np.intp)
    whole[held.cell[held.copy == 0]] = np.flatnonzero(held.copy == 0)

    def fit(chosen: np.ndarray) -> Discriminant:
        cells = chosen & (held.copy == 0)
        copies = chosen & (held.copy > 0) & (held.copy <= _NOISE_COPIES)
        noise = sampling_covariance(held.evidence[whole[held.cell[copies]]], held.evidence[copies])
        return Discriminant.fit(held.evidence[cells], labels[held.cell[cells]], noise, log_priors)

    logits, novelty = np.empty((len(held.cell), len(log_priors))), np.empty(len(held.cell))
    for fold in np.unique(held.fold):
        own = held.fold == fold
        logits[own], novelty[own] = fit(~own).judge(held.evidence[own])
    validation = Validation(Scores(logits, novelty), labels[held.cell], held.contacts)
    return fit(np.ones(len(held.cell), bool)), validation
