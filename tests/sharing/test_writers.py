"""Several processes adding to one store at once."""

import shutil

import pytest

import hiczarr
from hiczarr.errors import StoreError
from hiczarr.schema.impute import ImputeParameters
from hiczarr.schema.store import Recipe
from hiczarr.steps.job import Job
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
