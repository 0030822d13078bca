import pytest

from hiczarr.steps.ingest import ingest
from tests.contact_files import sizes_file, stored


@pytest.fixture
def read(tmp_path):
    """Ingest through Python. Gives the result, and each stored cell's pixels."""

    def run(inputs, store="s.zarr", **options):
        defaults = {"genome": sizes_file(tmp_path), "dask_scheduler": "sync"}
        result = ingest(tmp_path / store, inputs, **defaults | options)
        return result, stored(tmp_path / store)

    return run
