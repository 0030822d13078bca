import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st

from hiczarr.errors import DamageError
from hiczarr.store.chunks import Grid, array_metadata
from hiczarr.store.draft import Draft
from hiczarr.store.folder import Folder


@settings(max_examples=80)
@given(
    axes=st.lists(st.tuples(st.integers(0, 9), st.integers(2, 9)), max_size=3),
    dtype=st.sampled_from([bool, "u1", "u2", "i8", "f2", "f4", "f8"]),
    compress=st.booleans(),
    start=st.integers(0, 10),
    stop=st.integers(0, 10),
)
def test_zarr_reads_what_is_written_here(tmp_path_factory, axes, dtype, compress, start, stop):
    folder, shape = tmp_path_factory.mktemp("run"), tuple(size for size, _ in axes)
    values = np.asarray(np.random.default_rng(0).integers(200, size=shape[::-1]).astype(dtype)).T
    draft = Draft(Folder(folder), "run")
    draft.write_array("a", values, tuple(step for _, step in axes), compress=compress)
    data = draft.reader()
    for found in (zarr.open_array(folder / "run/a")[...], data.array("a")[...], data.load("a")):
        assert found.dtype == values.dtype and np.array_equal(found, values)
    if axes:
        assert np.array_equal(data.load("a", slice(start, stop)), values[start:stop])


@pytest.mark.parametrize(("start", "shape"), [(1, (3, 2)), (0, (3, 2)), (8, (4, 2)), (0, (4, 1))])
def test_part_of_a_chunk_is_never_written(tmp_path, start, shape):
    draft = Draft(Folder(tmp_path), "run")
    draft.create_array("a", (10, 2), (4, 2), "f4")
    with pytest.raises(RuntimeError, match="whole chunks"):
        draft.write_rows("a", start, np.ones(shape))


@pytest.mark.parametrize(
    "change",
    [
        {"shape": [10**15]},
        {"shape": [-4]},
        {"shape": [4, 4]},
        {"data_type": "object"},
        {"data_type": "float64"},
        {"codecs": [{"name": "numcodecs.pickle"}]},
        {"codecs": []},
        {"chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [0]}}},
        {"chunk_key_encoding": {"name": "v2"}},
    ],
)
@pytest.mark.parametrize("compress", [False, True])
def test_unbelievable_metadata_is_damage(tmp_path, change, compress):
    draft = Draft(Folder(tmp_path), "run")
    draft.write_array("good", np.ones(4, "f4"), compress=compress)
    declared = json.loads(array_metadata((4,), None, "f4", compress)) | change
    draft.write_file("bad/zarr.json", json.dumps(declared).encode())
    draft.write_file("bad/c.0", draft.reader().file("good/c.0"))
    with pytest.raises(DamageError, match="bad/"):
        draft.reader().load("bad")
    with pytest.raises(DamageError, match="bad/"):
        draft.reader().array("bad")[...]


def test_metadata_has_the_bytes_that_zarr_gave_the_first_release():
    with zipfile.ZipFile(Path(__file__).parents[1] / "archives/format-1.zip") as archive:
        stored = {archive.read(name) for name in archive.namelist() if name.endswith("zarr.json")}
    arrays = [data for data in stored if b'"node_type": "array"' in data]
    assert len(arrays) > 20
    for data in arrays:
        grid = Grid.declared(data)
        assert array_metadata(grid.shape, grid.chunk, grid.dtype, grid.compressed) == data
