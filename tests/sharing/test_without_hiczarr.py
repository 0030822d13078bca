"""A store as other programs see it: plain readers, and the published schemas."""

import json
import re
from pathlib import Path

import jsonschema
import numpy as np
import zarr

import hiczarr
from hiczarr.store.store import Store

PROJECT = Path(__file__).parents[2]


def test_the_manual_reads_a_store_with_zarr_and_cooler(atlas, monkeypatch):
    example = re.findall(r"```python\n(.*?)```", (PROJECT / "docs/sharing.md").read_text(), re.S)[
        -1
    ]
    assert "hiczarr" not in example
    monkeypatch.chdir(atlas.parent)
    study = hiczarr.open(atlas.rename("study.zarr"))
    found = {}
    exec(example, found)
    assert found["names"] == list(study.cells().cell)
    np.testing.assert_array_equal(found["scores"], study.embedding().scores)
    np.testing.assert_array_equal(
        found["bits"], study.impute(method="schicstackl").binarized("chr1", 0)
    )
    np.testing.assert_array_equal(found["counts"], study.impute(method="none").matrix("chr1", 0))


def test_zarr_reads_every_array_as_hiczarr_does(analysed):
    store, root = Store.open(analysed), zarr.open_group(analysed, mode="r")
    arrays = [(run, name) for run in store.runs() for name in store.read(run).array_names()]
    assert len(arrays) > 20
    for run, name in arrays:
        np.testing.assert_array_equal(root[run.path][name][...], store.read(run).load(name))


def test_a_store_follows_the_published_schemas(analysed):
    def check(value, schema):
        jsonschema.validate(value, json.loads((PROJECT / "schemas" / schema).read_text()))

    root = zarr.open_group(analysed, mode="r")
    check(root.attrs.asdict(), "root.json")
    for path in analysed.glob("log/0*"):
        check(json.loads(path.read_text()), "record.json")
    store = Store.open(analysed)
    for run in store.runs():
        check(root[run.path].attrs.asdict(), "run.json")
        check(run.recipe.parameters, f"{run.step}/parameters.json")
        for path in (analysed / run.path).glob("*/zarr.json"):
            if attributes := json.loads(path.read_text()).get("attributes"):
                check(attributes, f"{run.step}/{path.parent.name}.json")
