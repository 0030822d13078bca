"""Every method on the same cells, and the studies of one setting."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from matplotlib.artist import Artist

from hiczarr.dataset.subject import Subject
from hiczarr.reporting.chart import FULL, Chart, chart, legend, literal, marker, share_ticks, styled
from hiczarr.reporting.content import Entry, Plot, Section, Table, Value, estimated
from hiczarr.reporting.palette import BLUE, ORANGE, SHAPES, Look
from hiczarr.schema.compare import Findings, Row, Study, short_score
from hiczarr.schema.evaluation import METRIC_TITLES, Estimate
from hiczarr.steps.compare.result import Comparison
from hiczarr.text import counted, listed, percent, sentence

POSITION = 60
_SWEPT = ("multiview", "stack", "scann", "leiden", "kmeans")
"""A method keeps its colour from study to study."""
_SHOWN = ("accuracy", "balanced_accuracy", "ari")


def sections(subject: Subject) -> Iterator[Section]:
    run = subject.shown("compare")
    if run is None:
        return
    section = subject.section("comparison", "Comparison", run)
    result = Comparison.of(subject.store, run)
    found = result.findings
    section.introduction = f"Scored on {counted(found.cells, 'labelled cell')}. {found.protocol}"
    for note in found.notes:
        section.warn(note)
    if found.rows:
        section.find(_best_methods(found))
        caption = "Unsupervised methods never see a label, so compare within each kind."
        rows: list[list[Entry]] = [
            [
                *(row.method, "yes" if row.supervised else "no"),
                *(_score(getattr(row.metrics, name)) for name in METRIC_TITLES),
                _duration(result.seconds[row.method]),
            ]
            for row in found.rows
        ]
        header = ["method", "supervised", *METRIC_TITLES.values(), "time"]
        steps = [[row.method, row.pipeline, row.run] for row in found.rows]
        section.blocks += [
            Plot("comparison", "Methods", caption, partial(ranking, found.rows)),
            Table("Scores and their intervals", header, rows),
            Table("The steps of each method", ["method", "steps", "run"], steps, folded=True),
        ]
    for study in found.studies:
        if study.finding:
            section.find(study.finding)
        if study.points:
            title = sentence(f"accuracy by {study.varies}")[:-1]
            caption = study.finding or ""
            section.blocks.append(
                Plot(f"study-{study.name}", title, caption, partial(sweep, study))
            )
    yield section


def _best_methods(found: Findings) -> str:
    """The best of each kind, and those that its interval cannot tell from it."""

    def best_of(rows: list[Row], kind: str) -> str:
        best = max(rows, key=lambda row: row.metrics.accuracy.value)
        score = best.metrics.accuracy
        level = [r.method for r in rows if r != best and r.metrics.accuracy.value >= score.low]
        tied = f", with {listed(level)} inside its interval" if level else ""
        if len(rows) == 1:
            return f"the one {kind} compared, {best.method}, has accuracy {percent(score.value)}"
        return f"the most accurate {kind} is {best.method} ({percent(score.value)}){tied}"

    kinds = {
        "classifier": [row for row in found.rows if row.supervised],
        "unsupervised method": [row for row in found.rows if not row.supervised],
    }
    return sentence("; ".join(best_of(rows, kind) for kind, rows in kinds.items() if rows))


def _score(estimate: Estimate | None) -> Value:
    interval = f"{short_score(estimate.low)} to {short_score(estimate.high)}" if estimate else ""
    return Value(estimated(estimate).text, interval)


def _duration(seconds: float | None) -> Value:
    return Value("–" if seconds is None else f"{seconds:,.1f} s")


_KINDS = {True: Look(BLUE, SHAPES[0]), False: Look(ORANGE, SHAPES[2])}


@styled
def ranking(rows: Sequence[Row]) -> Chart:
    """Three scores of each method, with their intervals."""
    rows = sorted(rows, key=lambda row: (not row.supervised, -row.metrics.accuracy.value))
    figure = chart(FULL, 1.1 + 0.27 * len(rows))
    panels = figure.subplots(1, len(_SHOWN), sharey=True)
    for axes, metric in zip(panels, _SHOWN, strict=True):
        for position, row in enumerate(rows):
            score, look = getattr(row.metrics, metric), _KINDS[row.supervised]
            axes.plot([score.low, score.high], [position, position], color=look.colour)
            axes.plot(score.value, position, **marker(look, 6.5))
        lowest = min(0, *(getattr(row.metrics, metric).low for row in rows))
        axes.set(xlabel=METRIC_TITLES[metric], xlim=(lowest - 0.03, 1.03))
        axes.tick_params(axis="y", length=0)
        axes.grid()
    panels[0].set_yticks(range(len(rows)), [literal(row.method) for row in rows])
    panels[0].set_ylim(len(rows) - 0.4, -0.6)
    kinds = list(dict.fromkeys(row.supervised for row in rows))
    names = ["supervised" if kind else "unsupervised" for kind in kinds]
    legend(figure, names, [_KINDS[kind] for kind in kinds])
    return figure


@styled
def sweep(study: Study) -> Chart:
    """Accuracy and its interval at each setting. Unsupervised methods are dashed."""
    figure = chart()
    axes = figure.add_subplot(xlabel=literal(study.varies, 60), ylabel="accuracy")
    numeric = all(p.value is not None and p.value >= study.logarithmic for p in study.points)
    positions = {point.setting: float(point.value or 0) for point in study.points}
    if not numeric:
        positions = {setting: position for position, setting in enumerate(positions)}
    elif study.logarithmic:
        positions = {setting: np.log(value) for setting, value in positions.items()}
    methods = list(dict.fromkeys(point.method for point in study.points))
    keys: list[Artist] = []
    order = list(dict.fromkeys([*_SWEPT, *methods]))
    for code, method in enumerate(methods):
        points = [point for point in study.points if point.method == method]
        points.sort(key=lambda point: positions[point.setting])
        offset = 0 if numeric else 0.1 * (code - (len(methods) - 1) / 2)
        x = [positions[point.setting] + offset for point in points]
        scores, look = [point.metrics.accuracy for point in points], Look.of(order.index(method))
        line = ("-" if points[0].supervised else "--") if numeric else ""
        axes.vlines(x, [s.low for s in scores], [s.high for s in scores], look.colour, lw=1)
        size = 5 + 3 * (len(methods) - 1 - code) * numeric  # Equal scores show as rings.
        keys += axes.plot(x, [s.value for s in scores], ls=line, **marker(look, size))
    names = [literal(setting).replace(" + ", "\n+ ") for setting in positions]
    axes.set_xticks(list(positions.values()), names, rotation=45 * (len(names) > 9))
    lowest = min(0.9, *(point.metrics.accuracy.low for point in study.points))
    axes.set_ylim(lowest - 0.05 * (1 - lowest), 1 + 0.05 * (1 - lowest))
    share_ticks(axes.yaxis)
    axes.margins(x=0.05 if numeric else 0.12)
    axes.grid(axis="y")
    legend(figure, methods, keys)
    return figure
