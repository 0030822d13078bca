"""Damage is an error that names the file, and never another answer."""

import json
import re
import shutil

import numpy as np
import pytest

import hiczarr
from hiczarr.dataset import batches
from hiczarr.errors import DamageError, StoreError
from hiczarr.execution.job import Job
from hiczarr.schema.impute import ImputeParameters
from hiczarr.schema.store import Recipe
from hiczarr.store.store import Store
from tests.sharing.jobs import contents, flip, overwrite

HARMS = {
    "deleted": lambda path: path.unlink(),
    "truncated": lambda path: overwrite(path, path.read_bytes()[:-3]),
    "flipped": flip,
}


def one_of_each_kind(store):
    """Files that differ only in ids, numbers, chromosome or cell are of one kind."""
    keys = sorted(str(path.relative_to(store)) for path in store.rglob("*") if path.is_file())
    kinds = {
        re.sub(r"[0-9a-f-]{16,}|chr\w+|[^/]+\.cool|[\d.]+$|\d+", "*", k): k for k in keys[::-1]
    }
    return kinds.values()


@pytest.mark.parametrize("harm", HARMS)
def test_verify_names_every_kind_of_damaged_file(atlas, harm):
    keys = one_of_each_kind(atlas)
    assert len(keys) > 25
    for key in keys:
        whole = (atlas / key).read_bytes()
        HARMS[harm](atlas / key)
        deep = harm == "flipped" and not key.endswith(".json")
        problems = hiczarr.verify(atlas, deep=deep).problems
        assert any(key in problem.message for problem in problems), (key, problems)
        overwrite(atlas / key, whole)
    assert hiczarr.verify(atlas, deep=True).ok


@pytest.mark.parametrize("harm", HARMS)
@pytest.mark.parametrize(
    ("pattern", "command"),
    [
        ("zarr.json", ["info"]),
        ("log/00000002.json", ["info"]),
        ("cools/*/*.cool", ["impute", "--method", "none"]),
        ("cools/*/cells/zarr.json", ["cells"]),
        ("tables/*/change/zarr.json", ["cells"]),
        ("imputed/*/zarr.json", ["embed", "--method", "pca", "--imputation", "schicstackl"]),
        ("imputed/*/chr1/bits/c*", ["embed", "--method", "pca", "--imputation", "schicstackl"]),
        ("embeddings/*/scores/c*", ["embed", "--method", "kpca", "--out", "out.tsv"]),
        ("models/*/weights/*/c*", ["predict", "--reference", "atlas.zarr"]),
    ],
)
def test_a_command_that_meets_damage_names_it(atlas, cli, monkeypatch, harm, pattern, command):
    monkeypatch.chdir(atlas.parent)
    batches._parsed.clear()  # As in a new process.
    path = min(path for path in atlas.glob(pattern) if path.is_file())
    HARMS[harm](path)
    assert str(path.relative_to(atlas)) in cli(command[0], atlas, *command[1:], fails=True).err


def test_a_damaged_newest_record_is_no_earlier_state(atlas):
    newest = max(atlas.glob("log/0*"))
    flip(newest)
    with pytest.raises(DamageError, match=newest.name):
        Store.open(atlas)


def test_a_gap_is_found_without_a_listing(atlas, website):
    (atlas / "log/00000003.json").unlink()
    with pytest.raises(DamageError, match=r"00000003\.json .* is missing"):
        Store.open(f"{website.url}/atlas.zarr")


def test_swapped_chunks_are_found(atlas):
    first, second = (min(atlas.glob(f"imputed/*/{name}/bits/c*")) for name in ("chr1", "chr2"))
    shutil.copy(first, second)
    assert not hiczarr.verify(atlas, deep=True).ok


def test_derived_data_is_rebuilt(atlas, analysed, cli):
    flip(min(atlas.glob("imputed/*/chr1/bits/c*")))
    assert "Dropped impute schicstackl" in cli("verify", atlas, "--repair").out
    cli("impute", atlas, "--method", "schicstackl")
    cli("gc", atlas, "--yes")
    assert contents(atlas) == contents(analysed)
    assert hiczarr.verify(atlas, deep=True).ok


def test_raw_counts_are_never_dropped_but_come_back_from_a_copy(atlas, analysed, cli):
    flip(min(atlas.glob("cools/*/*.cool")))
    min(atlas.glob("embeddings/*/zarr.json")).unlink()
    assert "Files restored: 2" in cli("verify", atlas, "--restore-from", analysed).out
    flip(min(atlas.glob("cools/*/*.cool")))
    assert ".cool" in cli("verify", atlas, "--repair", fails=True).out
    assert len(Store.open(atlas).runs("ingest")) == 1


def test_two_damaged_copies_mend_each_other_as_far_as_they_can(atlas, tmp_path):
    other = shutil.copytree(atlas, tmp_path / "other.zarr")
    lost, *spared = sorted(path.relative_to(atlas) for path in atlas.glob("cools/*/*.cool"))
    for path in (other / lost, atlas / lost, *(atlas / key for key in spared)):
        path.unlink()
    found = hiczarr.verify(atlas, restore_from=other)
    assert found.restored == len(spared)
    assert [str(lost) in problem.message for problem in found.problems] == [True]


def test_broken_lineage_is_found(study):
    recipe = Recipe.of(ImputeParameters()).model_copy(update={"inputs": {"cells": ("0" * 16,)}})
    with Job.start(study) as job:
        job.make(recipe, lambda draft: None)
    assert "0" * 16 in hiczarr.verify(study).problems[0].message


def test_a_newer_format_is_refused_with_the_version_that_it_needs(atlas, cli):
    root = json.loads((atlas / "zarr.json").read_text())
    root["attributes"] |= {"version": 99, "needs": "3.1.0", "novelty": True}
    (atlas / "zarr.json").write_text(json.dumps(root))
    assert "needs hiczarr 3.1.0" in cli("info", atlas, fails=True).err


@pytest.mark.parametrize(
    "change",
    [
        {"shape": [10**15]},
        {
            "shape": [10**12],
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [10**12]}},
        },
        {
            "shape": [10**8],
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [10**8]}},
        },
        {"codecs": [{"name": "bytes"}, {"name": "numcodecs.pickle"}]},
        {"data_type": "string"},
    ],
)
def test_a_well_sealed_array_with_absurd_metadata_is_refused(study, change):
    with Job.start(study) as job:

        def build(draft):
            draft.write_array("honest", np.arange(4))
            data = draft.reader()
            metadata = json.loads(data.file("honest/zarr.json")) | change
            draft.write_file("odd/zarr.json", json.dumps(metadata).encode())
            draft.write_file("odd/c.0", data.file("honest/c.0"))

        data = job.store.read(job.make(Recipe.of(ImputeParameters()), build))
    assert data.load("honest").tolist() == [0, 1, 2, 3]
    with pytest.raises(DamageError, match="odd/"):
        data.load("odd")


def test_a_run_cannot_point_outside_the_store(atlas):
    store = Store.open(atlas)
    outside = store.runs()[-1].model_copy(update={"path": "../elsewhere"})
    with pytest.raises(StoreError, match="breaks the schema"):
        store.log.append(outside)
    with pytest.raises(DamageError, match="breaks the schema"):
        Store.open(atlas)
