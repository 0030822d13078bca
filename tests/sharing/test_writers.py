"""Several processes adding to one store at once."""

import shutil
from contextlib import suppress

import pytest

import hiczarr
from hiczarr.errors import InputError, StoreError
from hiczarr.execution.job import Job
from hiczarr.schema.impute import ImputeParameters
from hiczarr.schema.store import Recipe
from hiczarr.store.store import Store
from tests.processes import Command
from tests.sharing.jobs import analysis, contents


@pytest.mark.parametrize(("place", "writers"), [("folder", 8), ("bucket", 3)])
def test_racing_writers_lose_nothing(request, tmp_path, simulated, analysed, place, writers):
    store = tmp_path / "study.zarr" if place == "folder" else request.getfixturevalue("bucket")
    ingest, impute, embed, _ = analysis(store, simulated)
    commands = [
        Command(
            tmp_path,
            ingest,
            impute,
            embed,
            [*embed, "--components", 2 + n],
            *(["tag", store, f"tag-{n}-{k}"] for k in range(5)),
            ["gc", store, "--yes"],
        )
        for n in range(writers)
    ]
    for command in commands:
        assert command.wait().code == 0, command.output

    opened = Store.open(store)
    assert set(opened.tags) == {f"tag-{n}-{k}" for n in range(writers) for k in range(5)}
    ids = [record.entry.id for record in opened.records if record.entry.kind == "run"]
    assert len(ids) == len(set(ids))
    assert [len(opened.runs(step)) for step in ("ingest", "impute", "embed")] == [1, 1, 1 + writers]
    for command in commands:
        made = [line.split(", ")[1][4:] for line in command.output.splitlines() if "Made" in line]
        assert set(made) <= set(ids)
    alone, raced = contents(analysed), contents(store)
    assert len(alone.keys() & raced.keys()) >= 5
    assert all(raced[run] == files for run, files in alone.items() if run in raced)
    assert hiczarr.verify(store, deep=True).ok


def test_a_cell_name_is_never_ingested_twice(tmp_path, simulated):
    first, *others = sorted((simulated / "contacts").iterdir())[:5]
    store, commands = tmp_path / "study.zarr", []
    for n, other in enumerate(others):
        (tmp_path / str(n)).mkdir()
        shutil.copy(other, tmp_path / str(n) / first.name)
    for n in range(len(others)):
        line = ["ingest", store, tmp_path / str(n), "--genome", simulated / "chrom.sizes"]
        commands.append(Command(tmp_path, line))
    assert sorted(command.wait().code for command in commands) == [0, 1, 1, 1]
    assert not any("Traceback" in command.output for command in commands)
    assert len(hiczarr.cells(store)) == 1
    assert hiczarr.verify(store, deep=True).ok


def test_a_job_whose_folder_was_collected_cannot_commit(study):
    recipe = Recipe.of(ImputeParameters())

    def build(draft):
        draft.write_file("early", b"lost")
        draft.flush()
        hiczarr.gc(study, grace="0", yes=True)

    with Job.start(study) as job, pytest.raises(StoreError):
        job.make(recipe, build, resumable=True)
    assert Store.open(study).find(recipe.id) is None


@pytest.mark.parametrize("moment", ["before the manifest", "before the record"])
def test_a_refused_job_never_hollows_out_the_run_that_it_shared(study, moment):
    recipe = Recipe.of(ImputeParameters())

    def refuse(draft):
        raise InputError("This analyst's own mistake.")

    def other_job_fails():
        with Job.start(study) as other, pytest.raises(InputError):
            other.make(recipe, refuse, resumable=True)

    def build(draft):
        draft.write_file("counts", b"the only copy")
        draft.flush()
        if moment == "before the manifest":
            other_job_fails()

    with Job.start(study) as job, suppress(StoreError):
        job.make(recipe, build, resumable=True, check=lambda store: other_job_fails())
    assert bool(Store.open(study).find(recipe.id)) == (moment == "before the record")
    assert hiczarr.verify(study, deep=True).ok


def test_a_failed_first_ingest_leaves_the_folder_that_was_made_for_it(tmp_path, simulated, cli):
    shared, cell = tmp_path / "shared.zarr", tmp_path / "cell.pairs"
    shared.mkdir()
    shared.chmod(0o2770)
    cell.write_text("## pairs format v1.0\n" + ".\tchr1\t5\tchr1\t9\n" * 9999 + ".\tchr1\tx\n")
    for store in (shared, tmp_path / "new.zarr"):
        cli("ingest", store, cell, "--genome", simulated / "chrom.sizes", fails=True)
    assert (shared.stat().st_mode & 0o7777, list(shared.iterdir())) == (0o2770, [])
    assert not (tmp_path / "new.zarr").exists()
