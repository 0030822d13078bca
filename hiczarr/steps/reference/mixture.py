"""From cells' scores against each pattern to the odds of each type, and of none of them.

Once whitened, a cell's scores are `strength * direction + noise`, with noise of variance 1. The
direction tells the type. The strength follows depth and phase, and is left free. Cells are a
mixture of directions: those that the reference implies, and those of groups in the query.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Self

import numpy as np
from scipy.optimize import nnls

from hiczarr.classifiers.predictions import Scores

_RIDGE, _TWIN_RIDGE = 1e-4, 0.05
_COUNTING_WEIGHT = 4
"""Degrees of freedom given to counting noise, beside the scatter of a cell's chromosomes."""
_DRIFT = 0.25
"""Radians. How far a group's direction may be expected to lie from the reference's."""
_LEAST_STRENGTH = 2.5
_SEEDS = 8
_TRIALS = 4
_LEAST_GROUP = 3
_LEAST_GAIN = 5
"""The log likelihood that a group must add to be kept."""
_HALF_PRESENT = 10
"""Cells. A type with this many in its groups has half the prior probability of a common type."""
_ABSENT = 0.02
_RELATIVE = 0.25
"""The prior odds that a cell is an unknown relative of a type, and not the type itself."""


@dataclass(frozen=True, eq=False)
class Space:
    """The whitened scores, in which each type's pattern is a unit vector."""

    gram: np.ndarray
    """Types by types: the correlations of the patterns."""
    expected_lead: np.ndarray
    alike: np.ndarray
    """Types by types: which are too alike to tell apart. True on the diagonal."""

    @cached_property
    def types(self) -> np.ndarray:
        return np.linalg.cholesky((self.gram + _RIDGE * np.eye(len(self.gram))) / (1 + _RIDGE))

    def whitened(self, scores: np.ndarray, counting: np.ndarray) -> np.ndarray:
        """Cells by types, from the scores and their counting variance by cell and chromosome.

        Chromosomes fold independently, so their scatter about a cell's direction gives its noise.
        """
        parts = scores @ np.linalg.inv(self.types).T
        total, floor = parts.sum(axis=1), np.maximum(counting.sum(axis=1), 1e-9)
        along = np.einsum("nck,nk->nc", parts, _unit(total))
        scatter = np.square(parts).sum(axis=(1, 2)) - np.square(along).sum(axis=1)
        chromosomes = np.square(floor) / np.maximum(np.square(counting).sum(axis=1), 1e-18)
        freedom = (len(self.gram) - 1) * (chromosomes - 1)
        variance = (scatter * chromosomes + _COUNTING_WEIGHT * floor) / (freedom + _COUNTING_WEIGHT)
        return total / np.sqrt(variance)[:, None]

    def towards(self, lead: np.ndarray) -> np.ndarray:
        """For each type, the direction in which it has this lead over an even mix of all types."""
        return _unit(lead[:, None] * self.types + (1 - lead[:, None]) * self.types.mean(axis=0))

    def match(self, direction: np.ndarray) -> tuple[np.ndarray, float]:
        """The shares of the leading type and those too alike, and their lead over the expected.

        Shares come from non-negative least squares, and the lead is the largest less the next. A
        type that the reference lacks is a mix of its relatives, so none of them leads by much.
        """
        shares = nnls(self.types.T, direction, maxiter=50 * len(direction))[0]
        shares /= max(shares.sum(), 1e-12)
        best = int(np.argmax(shares + self.alike @ shares))
        lead = shares[self.alike[best]].sum() - shares[~self.alike[best]].max(initial=0)
        leading = self.alike[best].astype(float)
        if leading.sum() > 1:  # Noise decides between near twins, unless a ridge holds them level.
            penalised = np.vstack([self.types.T, _TWIN_RIDGE**0.5 * np.eye(len(direction))])
            leading *= nnls(penalised, np.append(direction, 0 * direction))[0] ** 3 + 1e-12
        return leading / leading.sum(), float(lead / self.expected_lead[best])


@dataclass(frozen=True, eq=False)
class Group:
    """Cells of the query that share a direction."""

    shares: np.ndarray
    """Of each type: 1 for the nearest, unless others are too alike to it."""
    match: float
    """1 if the group fits that type as its own cells should, 0 if no better than another type."""
    cells: float

    @property
    def type(self) -> int:
        return int(self.shares.argmax())

    @property
    def known(self) -> bool:
        return self.match >= 0.5


@dataclass(frozen=True, eq=False)
class Components:
    """A mixture of directions, fitted to some cells by expectation maximisation."""

    anchors: np.ndarray
    """Each component's prior direction, times the weight of that prior."""
    cells: np.ndarray
    pulls: np.ndarray
    """Cells by components: each cell's membership, times its strength."""
    sizes: np.ndarray
    likelihood: float = 0

    @cached_property
    def sums(self) -> np.ndarray:
        return self.anchors + self.pulls.T @ self.cells

    def strengths(self, others: np.ndarray | None = None) -> np.ndarray:
        """Along each direction: of other cells, or of the fitted ones, each left out of the fit."""
        if others is not None:
            return np.maximum(others @ _unit(self.sums).T, 0)
        dots, squares = self.cells @ self.sums.T, np.square(self.cells).sum(axis=1, keepdims=True)
        lengths = np.square(self.sums).sum(axis=1) - self.pulls * (2 * dots - self.pulls * squares)
        return np.maximum(dots - self.pulls * squares, 0) / np.sqrt(np.maximum(lengths, 1e-12))

    def improved(self, strengths: np.ndarray, background: np.ndarray, steps: int) -> Self:
        """`background` is each cell's log likelihood outside all components, worth one cell."""
        fit = self
        for step in range(steps):
            strengths = fit.strengths() if step else strengths
            joint = np.square(strengths) / 2 + np.log(fit.sizes + 1e-9)
            total = _log_sum(np.column_stack([joint, background]))
            members = np.exp(joint - total[:, None])
            likelihood = total.sum() - len(total) * np.log(fit.sizes.sum() + 1)
            fit = type(self)(
                self.anchors, self.cells, members * strengths, members.sum(axis=0), likelihood
            )
        return fit

    def gains(self) -> np.ndarray:
        """The log likelihood that each adds while the others stay as they are."""
        members = self.pulls / np.maximum(self.strengths(), 1e-9)
        return -np.log(np.clip(1 - members, 1e-6, 1)).sum(axis=0) - self.sizes

    def combined(self, weights: np.ndarray) -> Self:
        """Each row of `weights` marks the components that add up to a new one."""
        anchors = weights @ self.anchors / weights.sum(axis=1, keepdims=True)
        return replace(
            self, anchors=anchors, pulls=self.pulls @ weights.T, sizes=weights @ self.sizes
        )

    def groups(self, space: Space) -> list[Group]:
        pairs = zip(_unit(self.sums), self.sizes, strict=True)
        return [Group(*space.match(direction), float(size)) for direction, size in pairs]


def score_cells(space: Space, cells: np.ndarray, sample: np.ndarray) -> tuple[Scores, list[Group]]:
    """The odds for whitened cells. Groups are sought among the rows `sample`, which may be none."""
    count, lead = len(space.gram), space.expected_lead
    # For each type: as another laboratory's cells, just as in the reference, and a relative.
    directions = np.concatenate([space.towards(x) for x in (lead, (1 + lead) / 2, lead / 4)])
    expected = np.square(np.maximum(cells @ directions.T, 0)).reshape(-1, 3, count) / 2
    known = np.logaddexp(expected[:, 0], expected[:, 1]) - np.log(2)
    unknown = _log_sum(expected[:, 2]) + np.log(_RELATIVE)
    # A cell with no sign of any pattern gets no type, however common one is among the others.
    blank = expected.max(axis=(1, 2)) < _LEAST_STRENGTH**2 / 2
    if len(sample) < _LEAST_GROUP:
        return Scores(known, np.where(blank, np.inf, unknown - _log_sum(known))), []

    background = np.logaddexp(_log_sum(known), unknown) - np.log(count * (1 + _RELATIVE))
    fine = _find_components(space, cells[sample], background[sample])
    coarse = _merge_overlapping(space, fine)
    # A type with no group keeps a small chance, the smaller the more cells have been seen.
    rest = np.log(_ABSENT + _HALF_PRESENT / (_HALF_PRESENT + fine.sizes.sum()))

    def joint(components: Components, priors: np.ndarray) -> np.ndarray:
        strengths = components.strengths(cells)
        strengths[sample] = components.strengths()
        return np.square(strengths) / 2 + np.log(priors)

    # All types that are present count as about equally likely, so that rare ones are found.
    shares = np.reshape([group.shares for group in fine.groups(space)], (-1, count))
    fits = joint(fine, fine.sizes / (shares @ (fine.sizes @ shares) + _HALF_PRESENT))
    logits = known + rest
    for k in np.flatnonzero(shares.any(axis=0)):
        members = shares[:, k] > 0
        among = _log_sum(fits[:, members] + np.log(shares[members, k]))
        logits[:, k] = np.logaddexp(logits[:, k], among)

    groups = coarse.groups(space)
    named = np.array([group.known for group in groups], bool)
    # So do named groups here. An unknown one counts by the root of its size, since a small one
    # is often the fringe of a large type.
    sizes = np.where(named, coarse.sizes.max(initial=0), coarse.sizes)
    presence = coarse.sizes / (coarse.sizes + _HALF_PRESENT)
    fits = joint(coarse, presence * np.sqrt(1 + sizes / _HALF_PRESENT))
    novelty = _log_sum(np.column_stack([unknown + rest, fits[:, ~named]]))
    novelty -= _log_sum(np.column_stack([known + rest, fits[:, named]]))
    return Scores(logits, np.where(blank, np.inf, novelty)), groups


def _find_components(space: Space, cells: np.ndarray, background: np.ndarray) -> Components:
    """Start with one for each type and some at cells far apart, and drop those that add little."""
    starts, seeds = space.towards(space.expected_lead), _seeds(cells)
    anchors = np.concatenate([starts, np.tile(_unit(space.types.mean(axis=0)), (len(seeds), 1))])
    strengths = np.maximum(cells @ np.concatenate([starts, seeds]).T, 0)
    anchors *= (len(starts) - 1) / _DRIFT**2
    fit = Components(anchors, cells, 0 * strengths, np.ones(len(anchors)))
    fit = fit.improved(strengths, background, 25)

    def without(dropped: np.ndarray, steps: int) -> Components:
        smaller = fit.combined(np.eye(len(dropped))[~dropped])
        return smaller.improved(smaller.strengths(), background, steps)

    while len(fit.sizes):
        dropped = fit.sizes < _LEAST_GROUP
        if not dropped.any():
            choices = np.eye(len(fit.sizes), dtype=bool)[np.argsort(fit.gains())[:_TRIALS]]
            losses = [fit.likelihood - without(choice, 5).likelihood for choice in choices]
            if min(losses) > _LEAST_GAIN:
                break
            dropped = choices[np.argmin(losses)]
        fit = without(dropped, 15)
    return fit


def _seeds(cells: np.ndarray) -> np.ndarray:
    """Directions spread over the cells, by k-means from a start that ignores the cells' order."""
    directions = _unit(cells)
    strong = directions[np.argsort(-np.square(cells).sum(axis=1))[: (len(cells) + 1) // 2]]
    centres = strong[:1]
    while len(centres) < min(_SEEDS, len(strong)):
        centres = np.vstack([centres, strong[(strong @ centres.T).max(axis=1).argmin()]])
    for _ in range(10):
        members = (directions @ centres.T).argmax(axis=1) == np.arange(len(centres))[:, None]
        centres = _unit(members @ directions + 1e-9 * centres)
    return centres


def _merge_overlapping(space: Space, fit: Components) -> Components:
    """Join components with no dip in density between them, such as a type and its fringe."""
    while len(fit.sizes) > 1:
        groups, directions = fit.groups(space), _unit(fit.sums)
        strengths, margins = fit.pulls.sum(axis=0) / fit.sizes, {}
        for small, large in combinations(np.argsort(fit.sizes), 2):
            if groups[small].match < 0.75 or groups[small].type == groups[large].type:
                apart = np.linalg.norm(directions[small] - directions[large])
                apart *= np.sqrt(strengths[small] * strengths[large])
                # Two normal curves have one peak up to about this distance.
                margins[small, large] = (
                    apart - 2 - 0.45 * np.log(fit.sizes[large] / fit.sizes[small])
                )
        if min(margins.values(), default=0) >= 0:
            break
        small, large = min(margins, key=margins.__getitem__)
        weights = np.eye(len(groups))
        weights[large, small] = 1
        fit = fit.combined(np.delete(weights, small, axis=0))
    return fit


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def _log_sum(values: np.ndarray) -> np.ndarray:
    """The log of each row's sum of exponentials."""
    largest = values.max(axis=1)
    return largest + np.log(np.exp(values - largest[:, None]).sum(axis=1))
