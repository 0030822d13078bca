"""`hicrep-mds`: classical scaling of the distance √(2 − 2 SCC).

Scaling centres minus half the squared distance, which is SCC − 1, so this is kernel PCA of SCC.
Two cells' SCC is the mean of their chromosomes'. Placing a cell takes every fitted cell's strata,
which a run does not keep.
"""

import numpy as np

from hiczarr.numerics.kernel_pca import kernel_components
from hiczarr.numerics.pools import Contacts
from hiczarr.numerics.scc import all_pairs, scc, strata
from hiczarr.schema.embed import EmbedParameters
from hiczarr.steps.embeddings.counted import Arrays, CountEmbedder, Learned, summed
from hiczarr.steps.job import Job

_MAX_DISTANCE = 5_000_000


def _pool(parameters: EmbedParameters, bins: np.ndarray, contacts: Contacts) -> Arrays:
    reach = max(1, (parameters.max_distance or _MAX_DISTANCE) // (parameters.resolution or 1))
    chromosomes = strata(contacts, bins, reach, parameters.pad or 0)
    return {str(number): own for number, own in enumerate(chromosomes) if own.shape[1]}


def _learn(job: Job, parameters: EmbedParameters, pooled: Arrays) -> Learned:
    similarity = summed(job, all_pairs, list(pooled.values()), "Correlating the cells")
    similarity /= len(pooled)
    np.fill_diagonal(similarity, 1)
    found = kernel_components(similarity.astype(np.float64), parameters.components, job.device)
    model = pooled | {"coefficients": found.coefficients, "offset": found.offset}
    return Learned(model, found.scores, found.own, {"scc": similarity})


def _project(parameters: EmbedParameters, model: Arrays, pooled: Arrays) -> np.ndarray:
    similarity = sum(scc(own, model[name]) for name, own in pooled.items()) / len(pooled)
    return similarity @ model["coefficients"] - model["offset"]


_EMBEDDER = CountEmbedder(_pool, _learn, _project, keeps_model=False)
fit, refit = _EMBEDDER.fit, _EMBEDDER.refit
