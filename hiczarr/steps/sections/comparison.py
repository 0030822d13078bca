"""Every method on the same cells, and the studies of one setting."""

from functools import partial

from hiczarr.reporting.content import Entry, Plot, Section, Table, Value
from hiczarr.reporting.figures.comparison import ranking, sweep
from hiczarr.schema.compare import Findings, Row, short_score
from hiczarr.schema.evaluation import METRIC_TITLES, Estimate
from hiczarr.schema.store import Run
from hiczarr.steps.comparison.results import Comparison
from hiczarr.steps.sections.classification import estimated
from hiczarr.steps.sections.subject import Subject
from hiczarr.text import counted, listed, percent, sentence


def comparison(subject: Subject, run: Run) -> Section:
    section = subject.section("comparison", "Comparison", run)
    result = Comparison.of(subject.store, run)
    found = result.findings
    section.introduction = f"Scored on {counted(found.cells, 'labelled cell')}. {found.protocol}"
    for note in found.notes:
        section.warn(note)
    if found.rows:
        section.find(_verdict(found))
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
    return section


def _verdict(found: Findings) -> str:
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
