"""`decay`: PCA of each chromosome's share of off-diagonal contacts by distance."""

from dataclasses import replace

import numpy as np

from hiczarr.execution.job import Job
from hiczarr.numerics.pools import Contacts
from hiczarr.schema.embed import EmbedParameters
from hiczarr.steps.embed.counted import PLAIN_PCA, Arrays, CountEmbedder, Learned, learn_pca


def _pool(parameters: EmbedParameters, bins: np.ndarray, contacts: Contacts) -> Arrays:
    """A chromosome has a feature for each distance, from 1 bin to the longest that is kept."""
    reaches = bins - 1
    if parameters.max_distance and parameters.resolution:
        reaches = np.minimum(reaches, parameters.max_distance // parameters.resolution)
    starts, size = np.cumsum(reaches) - reaches, reaches.sum()
    apart = contacts.bin2 > contacts.bin1
    cell, bin1, count = contacts.cell[apart], contacts.bin1[apart], contacts.count[apart]
    chromosome = np.repeat(np.arange(len(bins)), bins)[bin1]
    group = cell * len(bins) + chromosome
    features = cell * size + starts[chromosome] + contacts.bin2[apart] - bin1 - 1
    shares = np.bincount(features, count / np.bincount(group, count)[group], contacts.cells * size)
    return {"shares": shares.reshape(contacts.cells, size).astype(np.float32)}


def _learn(job: Job, parameters: EmbedParameters, pooled: Arrays) -> Learned:
    """The features are few, so a new cell scores as a fitted one does."""
    return replace(learn_pca(job, parameters, pooled), self_term=0.0)


_EMBEDDER = CountEmbedder(_pool, replace(PLAIN_PCA, learn=_learn))
fit, refit, transform = _EMBEDDER.fit, _EMBEDDER.refit, _EMBEDDER.transform
