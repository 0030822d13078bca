"""Whether clusters follow something other than cell type: depth, the cell cycle or a batch."""

import re
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from hiczarr.dataset.cells import INGEST, Cells, step_columns
from hiczarr.schema.cluster import Influence
from hiczarr.steps.score.cycle import cycle_shares, phases
from hiczarr.store.store import Store
from hiczarr.text import counted

DEPTH, CYCLE = "depth", "cell cycle"

_TECHNICAL = re.compile(
    r"batch|donor|experiment|individual|ingest|lane|library|patient|plate|replicate|sample|source",
    re.I,
)
_WORRYING_SHARE = 0.5
_MOST_VALUES = 2000
_UNMIXED_SHARE, _UNMIXED_CHANCE = 0.9, 1e-6


def measure_influences(
    store: Store,
    cells: Cells,
    rows: np.ndarray,
    scores: np.ndarray,
    clusters: np.ndarray,
    skipped: Collection[str | None],
) -> list[Influence]:
    """`scores` are those of the `rows`, and `clusters` has every cell's."""
    clusters, depth = clusters[rows], np.log(cells.cis[rows])
    follows = float(explained_by_groups(depth[:, None], clusters)[0])
    found = [_influence(DEPTH, explained_by_line(scores, depth), scores, follows)]
    for name, values in _groupings(store, cells, skipped):
        # A blank in a column is one more group, but a cell of unknown phase is left out.
        known = values[rows].astype(bool) | (name != CYCLE)
        groups = np.unique(values[rows][known].astype(str), return_inverse=True)[1]
        if 2 <= groups.max(initial=0) + 1 <= min(len(groups) / 2, _MOST_VALUES):
            table = _contingency(clusters[known], groups)
            shares = explained_by_groups(scores[known], groups)
            found.append(_influence(name, shares, scores, matching(table), unmixed_clusters(table)))
    return found


def warnings_of(influences: Sequence[Influence], corrected: Collection[str]) -> Iterator[str]:
    depth, *others = influences
    for found in others:
        name, follows = found.source, found.clusters > _WORRYING_SHARE
        if name == CYCLE and follows:
            yield (
                f"The clusters follow the cell cycle (a match of {found.clusters:.0%} with its "
                "phases). If these cells divide, the clusters may be phases and not types: "
                "`hiczarr score --kind cycle` gives each cell's phase."
            )
        elif _TECHNICAL.search(name) and (follows or found.unmixed):
            finding = f"The clusters follow {name!r} (a match of {found.clusters:.0%})."
            if not follows:
                finding = (
                    f"In {counted(found.unmixed, 'cluster')}, nearly all cells have one {name!r}."
                )
            advice = "If that is technical, and each batch holds the same types, add --batch."
            yield f"{finding} {'--batch has not removed that.' if name in corrected else advice}"
    if depth.clusters > _WORRYING_SHARE:
        yield (
            f"The clusters explain {depth.clusters:.0%} of the variance of depth, so they may "
            "differ in sequencing and not in type."
        )


def matching(table: np.ndarray) -> float:
    """The largest squared canonical correlation of a contingency table, less that of chance.

    It is 1 if some grouping of the rows equals some grouping of the columns: whether each cluster
    is a batch, or each type is split in two by batch.
    """
    if min(table.shape) < 2:
        return 0.0
    expected = np.outer(table.sum(axis=1), table.sum(axis=0))
    largest = np.linalg.svd(table / np.sqrt(expected), compute_uv=False)[1] ** 2
    chance = min(np.sqrt(np.array(table.shape) - 1).sum() ** 2 / table.sum(), 0.9)
    return float(np.clip((largest - chance) / (1 - chance), 0, 1))


def explained_by_line(values: np.ndarray, covariate: np.ndarray) -> np.ndarray:
    """The squared correlation of each column with the covariate."""
    values, covariate = values - values.mean(axis=0), covariate - covariate.mean()
    return _share((covariate @ values) ** 2, (covariate @ covariate) * (values**2).sum(axis=0))


def explained_by_groups(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Between-group over total variance, less what so many groups would explain by chance."""
    values = values - values.mean(axis=0)
    _, codes, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    sums = np.column_stack([np.bincount(codes, column) for column in values.T])
    share = _share((sums**2 / sizes[:, None]).sum(axis=0), (values**2).sum(axis=0))
    chance = (len(sizes) - 1) / max(len(values) - 1, len(sizes))
    return np.maximum(share - chance, 0) / (1 - chance)


def _groupings(
    store: Store, cells: Cells, skipped: Collection[str | None]
) -> Iterator[tuple[str, np.ndarray]]:
    if shares := cycle_shares(store, cells.batches):
        yield CYCLE, phases(*shares)
    scored = step_columns(store, "score")
    for name in (*cells.columns, INGEST):
        if name not in skipped and name not in scored:
            yield name, np.array(cells.column(name), object)


def _contingency(clusters: np.ndarray, groups: np.ndarray) -> np.ndarray:
    codes = np.unique(clusters, return_inverse=True)[1]
    table = np.zeros((codes.max() + 1, groups.max() + 1))
    np.add.at(table, (codes, groups), 1)
    return table


def unmixed_clusters(table: np.ndarray) -> int:
    """Chernoff's bound gives the chance of so pure a cluster among well mixed cells."""
    sizes, purity = table.sum(axis=1), np.minimum(table.max(axis=1) / table.sum(axis=1), 1 - 1e-9)
    usual = table.sum(axis=0)[table.argmax(axis=1)] / table.sum()
    divergence = purity * np.log(purity / usual) + (1 - purity) * np.log((1 - purity) / (1 - usual))
    unlikely = sizes * divergence > -np.log(_UNMIXED_CHANCE)
    return int((unlikely & (purity >= _UNMIXED_SHARE) & (usual < 0.75)).sum())


def _influence(
    source: str, shares: np.ndarray, scores: np.ndarray, clusters: float, unmixed: int = 0
) -> Influence:
    variances = scores.var(axis=0)
    return Influence(
        source=source,
        components=shares.tolist(),
        overall=float(_share(shares @ variances, variances.sum())),
        clusters=clusters,
        unmixed=unmixed,
    )


def _share(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return np.minimum(part / np.where(whole > 1e-20, whole, np.inf), 1)
