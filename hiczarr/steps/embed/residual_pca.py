"""The default embedding, `--method multiview`: PCA of residual views that depth does not bias.

Shells and tiles, the map's structure, have far more numbers than there are cells, and share one
PCA. Decay and coverage each have their own, which counts only as far as it rises above its noise.
A last PCA joins the three, and each cell is scaled to unit length, since depth shrinks its scores
and leaves their direction alone.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial

import numpy as np

from hiczarr.dataset.counts import ContactSource
from hiczarr.execution.job import Job
from hiczarr.genome import AUTOSOMES
from hiczarr.numerics.eigen import leading
from hiczarr.numerics.pools import Contacts
from hiczarr.schema.embed import EmbedParameters
from hiczarr.steps.embed.counted import CountEmbedder, Learned, gram
from hiczarr.steps.embed.kernel_pca import principal_rotation, working_precision
from hiczarr.steps.embed.residual_views import (
    COVERAGE,
    DECAY,
    SHELLS,
    Views,
    mean_shares,
    residuals,
    totals,
)

_TILE_WEIGHT = 0.4
"""Of each view of tiles, beside the shells."""
_STRUCTURE_COMPONENTS = 50
_SIDE_COMPONENTS = 20
_SIDE_WEIGHTS = {DECAY: 0.4, COVERAGE: 0.2}
"""The most variance of each one's first component, beside that of the structure's."""

Arrays = dict[str, np.ndarray]
Gram = Callable[[Sequence[np.ndarray]], np.ndarray]
"""The inner products between cells whose features are these matrices side by side."""


def learn(pooled: Arrays, components: int, gram: Gram) -> tuple[Arrays, np.ndarray]:
    """The arrays that `project` needs, and these cells' scores. `pooled` is overwritten."""
    model: Arrays = {}
    features, empty = {}, totals(pooled[COVERAGE]) == 0
    for name, counts in pooled.items():
        depths = totals(counts)
        model[f"{name}/mean"] = mean = mean_shares(counts)
        values = residuals(counts, mean)
        if name == DECAY:
            model["spread"] = _spread(values, depths)
        # A plain mean would carry shallow cells' noise into every deep cell, as a shared signal.
        precisions = _inverse_lengths(model, name, values, depths) ** 2
        model[f"{name}/centre"] = precisions @ values / max(precisions.sum(), 1e-30)
        features[name] = _standardised(model, name, values, depths)

    structure = {name: x for name, x in features.items() if name not in _SIDE_WEIGHTS}
    parts = [_structure(structure, max(components, _STRUCTURE_COMPONENTS), gram)]
    parts += [_side(name, features[name]) for name in _SIDE_WEIGHTS]
    joined = np.hstack([scores for scores, _ in parts])
    middle, rotation = principal_rotation(np.pad(joined, [(0, 0), (0, 1)]), components)
    model["offset"] = middle @ rotation
    blocks = np.split(rotation[:-1], np.cumsum([scores.shape[1] for scores, _ in parts])[:-1])
    for (_, loadings), block in zip(parts, blocks, strict=True):
        model |= {
            f"{name}/loadings": own @ block.astype(np.float32) for name, own in loadings.items()
        }
    return model, _on_sphere(joined @ rotation[:-1] - model["offset"], empty)


def project(model: Mapping[str, np.ndarray], pooled: Arrays) -> np.ndarray:
    """The scores of cells that were not fitted. `pooled` is overwritten."""
    scores, empty = -model["offset"], totals(pooled[COVERAGE]) == 0
    for name, counts in pooled.items():
        depths = totals(counts)
        values = _standardised(model, name, residuals(counts, model[f"{name}/mean"]), depths)
        scores = scores + values @ model[f"{name}/loadings"]
    return _on_sphere(scores, empty)


def _standardised(
    model: Mapping[str, np.ndarray], name: str, values: np.ndarray, depths: np.ndarray
) -> np.ndarray:
    """Centred in place, and of one length at every depth."""
    values -= model[f"{name}/centre"]
    weight = 1 if name == SHELLS or name in _SIDE_WEIGHTS else _TILE_WEIGHT
    values *= weight**0.5 * _inverse_lengths(model, name, values, depths)[:, None]
    return values


def _inverse_lengths(
    model: Mapping[str, np.ndarray], name: str, values: np.ndarray, depths: np.ndarray
) -> np.ndarray:
    """Decay has so few numbers that its length is part of its signal, so it takes the expected."""
    if name == DECAY:
        squares = model["spread"] + _noise(values, depths)
    else:
        squares = np.einsum("ij,ij->i", values, values)
    return np.where((depths > 0) & (squares > 1e-14), squares, np.inf).astype(np.float32) ** -0.5


def _noise(values: np.ndarray, depths: np.ndarray) -> np.ndarray:
    """The squared length that sampling alone gives the residuals of shares."""
    return (values.shape[1] - 1) / np.maximum(depths, 1)


def _spread(values: np.ndarray, depths: np.ndarray) -> np.ndarray:
    """The squared length beyond sampling, which deep cells measure best."""
    beyond = (values**2).sum(axis=1) - _noise(values, depths)
    weights = np.minimum(depths, np.median(depths)) + 1e-9
    return np.array([max(0.0, np.average(beyond, weights=weights))])


def _structure(views: Arrays, count: int, gram: Gram) -> tuple[np.ndarray, Arrays]:
    """A cell's product with itself is nearly all noise, so it is left out of its own scores."""
    products = gram(list(views.values()))
    own = products.diagonal().copy()
    values, vectors = leading(working_precision(products), count, tolerance=1e-3)
    noise = float(own.mean())
    kept = values > noise * (1 + 1e-4)
    values, vectors = values[kept], vectors[:, kept]
    # The first component's variance becomes the share of its eigenvalue that is not noise.
    coefficients = vectors / np.sqrt(values * (values[:1] - noise))
    scores = (values - own[:, None]) * coefficients
    coefficients = coefficients.astype(np.float32)
    return scores, {name: view.T @ coefficients for name, view in views.items()}


def _side(name: str, view: np.ndarray) -> tuple[np.ndarray, Arrays]:
    """Eigenvalues are taken as noise from the 21st on, or from the middle one."""
    count = min(_SIDE_COMPONENTS, min(view.shape) // 2)
    values, axes = leading(working_precision(view.T @ view), count + 1)
    signal = _SIDE_WEIGHTS[name] * (values[:count] - values[count])
    scales = np.sqrt(signal / np.maximum(values[0] * values[:count], 1e-12))
    loadings = (axes[:, :count] * scales).astype(np.float32)
    return view @ loadings, {name: loadings}


def _on_sphere(scores: np.ndarray, empty: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(scores, axis=1)
    return scores / np.where(empty | (lengths == 0), np.inf, lengths)[:, None]


_views = lru_cache(4)(Views)


def embed_rows(job: Job, rows: np.ndarray, source: ContactSource | None = None) -> np.ndarray:
    """The scores of a few thousand cells at most, fitted to them alone. Nothing is stored."""
    source = source or ContactSource.of(job.store, None, None, job.store.genome.choose(AUTOSOMES))
    parameters = EmbedParameters.given(method="multiview")
    return _EMBEDDER.learn_from(job, parameters, source, rows).scores.astype(np.float32)


def _pool(parameters: EmbedParameters, bins: np.ndarray, contacts: Contacts) -> Arrays:
    return _views(tuple(bins.tolist())).pool(contacts)


def _learn(job: Job, parameters: EmbedParameters, pooled: Arrays) -> Learned:
    return Learned(*learn(pooled, parameters.components, partial(gram, job)))


def _project(parameters: EmbedParameters, model: Arrays, pooled: Arrays) -> np.ndarray:
    return project(model, pooled)


_EMBEDDER = CountEmbedder(_pool, _learn, _project)
fit, refit, transform = _EMBEDDER.fit, _EMBEDDER.refit, _EMBEDDER.transform
