"""Each group's differential genes, and its name from lists of marker genes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
import pandas as pd

from hiczarr.dataset.counts import CisCounts
from hiczarr.execution.job import Job
from hiczarr.schema.score import ScoreParameters
from hiczarr.steps import score
from hiczarr.steps.markers import Groups
from hiczarr.steps.markers.enrichment import false_discovery_rates
from hiczarr.steps.markers.scores import Differences, differences
from hiczarr.steps.score import formulas
from hiczarr.steps.score.annotation import Annotation, File, Genes, binned_track
from hiczarr.steps.score.result import Scorer, Scores

RANDOM_LISTS = 20_000
LEAST_LOCI = 3
_FAR = 5_000_000
"""Nearer contacts mostly report the track beside a bin, which is the same in every type."""
_LONG = 1_000_000
_ALIKE = 0.05
"""A random gene is drawn from this share of the genes on each side of the real one in length."""
_STRICTER = 20
_TOP_GENES = 5
_COLUMNS = ["group", "type", "genes", "z", "p", "fdr", "top_genes"]


class _DiagonalShares(Scorer):
    def _chromosome(self, cis: CisCounts, span: slice) -> np.ndarray:
        return formulas.diagonal_shares(cis)


@dataclass(frozen=True, eq=False)
class Naming:
    names: dict[str, str | None]
    """Each group's type, or None if no list stands out."""
    ranking: pd.DataFrame
    """Each group's types, the likeliest first: group, type, genes, z, p, fdr and top_genes."""


@dataclass(frozen=True, eq=False)
class GeneTests:
    """Signs that a gene is active: it moves towards A, and it has more contacts within itself."""

    genes: Genes
    loci: np.ndarray
    """The bin of each gene's middle. Genes of one locus cannot be told apart."""
    tests: dict[str, Differences]

    @classmethod
    def of(cls, job: Job, groups: Groups, genes: Genes, track: File = None) -> Self:
        store = job.store
        size = score.compartment_resolution(store.resolution)
        values, source = binned_track(track, genes, store.genome, size)
        shortest = np.median([chromosome.length for chromosome in store.genome.featured]) // 10
        far = ScoreParameters(
            kind="compartments",
            resolution=size,
            track_source=source,
            min_distance=max(1, int(min(_FAR, shortest)) // size) * size,
        )
        compartments = Scores.of(store, far, Annotation(values), ())
        scorer = {field.name: getattr(compartments.scorer, field.name) for field in fields(Scorer)}
        near = replace(compartments, scorer=_DiagonalShares(**scorer))
        tests = {
            "compartment": differences(job, compartments, groups, genes),
            "near contacts": differences(job, near, groups, genes),
        }
        if store.resolution <= score.COARSEST["genes"][0]:
            bodies = ScoreParameters(kind="genes", resolution=store.resolution)
            scores = score.available_scores(store, bodies, Annotation(genes=genes))
            tests["gene body"] = differences(job, scores, groups)
        return cls(genes, np.add(*genes.bins(store.genome, size)) // 2, tests)

    @property
    def groups(self) -> list[str]:
        return next(iter(self.tests.values())).groups

    def table(self, fdr: float = 0.05) -> pd.DataFrame:
        """A row for each gene and `score` that marks a group, by group and by falling effect."""
        table = pd.concat(test.table(fdr).assign(score=name) for name, test in self.tests.items())
        table.insert(2, "score", table.pop("score"))
        order = np.lexsort((-table["effect"], table["group"].map(self.groups.index)))
        return table.iloc[order].rename(columns={"name": "gene"}).reset_index(drop=True)

    def name(self, lists: Mapping[str, Sequence[str]], fdr: float = 0.05) -> Naming:
        """Rank the types for each group by their genes' effects, against random lists.

        A group that differs from the rest in no single gene may be noise, so it needs a lower rate.
        """
        symbols, lengths = np.array(self.genes.names), self.genes.end - self.genes.start
        tested = np.any([np.isfinite(test.effect) for test in self.tests.values()], axis=(0, 1))
        # The longer a gene is, the more of its bins' contacts are its own.
        effects = self._combined(tested) * np.sqrt(np.minimum(lengths, _LONG))
        by_length = np.flatnonzero(tested)[np.argsort(lengths[tested], kind="stable")]
        parts = []
        for name, listed in lists.items():
            ranks = np.flatnonzero(np.isin(symbols[by_length], listed))[::-1]
            ranks = ranks[np.unique(self.loci[by_length[ranks]], return_index=True)[1]]
            if len(ranks) >= LEAST_LOCI:
                part = _against_random(effects[:, by_length], symbols[by_length], ranks)
                parts.append(part.assign(group=self.groups, type=name))
        if not parts:
            return Naming(dict.fromkeys(self.groups), pd.DataFrame(columns=_COLUMNS))
        ranking = pd.concat(parts)
        ranking["fdr"] = false_discovery_rates(ranking["p"].to_numpy())
        ranking = ranking.iloc[np.lexsort((-ranking["z"], ranking.index))]
        best = ranking[~ranking.index.duplicated()]
        distinct = np.any([test.marks(fdr) for test in self.tests.values()], axis=(0, 2))
        limits = np.where(distinct, fdr, fdr / _STRICTER)
        named = zip(self.groups, best["type"], best["fdr"] <= limits, strict=True)
        names = {group: name if sure else None for group, name, sure in named}
        return Naming(names, ranking[_COLUMNS].reset_index(drop=True))

    def _combined(self, tested: np.ndarray) -> np.ndarray:
        """Groups by genes: the sum of the tests' effects, each scaled to a variance of 1."""
        effects = np.nan_to_num([test.effect for test in self.tests.values()])
        squares = np.square(effects).sum(axis=2, keepdims=True) / max(tested.sum(), 1)
        return (effects / np.sqrt(np.maximum(squares, 1e-12))).sum(axis=0)


def _against_random(effects: np.ndarray, symbols: np.ndarray, members: np.ndarray) -> pd.DataFrame:
    """A row for each group. The genes are in order of length, so neighbours are alike in it."""
    rng, genes = np.random.default_rng(0), len(symbols)
    width = min(genes, max(int(2 * _ALIKE * genes), 200))
    random = np.zeros((len(effects), RANDOM_LISTS))
    for first in np.clip(members - width // 2, 0, genes - width):
        random += effects[:, first + rng.integers(width, size=RANDOM_LISTS)]
    total = effects[:, members].sum(axis=1)
    leading = members[np.argsort(-effects[:, members], axis=1)[:, :_TOP_GENES]]
    return pd.DataFrame(
        {
            "genes": len(members),
            "z": (total - random.mean(axis=1)) / np.maximum(random.std(axis=1), 1e-12),
            "p": (1 + (random >= total[:, None]).sum(axis=1)) / (1 + RANDOM_LISTS),
            "top_genes": [",".join(symbols[row]) for row in leading],
        }
    )
