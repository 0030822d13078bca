"""The default embedding, `--method multiview`: PCA of residual views that depth does not bias.

Shells and tiles, the map's structure, have far more numbers than there are cells, and share one
PCA. Decay and coverage each have their own, which counts only as far as it rises above its noise.
A last PCA joins the three, and each cell is scaled to unit length, since depth shrinks its scores
and leaves their direction alone.

Cells that do not fit in memory are fitted in two streamed passes. The first is a step of subspace
iteration over all cells, from the components of a sample. It also finds the most isolated cells:
among many cells a rare type has less variance than noise has, and no PCA of them all finds it, but
among the isolated ones it is common. The second pass scores every cell on both sets of axes.
"""

from collections.abc import Iterable
from functools import lru_cache, partial

import numpy as np
from scipy.linalg import block_diag

from hiczarr.dataset.cells import Cells
from hiczarr.dataset.counts import ContactSource
from hiczarr.execution.job import Job
from hiczarr.genome import AUTOSOMES
from hiczarr.numerics.eigen import leading
from hiczarr.numerics.pools import Contacts
from hiczarr.schema.embed import EmbedParameters
from hiczarr.steps.embed.counted import (
    Arrays,
    CountEmbedder,
    Learned,
    Pooler,
    Solver,
    gram,
    project_rows,
)
from hiczarr.steps.embed.kernel_pca import principal_rotation, working_precision
from hiczarr.steps.embed.residual_views import (
    COVERAGE,
    DECAY,
    SIDES,
    Views,
    fit_scales,
    standardise,
    totals,
)

_STRUCTURE_COMPONENTS = 50
_SIDE_COMPONENTS = 20
_SIDE_WEIGHTS = {DECAY: 0.4, COVERAGE: 0.2}
"""The most variance of each one's first component, beside that of the structure's."""
_RARE_CELLS = 10
"""A cell is isolated if it has few neighbours this near, and a rare type has this many cells."""
_RARE_DEVIATIONS = 5.5
"""How far out those cells lie. Of a million normal numbers, the tenth farthest lies at 4.4."""
_DEPTH_STRATA = 8

Part = tuple[np.ndarray, Arrays]
"""Some components' scores, and their loadings on each view."""


def embed_rows(job: Job, rows: np.ndarray, source: ContactSource | None = None) -> np.ndarray:
    """The scores of a few thousand cells at most, fitted to them alone. Nothing is stored."""
    source = source or ContactSource.of(job.store, None, None, job.store.genome.choose(AUTOSOMES))
    parameters = EmbedParameters.given(method="multiview")
    pooled = _EMBEDDER.pooler(parameters, source, Cells.of(job.store)).gather(job, rows)
    return _learn(job, parameters, pooled).scores.astype(np.float32)


_views = lru_cache(4)(Views)


def _pool(parameters: EmbedParameters, bins: np.ndarray, contacts: Contacts) -> Arrays:
    return _views(tuple(bins.tolist())).pool(contacts)


def _learn(job: Job, parameters: EmbedParameters, pooled: Arrays) -> Learned:
    empty = _empty(pooled)
    model, scores = _fit_in_memory(job, pooled, parameters.components)
    return Learned(model, _on_sphere(scores, empty))


def _project(model: Arrays, pooled: Arrays) -> np.ndarray:
    empty = _empty(pooled)
    features, _ = standardise(model, pooled)
    return _on_sphere(_times(features, _loadings(model, features)) - model["offset"], empty)


def _fit_in_memory(job: Job, pooled: Arrays, components: int) -> tuple[Arrays, np.ndarray]:
    """The arrays that `_project` needs, and these cells' scores before they are scaled."""
    model, features = fit_scales(pooled)
    parts = [_structure(job, _without_sides(features), max(components, _STRUCTURE_COMPONENTS))]
    for name in SIDES:
        view = features[name]
        loadings = _side_loadings(name, view.T @ view, len(view))
        parts.append((view @ loadings, {name: loadings}))
    joined = np.hstack([scores for scores, _ in parts])
    return _rotated(model, parts, *_rotation(joined, components))


def _structure(job: Job, views: Arrays, count: int) -> Part:
    """A cell's product with itself is nearly all noise, so it is left out of its own scores."""
    products = gram(job, list(views.values()))
    squares = products.diagonal().copy()
    values, vectors = _solve(job, products, count)
    noise = float(squares.mean())
    kept = values > noise * (1 + 1e-4)
    values, vectors = values[kept], vectors[:, kept]
    # The first component's variance becomes the share of its eigenvalue that is not noise.
    coefficients = vectors / np.sqrt(values * (values[:1] - noise))
    scores = (values - squares[:, None]) * coefficients
    return scores, {name: x.T @ coefficients.astype(np.float32) for name, x in views.items()}


def _solve(job: Job, products: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    solve = partial(leading, working_precision(products), count, 1e-3)
    return job.call(solve, label="Finding components", memory=3 * products.nbytes)


def _side_loadings(name: str, scatter: np.ndarray, cells: int) -> np.ndarray:
    """Eigenvalues are taken as noise from the 21st on, or from the middle one."""
    count = min(_SIDE_COMPONENTS, min(cells, len(scatter)) // 2)
    values, axes = leading(working_precision(scatter), count + 1)
    signal = _SIDE_WEIGHTS[name] * (values[:count] - values[count])
    scales = np.sqrt(signal / np.maximum(values[0] * values[:count], 1e-12))
    return (axes[:, :count] * scales).astype(np.float32)


def _rotation(joined: np.ndarray, components: int) -> tuple[np.ndarray, np.ndarray]:
    mean, axes = principal_rotation(np.pad(joined, [(0, 0), (0, 1)]), components)
    return mean[:-1], axes[:-1]  # The column of zeros lets a table with no other be refused.


def _rotated(
    model: Arrays, parts: list[Part], mean: np.ndarray, axes: np.ndarray
) -> tuple[Arrays, np.ndarray]:
    """The model and the scores of components that are these combinations of the parts'."""
    model = model | {"offset": mean @ axes}
    blocks = np.split(axes, np.cumsum([scores.shape[1] for scores, _ in parts])[:-1])
    rotated = -model["offset"]
    for (scores, loadings), block in zip(parts, blocks, strict=True):
        rotated = rotated + scores @ block
        for name, values in loadings.items():
            key = f"{name}/loadings"
            model[key] = model.get(key, 0) + values @ block.astype(np.float32)
    return model, rotated


def _stream(
    job: Job, parameters: EmbedParameters, pooler: Pooler, sample: np.ndarray, training: np.ndarray
) -> Learned:
    components = parameters.components
    start = _fit_in_memory(job, pooler.gather(job, sample), max(components, _STRUCTURE_COMPONENTS))
    task, weight = (
        partial(_survey, pooler, *start, sample),
        sum(x.nbytes for x in start[0].values()),
    )
    sums, cells = job.reduce(
        task, _merged, pooler.tasks(training), label="Fitting", memory=pooler.memory + 12 * weight
    )
    model = {key: x for key, x in start[0].items() if not key.endswith(("loadings", "offset"))}
    views = [key.removesuffix("/centre") for key in model if key.endswith("/centre")]
    for name in views:
        shift = sums[f"{name}/shift"] / max(float(sums[f"{name}/precision"]), 1e-30)
        model[f"{name}/centre"] = model[f"{name}/centre"] + shift

    axes, whitening = _orthonormal({n: sums[f"{n}/products"] for n in views if n not in SIDES})
    isolated = _most_isolated(cells["nearness"], pooler.pixels[training], len(sample) // 2)
    pooled = pooler.gather(job, training[isolated])
    rare_axes, rare_self_term = _residual_axes(job, model, pooled, axes, components // 3)
    del pooled
    sides = {n: _side_loadings(n, sums[f"{n}/products"], len(training)) for n in SIDES}
    loadings = {name: np.hstack([axes[name], rare_axes[name]]) for name in axes} | sides
    wide = model | {f"{name}/loadings": values for name, values in loadings.items()}
    table = project_rows(job, pooler, _side_by_side, wide, np.arange(len(pooler.pixels)))
    widths = [1, 1, whitening.shape[1], rare_self_term.shape[1], sides[DECAY].shape[1]]
    empty, squares, common, rare, *side_scores = np.split(table, np.cumsum(widths), axis=1)

    # As in memory, the self terms go, and the first component keeps its share that is not noise.
    fitted = common[training]
    first = np.linalg.eigvalsh(fitted.T @ fitted).max(initial=0)
    scale = float(max(first - squares[training].mean(), 1e-4 * first, 1e-30) ** -0.5)
    common[training] -= squares[training] * (cells["scores"] @ whitening)
    rare[training[isolated]] -= rare_self_term
    kept = _stand_out(rare[training])
    parts: list[Part] = [
        (scale * common, {name: scale * values for name, values in axes.items()}),
        *((scores, {name: sides[name]}) for name, scores in zip(SIDES, side_scores, strict=True)),
        (scale * rare[:, kept], {name: scale * x[:, kept] for name, x in rare_axes.items()}),
    ]
    joined = np.hstack([scores[training] for scores, _ in parts[:-1]])
    mean, rotation = _rotation(joined, components - int(kept.sum()))
    mean = np.append(mean, parts[-1][0][training].mean(axis=0))
    model, scores = _rotated(model, parts, mean, block_diag(rotation, np.eye(kept.sum())))
    return Learned(model, _on_sphere(scores, empty[:, 0] > 0))


def _survey(
    pooler: Pooler, model: Arrays, sample_scores: np.ndarray, sample: np.ndarray, rows: np.ndarray
) -> tuple[Arrays, Arrays]:
    """The first pass over some cells: sums over them, and arrays with a row for each."""
    known = _on_sphere(sample_scores, np.False_).astype(np.float32)
    rank, total = -min(_RARE_CELLS, len(known)), None
    for block, pooled in pooler.blocks(rows):
        empty = _empty(pooled)
        features, weights = standardise(model, pooled)
        scores = (_times(features, _loadings(model, features)) - model["offset"]).astype(np.float32)
        sampled = np.isin(block, sample)
        scores[sampled] = sample_scores[np.searchsorted(sample, block[sampled])]
        sums = {}
        for name, view in features.items():
            sums[f"{name}/products"] = view.T @ (view if name in SIDES else scores)
            sums[f"{name}/shift"] = weights[name] @ view
            sums[f"{name}/precision"] = weights[name] @ weights[name]
        nearness = np.partition(_on_sphere(scores, empty) @ known.T, rank, axis=1)[:, rank]
        found = sums, {"scores": scores, "nearness": np.where(empty, 1, nearness)}
        total = found if total is None else _merged(total, found)
    assert total
    return total


def _merged(first: tuple[Arrays, Arrays], second: tuple[Arrays, Arrays]) -> tuple[Arrays, Arrays]:
    sums = {name: values + second[0][name] for name, values in first[0].items()}
    return sums, {name: np.concatenate([rows, second[1][name]]) for name, rows in first[1].items()}


def _orthonormal(columns: Arrays) -> tuple[Arrays, np.ndarray]:
    """Orthonormal axes with the span of these, and the matrix that makes them from these."""
    lengths, axes = np.linalg.eigh(sum(x.T.astype(np.float64) @ x for x in columns.values()))
    kept = lengths > 1e-10 * lengths[-1]
    whitening = (axes[:, kept] / np.sqrt(lengths[kept])).astype(np.float32)
    return {name: values @ whitening for name, values in columns.items()}, whitening


def _most_isolated(nearness: np.ndarray, depths: np.ndarray, count: int) -> np.ndarray:
    """Noise isolates shallow cells, so each cell is compared with those of about its depth."""
    each = -(-count // _DEPTH_STRATA)
    strata = np.array_split(np.argsort(depths, kind="stable"), _DEPTH_STRATA)
    chosen = [rows[np.argsort(nearness[rows], kind="stable")[:each]] for rows in strata]
    return np.sort(np.concatenate(chosen))


def _residual_axes(
    job: Job, model: Arrays, pooled: Arrays, axes: Arrays, count: int
) -> tuple[Arrays, np.ndarray]:
    """The leading axes of what `axes` leave of these cells, and the cells' self terms on them."""
    views = _without_sides(standardise(model, pooled)[0])
    explained = _times(views, axes)
    products = gram(job, list(views.values())) - explained @ explained.T
    values, vectors = _solve(job, products, max(count, 1))
    kept = (values > 1e-3) & (count > 0)
    coefficients = (vectors[:, kept] / np.sqrt(values[kept])).astype(np.float32)
    overlap = explained.T @ coefficients
    found = {name: view.T @ coefficients - axes[name] @ overlap for name, view in views.items()}
    return found, products.diagonal()[:, None] * coefficients


def _side_by_side(model: Arrays, pooled: Arrays) -> np.ndarray:
    """Whether a cell is empty, its structure's squared length, and then each part's scores."""
    empty = _empty(pooled)
    features, _ = standardise(model, pooled)
    views, loadings = _without_sides(features), _loadings(model, features)
    squares = sum(np.einsum("ij,ij->i", view, view) for view in views.values())
    sides = [features[name] @ loadings[name] for name in SIDES]
    return np.column_stack([empty, squares, _times(views, loadings), *sides])


def _stand_out(scores: np.ndarray) -> np.ndarray:
    """Which columns have a group of cells farther out than noise would put them."""
    distances = np.sort(np.abs(scores - np.median(scores, axis=0)), axis=0)
    deviation = distances[len(scores) // 2] / 0.6745
    return distances[-min(_RARE_CELLS, len(scores))] > _RARE_DEVIATIONS * deviation


def _loadings(model: Arrays, views: Iterable[str]) -> Arrays:
    return {name: model[f"{name}/loadings"] for name in views}


def _times(views: Arrays, loadings: Arrays) -> np.ndarray:
    return np.sum([view @ loadings[name] for name, view in views.items()], axis=0)


def _without_sides(features: Arrays) -> Arrays:
    return {name: view for name, view in features.items() if name not in SIDES}


def _empty(pooled: Arrays) -> np.ndarray:
    return totals(pooled[COVERAGE]) == 0


def _on_sphere(scores: np.ndarray, empty: np.ndarray | np.bool_) -> np.ndarray:
    lengths = np.linalg.norm(scores, axis=1)
    return scores / np.where(empty | (lengths == 0), np.inf, lengths)[:, None]


_EMBEDDER = CountEmbedder(_pool, Solver(_learn, _project, _stream))
fit, refit, transform = _EMBEDDER.fit, _EMBEDDER.refit, _EMBEDDER.transform
