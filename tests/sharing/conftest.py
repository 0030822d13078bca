import shutil
from pathlib import Path

import pytest

from hiczarr.cli.main import run
from tests.sharing.jobs import analysis


@pytest.fixture(scope="session")
def analysed(simulated, tmp_path_factory):
    """A store that has been through the whole job, its model tagged v1. Do not change it."""
    store = tmp_path_factory.mktemp("analysed") / "atlas.zarr"
    for line in [*analysis(store, simulated), ["tag", store, "v1"]]:
        assert run(list(map(str, line))) == 0
    return store


@pytest.fixture
def atlas(analysed, tmp_path):
    return Path(shutil.copytree(analysed, tmp_path / "atlas.zarr"))
