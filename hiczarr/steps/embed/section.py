"""The report's map of the cells: their UMAP layout, and the components of their embedding."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import numpy as np

from hiczarr.dataset.subject import Subject, draw_rows
from hiczarr.errors import InputError, ResourceError
from hiczarr.reporting.content import Plot, Section
from hiczarr.reporting.explorer import MAX_COMPONENTS, Explorer, View
from hiczarr.reporting.figures import scatter
from hiczarr.steps.embed.result import Embedding
from hiczarr.text import counted

POSITION = 20
_PREVIEW_CELLS = 1000
_LEAST_PREVIEWED = 4
_LEAST_LAID_OUT = 20
_UMAP = "The cells' nearest-neighbour graph was laid out by UMAP, as igraph implements it."


def sections(subject: Subject) -> Iterator[Section]:
    if not len(subject.cells):
        return
    run, cells = subject.embedding, subject.cells
    section = subject.section("embedding", "Embedding", run)
    if run:
        stored = Embedding.of(subject.store, run)
        scores = cells.aligned(stored.scores, run)
        method = stored.parameters.imputation and stored.parameters.imputation.method
        imputed = f", imputed by {method}" * (method not in (None, "none"))
        section.introduction = (
            f"The {stored.parameters.method} embedding of {counted(_present(scores).sum(), 'cell')}"
            f"{imputed}, in {counted(scores.shape[1], 'component')}."
        )
    else:
        scores = _preview(subject)
        count = _present(scores).sum()
        which = "its " if count == subject.usable.sum() else "a random "
        section.introduction = (
            f"The store holds no embedding, so {which}{count:,} usable cells were embedded for "
            "this report alone. `hiczarr embed` makes one of every cell and keeps it."
        )
        if count:
            section.methods.append(
                f"For display, {count:,} cells were embedded by hiczarr's multiview method."
            )
    if scores.size and _present(scores).any():
        scores = np.where(_present(scores)[:, None], scores, np.nan)
        views = [View("component", scores[:, :MAX_COMPONENTS])]
        caption = "Types that overlap in two components may be apart in others."
        if (layout := _layout(subject, section, scores)) is not None:
            views.insert(0, View("UMAP", layout))
            caption = (
                "UMAP keeps each cell near those most like it. The distances between groups, and "
                "their sizes, mean little."
            )
        draw = partial(scatter, views[0], subject.groups)
        explorer = Explorer(views, subject.groups.title)
        section.blocks.append(Plot("embedding", "Map of the cells", caption, draw, explorer))
    yield section


def _layout(subject: Subject, section: Section, scores: np.ndarray) -> np.ndarray | None:
    """The clustering's stored layout, which `export` writes too, or else one of these scores."""
    from hiczarr.numerics.layout import umap_layout

    run, shown = subject.clustering, subject.embedding
    if run and shown and (data := subject.store.read(run)).has("layout"):
        same = shown.id in run.recipe.inputs["embedding"]
        if same or not (subject.choices.embedding or subject.changes.since(run)):
            which = "this embedding" if same else "the embedding that was clustered"
            corrected = ", after batch correction" * bool(run.recipe.parameters["batch"])
            section.introduction += f" The UMAP is of {which}{corrected}."
            section.methods.append(_UMAP)
            return subject.cells.aligned(data.load("layout"), run)
    if _present(scores).sum() < _LEAST_LAID_OUT or scores.shape[1] <= 2:
        return None
    section.methods.append(_UMAP)
    return umap_layout(scores)


def _present(scores: np.ndarray) -> np.ndarray:
    return np.isfinite(scores).all(axis=1)


def _sample(subject: Subject, rows: np.ndarray, most: int) -> np.ndarray:
    """At most so many of these rows. Rare groups are taken whole."""
    if len(rows) <= most:
        return rows
    codes = subject.groups.codes[rows]
    share = most // (2 * len(np.unique(codes)))
    floor = np.concatenate([draw_rows(rows[codes == code], share) for code in np.unique(codes)])
    return np.union1d(floor, draw_rows(np.setdiff1d(rows, floor), most - len(floor)))


def _preview(subject: Subject) -> np.ndarray:
    """Scores for a sample of the usable cells, and NaN for the others."""
    from hiczarr.steps.embed.residual_pca import embed_rows

    rows = _sample(subject, np.flatnonzero(subject.usable), _PREVIEW_CELLS)
    if len(rows) >= _LEAST_PREVIEWED:
        with suppress(InputError, ResourceError):  # The rest of the report needs no embedding.
            found = embed_rows(subject.job, rows)
            scores = np.full((len(subject.cells), found.shape[1]), np.nan, np.float32)
            scores[rows] = found
            return scores
    return np.empty((len(subject.cells), 0))
