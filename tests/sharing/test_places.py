"""The same answers from a folder, a bucket, a web server and a zip, and copies between them."""

import errno
import json
import os
import shutil
import signal
import zipfile

import pytest

import hiczarr
from hiczarr.errors import DamageError
from hiczarr.store.store import Store
from tests.processes import Command
from tests.sharing.jobs import analysis, contents, overwrite


@pytest.fixture(params=["http", "zip", "zip over http", "bucket"])
def published(request, atlas, website, cli):
    if request.param == "http":
        return f"{website.url}/atlas.zarr"
    place = request.getfixturevalue("bucket") if request.param == "bucket" else f"{atlas}.zip"
    cli("copy", atlas, place)
    return f"{website.url}/atlas.zarr.zip" if request.param == "zip over http" else place


def reading_commands(store, folder):
    return [
        ["info", store],
        ["log", store, "v1"],
        ["cells", store],
        ["qc", store],
        ["tag", store],
        ["verify", store, "--deep"],
        ["classify", store, "--label", "label", "--model", "stack", "--folds", "2"],
        ["export", store, "--to", "pseudobulk", "--by", "label", "--out", folder / "bulk"],
        ["copy", store, folder / "copy.zarr"],
    ]


@pytest.mark.slow
def test_reading_commands_answer_as_on_the_folder(published, atlas, tmp_path, cli):
    def answers(store, folder):
        folder.mkdir()
        printed = "".join(cli(*line).out for line in reading_commands(store, folder))
        return printed.replace(str(store), "STORE").replace(str(folder), "OUT")

    assert answers(published, tmp_path / "far") == answers(atlas, tmp_path / "own")
    assert contents(tmp_path / "far/copy.zarr") == contents(atlas)


def test_reading_commands_write_nothing(atlas, tmp_path):
    lines = reading_commands(atlas, tmp_path)[:-1]
    finished = Command(tmp_path, *lines, signal=signal.SIGKILL, at=0).wait()
    assert (finished.code, finished.writes) == (0, 0), finished.output


def test_predict_against_a_published_reference(published, atlas, ingested, tmp_path):
    near, far = (shutil.copytree(ingested, tmp_path / f"{name}.zarr") for name in ("near", "far"))
    expected = hiczarr.predict(near, reference=f"{atlas}@v1").predictions
    assert hiczarr.predict(far, reference=f"{published}@v1").predictions.equals(expected)


def test_adding_to_a_read_only_place_names_the_remedy(atlas, website, cli):
    assert "hiczarr copy" in cli("impute", f"{website.url}/atlas.zarr", fails=True).err
    assert "hiczarr copy" in cli("tag", f"{website.url}/atlas.zarr", "v2", fails=True).err


def test_the_whole_job_in_a_bucket(bucket, simulated, analysed, cli):
    for line in analysis(bucket, simulated):
        cli(*line)
    assert contents(bucket) == contents(analysed)
    assert b"dummy" not in b"".join(Store.open(bucket).log.files)


def test_credentials_reach_neither_provenance_nor_messages(atlas, study, website, cli):
    url = website.url.replace("//", "//ann:hunter2@") + "/atlas.zarr?token=abc123@v1"
    finished = cli("predict", study, "--reference", url)
    stored = "".join(path.read_text() for path in study.rglob("*.json"))
    assert f"{website.url}/atlas.zarr" in stored
    for text in (stored, finished.out, finished.err):
        assert "hunter2" not in text
        assert "abc123" not in text


def test_a_model_travels_alone(atlas, study, ingested, simulated, tmp_path, cli):
    model = tmp_path / "model.zip"
    cli("copy", f"{atlas}@v1", model, "--with-cells")
    with zipfile.ZipFile(model) as archive:
        names = archive.namelist()
        text = "".join(archive.read(name).decode() for name in names if name.endswith(".json"))
    assert {name.split("/")[0] for name in names} == {"zarr.json", "log", "models", "embeddings"}
    assert str(simulated.parents[1]) not in text
    assert hiczarr.verify(model, deep=True).ok
    assert "OUTDATED" not in cli("info", model).out
    assert "(not held)" in cli("log", model, "v1").out

    expected = hiczarr.predict(shutil.copytree(ingested, tmp_path / "q"), reference=atlas)
    assert hiczarr.predict(study, reference=model).predictions.equals(expected.predictions)


def test_another_result_travels_with_all_that_it_was_made_from(atlas, tmp_path, cli):
    embedding = Store.open(atlas).latest("embed")
    cli("copy", f"{atlas}@{embedding.id}", tmp_path / "part.zarr")
    assert not Store.open(tmp_path / "part.zarr").runs("classify")
    assert "Made" not in cli("embed", tmp_path / "part.zarr", "--method", "kpca").err
    assert hiczarr.cells(tmp_path / "part.zarr").equals(hiczarr.cells(atlas))


def test_an_interrupted_copy_is_no_store_until_it_is_resumed(atlas, tmp_path, cli):
    copy = tmp_path / "copy.zarr"
    Command(tmp_path, ["copy", atlas, copy], signal=signal.SIGKILL, at=150).wait()
    cli("info", copy, fails=True)
    overwrite(min(copy.glob("cools/*/*.cool")), b"torn")
    resumed = cli("copy", atlas, copy, "--json").json
    assert 0 < resumed["sent"] < resumed["size"]
    assert hiczarr.verify(copy, deep=True).ok

    cli("tag", atlas, "v2")
    assert cli("copy", atlas, copy, "--json").json["sent"] == 0
    assert set(hiczarr.tag(copy)) == {"v1", "v2"}


def test_a_copy_overwrites_nothing(atlas, study, tmp_path, cli):
    before = contents(study)
    assert "another history" in cli("copy", atlas, study, fails=True).err
    assert contents(study) == before
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/draft.txt").write_text("mine")
    assert "draft.txt" in cli("copy", atlas, tmp_path / "notes", fails=True).err
    (tmp_path / "old.zip").write_text("mine")
    assert "exists" in cli("copy", atlas, tmp_path / "old.zip", fails=True).err
    assert (tmp_path / "old.zip").read_text() == "mine"


def test_damage_is_not_copied(atlas, tmp_path, cli):
    cool = min(atlas.glob("cools/*/*.cool"))
    overwrite(cool, bytes(cool.stat().st_size))
    assert cool.name in cli("copy", atlas, tmp_path / "copy.zarr", fails=True).err
    assert not Store.exists(tmp_path / "copy.zarr")


def test_a_moved_store_is_whole(atlas, tmp_path):
    os.rename(atlas, tmp_path / "elsewhere")  # noqa: PTH104
    assert hiczarr.verify(tmp_path / "elsewhere", deep=True).ok
    assert json.loads((tmp_path / "elsewhere/zarr.json").read_text())["attributes"]["version"] == 2


def test_a_model_is_never_copied_among_the_contacts_of_an_unfinished_copy(atlas, tmp_path, cli):
    for place in (tmp_path / "model.zarr", tmp_path / "model.zarr.zip"):
        Command(tmp_path, ["copy", atlas, place], signal=signal.SIGKILL, at=60).wait()
    assert list(tmp_path.glob(".model*/store/cools/*/*.cool"))
    assert (
        "cools/"
        in cli("copy", f"{atlas}@v1", tmp_path / "model.zarr", "--with-cells", fails=True).err
    )
    cli("copy", f"{atlas}@v1", tmp_path / "model.zarr.zip", "--with-cells")
    with zipfile.ZipFile(tmp_path / "model.zarr.zip") as archive:
        assert not [name for name in archive.namelist() if name.startswith("cools/")]


def test_a_model_whose_ancestor_was_made_again_copies_whole(atlas, tmp_path, cli):
    cli("gc", atlas, "--drop", Store.open(atlas).latest("impute").id, "--yes")
    cli("impute", atlas, "--method", "schicstackl")
    cli("copy", f"{atlas}@v1", tmp_path / "model.zarr", "--with-cells")
    assert hiczarr.verify(tmp_path / "model.zarr").problems == ()


def test_the_default_model_travels_without_names_paths_or_contacts(study, tmp_path, cli):
    run = hiczarr.classify(study, label="label", folds=2).run
    cli("copy", f"{study}@{run.id}", tmp_path / "model")
    files = [path for path in (tmp_path / "model").rglob("*") if path.is_file()]
    assert {path.name for path in (tmp_path / "model").iterdir()} == {"zarr.json", "log", "models"}
    stored = b"".join(path.read_bytes() for path in files)
    for private in (str(tmp_path.parent), *hiczarr.cells(study).cell):
        assert private.encode() not in stored
    assert len(hiczarr.predict(study, reference=tmp_path / "model").predictions) == 60


def test_a_server_that_answers_every_path_is_an_error(atlas, website):
    (atlas / "index.html").write_text("<p>Welcome</p>")
    website.fallback = "/atlas.zarr/index.html"
    with pytest.raises(DamageError, match="checksum"):
        Store.open(f"{website.url}/atlas.zarr")


@pytest.mark.parametrize("quirk", ["no Content-Length", "403 for an absent file"])
def test_a_web_server_with_a_quirk_is_read(study, website, tmp_path, cli, quirk):
    cli("copy", study, tmp_path / "study.zip")
    if quirk == "no Content-Length":
        website.withheld.add("Content-Length")
    else:
        website.trouble = lambda path: None if (tmp_path / path[1:]).exists() else 403
    for name in ("study.zarr", "study.zip"):
        assert cli("cells", f"{website.url}/{name}").out == cli("cells", study).out
        assert hiczarr.verify(f"{website.url}/{name}").ok


def test_a_forbidden_record_is_no_end_of_the_log(study, website, cli):
    newest = max(study.glob("log/0*")).name
    website.trouble = lambda path: 403 if path.endswith(newest) else None
    assert "403" in cli("info", f"{website.url}/study.zarr", fails=True).err


@pytest.mark.parametrize("quirk", [{"region": "eu-west-2"}, {"allows_listing": False}])
def test_a_bucket_with_a_quirk_is_read(study, odd_service, cli, quirk):
    files = (path for path in study.rglob("*") if path.is_file())
    odd_service.files = {str(path.relative_to(study.parent)): path.read_bytes() for path in files}
    vars(odd_service).update(quirk)
    assert cli("cells", "s3://tests/study.zarr").out == cli("cells", study).out
    assert hiczarr.verify("s3://tests/study.zarr").ok


def test_a_service_that_ignores_conditions_is_never_written_to(study, odd_service, cli):
    assert "If-None-Match" in cli("copy", study, "s3://tests/study.zarr", fails=True).err
    assert odd_service.files == {}


def test_without_hard_links_a_store_is_copied_but_not_added_to(study, tmp_path, monkeypatch, cli):
    def refuse(source, target):
        raise OSError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(os, "link", refuse)
    for name in ("copy.zip", "copy.zarr"):
        cli("copy", study, tmp_path / name)
        assert hiczarr.verify(tmp_path / name, deep=True).ok
    assert "hard links" in cli("qc", study, "--min-contacts", 5, fails=True).err


def test_what_a_file_manager_leaves_does_not_fill_a_folder(study, simulated, tmp_path, cli):
    for name in ("copy", "new"):
        (tmp_path / name).mkdir()
        for clutter in (".DS_Store", "._notes", "Thumbs.db"):
            (tmp_path / name / clutter).write_text("clutter")
    cli("copy", study, tmp_path / "copy")
    cell = min((simulated / "contacts").iterdir())
    cli("ingest", tmp_path / "new", cell, "--genome", simulated / "chrom.sizes")
    assert (tmp_path / "new/.DS_Store").exists()
