"""The registries of methods. A new imputation, embedding, model or clustering is an entry here.

Validation, `--help` and the methods text all read them. Nothing heavy may be imported here.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

IMPORTED = "imported"
SHARE = 0.2
"""Of each chromosome's components, what scHiCluster's first stage keeps."""


@dataclass(frozen=True)
class ImputationMethod:
    function: str
    """`module:name` in `steps.impute`. With a `percentile` it is a `matrices.Dense`, and
    otherwise a `matrices.Sparse`."""
    text: str
    """Completes "Cis contact matrices were ...". Its fields are constants and citations."""
    constants: dict[str, float] = field(default_factory=dict)
    """Which of the optional parameters it has, with their defaults."""
    symmetric: bool = True
    version: int = 1
    """Raised whenever the same parameters would give another answer."""


_WALK = " and a random walk with restart probability {restart:g}"

IMPUTATIONS = {
    "schicluster": ImputationMethod(
        "walk:schicluster",
        "imputed as in scHiCluster ({SCHICLUSTER}), by a {side} × {side} mean filter" + _WALK,
        {"pad": 1, "restart": 0.5, "percentile": 80.0},
        symmetric=False,
    ),
    "schicstackl": ImputationMethod(
        "walk:schicstackl",
        "imputed as in scHiCStackL ({SCHICSTACKL}), by averaging each bin with its neighbours"
        + _WALK,
        {"restart": 0.9, "percentile": 87.0},
        symmetric=False,
    ),
    "gaussian": ImputationMethod(
        "walk:gaussian",
        "imputed as in scHiCluster ({SCHICLUSTER}), by a Gaussian filter (σ = {sigma})" + _WALK,
        {"pad": 1, "sigma": 1.0, "restart": 0.5, "tolerance": 0.01, "percentile": 80.0},
    ),
    "bandnorm": ImputationMethod(
        "matrices:band_shares", "normalised along each diagonal with BandNorm ({BANDNORM})"
    ),
    "none": ImputationMethod("matrices:raw_counts", "used without imputation"),
}
"""The first is the default."""


@dataclass(frozen=True)
class EmbeddingMethod:
    module: str
    """In `steps.embed`, with the functions of `protocol.Embedder`."""
    text: str
    """Completes "Cells were embedded by ..."."""
    imputation: str | None = None
    """The imputation that it implies. None for a method that reads the counts."""
    options: dict[str, Any] = field(default_factory=dict)
    """Which of the optional parameters it has, with their defaults."""
    chromosomes: str | None = None
    """Those that it reads by default. None is the autosomes and X, as in the papers."""
    version: int = 1
    """Raised whenever the same parameters would give another answer."""

    @property
    def reads_scores(self) -> bool:
        """Whether it embeds the results of `score` that are of the kind it is named for."""
        return self.module == "scored"


_SAMPLED = {"landmarks": None}
_SOLVED = {"solver": "auto", **_SAMPLED}
_KERNEL = {"kernel": "sigmoid", "gamma": None, "coef0": None, "degree": None}
_PCA = "principal component analysis"

EMBEDDINGS = {
    "multiview": EmbeddingMethod(
        "residual_pca",
        f"{_PCA} of several depth-normalised views of their contacts",
        options=_SAMPLED,
        chromosomes="autosomes",
        version=2,
    ),
    "pca": EmbeddingMethod(
        "pca",
        f"{_PCA} of each chromosome and then of the joined scores",
        "schicluster",
        {"share": None, **_SOLVED},
    ),
    "kpca": EmbeddingMethod("pca", f"kernel {_PCA}", "schicstackl", _KERNEL | _SOLVED),
    "raw-pca": EmbeddingMethod(
        "pca", f"{_PCA} of the logarithm of their raw counts", "none", {"share": SHARE, **_SOLVED}
    ),
    "decay": EmbeddingMethod(
        "decay", f"{_PCA} of each chromosome's contacts by distance", options=_SAMPLED
    ),
    "hicrep-mds": EmbeddingMethod(
        "hicrep",
        "multidimensional scaling of HiCRep's stratum-adjusted correlation",
        options={"pad": 1, **_SAMPLED},
    ),
    **{
        kind: EmbeddingMethod(
            "scored", f"{_PCA} of their {noun} scores", None, _SAMPLED, "autosomes"
        )
        for kind, noun in [("compartments", "compartment"), ("insulation",) * 2, ("genes", "gene")]
    },
    IMPORTED: EmbeddingMethod("imported", "a method outside hiczarr"),
}
"""The first is the default."""


@dataclass(frozen=True)
class ModelMethod:
    method: str
    """Its `protocol.Method` in `steps.classify`: a module, or `module:OBJECT`."""
    pipeline: str
    """Its steps in a few words, for the table of `compare`."""
    settings: str = "ModelSettings"
    """The class in `schema.classify` that has its options, if it has any."""
    version: int = 1
    """Raised whenever the same cells and settings would give other predictions."""
    embeds: bool = True
    """Whether it classifies an embedding's scores, and not raw counts."""


MODELS = {
    "multiview": ModelMethod("multiview", "counts, multiview model", "MultiviewSettings", 3, False),
    "stack": ModelMethod("embedded:STACK", "schicstackl, kpca, stack", "StackSettings", 2),
    "scann": ModelMethod("embedded:SCANN", "schicluster, pca, network", "ScannSettings", 2),
    "ridge": ModelMethod("embedded:RIDGE", "schicstackl, kpca, ridge", "BaseSettings", 2),
    "logistic": ModelMethod(
        "embedded:LOGISTIC", "schicstackl, kpca, logistic regression", "BaseSettings", 2
    ),
}
"""The first is the default."""
DEFAULT_MODEL = next(iter(MODELS))


@dataclass(frozen=True)
class ClusteringMethod:
    function: str
    """In `steps.cluster.partitions`. It takes scores, a count and the parameters."""
    text: str
    """Completes "Cells were clustered by ..."."""
    most_cells: int | None = None
    """The default `sample` of a method whose cost grows faster than the number of cells."""
    version: int = 1
    """Raised whenever the same parameters, with a count or a resolution, give other clusters."""


CLUSTERINGS = {
    "leiden": ClusteringMethod("leiden", "the Leiden algorithm on a nearest-neighbour graph"),
    "kmeans": ClusteringMethod("kmeans", "k-means++"),
    "spectral": ClusteringMethod("spectral", "spectral clustering", 10_000),
    "gmm": ClusteringMethod("gaussian_mixture", "a Gaussian mixture"),
    "hierarchical": ClusteringMethod("ward", "hierarchical clustering by Ward's linkage", 10_000),
}
"""The first is the default. It also chooses the count for the others."""


@dataclass(frozen=True)
class Baseline:
    pipeline: str
    embedding: str
    clustering: str = "kmeans"
    counted: bool = True
    """Whether it is told the number of types, as in the papers."""


BASELINES = {
    "leiden": Baseline("counts, multiview, Leiden", "multiview", "leiden", counted=False),
    "kmeans": Baseline("schicluster, pca, k-means", "pca"),
    "spectral": Baseline("schicluster, pca, spectral", "pca", "spectral"),
    "gmm": Baseline("schicluster, pca, Gaussian mixture", "pca", "gmm"),
    "hierarchical": Baseline("schicluster, pca, Ward's linkage", "pca", "hierarchical"),
    "raw-pca": Baseline("counts, raw-pca, k-means", "raw-pca"),
    "decay": Baseline("counts, decay, k-means", "decay"),
    "hicrep-mds": Baseline("counts, hicrep-mds, k-means", "hicrep-mds"),
}
"""The unsupervised rows of `compare`, which follow a row for each of `MODELS`."""


def choices(methods: Iterable[str]) -> str:
    """The names that a user may give, as help and messages list them."""
    first, *others, last = (name for name in methods if name != IMPORTED)
    return f"{', '.join([f'{first} (the default)', *others])} or {last}"


def defaults(constant: str) -> str:
    """An imputation constant's default, and that of each method that has another."""
    values = {n: m.constants[constant] for n, m in IMPUTATIONS.items() if constant in m.constants}
    usual = next(iter(values.values()))
    others = (f"; {value:g} for {name}" for name, value in values.items() if value != usual)
    return f"By default, {usual:g}{''.join(others)}."
