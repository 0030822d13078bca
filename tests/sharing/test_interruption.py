"""A job that is stopped at any write leaves a whole store, and resumes to the same result."""

import itertools
import os
import random
import shutil
import signal
from pathlib import Path

import pytest

import hiczarr
from hiczarr.execution.job import Job
from hiczarr.schema.impute import ImputeParameters
from hiczarr.schema.store import Recipe
from hiczarr.store.store import Store
from tests.processes import Command
from tests.sharing.jobs import analysis, contents

KILLS = int(os.environ.get("HICZARR_TEST_KILLS", "8"))
STEPS = ["ingest", "impute", "embed", "classify"]


@pytest.fixture(scope="module")
def stages(simulated, tmp_path_factory):
    """For each step: the store before it, the number of its writes, and the runs after it."""
    folder = tmp_path_factory.mktemp("stages")
    store, found = folder / "study.zarr", {}
    store.mkdir()
    for line in analysis(store, simulated):
        before = shutil.copytree(store, folder / line[0])
        finished = Command(folder, line).wait()
        assert finished.code == 0, finished.output
        found[line[0]] = before, finished.writes, contents(store)
    return found


@pytest.fixture
def interrupt(stages, simulated, tmp_path, cli):
    def interrupt(step, share=None, options=(), **how):
        before, writes, expected = stages[step]
        store = shutil.copytree(before, tmp_path / "study.zarr")
        line = [*analysis(store, simulated)[STEPS.index(step)], *options]
        stopped = Command(tmp_path, line, at=share and int(share * (writes - 3)), **how).wait()
        assert "Traceback" not in stopped.output
        if Store.exists(store):
            assert hiczarr.verify(store, deep=True).ok
            assert contents(store).items() <= expected.items()
        resumed = cli(*line)
        assert contents(store) == expected
        hiczarr.gc(store, grace="0", yes=True)
        assert hiczarr.verify(store, deep=True).ok
        assert not list(store.rglob("*.partial"))
        return stopped, resumed

    return interrupt


@pytest.mark.parametrize("point", range(KILLS))
def test_kill(interrupt, point):
    share = random.Random(point).random()
    stopped, _ = interrupt(STEPS[point % len(STEPS)], share, signal=signal.SIGKILL)
    assert stopped.code == -signal.SIGKILL


@pytest.mark.parametrize("step", ["ingest", "classify"])
def test_ctrl_c(interrupt, step):
    stopped, _ = interrupt(step, 0.3, signal=signal.SIGINT)
    assert stopped.code == 130


@pytest.mark.parametrize("step", ["ingest", "impute"])
def test_full_disk(interrupt, step):
    stopped, _ = interrupt(step, largest_file=8000)
    assert stopped.code == 1
    assert "Free some space" in stopped.output


def test_finished_blocks_are_not_made_again(interrupt):
    _, resumed = interrupt("impute", 0.8, ["--dask-scheduler", "sync"], signal=signal.SIGKILL)
    assert "1 of 2 blocks were done already" in resumed.err


def test_data_is_synced_before_its_record(study, cli, monkeypatch):
    synced, at_record = set(), []
    fsync, link = os.fsync, os.link

    def watch_fsync(descriptor):
        fsync(descriptor)
        synced.add(os.fstat(descriptor).st_ino)

    def watch_link(source, target):
        if Path(target).parent.name == "log":
            at_record.append(set(synced))
        link(source, target)

    monkeypatch.setattr(os, "fsync", watch_fsync)
    monkeypatch.setattr(os, "link", watch_link)
    cli("impute", study, "--dask-scheduler", "threads")
    written = {path.stat().st_ino for path in [study, *study.glob("imputed/**/*")]}
    assert len(written) > 10
    assert written <= at_record[-1]


def test_a_block_that_another_release_finished_is_made_again(study):
    recipe = Recipe.of(ImputeParameters())

    def attempt(result, then):
        def write(part, item):
            part.write_file("file", str(result).encode())
            return result

        def build(draft):
            job.fill(draft, write, [0], label="Writing", returns=type(result))
            then()

        with Job.start(study) as job:
            return job.store.read(job.make(recipe, build, resumable=True))

    with pytest.raises(ZeroDivisionError):
        attempt("old", lambda: 1 / 0)
    assert attempt(7, lambda: None).file("file") == b"7"


def test_a_kill_around_the_record_is_not_taken_for_a_lost_one(study, tmp_path):
    for at in itertools.count():
        line = ["qc", study, "--min-contacts", 100 + at]
        if Command(tmp_path, line, signal=signal.SIGKILL, at=at).wait().code == 0:
            break
        assert hiczarr.verify(study).problems == (), at
    assert at > 5
    hiczarr.gc(study, grace="0", yes=True)
    assert not list(study.rglob("record"))
