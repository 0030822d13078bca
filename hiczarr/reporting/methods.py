"""A methods paragraph, written from the parameters that the runs recorded."""

from collections.abc import Callable, Iterable

from hiczarr.genome import Genome, format_size
from hiczarr.schema.classify import ClassifyParameters, ScannSettings, StackSettings
from hiczarr.schema.cluster import ClusterParameters
from hiczarr.schema.embed import IMPORTED, EmbedParameters
from hiczarr.schema.impute import ImputeParameters
from hiczarr.schema.store import Recipe
from hiczarr.text import listed

_SCHICLUSTER = "Zhou et al. 2019, PNAS 116:14011"
_SCHICSTACKL = "Wu et al., doi:10.1093/bib/bbab396"
_SCANN = "doi:10.1186/s12864-024-10764-7"
_BANDNORM = "doi:10.1186/s13059-022-02774-z"

_EMBEDDINGS = {
    "multiview": "principal component analysis of several depth-normalised views of their contacts",
    "pca": "principal component analysis of each chromosome and then of the joined scores",
    "kpca": "kernel principal component analysis",
    "raw-pca": "two-stage principal component analysis of the logarithm of their raw counts",
    "decay": "principal component analysis of each chromosome's contacts by distance",
    "hicrep-mds": "multidimensional scaling of HiCRep's stratum-adjusted correlation",
}
_CLUSTERINGS = {
    "leiden": "the Leiden algorithm on a nearest-neighbour graph",
    "kmeans": "k-means++",
    "spectral": "spectral clustering",
    "gmm": "a Gaussian mixture",
    "hierarchical": "hierarchical clustering",
}
_MODELS = {
    "multiview": "hiczarr's multiview model, which combines ridge regressions on several views of "
    "the raw counts and also trains on thinned copies of the cells",
    "ridge": "a ridge classifier",
    "logistic": "a logistic regression",
}


def sentences(recipes: Iterable[Recipe]) -> list[str]:
    """What was done to make these runs. Batches that were treated alike are told once."""
    told = (_TELLERS[recipe.step](recipe) for recipe in recipes if recipe.step in _TELLERS)
    return list(dict.fromkeys(told))


def _imputation(recipe: Recipe) -> str:
    given = ImputeParameters.model_validate(recipe.parameters)
    scope = f"Cis contact matrices{_scale(given.resolution, given.max_distance)}"
    if given.method == "none":
        return f"{scope} were used without imputation."
    if given.method == "bandnorm":
        return f"{scope} were normalised along each diagonal with BandNorm ({_BANDNORM})."
    side = 2 * (given.pad or 0) + 1
    smoothing, source = {
        "schicluster": (f"a {side} × {side} mean filter", f"scHiCluster ({_SCHICLUSTER})"),
        "gaussian": (f"a Gaussian filter (σ = {given.sigma})", f"scHiCluster ({_SCHICLUSTER})"),
        "schicstackl": ("averaging each bin with its neighbours", f"scHiCStackL ({_SCHICSTACKL})"),
    }[given.method]
    return (
        f"{scope} were imputed as in {source}, by {smoothing} and a random walk with restart "
        f"probability {given.restart:g}, and binarized by keeping the highest "
        f"{100 - (given.percentile or 0):g}% of each matrix."
    )


def _embedding(recipe: Recipe) -> str:
    given = EmbedParameters.model_validate(recipe.parameters)
    if given.method == IMPORTED:
        return "An embedding made outside hiczarr was imported by cell name."
    how = _EMBEDDINGS.get(given.method, f"the {given.method} method")
    if given.share == 1:
        how = "principal component analysis"
    kernel = f" with a {given.kernel} kernel" if given.kernel else ""
    solver = f", approximated from {given.landmarks:,} landmark cells" if given.landmarks else ""
    return f"Cells were embedded in up to {given.components} components by {how}{kernel}{solver}."


def _classification(recipe: Recipe) -> str:
    given = ClassifyParameters.model_validate(recipe.parameters)
    held_out = (
        f"holding out each value of the column {given.folds_from!r} in turn"
        if given.folds_from
        else f"stratified {given.folds}-fold cross-validation (seed {given.seed})"
    )
    together = "; held-out cells took part in the embedding" * given.embed_together
    return (
        f"Cell types (the column {given.label!r}) were learnt by {describe_model(given)}. "
        f"Performance was estimated by {held_out}{together}, with {100 * given.confidence:g}% "
        "bootstrap intervals. A cell was called unknown if it was too shallow, unlike every known "
        f"type, or had no type with a calibrated probability of at least {given.min_probability:g}."
    )


def describe_model(given: ClassifyParameters) -> str:
    match given.model:
        case StackSettings(vote=vote):
            model = (
                f"scHiCStackL's stack ({_SCHICSTACKL}), a Gaussian naive Bayes on the "
                f"{'votes' if vote else 'scores'} of a ridge classifier and a logistic regression"
            )
        case ScannSettings(layers=layers, width=width, dropout=dropout):
            model = (
                f"a neural network after SCANN ({_SCANN}) with {layers} × {width} hidden ReLU "
                f"units and dropout {dropout:g}"
            )
        case other:
            model = _MODELS.get(other.name, f"the {other.name} model")
    if given.components:
        return f"{model}, from up to {given.components} components"
    return f"{model},{_scale(given.resolution, given.max_distance)}".rstrip(",")


def _clustering(recipe: Recipe) -> str:
    given = ClusterParameters.model_validate(recipe.parameters)
    columns = listed(map(repr, given.batch))
    corrected = f" after correcting the embedding for {columns} with Harmony" * bool(columns)
    count = "the number of clusters was chosen without labels, from how far they overlap"
    if given.clusters:
        count = f"the number of clusters was set to {given.clusters}"
    elif given.leiden_resolution:
        count = f"the resolution was {given.leiden_resolution:g}"
    return f"Cells were clustered by {_CLUSTERINGS[given.method]}{corrected}; {count}."


def _scale(resolution: int | None, max_distance: int | None) -> str:
    bins = f" in {spaced_size(resolution)} bins" if resolution else ""
    return bins + (f" up to a distance of {spaced_size(max_distance)}" if max_distance else "")


def genome_name(genome: Genome) -> str:
    return "a custom genome" if genome.name == "custom" else genome.name


def spaced_size(size: int) -> str:
    """`1 Mb`, as prose has it."""
    written = format_size(size)
    return f"{written[:-2]} {written[-2:]}"


_TELLERS: dict[str, Callable[[Recipe], str]] = {
    "impute": _imputation,
    "embed": _embedding,
    "classify": _classification,
    "cluster": _clustering,
}
