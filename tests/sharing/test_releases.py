"""Older and newer releases of hiczarr leave each other's work alone."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import ClassVar

import pytest

import hiczarr
from hiczarr.execution.job import Job
from hiczarr.schema.base import Document
from hiczarr.schema.store import Recipe
from hiczarr.store.store import Store

PROJECT = Path(__file__).parents[2]
FIRST_RELEASE = "a83e1db"


def files_of(store):
    return {path: path.read_bytes() for path in store.rglob("*") if path.is_file()}


class LaterLayout(Document):
    key: ClassVar[str] = "layout"
    novelty: int = 1


def later_run(store, *, layout=False, **recipe):
    def build(draft):
        draft.write_file("values", b"only a newer hiczarr reads this")
        if layout:
            draft.write_document(LaterLayout())

    with Job.start(store) as job:
        inputs = {"cells": [run.id for run in job.store.runs("ingest")]}
        fields = {"step": "impute", "algorithm": 1, "parameters": {}, "inputs": inputs} | recipe
        return job.make(Recipe(**fields), build)


def edit_newest_record(store, edit):
    path = max(store.glob("log/0*"))
    record = json.loads(path.read_text())["record"]
    edit(record["entry"])
    body = json.dumps(record)
    checksum = hashlib.sha256(body.encode()).hexdigest()
    path.write_text(f'{{"checksum":"{checksum}","record":{body}}}\n')


NOVELTIES = {
    "step": ({"step": "phase"}, None),
    "method": ({"parameters": {"method": "diffusion"}}, None),
    "option": ({"parameters": {"rounds": 3}}, None),
    "version": ({"algorithm": 99}, None),
    "field of a document": ({"layout": True}, None),
    "field of a record": ({}, lambda entry: entry.update(signed="x")),
    "field of a recipe": ({}, lambda entry: entry["recipe"].update(scope="x")),
    "kind of record": ({}, lambda entry: entry.update(kind="pinned")),
}


@pytest.mark.parametrize("novelty", NOVELTIES)
def test_what_a_newer_release_made_is_left_alone(study, cli, novelty):
    recipe, edit = NOVELTIES[novelty]
    run = later_run(study, **recipe)
    if edit:
        edit_newest_record(study, edit)
    assert "newer hiczarr" in cli("verify", study, "--deep").out
    (study / run.path / "values").write_bytes(b"changed")
    before = files_of(study)
    assert not hiczarr.verify(study, repair=True).dropped
    cli("gc", study, "--grace", "0", "--yes")
    assert files_of(study) == before
    for command in ("info", "log", "cells"):
        cli(command, study)
    hiczarr.impute(study, method="none")


def test_cells_are_not_read_past_a_change_that_is_not_understood(study, cli):
    hiczarr.cells(study, cells=hiczarr.cells(study)[["cell"]].assign(note="x"))
    edit_newest_record(study, lambda entry: entry.update(signed="x"))
    assert "newer hiczarr" in cli("cells", study, fails=True).err
    cli("verify", study)


@pytest.fixture
def old_store(tmp_path):
    shutil.unpack_archive(PROJECT / "tests/archives/format-1.zip", tmp_path / "old.zarr")
    return tmp_path / "old.zarr"


def test_a_format_is_raised_by_the_first_new_run_and_no_sooner(old_store, tmp_path):
    hiczarr.copy(old_store, tmp_path / "copy.zarr")
    hiczarr.tag(old_store, "v2")
    hiczarr.impute(old_store, method="none")
    assert hiczarr.info(old_store).format == 1
    hiczarr.qc(old_store, min_contacts=5)
    hiczarr.copy(old_store, tmp_path / "copy.zarr")
    for store in (old_store, tmp_path / "copy.zarr"):
        assert hiczarr.info(store).format == 2
        assert hiczarr.verify(store).ok
    assert not any(path.stat().st_mode & 0o222 for path in old_store.rglob("*.cool"))


def test_the_first_release_cannot_destroy_what_was_added(old_store, tmp_path):
    export = [
        "git",
        "-C",
        PROJECT,
        "archive",
        "-o",
        tmp_path / "release.zip",
        FIRST_RELEASE,
        "hiczarr",
    ]
    if not shutil.which("git") or subprocess.run(export, capture_output=True).returncode:
        pytest.skip("the first release is not in this checkout's history")
    shutil.unpack_archive(tmp_path / "release.zip", tmp_path / "release")

    def first_release(*words):
        command = [sys.executable, "-P", "-m", "hiczarr", words[0], old_store, *words[1:]]
        environment = os.environ | {"PYTHONPATH": str(tmp_path / "release")}
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    old_root = (old_store / "zarr.json").read_bytes()
    hiczarr.tag(old_store, "v2")
    assert "v2" in first_release("tag").stdout
    later_run(old_store, step="phase")
    before = files_of(old_store)
    for words in (["verify", "--repair"], ["gc", "--grace", "0", "--yes"]):
        assert "needs hiczarr 0.2.0" in first_release(*words).stderr
    assert files_of(old_store) == before
    # A mirror that never updates a file keeps the old root. The new records stop it too.
    (old_store / "zarr.json").write_bytes(old_root)
    assert first_release("verify", "--repair").returncode
    assert Store.open(old_store).runs("phase")


def test_the_lost_log_of_an_old_store_is_rebuilt(old_store, cli):
    before = hiczarr.cells(old_store)
    shutil.rmtree(old_store / "log")
    cli("verify", old_store, "--repair")
    assert hiczarr.cells(old_store).equals(before)
    assert "Made" not in cli("embed", old_store, "--method", "pca", "--components", 3).err
