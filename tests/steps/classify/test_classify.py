import shutil

import numpy as np
import pandas as pd
import pytest

import hiczarr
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


def test_scann_keeps_its_curves_and_trains_the_same_on_any_device(study, tmp_path):
    twin = shutil.copytree(study, tmp_path / "twin.zarr")
    result = hiczarr.classify(study, label="label", folds=3, **QUICK_SCANN)
    assert result.evaluation.metrics.accuracy.value > 0.85
    assert len(result.evaluation.curves.validation_loss) >= result.evaluation.curves.epochs
    options = {"device": "jax", "dask_scheduler": "sync", **QUICK_SCANN}
    other = hiczarr.classify(twin, label="label", folds=3, **options)
    assert other.arrays.probabilities == pytest.approx(result.arrays.probabilities, abs=1e-3)


def test_schedulers_give_the_same_predictions(embedded, tmp_path):
    answers = [
        hiczarr.classify(
            shutil.copytree(embedded, tmp_path / scheduler),
            label="label",
            model="stack",
            folds=2,
            dask_scheduler=scheduler,
        ).predictions
        for scheduler in ("sync", "threads", "processes")
    ]
    assert answers[0].equals(answers[1])
    assert answers[0].equals(answers[2])


@pytest.mark.parametrize("model", ["multiview", "stack"])
def test_shuffled_labels_score_at_chance(study, table, model):
    with_columns(study, table, noise=np.random.default_rng(0).permutation(table["label"]))
    result = hiczarr.classify(study, label="noise", model=model)
    assert result.evaluation.metrics.accuracy.value < 0.5
    assert result.predictions["probability"].mean() < 0.6
    assert any("no better than chance" in warning for warning in result.warnings)


def test_no_answer_has_seen_the_labels_of_its_fold(study, table):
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
def test_a_held_out_batch_gets_the_answers_of_a_store_that_never_had_it(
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
    recalls = {own.name: own.recall.value for own in result.evaluation.classes}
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
