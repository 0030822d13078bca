"""`multiview`: the default embedding, from views of the raw counts that depth does not bias."""

from functools import lru_cache, partial

import numpy as np

from hiczarr.numerics import view_embedding
from hiczarr.numerics.pools import Contacts
from hiczarr.numerics.residual_views import Views
from hiczarr.schema.embed import EmbedParameters
from hiczarr.steps.embeddings.counted import Arrays, CountEmbedder, Learned, gram
from hiczarr.steps.imputation.contacts import ContactSource
from hiczarr.steps.job import Job

_views = lru_cache(4)(Views)


def embed_rows(job: Job, rows: np.ndarray, source: ContactSource | None = None) -> np.ndarray:
    """The scores of a few thousand cells at most, fitted to them alone. Nothing is stored."""
    source = source or ContactSource.of(job.store, None, None)
    parameters = EmbedParameters.given(method="multiview")
    return _EMBEDDER.learn_from(job, parameters, source, rows).scores.astype(np.float32)


def _pool(parameters: EmbedParameters, bins: np.ndarray, contacts: Contacts) -> Arrays:
    return _views(tuple(bins.tolist())).pool(contacts)


def _learn(job: Job, parameters: EmbedParameters, pooled: Arrays) -> Learned:
    return Learned(*view_embedding.learn(pooled, parameters.components, partial(gram, job)))


def _project(parameters: EmbedParameters, model: Arrays, pooled: Arrays) -> np.ndarray:
    return view_embedding.project(model, pooled)


_EMBEDDER = CountEmbedder(_pool, _learn, _project)
fit, refit, place = _EMBEDDER.fit, _EMBEDDER.refit, _EMBEDDER.place
