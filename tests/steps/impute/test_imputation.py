from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hiczarr.dataset.counts import CisCounts
from hiczarr.schema.impute import ImputeParameters
from hiczarr.steps.impute import solvers, sparse_walk
from hiczarr.steps.impute.matrices import (
    band_means,
    band_of,
    impute_counts,
    set_bits,
    stream_values,
)
from tests.steps.impute.imputation_oracles import WALKS, bandnorm, random_counts

CLOSED = ["schicluster", "schicstackl"]


def sparse_counts(matrices):
    cell, bin1, bin2 = np.nonzero(np.triu(matrices))
    starts, count = np.searchsorted(cell, range(len(matrices) + 1)), matrices[cell, bin1, bin2]
    return CisCounts(matrices.shape[1], starts, bin1.astype(np.int32), bin2.astype(np.int32), count)


def resolved(method, **options):
    return ImputeParameters.given(method=method, **options).resolved(1)


def computed(cells, parameters, dense, device="cpu"):
    """The features before they are narrowed for storage."""
    with pytest.MonkeyPatch.context() as patch:
        if not dense:
            force_sparse(patch)
        parts = stream_values(sparse_counts(cells), parameters, device)
        return np.concatenate([values for _, values in parts])


def force_sparse(patch):
    patch.setattr(solvers, "SMALL_BINS", 0)
    patch.setattr(solvers, "inverse_is_cheaper", lambda *_: False)


def expected(cells, parameters):
    constants = parameters.model_dump(include={"pad", "sigma", "restart", "tolerance"})
    constants = {name: value for name, value in constants.items() if value is not None}
    row, column = band_of(cells.shape[1], parameters).feature_bins()
    return np.array([WALKS[parameters.method](cell, **constants)[row, column] for cell in cells])


def one_contact(bins, row, column):
    matrix = np.zeros((bins, bins), np.int64)
    matrix[row, column] = matrix[column, row] = 1
    return matrix


def varied(bins):
    """Empty, with one contact in each kind of place, and from shallow to very deep."""
    places = [(0, 0), (0, bins - 1), (bins // 2, bins // 2), (bins // 3, bins // 2)]
    single = [one_contact(bins, *place) for place in places]
    drawn = [random_counts(bins, depth, seed=depth) for depth in (20, 300, 3000, 1_000_000)]
    return np.array([np.zeros((bins, bins), np.int64), *single, *drawn])


@pytest.mark.parametrize("bins", [49, 128, 250])
@pytest.mark.parametrize("method", WALKS)
def test_walks_match_a_plain_iteration(method, bins):
    assert_match_the_iteration(varied(bins), resolved(method))


@pytest.mark.parametrize("study", ["ramani2017", "lee2019"])
def test_walks_match_on_real_cells(shared_data, study):
    names = pd.read_csv(shared_data / study / "cells.tsv", sep="\t")["cell"][:6].tolist()
    wanted = [("cell", "in", names), ("chrom1", "==", "chr17")]
    rows = pd.read_parquet(shared_data / study / "contacts.parquet", filters=wanted)
    cells = np.zeros((len(names), 82, 82), np.int64)
    cell, bin1, bin2 = [*map(names.index, rows.cell)], rows.pos1 // 10**6, rows.pos2 // 10**6
    cells[cell, bin1, bin2] = cells[cell, bin2, bin1] = rows["count"]
    assert cells.any()
    for method in WALKS:
        assert_match_the_iteration(cells, resolved(method))


def assert_match_the_iteration(cells, parameters):
    exact, values = expected(cells, parameters), computed(cells, parameters, dense=True)
    assert np.abs(values - exact).max() < 1e-5

    imputed = impute_counts(sparse_counts(cells), parameters)
    above = exact > np.percentile(exact, parameters.percentile, axis=1, keepdims=True)
    assert (imputed.band.unpack(imputed.bits) == above).mean(axis=1).min() >= 0.999
    assert (np.abs(imputed.values() - values) <= np.maximum(1e-3 * values, 1e-6)).all()


@pytest.mark.parametrize("method", CLOSED)
def test_sparse_steps_reach_the_answer_of_the_inverse(method, monkeypatch):
    cells, parameters = varied(200), resolved(method, max_distance=70)
    dense = impute_counts(sparse_counts(cells), parameters)
    force_sparse(monkeypatch)
    sparse = impute_counts(sparse_counts(cells), parameters)
    assert (
        np.abs(computed(cells, parameters, dense=False) - expected(cells, parameters)).max() < 1e-5
    )
    assert (np.unpackbits(dense.bits ^ sparse.bits, axis=1).mean(axis=1) < 0.001).all()
    np.testing.assert_allclose(sparse.values(), dense.values(), rtol=2e-3, atol=1e-8)


@pytest.mark.parametrize("method", WALKS)
def test_long_chromosomes_shallow_and_deep(method, monkeypatch):
    monkeypatch.setattr("tests.steps.impute.imputation_oracles.ITERATIONS", 30)
    cells = np.array(
        [random_counts(750, 400) + one_contact(750, 3, 749), random_counts(750, 10**5)]
    )
    parameters = resolved(method, max_distance=100)
    assert np.abs(computed(cells, parameters, True) - expected(cells, parameters)).max() < 1e-5


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    method=st.sampled_from(list(WALKS)),
    bins=st.integers(1, 70),
    contacts=st.integers(0, 500),
    pad=st.integers(0, 10),
    restart=st.floats(0.3, 0.99),
    distance=st.none() | st.integers(1, 80),
    dense=st.booleans(),
)
def test_any_size_band_and_constants(method, bins, contacts, pad, restart, distance, dense):
    pad = None if method == "schicstackl" else pad
    parameters = resolved(method, pad=pad, restart=restart, max_distance=distance)
    cells = np.array([random_counts(bins, contacts, seed) for seed in range(2)])
    values = computed(cells, parameters, dense and method in CLOSED)
    assert np.abs(values - expected(cells, parameters)).max() < 1e-5


@pytest.mark.parametrize("guess", [1, 30])
def test_gaussian_stops_at_the_same_step_whatever_was_estimated(guess, monkeypatch):
    cells, parameters = random_counts(150, 900)[None], resolved("gaussian", sigma=2, pad=2)
    estimated = computed(cells, parameters, dense=False)
    monkeypatch.setattr(sparse_walk._Walk, "likely_steps", lambda *_: guess)
    assert np.array_equal(computed(cells, parameters, dense=False), estimated)
    assert np.abs(estimated - expected(cells, parameters)).max() < 1e-5


@pytest.mark.parametrize("method", CLOSED)
def test_jax_gives_the_answer_of_the_kernels(method):
    cells, parameters = varied(60), resolved(method)
    assert (
        np.abs(computed(cells, parameters, True, "jax") - expected(cells, parameters)).max() < 1e-5
    )


@pytest.mark.parametrize("method", [*WALKS, "bandnorm", "none"])
def test_a_cell_does_not_depend_on_its_block_or_on_counts_of_zero(method):
    cells, parameters = varied(90), resolved(method)
    padded = sparse_counts(cells + 1)
    together = impute_counts(replace(padded, count=padded.count - 1), parameters)
    for row in (0, 3, 6, 8):
        alone = impute_counts(sparse_counts(cells)[row : row + 1], parameters)
        assert np.array_equal(alone.bits[0], together.bits[row])
        assert np.array_equal(alone.values()[0], together.values()[row])


@pytest.mark.parametrize("distance", [None, 7])
def test_bandnorm_and_none(distance):
    cells = varied(40)
    plain = impute_counts(sparse_counts(cells), resolved("none", max_distance=distance))
    row, column = plain.band.feature_bins()
    assert np.array_equal(plain.values(), cells[:, row, column])
    starts, features = set_bits(plain.bits)
    assert np.array_equal(features, np.nonzero(cells[:, row, column])[1])
    assert np.array_equal(np.diff(starts), np.count_nonzero(cells[:, row, column], axis=1))

    shares = impute_counts(sparse_counts(cells), resolved("bandnorm", max_distance=distance))
    scaled = shares.values() * band_means(shares.totals)[column - row]
    np.testing.assert_allclose(scaled, bandnorm(cells)[:, row, column], rtol=1e-5)
