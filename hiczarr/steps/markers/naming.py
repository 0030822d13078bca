"""Naming groups of cells from lists of marker genes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from hiczarr.steps.markers.enrichment import false_discovery_rates
from hiczarr.steps.markers.scores import Differences

RANDOM_LISTS = 20_000
LEAST_LOCI = 3
_LEAST_OF_A_CLASS = 200
_TOP_GENES = 5


@dataclass(frozen=True, eq=False)
class Naming:
    names: dict[str, str | None]
    """Each group's type, or None if no list stands out."""
    ranking: pd.DataFrame
    """Each group's types, the likeliest first: group, type, genes, z, p, fdr and top_genes."""


def name_groups(
    found: Differences,
    lists: Mapping[str, Sequence[str]],
    loci: np.ndarray,
    classes: np.ndarray,
    fdr: float = 0.05,
) -> Naming:
    """Rank the types for each group by their genes' mean effect, against random lists.

    Genes of one locus count once. A random list has as many genes of each class as the real one.
    A group that differs from the rest in no gene gets no name, whichever list leads.
    """
    symbols, rng = found.features["gene"].to_numpy(), np.random.default_rng(0)
    tested = np.isfinite(found.effect).any(axis=0)
    effects = np.nan_to_num(found.effect)
    pools = _pools(classes, tested)
    parts = []
    for name, genes in lists.items():
        members = np.flatnonzero(np.isin(symbols, genes) & tested)
        members = members[np.unique(loci[members], return_index=True)[1]]
        if len(members) < LEAST_LOCI:
            continue
        random = np.zeros((len(effects), RANDOM_LISTS))
        for gene in members:
            random += effects[:, rng.choice(pools[classes[gene]], RANDOM_LISTS)]
        total = effects[:, members].sum(axis=1)
        leading = members[np.argsort(-effects[:, members], axis=1)[:, :_TOP_GENES]]
        columns = {
            "group": found.groups,
            "type": name,
            "genes": len(members),
            "z": (total - random.mean(axis=1)) / np.maximum(random.std(axis=1), 1e-12),
            "p": (1 + (random >= total[:, None]).sum(axis=1)) / (1 + RANDOM_LISTS),
            "top_genes": [",".join(symbols[row]) for row in leading],
        }
        parts.append(pd.DataFrame(columns))
    if not parts:
        empty = pd.DataFrame(columns=["group", "type", "genes", "z", "p", "fdr", "top_genes"])
        return Naming(dict.fromkeys(found.groups), empty)
    ranking = pd.concat(parts)
    ranking.insert(5, "fdr", false_discovery_rates(ranking["p"].to_numpy()))
    ranking = ranking.iloc[np.lexsort((-ranking["z"], ranking.index))]
    best, distinct = ranking[~ranking.index.duplicated()], found.marks(fdr).any(axis=1)
    named = (best["fdr"] <= fdr) & distinct
    names = [name if sure else None for name, sure in zip(best["type"], named, strict=True)]
    return Naming(dict(zip(found.groups, names, strict=True)), ranking.reset_index(drop=True))


def _pools(classes: np.ndarray, tested: np.ndarray) -> dict[int, np.ndarray]:
    """The genes to draw from for each class. A rare class borrows from its nearest neighbours."""
    genes, pools = np.flatnonzero(tested), {}
    for number in np.unique(classes[genes]):
        apart = np.abs(classes[genes] - number)
        pools[number] = genes[apart <= np.sort(apart)[:_LEAST_OF_A_CLASS][-1]]
    return pools
