"""The accuracy of the models, on cells that they have not seen."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import subspace_angles
from sklearn.model_selection import StratifiedKFold, cross_val_score

import hiczarr
from benchmarks.bench import Bench, Rows, accuracy

PAPERS = ("stack", "scann")


def _classify(store: Path, model: str, folds_from: str = "fold", **options: Any) -> Any:
    return hiczarr.classify(store, label="label", model=model, folds_from=folds_from, **options)


def _stores(bench: Bench, study: str, depth: int | None) -> list[Path]:
    return [bench.store(study, depth=depth, seed=s) for s in (bench.seeds if depth else [0])]


def _cross_validated(bench: Bench, models: Sequence[str]) -> Rows:
    for study, depth, folds in (
        ("lee2019", None, "fold"),
        ("lee2019", None, "donor"),
        ("lee2019", 5000, "fold"),
        ("ramani2017", None, "fold"),
        ("ramani2017", 1000, "fold"),
    ):
        cells = f"`{study}`" + (f" thinned to {depth:,}" if depth else "")
        cells += "" if folds == "fold" else f", one {folds} held out"
        for model in models:
            found = [_classify(s, model, folds).evaluation for s in _stores(bench, study, depth)]
            yield {
                "cells": cells,
                "model": f"`{model}`" * (len(models) > 1),
                "accuracy": np.mean([e.metrics.accuracy.value for e in found]),
                "balanced accuracy": np.mean([e.metrics.balanced_accuracy.value for e in found]),
                "calibration error": np.mean([e.reliability.error for e in found]),
                "`unknown`": np.mean([sum(e.unknown.values()) / e.cells for e in found]),
            }


@accuracy("The default model")
def default_model(bench: Bench) -> Rows:
    return _cross_validated(bench, ["multiview"])


@accuracy("The papers' models")
def papers_models(bench: Bench) -> Rows:
    return _cross_validated(bench, PAPERS)


def _predicted(reference: Any, query: Path, cells: pd.Series) -> pd.DataFrame:
    predictions = hiczarr.predict(query, reference=reference).predictions
    return predictions[predictions["cell"].isin(cells)].reset_index(drop=True)


def _across_depths(bench: Bench, models: Sequence[str]) -> Rows:
    """Each fold's cells at one depth, by a model of the other folds' cells at another."""
    from hiczarr.classifiers.metrics import reliability

    table, deep = bench.inputs.table("lee2019"), bench.store("lee2019")
    shallow = _stores(bench, "lee2019", 5000)

    def folds(model: str, trained: Path, tested: Path) -> Iterator[pd.DataFrame]:
        for fold, cells in table.groupby("fold"):
            reference = _classify(trained, model, where=f"fold!={fold}")
            yield _predicted(reference, tested, cells.cell).merge(cells)

    for words, pairs in (
        (("full depth", "5,000"), [(deep, store) for store in shallow]),
        (("5,000", "full depth"), [(store, deep) for store in shallow]),
    ):
        for model in models:
            found = [pd.concat(folds(model, *pair)) for pair in pairs]
            errors = [
                reliability(f.probability.to_numpy(), (f.best == f.label).to_numpy()).error
                for f in found
            ]
            yield {
                "trained at": words[0],
                "predicted at": words[1],
                "model": f"`{model}`" * (len(models) > 1),
                "accuracy": np.mean([(f.best == f.label).mean() for f in found]),
                "calibration error": np.mean(errors),
                "`unknown`": np.mean([(f.predicted == "unknown").mean() for f in found]),
            }


@accuracy("The default model at another depth")
def default_depths(bench: Bench) -> Rows:
    return _across_depths(bench, ["multiview"])


@accuracy("The papers' models at another depth")
def papers_depths(bench: Bench) -> Rows:
    return _across_depths(bench, PAPERS)


def _withheld(bench: Bench, models: Sequence[str]) -> Rows:
    store = bench.store("lee2019")
    for model in models:
        new, known = [], []
        for label, cells in bench.inputs.table("lee2019").groupby("label"):
            reference = _classify(store, model, where=f"label!={label}")
            new.append((_predicted(reference, store, cells.cell).predicted == "unknown").mean())
            known.append(sum(reference.evaluation.unknown.values()) / reference.evaluation.cells)
        yield {
            "model": f"`{model}`",
            "withheld type `unknown`, mean": np.mean(new),
            "worst type": min(new),
            "known types `unknown`": np.mean(known),
        }


@accuracy("A type that the default model has not seen")
def default_withheld(bench: Bench) -> Rows:
    return _withheld(bench, ["multiview"])


@accuracy("A type that the papers' models have not seen")
def papers_withheld(bench: Bench) -> Rows:
    return _withheld(bench, PAPERS)


@accuracy("The published embeddings")
def published(bench: Bench) -> Rows:
    from hiczarr.classifiers.scann import ScannClassifier
    from hiczarr.classifiers.stack import StackClassifier

    for name in ("ramani_626", "ramani_2655", "flyamer_178"):
        table = pd.read_csv(bench.inputs.data / f"schicstackl_published/{name}.tsv.gz", sep="\t")
        folds = StratifiedKFold(5, shuffle=True, random_state=0)
        score = partial(cross_val_score, X=table.iloc[:, 1:41], y=table["label"], cv=folds)
        yield {
            "embedding": f"`{name}`",
            "`stack`": score(StackClassifier()).mean(),
            "`scann`": score(ScannClassifier()).mean(),
        }


@accuracy("The solvers for many cells")
def solvers(bench: Bench) -> Rows:
    """Forced on a study that the exact solver can check."""
    store = bench.store("ramani2017")

    def scored(model: str, **options: Any) -> float:
        run = hiczarr.embed(store, method={"stack": "kpca", "scann": "pca"}[model], **options).run
        return _classify(store, model, embedding=run.id).evaluation.metrics.accuracy.value

    exact = {model: scored(model, solver="exact") for model in PAPERS}
    for count in (2048, 512):
        lost = {f"`{model}`": exact[model] - scored(model, landmarks=count) for model in PAPERS}
        yield {"solver": f"{count:,} landmarks", "measure": "accuracy lost", **lost}
    both = (hiczarr.embed(store, method="pca", solver=s).scores for s in ("exact", "truncated"))
    least = np.cos(subspace_angles(*both)).min()
    yield {
        "solver": "truncated",
        "measure": "least cosine of the principal angles",
        "`scann`": least,
    }
