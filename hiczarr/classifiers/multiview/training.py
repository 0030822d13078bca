"""Fitting the multiview model, in a few passes over blocks of cells and in bounded memory."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hiczarr.classifiers.multiview.design import Block, Design
from hiczarr.classifiers.multiview.held_out import HeldOut, hold_out
from hiczarr.classifiers.multiview.model import MultiviewModel
from hiczarr.classifiers.multiview.pooled_map import PooledMap
from hiczarr.classifiers.multiview.templates import Regression, Template, add_up
from hiczarr.classifiers.multiview.views import Views
from hiczarr.classifiers.scores import Validation
from hiczarr.numerics.pools import Contacts
from hiczarr.schema.multiview import MultiviewSettings

_KEPT_PIXELS = 12_000_000
_USUAL_COPIES = 10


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
