"""Tags, lineage, outdated results and `gc`."""

import hashlib
import os
import time

import pytest

import hiczarr
from hiczarr.store.store import Store

CLASSIFY = ["--label", "label", "--model", "stack", "--folds", "2"]


def test_a_tag_moves_and_keeps_its_history(atlas, cli):
    store = Store.open(atlas)
    model, embedding = store.latest("classify").id, store.latest("embed").id
    assert cli("tag", atlas, "--json").json == {"v1": model}
    assert model in cli("tag", atlas, "v1", embedding[:6]).err
    taggings = [r.entry.run for r in hiczarr.log(atlas, "v1").records if r.entry.kind == "tag"]
    assert taggings == [model, embedding]
    cli("tag", atlas, "v1", "--delete")
    assert hiczarr.tag(atlas) == {}
    assert embedding in cli("log", atlas, "v1").out


@pytest.mark.parametrize("words", [["a/b"], ["v2", "nothing"], ["v9", "--delete"], ["0" * 16]])
def test_a_bad_tag_changes_nothing(atlas, cli, words):
    before = Store.open(atlas).log.files
    cli("tag", atlas, *words, fails=True)
    assert Store.open(atlas).log.files == before


def test_lineage_reaches_the_input_files(atlas, simulated, cli):
    shown = cli("log", atlas, "v1", "--files").out
    for path in (simulated / "contacts").iterdir():
        assert f"{path.name}  sha256 {hashlib.sha256(path.read_bytes()).hexdigest()}" in shown
    for words in ("classify stack", "embed kpca", "impute schicstackl", "cells.tsv", "numpy"):
        assert words in shown


def test_log_shows_how_two_runs_differ(atlas, cli):
    other = hiczarr.embed(atlas, method="kpca", kernel="rbf").run
    first = Store.open(atlas).runs("embed")[0]
    differences = cli("log", atlas, first.id, other.id, "--json").json["differences"]
    assert {"subject": "embed.kernel", "first": "sigmoid", "second": "rbf"} in differences
    assert not any(d["subject"].startswith(("impute", "ingest")) for d in differences)


def test_corrected_labels_outdate_the_model_alone(atlas, cli):
    cells = hiczarr.cells(atlas)[["cell", "label"]]
    hiczarr.cells(atlas, cells=cells.assign(note="unrelated"))
    assert "OUTDATED" not in cli("info", atlas).out
    cells.iloc[0, 1] = cells.label[cells.label != cells.label.iloc[0]].iloc[0]
    hiczarr.cells(atlas, cells=cells)
    outdated = {r.title: r.outdated for r in hiczarr.info(atlas).results if r.outdated}
    assert outdated == {"classify stack": ("column 'label' has changed",)}
    again = cli("classify", atlas, *CLASSIFY).err
    assert "Reusing embed" in again
    assert "Made classify" in again


def test_new_cells_outdate_fitted_results(atlas, tmp_path, cli):
    more = hiczarr.simulate(tmp_path / "more", cells=3, seed=2)
    hiczarr.ingest(atlas, more.contacts)
    assert cli("log", atlas).out.count("OUTDATED (3 cells were added)") >= 2
    assert "outdated" in cli("tag", atlas, "v2").err
    assert "outdated" in cli("copy", f"{atlas}@v1", tmp_path / "model.zip", "--with-cells").err


def test_gc_lists_first_and_spares_what_is_recent_or_foreign(atlas, cli):
    old, new = (atlas / f"imputed/{digit * 16}/chunk" for digit in "ab")
    notes = [atlas / "notes.txt", atlas / Store.open(atlas).runs()[0].path / "notes.txt"]
    for path in (old, new, *notes):
        path.parent.mkdir(exist_ok=True)
        path.write_text("x")
    for path in (old, *notes):
        os.utime(path, (time.time() - 2 * 86400,) * 2)
    listed = cli("gc", atlas, "--json").json["garbage"]
    assert [(item["kind"], item["spared"]) for item in listed] == [
        ("unfinished", False),
        ("unfinished", True),
    ]
    assert old.exists()
    cli("gc", atlas, "--yes")
    assert not old.parent.exists()
    assert all(path.exists() for path in (new, *notes))
    assert hiczarr.verify(atlas, deep=True).ok


def test_a_dropped_result_frees_its_space_and_can_be_made_again(atlas, cli):
    imputed = Store.open(atlas).latest("impute")
    cli("gc", atlas, "--drop", imputed.id)
    assert Store.open(atlas).find(imputed.id)
    cli("gc", atlas, "--drop", imputed.id, "--yes")
    assert not (atlas / imputed.path).exists()
    assert hiczarr.verify(atlas, deep=True).ok
    assert "(not held)" in cli("log", atlas, "v1").out
    assert hiczarr.impute(atlas, method="schicstackl").run.id == imputed.id


@pytest.mark.parametrize(
    ("step", "reason"), [("ingest", "cannot be"), ("classify", "tagged v1"), ("embed", "needs")]
)
def test_what_is_needed_cannot_be_dropped(atlas, cli, step, reason):
    run = Store.open(atlas).latest(step)
    assert reason in cli("gc", atlas, "--drop", run.id, "--yes", fails=True).err
    assert Store.open(atlas).find(run.id)


def test_the_result_last_asked_for_is_the_default(atlas, cli):
    first = Store.open(atlas).latest("classify")
    hiczarr.compare(atlas, label="label", folds=2, methods="ridge,logistic")
    for model in ("logistic", "ridge", "stack"):
        asked = hiczarr.classify(atlas, label="label", folds=2, model=model)
        assert hiczarr.tag(atlas, "best")["best"] == asked.run.id
    assert asked.run.id == first.id
    records = len(Store.open(atlas).records)
    cli("classify", atlas, *CLASSIFY)
    assert len(Store.open(atlas).records) == records
    assert cli("log", atlas).out.count("asked for again") == 3
    assert hiczarr.verify(atlas).ok
