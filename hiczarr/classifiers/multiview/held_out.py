"""Training cells and their thinned copies, seen by templates that were fitted without them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hiczarr.classifiers.multiview.design import Block
from hiczarr.classifiers.multiview.discriminant import Evidence, sampling_covariance
from hiczarr.classifiers.multiview.templates import Templates, weigh
from hiczarr.classifiers.multiview.verdict import Verdict
from hiczarr.classifiers.multiview.views import Views
from hiczarr.classifiers.scores import Scores, Validation
from hiczarr.numerics.pools import Contacts

_THINNING = 1 / 3
_LEAST_CONTACTS = 100
_NOISE_COPIES = 3
"""Thinner copies than these are left out of the sampling covariance: they may be nearly empty."""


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
        contacts = contacts.thinned(again * _THINNING, rng)
        rows, copy = np.flatnonzero(again), copy + 1
