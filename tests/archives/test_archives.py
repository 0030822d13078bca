"""What a released hiczarr stored opens whole, and its models still work."""

import json
from pathlib import Path

import pytest

import hiczarr
from tests.archives.reading import everything


@pytest.fixture(params=sorted(Path(__file__).parent.glob("format-*.zip")), ids=lambda p: p.stem)
def archive(request):
    return request.param


def test_it_reads_as_it_did(archive):
    assert hiczarr.verify(archive, deep=True).ok
    assert everything(archive) == json.loads(archive.with_suffix(".json").read_text())


@pytest.mark.parametrize("model", ["multiview", "stack", "scann", "subtypes", "bulk"])
def test_its_models_give_the_answers_that_they_gave(archive, model, tmp_path):
    if model not in hiczarr.tag(archive):
        pytest.skip("this format had no such model")
    hiczarr.copy(archive, tmp_path / "copy.zarr")
    # Another threshold makes another run, so the probabilities are computed anew.
    now = hiczarr.predict(tmp_path / "copy.zarr", reference=f"{archive}@{model}", min_probability=0)
    then = hiczarr.open(archive).prediction(f"by-{model}")
    assert now.run.id != then.run.id
    assert now.arrays.probabilities == pytest.approx(then.arrays.probabilities, abs=1e-4)


def test_it_can_be_reported(archive):
    assert "confusion" in hiczarr.report(archive, dask_scheduler="sync").figures
