"""All that a user can read from a store, as short digests by name."""

import hashlib

import numpy as np

import hiczarr
from hiczarr.dataset.counts import Counts
from hiczarr.schema.classify import ModelCard
from hiczarr.steps.impute.result import Imputation
from hiczarr.store.store import Store


def digest(*values):
    text = repr([np.asarray(value).tolist() for value in values])
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def everything(where):
    study, store = hiczarr.open(where), Store.open(where)
    found = {"tags": study.tag(), "records": len(store.records)}
    found["cells"] = (
        study.cells()[["cell", "label", "contacts", "passed_qc"]].reset_index(drop=True).to_csv()
    )
    found["counts"] = [digest(p.bin1, p.bin2, p.count) for p in Counts.of(store).pixels()]
    for run in store.runs():
        if read := READERS.get(run.step):
            found[f"{run.recipe.title} {run.id}"] = read(study, run)
    return found


def _imputed(study, run):
    imputed = Imputation.of(Store.open(study), [run])
    valued = imputed.bands if imputed.has_values else ()
    totals = [round(float(imputed.values(name).sum(dtype=float)), 2) for name in valued]
    return [digest(*map(imputed.bits, imputed.bands)), *totals]


def _answers(result):
    return digest(*(result.predictions[name] for name in ("cell", "predicted", "probability")))


def _model(study, run):
    model = study.model(run.id)
    return [_answers(model), model.evaluation.metrics.accuracy.value, *model.card.classes]


def _reference(study, run):
    data = Store.open(study).read(run)
    return [digest(*data.arrays("weights").values()), *data.document(ModelCard).classes]


READERS = {
    "impute": _imputed,
    "embed": lambda study, run: digest(study.embedding(run.id).scores),
    "score": lambda study, run: digest(Store.open(study).read(run).load("values")),
    "reference": _reference,
    "classify": _model,
    "predict": lambda study, run: _answers(study.prediction(run.id)),
    "cluster": lambda study, run: digest(study.clustering(run.id).labels),
    "compare": lambda study, run: digest(study.comparison(run.id).table["accuracy"]),
}
