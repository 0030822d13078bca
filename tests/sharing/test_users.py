"""Analysts with accounts of their own, and folders that they may only read."""

import os
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

import hiczarr

LAB = 4242
IS_ROOT = os.geteuid() == 0


@pytest.fixture
def commons():
    """A folder that every user can reach, which pytest's own is not."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o777)
        yield Path(folder)


@contextmanager
def acting_as(user):
    """Python's own files may be closed to that user, so run each command once beforehand."""
    if not IS_ROOT:
        yield
        return
    groups, group, umask = os.getgroups(), os.getegid(), os.umask(0o077)
    os.setgroups([LAB])
    os.setegid(user)
    os.seteuid(user)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setegid(group)
        os.setgroups(groups)
        os.umask(umask)


@pytest.mark.skipif(not IS_ROOT, reason="only root can act as two users")
def test_two_users_add_to_one_group_folder(commons, ingested, cli):
    source = shutil.copytree(ingested, commons / "source.zarr")
    rehearsal, shared = commons / "rehearsal.zarr", commons / "shared.zarr"
    shared.mkdir()
    os.chown(shared, 0, LAB)
    shared.chmod(0o770)
    for store, users in ((rehearsal, (0, 0)), (shared, (5001, 5002))):
        with acting_as(users[0]):
            cli("copy", source, store)
            run = hiczarr.impute(store, method="none").run
        with acting_as(users[1]):
            cli("impute", store, "--method", "bandnorm")
            cli("gc", store, "--drop", run.id, "--yes")
        with acting_as(users[0]):
            cli("tag", store, "v1")
            cli("verify", store, "--deep")
    assert {path.stat().st_uid for path in shared.glob("log/0*")} == {5001, 5002}
    assert not (shared / run.path).exists()


@pytest.mark.slow
def test_a_folder_without_write_permission_is_read_as_a_zip_is(commons, ingested, cli):
    store = shutil.copytree(ingested, commons / "study.zarr")
    archive = shutil.make_archive(commons / "study", "zip", commons, store.name)
    for path in (store, *store.rglob("*")):
        path.chmod(0o555)

    def answers(place, out):
        lines = [
            ["cells"],
            ["verify", "--deep"],
            ["export", "--to", "h5ad", "--out", commons / f"{out}.h5ad"],
            ["report", "--out", commons / f"{out}.html", "--dask-scheduler", "sync"],
        ]
        printed = "".join(cli(line[0], place, *line[1:]).out for line in lines)
        assert "hiczarr copy" in cli("classify", place, "--label", "label", fails=True).err
        return printed.replace(str(commons / out), "OUT")

    expected = answers(archive, "packed")
    with acting_as(5001):
        assert answers(store, "plain") == expected
