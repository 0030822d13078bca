"""Fixtures that every part of the suite may use."""

import json
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from hiczarr.execution.task import SINGLE_THREADED

os.environ.update(SINGLE_THREADED)

import pytest
from hypothesis import HealthCheck, settings

from hiczarr.cli.main import run

pytest_plugins = ["tests.fine_study", "tests.servers"]

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=30,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@dataclass
class Finished:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capsys):
    """Run the real command line in this process. `fails=True` expects one clean error."""

    def invoke(*arguments, fails=False):
        capsys.readouterr()
        code = run([str(argument) for argument in arguments])
        finished = Finished(code, *capsys.readouterr())
        assert (code != 0) == fails, finished.err
        return finished

    return invoke


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real data beside the checkout."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real data sets are not beside this checkout")
    return folder


@pytest.fixture(scope="session")
def simulated(tmp_path_factory):
    """A folder of simulated cells: contacts/, cells.tsv and chrom.sizes. Do not change it."""
    from hiczarr.steps.simulate import simulate

    folder = tmp_path_factory.mktemp("simulated")
    simulate(folder / "cells", cells=60, contacts=6000, seed=1)
    return folder / "cells"


@pytest.fixture(scope="session")
def ingested(simulated, tmp_path_factory):
    """A store of the simulated cells. Do not change it: `study` is a copy of your own."""
    path = tmp_path_factory.mktemp("ingested") / "study.zarr"
    sizes, table = simulated / "chrom.sizes", simulated / "cells.tsv"
    arguments = ["ingest", path, simulated / "contacts", "--genome", sizes, "--cells", table]
    assert run([str(argument) for argument in [*arguments, "--no-qc"]]) == 0
    return path


@pytest.fixture
def study(ingested, tmp_path):
    return Path(shutil.copytree(ingested, tmp_path / "study.zarr"))
