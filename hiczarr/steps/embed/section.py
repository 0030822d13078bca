"""The report's section on the embedding."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial

import numpy as np

from hiczarr.classifiers.predictions import Reason
from hiczarr.dataset.cells import group_rows
from hiczarr.dataset.subject import Subject, draw_rows
from hiczarr.errors import InputError, ResourceError
from hiczarr.reporting.chart import FULL, Chart, chart, legend, marker, styled
from hiczarr.reporting.content import Plot, Section
from hiczarr.reporting.explorer import MAX_COMPONENTS, Explorer, Measure
from hiczarr.reporting.palette import MAX_GROUPS, Groups, Look
from hiczarr.steps.embed.result import Embedding
from hiczarr.text import counted

_PREVIEW_CELLS = 1000
_LEAST_PREVIEWED = 4

_MOST_VECTOR_DOTS = 3000


def embedding(subject: Subject) -> Section:
    run = subject.embedding
    section = subject.section("embedding", "Embedding", run)
    if run:
        stored = Embedding.of(subject.store, run)
        scores = subject.cells.aligned(stored.scores[:, :MAX_COMPONENTS], run)
        rows = np.flatnonzero(np.isfinite(scores).all(axis=1))
        scores = scores[rows]
        method = stored.parameters.imputation and stored.parameters.imputation.method
        imputed = f", imputed by {method}" * (method not in (None, "none"))
        section.introduction = (
            f"The {stored.parameters.method} embedding of {counted(len(rows), 'cell')}{imputed}, "
            f"in {counted(stored.scores.shape[1], 'component')}. "
        )
    else:
        rows, scores = _preview(subject)
        which = "its" if len(rows) == subject.usable.sum() else "a sample of"
        section.introduction = (
            f"The store holds no embedding, so {which} {len(rows):,} usable cells were embedded "
            "for this report alone; `hiczarr embed` makes one of every cell and keeps it. "
        )
    if not scores.size:
        return section
    section.introduction += "Types that overlap in two components may part in others."
    columns = [
        own.take(rows) if isinstance(own, Groups) else own._replace(values=own.values[rows])
        for own in _columns(subject)
    ]
    explorer = Explorer([subject.cells.names[row] for row in rows], scores, columns)
    draw = partial(scatter, scores[:, :4], subject.groups.take(rows))
    section.blocks.append(Plot("embedding", "Cells", "", draw, explorer))
    return section


def _preview(subject: Subject) -> tuple[np.ndarray, np.ndarray]:
    """Rows and their scores. The sample takes in rare groups whole."""
    from hiczarr.steps.embed.residual_pca import embed_rows

    rows = np.flatnonzero(subject.usable)
    if len(rows) > _PREVIEW_CELLS:
        codes = subject.groups.codes[rows]
        share = _PREVIEW_CELLS // (2 * len(np.unique(codes)))
        floor = np.concatenate([draw_rows(rows[codes == c], share) for c in np.unique(codes)])
        rows = np.union1d(floor, draw_rows(np.setdiff1d(rows, floor), _PREVIEW_CELLS - len(floor)))
    if len(rows) >= _LEAST_PREVIEWED:
        with suppress(InputError, ResourceError):  # The rest of the report needs no embedding.
            return rows, embed_rows(subject.job, rows)[:, :MAX_COMPONENTS]
    return rows[:0], np.empty((0, 0))


def _columns(subject: Subject) -> Iterator[Groups | Measure]:
    """The most telling first, since the tooltip shows the first few."""
    cells, groups = subject.cells, subject.groups

    def grouped(title: str, values: Sequence[str | None], rest: str = "no value") -> Groups:
        return Groups.of(title, group_rows(values), len(cells), rest=rest)

    if groups.title:
        yield groups
    if labelling := subject.labelling:
        answers, predicted = labelling.arrays, subject.predicted(labelling, groups.names)
        if groups.title != predicted.title or groups.title in cells.columns:
            yield predicted
        probability = np.full(len(cells), np.nan)
        probability[: len(answers.reasons)] = answers.probability
        yield Measure("probability", probability.round(3))
    yield Measure("contacts", cells.contacts, logarithmic=True)
    for name in cells.columns:
        if name != groups.title:
            yield _table_column(name, cells.groups(name), len(cells), groups.names)
    if labelling and answers.reasons.any():
        reasons = [Reason(reason).text or None for reason in answers.reasons]
        yield grouped("why unknown", reasons, rest="has a type")
    yield Measure("cis share", cells.cis_share.round(3))
    yield Measure("short-range share", cells.short_range_share.round(3))
    if not cells.passed.all():
        yield grouped("quality control", [why or None for why in cells.failures], rest="passed")
    if len(cells.batches) > 1:
        numbered = enumerate(cells.batches, 1)
        yield grouped("ingest", [str(n) for n, batch in numbered for _ in batch.cells.names])


def _table_column(
    name: str, rows: dict[str | None, np.ndarray], cells: int, like: Sequence[str]
) -> Groups | Measure:
    """A column of many different numbers is a measure. Any other names groups."""
    if len(rows) > MAX_GROUPS or any("." in value for value in rows if value):
        values = np.full(cells, np.nan)
        with suppress(ValueError):
            for value, own in rows.items():
                values[own] = float(value or "nan")
            return Measure(name, np.where(np.isfinite(values), values, np.nan))
    return Groups.of(name, rows, cells, like)


@styled
def scatter(scores: np.ndarray, groups: Groups) -> Chart:
    """The first component against the second, and the third against the fourth."""
    if scores.shape[1] == 1:
        scores = np.column_stack([scores, np.zeros(len(scores))])
    pairs = [(0, 1), (min(2, scores.shape[1] - 2), min(3, scores.shape[1] - 1))]
    pairs = list(dict.fromkeys(pairs))
    figure = chart(FULL, 4.8)
    members = groups.members()
    if (groups.codes < 0).any():
        members[-1] = np.flatnonzero(groups.codes < 0)
    size = float(np.clip(26 / len(scores) ** 0.25, 1.3, 6))
    for axes, (x, y) in zip(figure.subplots(1, len(pairs), squeeze=False)[0], pairs, strict=True):
        axes.set(xlabel=f"component {x + 1}", ylabel=f"component {y + 1}")
        axes.set(xticks=[], yticks=[])
        # Rare groups go on top, where they can be seen.
        for code in sorted(members, key=lambda code: (code >= 0, -len(members[code]))):
            own = scores[members[code]]
            many = len(scores) > _MOST_VECTOR_DOTS
            dots = marker(Look.of(code), size)
            axes.plot(own[:, x], own[:, y], ls="", alpha=0.8, rasterized=many, **dots)
    names = [f"{groups.name(code)} ({len(rows):,})" for code, rows in members.items()]
    legend(figure, names, [Look.of(code) for code in members])
    return figure
