import gzip

import numpy as np
import pandas as pd
import pytest

import hiczarr
from hiczarr.dataset.cells import group_rows
from hiczarr.execution.job import Job
from hiczarr.steps.markers import find_markers


def markers(store, column, **options):
    with Job.start(store) as job:
        return find_markers(job, column, **options)


def test_the_planted_contacts_lead_their_types(simulated, ingested):
    planted = pd.read_csv(simulated / "markers.tsv", sep="\t")
    found = markers(ingested, "label").contacts
    leading = found.groupby("group").head(4)[["chrom1", "start1", "start2", "group"]]
    assert sorted(leading.values.tolist()) == sorted(planted.values.tolist())
    assert (found["fdr"] <= 0.05).all()


def test_regions_are_whole_runs_of_bins(ingested):
    regions = markers(ingested, "label").regions.sort_values(["group", "chrom", "start"])
    gaps = regions["start"] - regions.groupby(["group", "chrom"])["end"].shift()
    assert (gaps.dropna() > 0).all()
    assert (regions["end"] - regions["start"]).max() > 3_000_000


def test_shuffled_labels_mark_next_to_nothing(ingested):
    table = hiczarr.cells(ingested)[["cell", "label"]]
    total = 0
    for seed in range(5):
        shuffled = np.random.default_rng(seed).permutation(table["label"])
        found = markers(ingested, "label", groups=group_rows(shuffled))
        total += len(found.contacts) + len(found.regions)
    assert total <= 2


def test_depth_marks_nothing(tmp_path):
    made = hiczarr.simulate(tmp_path, cells=40, contacts=20_000, types=1)
    rng, depths = np.random.default_rng(0), {}
    for number, name in enumerate(made.truth):
        depths[name] = "shallow" if number % 2 else "deep"
        if number % 2:
            path = made.contacts / f"{name}.pairs.gz"
            lines = gzip.decompress(path.read_bytes()).splitlines(keepends=True)
            kept = [line for line in lines if line.startswith(b"#") or rng.random() < 0.05]
            path.write_bytes(gzip.compress(b"".join(kept), 1))
    table = pd.DataFrame({"depth": depths})
    hiczarr.ingest(tmp_path / "s.zarr", made.contacts, cells=table, no_qc=True)
    found = markers(tmp_path / "s.zarr", "depth")
    assert found.groups == {"deep": 20, "shallow": 20}
    assert found.contacts.empty
    assert found.regions.empty


def test_distance_and_resolution_bound_the_pixels(ingested):
    found = markers(ingested, "label", resolution="2Mb", max_distance="20Mb").contacts
    assert (found["start2"] - found["start1"]).between(2_000_000, 20_000_000).all()
    assert set(found["start1"] % 2_000_000) == {0}


def test_one_group_is_refused(study):
    hiczarr.cells(study, cells=hiczarr.cells(study)[["cell"]].assign(same="x"))
    with pytest.raises(ValueError, match="two values of 'same'"):
        markers(study, "same")
