"""The choice of the count of clusters."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import hiczarr
from hiczarr.numerics import neighbours
from hiczarr.schema.cluster import ClusterParameters
from hiczarr.steps.cluster import communities, distinct
from hiczarr.steps.cluster.distinct import discriminant_positions, valley_p_value
from hiczarr.steps.cluster.partitions import divide


def blobs(sizes, apart, dimensions=40, seed=0):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    noise = np.random.default_rng(seed).normal(size=(len(labels), dimensions))
    return apart / 2**0.5 * np.eye(dimensions)[labels] + noise, labels


def count_of(scores, decay=None, **options):
    return divide(scores, ClusterParameters(**options), decay).labels.max() + 1


def test_positions_equal_those_of_a_discriminant_refitted_without_each_cell():
    scores, labels = blobs([14, 9], apart=3, dimensions=6)

    def moments(kept):
        groups = [scores[kept & (labels == label)] for label in (0, 1)]
        return [g.mean(axis=0) for g in groups], sum((len(g) - 1) * np.cov(g.T) for g in groups)

    ridge = distinct._SHRINKAGE * np.trace(moments(labels >= 0)[1]) / 6
    expected = []
    for cell in range(23):
        (first, second), scatter = moments(np.arange(23) != cell)
        axis = np.linalg.solve(scatter + ridge * np.eye(6), second - first)
        expected.append((scores[cell] - (first + second) / 2) @ axis / ((second - first) @ axis))
    np.testing.assert_allclose(discriminant_positions(scores, labels == 1), expected, atol=1e-6)


@pytest.mark.parametrize("cells", [20, 100, 2000])
def test_an_even_spread_has_a_valley_no_more_often_than_the_level(cells):
    draws = np.random.default_rng(0).uniform(-1, 1, (200, cells))
    assert np.mean([valley_p_value(draw) <= distinct.SIGNIFICANCE for draw in draws]) <= 0.05


def test_the_same_gap_is_surer_with_more_cells():
    rng = np.random.default_rng(0)
    few, many = (rng.normal(np.arange(n) % 2 - 0.5, 0.25) for n in (16, 400))
    assert valley_p_value(many) < 0.001 < 0.05 < valley_p_value(few)


def test_types_that_touch_are_found_where_a_fixed_overlap_joins_them():
    scores, labels = blobs([60] * 3, apart=5.2)
    scores[labels == 2, -1] += 10
    assert adjusted_rand_score(labels, divide(scores, ClusterParameters()).labels) > 0.9
    assert count_of(scores, max_overlap=0.01) == 2


@pytest.mark.parametrize("lengths", [(1, 1), (12, 1), (8, 3, 1, 1, 1, 1)])
def test_a_continuum_is_one_cluster(lengths):
    assert count_of(np.random.default_rng(0).uniform(size=(600, len(lengths))) * lengths) == 1


@pytest.mark.parametrize("beyond_decay", [False, True])
def test_a_gap_counts_only_if_the_decay_curves_do_not_explain_it(beyond_decay):
    scores, labels = blobs([120, 120], apart=0, dimensions=8)
    curve = 4.5 * labels + np.random.default_rng(1).normal(size=240)
    scores[:, 0] = curve + 0.3 * scores[:, 0]
    scores[:, 1] += 5 * labels * beyond_decay
    assert count_of(scores) == 2
    assert count_of(scores, curve[:, None]) == 1 + beyond_decay


def test_many_small_types_are_all_found():
    scores, labels = blobs([10] * 20, apart=14)
    assert adjusted_rand_score(labels, divide(scores, ClusterParameters()).labels) == 1


def test_a_rare_type_is_found_on_the_path_for_large_studies(monkeypatch):
    monkeypatch.setattr(neighbours, "EXACT_CELLS", 500)
    monkeypatch.setattr(neighbours, "_LIST_CELLS", 64)
    monkeypatch.setattr(communities, "_CELLS_TIMES_RUNS", 500)
    scores, labels = blobs([1500, 1500, 20], apart=10)
    assert adjusted_rand_score(labels, divide(scores, ClusterParameters()).labels) == 1


def real_store(path, folder, cells, depth=None):
    """With `depth`, every other cell also has twice the contacts on X."""
    rows = pd.read_parquet(folder / "contacts.parquet", filters=[("cell", "in", list(cells.cell))])
    if depth:
        totals = rows.groupby("cell", observed=True)["count"].transform("sum")
        women = rows.cell.isin(cells.cell[::2]) & (rows.chrom1 == "chrX")
        shares = np.minimum(1, depth / totals * (1 + women))
        rows["count"] = np.random.default_rng(0).binomial(rows["count"], shares)
    path.mkdir()
    for cell, contacts in rows[rows["count"] > 0].groupby("cell", observed=True):
        contacts.drop(columns="cell").to_parquet(path / f"{cell}.parquet", index=False)
    hiczarr.ingest(path.with_suffix(".zarr"), path, genome="hg19", cells=cells, no_qc=True)
    return path.with_suffix(".zarr")


@pytest.mark.slow
def test_real_cortex_cells_of_both_sexes(shared_data, tmp_path):
    cells = pd.read_csv(shared_data / "lee2019/cells.tsv", sep="\t").sample(200, random_state=0)
    store = real_store(tmp_path / "lee", shared_data / "lee2019", cells, 50_000)
    assert hiczarr.cluster(store, label="label").description.metrics.ari.value >= 0.93
    assert len(hiczarr.cluster(store, where="label=ODC").description.sizes) == 1


@pytest.mark.slow
def test_real_hela_cells_are_not_split_by_their_cycle(shared_data, tmp_path):
    cells = pd.read_csv(shared_data / "ramani2017/cells.tsv", sep="\t")
    cells = cells[cells.batch.isin(["ML1", "ML3"])]
    store = real_store(tmp_path / "ramani", shared_data / "ramani2017", cells)
    assert hiczarr.cluster(store, label="label").description.metrics.ari.value >= 0.85
    assert len(hiczarr.cluster(store, where="label=HeLa").description.sizes) == 1
