import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import hiczarr
from hiczarr.errors import StoreError
from hiczarr.steps.classify.protocol import StoredModel
from hiczarr.store.store import Store

QUICK_SCANN = {"model": "scann", "width": 16, "epochs": 30, "learning_rate": 0.02}


@pytest.fixture(scope="module")
def table(simulated):
    return pd.read_csv(simulated / "cells.tsv", sep="\t", dtype=str)


@pytest.fixture(scope="module")
def embedded(ingested, tmp_path_factory):
    path = shutil.copytree(ingested, tmp_path_factory.mktemp("embedded") / "study.zarr")
    hiczarr.embed(path, method="kpca")
    return path


@pytest.fixture
def study(embedded, tmp_path):
    return shutil.copytree(embedded, tmp_path / "study.zarr")


def with_columns(study, table, **columns):
    hiczarr.cells(study, cells=table[["cell"]].assign(**columns))


def test_the_command_scores_and_labels_and_then_costs_nothing(cli, study, table, tmp_path):
    hidden = table.index % 7 == 0
    with_columns(study, table, type=table["label"].mask(hidden))
    command = "classify", study, "--label", "type", "--model", "stack", "--out", tmp_path / "p.tsv"
    first = cli(*command)
    assert "Reusing embed kpca" in first.err
    for words in ("balanced accuracy", "depth only", "majority", "recall", "other 9 cells"):
        assert words in first.out

    found = pd.read_csv(tmp_path / "p.tsv", sep="\t").set_index("cell").loc[table["cell"]]
    odds = [f"p_{name}" for name in sorted(set(table["label"]))]
    assert list(found.columns) == ["predicted", "best", "probability", "reason", *odds]
    correct = found["best"].to_numpy() == table["label"]
    assert correct[hidden].mean() > 0.85
    assert np.allclose(found[odds].sum(axis=1), 1, atol=1e-5)
    assert ((found["predicted"] == "unknown") == found["reason"].notna()).all()

    again = cli(*command, "--json")
    assert "Made" not in again.err
    assert again.json["metrics"]["accuracy"]["value"] == pytest.approx(correct[~hidden].mean())
    assert again.json["majority_baseline"]["accuracy"]["value"] < 0.4


@pytest.mark.slow
def test_scann_keeps_its_curves_and_trains_the_same_on_any_device(study, tmp_path):
    twin = shutil.copytree(study, tmp_path / "twin.zarr")
    result = hiczarr.classify(study, label="label", folds=3, **QUICK_SCANN)
    assert result.evaluation.metrics.accuracy.value > 0.85
    assert len(result.evaluation.curves.validation_loss) >= result.evaluation.curves.epochs
    options = {"device": "jax", "dask_scheduler": "sync", **QUICK_SCANN}
    other = hiczarr.classify(twin, label="label", folds=3, **options)
    assert other.arrays.probabilities == pytest.approx(result.arrays.probabilities, abs=1e-3)


def test_schedulers_give_the_same_predictions(embedded, tmp_path):
    found = [
        hiczarr.classify(
            shutil.copytree(embedded, tmp_path / scheduler),
            label="label",
            model="stack",
            folds=2,
            dask_scheduler=scheduler,
        ).predictions
        for scheduler in ("sync", "threads", "processes")
    ]
    assert found[0].equals(found[1])
    assert found[0].equals(found[2])


@pytest.mark.parametrize("model", ["multiview", "stack"])
def test_shuffled_labels_score_at_chance(study, table, model):
    with_columns(study, table, noise=np.random.default_rng(0).permutation(table["label"]))
    result = hiczarr.classify(study, label="noise", model=model)
    assert result.evaluation.metrics.accuracy.value < 0.5
    assert result.predictions["probability"].mean() < 0.6
    assert any("no better than chance" in warning for warning in result.warnings)


def test_no_prediction_has_seen_the_labels_of_its_fold(study, table):
    first = table["fold"] == table["fold"].min()
    wrong = table["label"].mask(first, table["label"].min())
    with_columns(study, table, wrong=wrong)
    right, misled = (
        hiczarr.classify(study, label=label, model="stack", folds_from="fold").predictions
        for label in ("label", "wrong")
    )
    held_out = right["cell"].isin(table["cell"][first])
    assert right[held_out].equals(misled[held_out])
    assert not right[~held_out].equals(misled[~held_out])


@pytest.mark.parametrize(
    "options",
    [{}, {"model": "stack", "components": 9}, {"imputation": "bandnorm", "components": 9}],
    ids=str,
)
def test_a_held_out_batch_gets_the_predictions_of_a_store_that_never_had_it(
    study, simulated, table, tmp_path, options
):
    table = table.assign(label=table["label"].mask(table.index % 4 == 0))
    with_columns(study, table, label=table["label"])
    folded = hiczarr.classify(study, label="label", folds_from="batch", **options).predictions

    held_out = table["batch"] == table["batch"].min()
    files = [simulated / "contacts" / f"{cell}.pairs.gz" for cell in table["cell"][~held_out]]
    rest, genome = tmp_path / "rest.zarr", simulated / "chrom.sizes"
    hiczarr.ingest(rest, files, genome=genome, cells=table[~held_out], no_qc=True)
    model = hiczarr.classify(rest, label="label", folds=2, **options)
    predicted = hiczarr.predict(study, reference=model).predictions
    scored = folded["cell"].isin(table["cell"][held_out & table["label"].notna()])
    pd.testing.assert_frame_equal(folded[scored], predicted[scored], atol=1e-4)


def test_two_classes_a_tiny_class_and_one_absent_from_training(study, table):
    two = table["label"].where(table["label"] == table["label"].min(), "rest")
    awkward = table["label"].mask(table.index < 2, "pair").mask(table.index == 5, "single")
    with_columns(study, table, two=two, awkward=awkward.mask(table.index == 9, "Unknown"))
    binary = hiczarr.classify(study, label="two", model="logistic").evaluation
    assert binary.metrics.auc.value > 0.9

    result = hiczarr.classify(study, label="awkward", model="stack")
    recalls = {c.name: c.recall.value for c in result.evaluation.classes}
    assert (len(recalls), recalls["single"], result.evaluation.cells) == (5, 0, 59)
    warnings = " ".join(result.warnings)
    assert "pair and single: fewer cells than the 5 folds" in warnings
    assert "every cell of single" in warnings


def test_labels_that_coincide_with_a_batch_are_warned_of(cli, study, table):
    first = table["label"] == table["label"].min()
    assert "coincide" not in cli("classify", study, "--label", "label", "--model", "ridge").err
    with_columns(study, table, plate=np.where(first, "A", "B"))
    warned = cli("classify", study, "--label", "label", "--model", "ridge").err
    assert f"coincide with column 'plate' for {table['label'].min()}." in warned

    # Held out, plate B leaves a single type to train on.
    by_plate = hiczarr.classify(study, label="label", model="ridge", folds_from="plate")
    assert by_plate.evaluation.metrics.accuracy.value == 0


def test_failed_cells_are_predicted_but_not_scored(study):
    limit = int(hiczarr.cells(study)["contacts"].quantile(0.2))
    hiczarr.qc(study, min_contacts=limit)
    result = hiczarr.classify(study, label="label", model="ridge", training_cells=20)
    evaluation = result.evaluation
    assert (evaluation.cells, evaluation.unscored.cells, result.card.training_cells) == (48, 12, 20)
    assert (result.predictions["best"] != "").all()


def test_an_imported_embedding_of_many_types_is_classified(cli, study, table):
    types = np.arange(60) // 3
    scores = pd.DataFrame(np.eye(20)[types] + np.random.default_rng(0).normal(0, 0.05, (60, 20)))
    embedding = hiczarr.embed(study, scores=scores.set_index(table["cell"]).iloc[1:])
    with_columns(study, table, many=[f"t{number}" for number in types])
    command = "classify", study, "--label", "many", "--embedding", embedding.run.id, "--folds", 3
    finished = cli(*command)
    assert "most often taken for" in finished.out
    assert "cannot be refitted" in finished.err
    result = cli(*command, "--json").json
    assert result["metrics"]["accuracy"]["value"] > 0.85
    assert result["unscored"]["unknown"] == {"not embedded": 1}
    assert "cannot score new cells" in cli("predict", study, "--reference", study, fails=True).err


def test_the_papers_protocol_is_marked_as_such(study):
    result = hiczarr.classify(study, label="label", model="ridge", embed_together=True)
    assert any("took part in the embedding" in warning for warning in result.warnings)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--label lable", "Did you mean 'label'"),
        ("--label same", "two types or more"),
        ("--label serial", "60 different values"),
        ("--label label --model svm", "is not a model"),
        ("--label tens --training-cells 5", "fewer than the 6 types"),
        ("--label label --sublabel label", "names the label itself"),
        ("--label label --sublabel tens", "is a subtype of both"),
        ("--label label --chromosomes chr99", "no chromosome 'chr99'"),
        ("--label label --folds 1", "--folds 1"),
        ("--label label --folds 61", "more than the 60"),
        ("--label label --folds 3 --folds-from fold", "not both"),
        ("--label label --folds-from label", "the label itself"),
        ("--label label --folds-from same", "takes 2 to"),
        ("--label label --folds-from patchy", "blank for 30 labelled cells"),
        ("--label label --model stack --dropout 0.2", "it belongs to scann"),
        ("--label label --model scann --dropout 1", "--dropout 1"),
        ("--label label --model scann --components 0", "--components 0"),
        ("--label label --embedding nothing", "no run or tag"),
        ("--label label --out nowhere/labels.tsv", "no folder"),
    ],
)
def test_a_mistake_gives_a_message_and_changes_nothing(cli, study, table, options, message):
    patchy = table["fold"].mask(table.index < 30)
    with_columns(
        study, table, same="x", serial=table["cell"], patchy=patchy, tens=table.index // 10
    )
    before = len(Store.open(study).records)
    assert message in cli("classify", study, *options.split(), fails=True).err
    assert len(Store.open(study).records) == before


def test_cells_that_all_fail_quality_control_are_blamed_first(cli, study):
    hiczarr.qc(study, min_contacts=10**6)
    message = cli("classify", study, "--label", "label", fails=True).err
    assert message.removeprefix("Error: ").startswith("60 of 60 cells fail quality control")
    assert "hiczarr qc STORE --preset none" in message
    cli("qc", study, "--preset", "none")
    cli("classify", study, "--label", "label", "--model", "ridge")


def test_a_coarser_or_finer_label_is_no_batch(study, table):
    first = table["label"] == table["label"].min()
    finer = table["label"] + (table.index % 2).astype(str)
    with_columns(study, table, family=np.where(first, "A", "B"), subtype=finer)
    assert hiczarr.classify(study, label="label", model="ridge").warnings == []


@pytest.mark.parametrize(("factor", "warned"), [(1.02, False), (2, True)])
def test_only_a_real_difference_of_depth_is_warned_of(tmp_path, factor, warned):
    """Each type has its own exact depth, so depth alone tells them apart in both cases."""
    rng, kinds = np.random.default_rng(0), np.arange(20) % 2
    ends = [np.sort(rng.integers(4e7, size=(round(1000 * factor**k), 2))) for k in kinds]
    rows = pd.concat(
        pd.DataFrame(
            {"cell": f"c{n}", "chrom1": "c", "pos1": x[:, 0], "chrom2": "c", "pos2": x[:, 1]}
        )
        for n, x in enumerate(ends)
    )
    rows.to_csv(tmp_path / "pairs.tsv", sep="\t", index=False)
    (tmp_path / "sizes").write_text("c\t40000001\n")
    store, names = tmp_path / "depths.zarr", [f"c{n}" for n in range(20)]
    cells = pd.DataFrame({"cell": names, "label": kinds})
    hiczarr.ingest(
        store, tmp_path / "pairs.tsv", genome=tmp_path / "sizes", cells=cells, no_qc=True
    )
    run = hiczarr.embed(store, scores=pd.DataFrame(np.eye(2)[kinds], index=names)).run
    warnings = hiczarr.classify(store, label="label", model="ridge", embedding=run.id).warnings
    assert any("different depths" in warning for warning in warnings) == warned


@pytest.mark.parametrize("model", ["multiview", "ridge"])
def test_two_levels_agree_and_a_cell_of_uncertain_subtype_keeps_its_type(cli, study, table, model):
    """The subtypes of `mixed` are real types. Those of `pure` are noise, and some are blank."""
    pure = table["label"] == table["label"].min()
    noise = np.random.default_rng(0).choice(["x", "y", "z", None], len(table))
    types = pd.Series(np.where(pure, "pure", "mixed"))
    with_columns(study, table, type=types, subtype=table["label"].mask(pure, noise))
    command = "--label", "type", "--sublabel", "subtype", "--model", model, "--folds", 3
    assert "Subtypes of 'subtype': accuracy" in cli("classify", study, *command).out

    result = hiczarr.open(study).model()
    found = result.predictions.loc[table["cell"]].reset_index(drop=True)
    assert (found["predicted"] == types).mean() > 0.85
    assert (found["best_subtype"] == table["label"])[~pure].mean() > 0.9
    assert (found["predicted_subtype"] == "unknown")[
        pure & (found["predicted"] == "pure")
    ].mean() > 0.25
    assert (found["best_subtype"].isin(["x", "y", "z"]) == (found["best"] == "pure")).all()
    assert (found["subtype_probability"] <= found["probability"] + 1e-6).all()
    assert (found["predicted_subtype"] == "unknown")[found["predicted"] == "unknown"].all()
    assert result.arrays.subtypes.sum(axis=1) == pytest.approx(1, abs=1e-5)
    assert result.evaluation.subtypes.cells == 60 - sum(pure & pd.isna(noise))

    again = hiczarr.predict(study, reference=result).predictions
    assert (again["best_subtype"].isin(["x", "y", "z"]) == (again["best"] == "pure")).all()


@pytest.mark.parametrize("model", ["multiview", "stack"])
def test_a_small_model_finds_none_of_its_training_cells_novel(study, table, model):
    with_columns(study, table, few=table["label"].mask(table.index >= 18))
    fitted = hiczarr.classify(study, label="few", model=model, folds=2)
    found = hiczarr.predict(study, reference=fitted).predictions.loc[table["cell"][:18]]
    assert (found["reason"] == "unlike every known type").sum() <= 1


def test_a_model_of_a_later_version_is_refused(study):
    result = hiczarr.classify(study, label="label", model="ridge", folds=2)
    recipe = result.run.recipe.model_copy(update={"algorithm": result.run.recipe.algorithm + 1})
    with pytest.raises(StoreError, match="newer hiczarr"):
        StoredModel.open(result.store, result.run.model_copy(update={"recipe": recipe}))


@pytest.mark.slow
def test_scann_trains_beside_a_keras_on_another_backend():
    code = """
import os, sys
os.environ["KERAS_BACKEND"] = "numpy"
from hiczarr.classifiers.scann import ScannClassifier
assert not {"jax", "keras"} & set(sys.modules)
import keras
X, y = [[0, 1], [1, 0]] * 10, [0, 1] * 10
assert ScannClassifier(width=8, epochs=20, learning_rate=0.05).fit(X, y).score(X, y) == 1
assert keras.backend.backend() == os.environ["KERAS_BACKEND"] == "numpy"
"""
    subprocess.run([sys.executable, "-c", code], check=True)
