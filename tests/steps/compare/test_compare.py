import shutil

import pandas as pd
import pytest
from sklearn.metrics import accuracy_score, adjusted_rand_score

import hiczarr
from hiczarr.schema.compare import METHODS
from hiczarr.steps.cluster.result import Clustering
from hiczarr.steps.compare import studies
from hiczarr.store.store import Store


@pytest.fixture(scope="module")
def compared(ingested, tmp_path_factory):
    """A store with a user's own runs, and then a whole comparison."""
    store = shutil.copytree(ingested, tmp_path_factory.mktemp("compared") / "study.zarr")
    runs = hiczarr.classify(store, label="label", folds=2, model="stack"), hiczarr.cluster(store)
    return store, runs, hiczarr.compare(store, label="label", folds=2)


@pytest.fixture(autouse=True)
def short_ladders(monkeypatch):
    """Each point trains networks, so the tests take only some."""
    monkeypatch.setattr(studies, "_DROPOUT", (0.0, 0.5))
    monkeypatch.setattr(studies, "_COMPONENTS", (40,))
    monkeypatch.setattr(studies, "_MOST_POINTS", 2)


def points_of(store, study, **options):
    table = hiczarr.compare(
        store, label="label", folds=2, methods="stack", study=study, **options
    ).table
    return table[table.study == study].set_index(["method", "setting"]), table.iloc[0]


def test_every_method_has_a_row_with_intervals_and_a_time(compared):
    table = compared[2].table.set_index("method")
    assert tuple(table.index) == METHODS
    assert table.learning.tolist() == ["supervised"] * 5 + ["unsupervised"] * 8
    assert table.auc.notna().tolist() == [True] * 5 + [False] * 8
    assert ((table.ari_low <= table.ari) & (table.ari <= table.ari_high)).all()
    assert (table.seconds > 0).all()


def test_scores_are_those_of_the_stored_runs(compared):
    path, (model, _), comparison = compared
    store, table, labels = (
        Store.open(path),
        comparison.table.set_index("method"),
        hiczarr.cells(path).label,
    )
    assert table.accuracy["stack"] == pytest.approx(accuracy_score(labels, model.predictions.best))
    for row in table[table.learning == "unsupervised"].itertuples():
        clusters = Clustering.of(store, store.resolve(row.run)).labels
        assert row.ari == pytest.approx(adjusted_rand_score(labels, clusters))


def test_a_users_runs_are_reused_and_stay_the_default(compared):
    path, (model, clustering), comparison = compared
    store, runs = Store.open(path), comparison.table.set_index("method").run
    assert runs["stack"] == model.run.id == store.latest("classify").id
    assert runs["leiden"] == clustering.run.id == store.latest("cluster").id


def test_with_no_model_of_a_users_the_first_rows_is_the_default(study):
    result = hiczarr.compare(study, label="label", folds=2, methods="stack,logistic")
    assert hiczarr.tag(study, "v1")["v1"] == result.table.run[0]
    assert hiczarr.open(study).model().run.id == result.table.run[0]
    assert "Unsupervised" not in result.findings.protocol


def test_the_terminal_the_file_and_json_agree(cli, compared, tmp_path):
    path, _, comparison = compared
    command, records = (
        ["compare", path, "--label", "label", "--folds", 2],
        len(Store.open(path).records),
    )
    shown = cli(*command, "--out", tmp_path / "c.tsv").out
    written, rows = pd.read_csv(tmp_path / "c.tsv", sep="\t"), cli(*command, "--json").json["rows"]
    assert len(Store.open(path).records) == records
    for row, ari, seconds in zip(rows, written.ari, written.seconds, strict=True):
        assert (ari, seconds) == pytest.approx(
            (row["metrics"]["ari"]["value"], row["seconds"]), 1e-4
        )
        (line,) = (line for line in shown.splitlines() if line.startswith(f"{row['method']}  "))
        assert f"{ari:.3f}" in line
    assert max(map(len, shown.splitlines())) <= 80
    assert list(written.columns) == list(comparison.table.columns)


def test_the_papers_protocol_is_labelled(compared):
    result = hiczarr.compare(
        compared[0], label="label", folds=2, methods="multiview,stack", embed_together=True
    )
    assert "papers' protocol" in result.findings.protocol
    assert result.table.protocol.tolist() == [
        "refitted in each fold",
        "all cells embedded together",
    ]
    assert result.table.run[1] != compared[1][0].run.id


@pytest.mark.slow
def test_the_studies_meet_the_table_at_its_own_settings(compared):
    points, row = points_of(compared[0], "pairings")
    assert len(points) == 8
    assert points.accuracy["stack", "neighbours + KPCA"] == row.accuracy
    points, row = points_of(compared[0], "components")
    assert points.accuracy["stack", "40"] == row.accuracy
    assert set(points.index.unique("method")) == {"stack", "scann", "kmeans"}


@pytest.mark.parametrize(
    ("study", "settings"),
    [
        ("cells", ["10", "20", "30"]),
        ("dropout", ["0.0", "0.5"]),
        ("resolution", ["1Mb", "5Mb"]),
        ("distance", ["2Mb", "50Mb", "all"]),
    ],
)
@pytest.mark.slow
def test_a_study_varies_its_setting(compared, study, settings):
    points, _ = points_of(compared[0], study)
    assert points.index.unique("setting").tolist() == settings
    assert points.accuracy.max() > 0.7


def test_the_depth_sweep_says_how_deep_to_sequence(cli, compared):
    points, _ = points_of(compared[0], "depth")
    assert points.ari["leiden", "200"] < points.ari["leiden", "all"]
    options = ["--label", "label", "--folds", 2, "--methods", "stack", "--study", "depth"]
    assert "multiview's balanced accuracy is" in cli("compare", compared[0], *options).out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--label", "lable"], "Did you mean"),
        (["--label", "label", "--methods", "svm"], "none of multiview"),
        (["--label", "label", "--study", "depht"], "none of components"),
        (["--label", "label", "--folds", 2, "--folds-from", "fold"], "not both"),
    ],
)
def test_mistakes_are_refused_before_any_work(cli, study, options, message):
    assert message in cli("compare", study, *options, fails=True).err
    assert not Store.open(study).runs("embed")
