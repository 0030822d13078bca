"""Measure accuracy on real cells, and write it into the tables of docs/accuracy.md.

    python scripts/accuracy.py DATA EXPORTER WORK [--cases lee lee-5000] [--models stack]

DATA holds ramani2017/, lee2019/ and schicstackl_published/. EXPORTER is the script that writes a
data set as text files. Stores are kept in WORK, so a second run only reads them. Figures of cases
and models that are not run stay as they are.
"""

import argparse
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.linalg import subspace_angles
from sklearn.model_selection import StratifiedKFold, cross_val_score

import hiczarr
from hiczarr.classifiers.metrics import reliability
from hiczarr.classifiers.scann import ScannClassifier
from hiczarr.classifiers.stack import StackClassifier
from hiczarr.steps.classify.result import Classification
from hiczarr.steps.embed.result import Embedding

MODELS = ("multiview", "stack", "scann")
SEEDS = (0, 1, 2)
PAGE = Path(__file__).parents[1] / "docs" / "accuracy.md"

Figures = Iterator[tuple[str, str, float]]
"""The page's name for a case, a measure and its value."""


@dataclass(frozen=True)
class Bench:
    data: Path
    exporter: Path
    work: Path

    def cells(self, study: str) -> pd.DataFrame:
        return pd.read_csv(self.data / study / "cells.tsv", sep="\t", dtype=str, index_col=0)

    def store(
        self, study: str, depth: int | None = None, seed: int = 0, without: str | None = None
    ) -> Path:
        """A study, thinned to a depth, or less the cells of a `column=value`.

        Cells are left out of the store itself, so that not even an embedding sees them.
        """
        name = study + (f"-{depth}-{seed}" if depth else "")
        path = self.work / f"{name}{f'-without-{without}' if without else ''}.zarr"
        if not (path / "log" / "00000003.json").exists():  # The cells, their table and the rules.
            cells = self.cells(study)
            if without:
                column, value = without.split("=")
                cells = cells[cells[column] != value]
            folder = self._export(study, name, depth, seed)
            files = {file.name.split(".")[0]: file for file in (folder / "contacts").iterdir()}
            inputs = [files[cell] for cell in cells.index]
            hiczarr.ingest(path, inputs, genome="hg19", cells=cells.reset_index(), no_qc=True)
            if depth:
                shutil.rmtree(folder)
        return path

    def _export(self, study: str, name: str, depth: int | None, seed: int) -> Path:
        folder, partial_folder = self.work / name, self.work / f"{name}.partial"
        if not folder.exists():
            layout = "pairs" if name == "ramani2017" else "binned"
            options = ["--layout", layout, *(["--thin", depth, "--seed", seed] if depth else [])]
            command = [sys.executable, self.exporter, self.data / study, partial_folder, *options]
            subprocess.run([str(word) for word in command], check=True)
            partial_folder.rename(folder)
        return folder


def classify(
    store: Path, model: str, folds_from: str = "fold", embedding: str | None = None
) -> Classification:
    return hiczarr.classify(
        store, label="label", model=model, folds_from=folds_from, embedding=embedding
    )


def published(bench: Bench, model: str) -> Figures:
    estimators = {"stack": StackClassifier(), "scann": ScannClassifier()}
    for name in ("ramani_626", "ramani_2655", "flyamer_178") if model in estimators else ():
        table = pd.read_csv(bench.data / "schicstackl_published" / f"{name}.tsv.gz", sep="\t")
        scores, folds = table.iloc[:, 1:41], StratifiedKFold(5, shuffle=True, random_state=0)
        accuracies = cross_val_score(estimators[model], scores, table["label"], cv=folds)
        yield f"published embedding `{name}`", "accuracy", accuracies.mean()


def cross_validated(
    study: str, depth: int | None, folds_from: str, bench: Bench, model: str
) -> Figures:
    case = f"`{study}`" + (f" thinned to {depth:,}" if depth else "")
    case += "" if folds_from == "fold" else f", one {folds_from} held out"
    stores = [bench.store(study, depth, seed) for seed in (SEEDS if depth else SEEDS[:1])]
    for evaluation in (classify(store, model, folds_from).evaluation for store in stores):
        yield case, "accuracy", evaluation.metrics.accuracy.value
        yield case, "balanced accuracy", evaluation.metrics.balanced_accuracy.value
        yield case, "ARI", evaluation.metrics.ari.value
        yield case, "calibration error", evaluation.reliability.error
        yield case, "share `unknown`", sum(evaluation.unknown.values()) / evaluation.cells


def across_depths(trained: int | None, tested: int | None, bench: Bench, model: str) -> Figures:
    """Each fold's cells at one depth, by a model of the other folds' cells at another."""
    words = [f"{depth:,}" if depth else "full depth" for depth in (trained, tested)]
    case, cells = "`lee2019` trained at {}, predicted at {}".format(*words), bench.cells("lee2019")
    for seed in SEEDS:
        parts = []
        for fold, own in cells.groupby("fold"):
            reference = classify(bench.store("lee2019", trained, seed, f"fold={fold}"), model)
            found = hiczarr.predict(bench.store("lee2019", tested, seed), reference=reference)
            parts.append(found.predictions.set_index("cell").loc[own.index])
        answers = pd.concat(parts).loc[cells.index]
        correct = (answers["best"] == cells["label"]).to_numpy()
        yield case, "accuracy", correct.mean()
        yield (
            case,
            "calibration error",
            reliability(answers["probability"].to_numpy(), correct).error,
        )
        yield case, "share `unknown`", (answers["predicted"] == "unknown").mean()


def withheld(bench: Bench, model: str) -> Figures:
    case, found = "each `lee2019` type withheld in turn", []
    for label, own in bench.cells("lee2019").groupby("label"):
        reference = classify(bench.store("lee2019", without=f"label={label}"), model)
        answers = hiczarr.predict(bench.store("lee2019"), reference=reference).predictions
        found.append((answers.set_index("cell").loc[own.index, "predicted"] == "unknown").mean())
        known = reference.evaluation
        yield case, "its cells `unknown`, mean", found[-1]
        yield case, "known cells `unknown`", sum(known.unknown.values()) / known.cells
        print(f"  {model}: {found[-1]:.2f} of {label} unknown")
    yield case, "its cells `unknown`, worst type", min(found)


def solvers(bench: Bench, model: str) -> Figures:
    """The solvers for many cells, forced on a study that the exact one can check."""
    method = {"stack": "kpca", "scann": "pca"}.get(model)
    if method is None:
        return
    store = bench.store("ramani2017")
    embed = partial(hiczarr.embed, store, method=method)

    def accuracy(embedding: Embedding) -> float:
        return classify(store, model, embedding=embedding.run.id).evaluation.metrics.accuracy.value

    exact = embed(solver="exact")
    for count in (2048, 512):
        lost = accuracy(exact) - accuracy(embed(landmarks=count))
        yield f"{count:,} landmarks", "accuracy lost", lost
    if method == "pca":
        angles = subspace_angles(exact.scores, embed(solver="truncated").scores)
        yield (
            "truncated",
            "mean squared cosine of the principal angles",
            np.mean(np.cos(angles) ** 2),
        )
        yield "truncated", "least cosine", np.cos(angles).min()


CASES: dict[str, Callable[[Bench, str], Figures]] = {
    "published": published,
    "ramani": partial(cross_validated, "ramani2017", None, "fold"),
    "lee": partial(cross_validated, "lee2019", None, "fold"),
    "lee-donor": partial(cross_validated, "lee2019", None, "donor"),
    "lee-5000": partial(cross_validated, "lee2019", 5000, "fold"),
    "ramani-1000": partial(cross_validated, "ramani2017", 1000, "fold"),
    "deep-to-shallow": partial(across_depths, None, 5000),
    "shallow-to-deep": partial(across_depths, 5000, None),
    "withheld": withheld,
    "solvers": solvers,
}


def record(page: Path, model: str, figures: dict[tuple[str, str], float]) -> None:
    """Fill in the model's column of every row `| case | measure | target | ... |` measured.

    A figure that misses its row's target is set in bold, in the columns that the target is for:
    those whose heading is not in brackets.
    """
    lines, headings, case = page.read_text().splitlines(), [], ""
    for number, line in enumerate(lines):
        row = [field.strip() for field in line.split("|")[1:-1]]
        if row[:3] == ["case", "measure", "target"]:
            headings = row
        case = row[0] or case if row else ""
        for column, heading in enumerate(headings if len(row) == len(headings) else ()):
            if heading.strip("(`)") == model and (case, row[1]) in figures:
                value = figures[case, row[1]]
                missed = not heading.startswith("(") and _misses(value, row[2])
                row[column] = f"**{value:.4f}**" if missed else f"{value:.4f}"
                lines[number] = f"| {' | '.join(row)} |"
    page.write_text("\n".join(lines) + "\n")


def _misses(value: float, target: str) -> bool:
    bound = re.fullmatch(r"([≥≤]) ([\d.]+)", target)
    sign = 1 if bound and bound[1] == "≥" else -1
    return bound is not None and sign * (value - float(bound[2])) < -1e-9


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for name in ("data", "exporter", "work"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--page", type=Path, default=PAGE, help="the page to update")
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    bench = Bench(arguments.data, arguments.exporter, arguments.work)
    for model in arguments.models:
        for name in arguments.cases:
            repeats: dict[tuple[str, str], list[float]] = {}
            for case, measure, value in CASES[name](bench, model):
                repeats.setdefault((case, measure), []).append(float(value))
            for (case, measure), values in repeats.items():
                each = f" ({', '.join(f'{value:.4f}' for value in values)})" * (len(values) > 1)
                print(f"{model}: {case}: {measure} {np.mean(values):.4f}{each}", flush=True)
            record(arguments.page, model, {key: np.mean(v) for key, v in repeats.items()})


if __name__ == "__main__":
    main()
