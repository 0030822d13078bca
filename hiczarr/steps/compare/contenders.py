"""The methods that `compare` runs, each through the step that a user would call."""

from dataclasses import dataclass

from hiczarr.execution.job import Job
from hiczarr.schema.classify import ClassifyParameters
from hiczarr.schema.cluster import ClusterParameters, Method
from hiczarr.schema.compare import CompareParameters, MethodName
from hiczarr.schema.embed import EmbedParameters
from hiczarr.steps.classify import ensure_model
from hiczarr.steps.classify.result import Classification
from hiczarr.steps.cluster import ensure_clustering
from hiczarr.steps.cluster.result import Clustering
from hiczarr.steps.embed import ensure_embedding


@dataclass(frozen=True)
class Classifier:
    pipeline: str
    embeds: bool = True


@dataclass(frozen=True)
class Clusterer:
    pipeline: str
    embedding: str
    method: Method = "kmeans"
    counted: bool = True
    """Whether it is told the number of types, as in the papers."""


CONTENDERS: dict[str, Classifier | Clusterer] = {
    "multiview": Classifier("counts, multiview model", embeds=False),
    "stack": Classifier("schicstackl, kpca, stack"),
    "scann": Classifier("schicluster, pca, network"),
    "ridge": Classifier("schicstackl, kpca, ridge"),
    "logistic": Classifier("schicstackl, kpca, logistic regression"),
    "leiden": Clusterer("counts, multiview, Leiden", "multiview", "leiden", counted=False),
    "kmeans": Clusterer("schicluster, pca, k-means", "pca"),
    "spectral": Clusterer("schicluster, pca, spectral", "pca", "spectral"),
    "gmm": Clusterer("schicluster, pca, Gaussian mixture", "pca", "gmm"),
    "hierarchical": Clusterer("schicluster, pca, Ward's linkage", "pca", "hierarchical"),
    "raw-pca": Clusterer("counts, raw-pca, k-means", "raw-pca"),
    "decay": Clusterer("counts, decay, k-means", "decay"),
    "hicrep-mds": Clusterer("counts, hicrep-mds, k-means", "hicrep-mds"),
}


def classifying(parameters: CompareParameters, model: str) -> ClassifyParameters:
    return ClassifyParameters.given(
        model={"name": model},
        **parameters.model_dump(include={"label", "folds", "folds_from", "confidence", "seed"}),
    )


def ensure_result(
    job: Job, parameters: CompareParameters, name: MethodName, types: int
) -> Classification | Clustering:
    match CONTENDERS[name]:
        case Classifier(embeds=embeds):
            together = {"embed_together": parameters.embed_together and embeds}
            return ensure_model(job, classifying(parameters, name).model_copy(update=together))
        case Clusterer(embedding=embedding, method=method, counted=counted):
            return ensure_clustering(
                job,
                ClusterParameters(
                    method=method, clusters=types if counted else None, seed=parameters.seed
                ),
                ensure_embedding(job, EmbedParameters.given(method=embedding)),
            )
