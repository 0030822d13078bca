import numpy as np
import pytest
from scipy.linalg import subspace_angles

from hiczarr.numerics.eigen import EXACT, leading
from hiczarr.steps.embed.pca.staged import first_stage, kept_components, second_stage

N = 700
SPECTRA = {
    "falling": 1 / np.arange(1, N + 1),
    "flat": np.linspace(2, 1, N),
    "indefinite": np.linspace(1, -3, N) ** 3,
    "of little rank": np.r_[np.arange(30, 0, -1), np.zeros(N - 30)],
    "repeated": np.r_[np.full(40, 5.0), np.ones(N - 40)],
    "zero": np.zeros(N),
}


@pytest.fixture(scope="module")
def axes():
    return np.linalg.qr(np.random.default_rng(0).normal(size=(N, N)))[0]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", SPECTRA)
def test_leading_pairs_of_a_known_spectrum(axes, name, dtype):
    matrix = (axes * SPECTRA[name]) @ axes.T
    values, vectors = leading(matrix.astype(dtype), 50)
    np.testing.assert_allclose(values, SPECTRA[name][:50], atol=1e-4)
    np.testing.assert_allclose(vectors.T @ vectors, np.eye(50), atol=1e-4)
    np.testing.assert_allclose(matrix @ vectors, vectors * values, atol=1e-4)


@pytest.mark.parametrize("tolerance", [EXACT, 0.003, 0.3])
def test_residuals_keep_to_the_tolerance(axes, tolerance):
    matrix = (axes * SPECTRA["falling"]) @ axes.T
    values, vectors = leading(matrix, 100, tolerance)
    residuals = np.linalg.norm(matrix @ vectors - vectors * values, axis=0)
    assert np.sqrt(np.mean(residuals**2)) <= tolerance * values[-1]


def test_two_stages_of_many_cells_span_the_space_of_full_decompositions():
    rng = np.random.default_rng(1)
    shared = rng.normal(size=(N, 5))
    parts = [
        rng.normal(size=(N, 800)) / np.arange(1, 801) ** 0.5
        + shared @ rng.normal(size=(5, 800)) / 20
        for _ in range(3)
    ]
    count, scores = kept_components(N, 800, 0.2), []
    for part in parts:
        left, lengths, _ = np.linalg.svd(part - part.mean(axis=0), full_matrices=False)
        scores.append(left[:, :count] * lengths[:count])
    expected = np.linalg.svd(np.hstack(scores), full_matrices=False)[0][:, :20]

    stages = [first_stage(part @ part.T, count, 0.003) for part in parts]
    joined = sum((stage.vectors * stage.values) @ stage.vectors.T for stage in stages)
    found = second_stage(joined, stages, 20)
    assert np.cos(subspace_angles(expected, found.scores)).min() > 0.9999
    placed = sum(p @ p.T @ c for p, c in zip(parts, found.coefficients, strict=True)) - found.offset
    np.testing.assert_allclose(placed, found.scores, atol=1e-2)
