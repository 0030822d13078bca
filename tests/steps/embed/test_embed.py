"""`pca`, `kpca` and `raw-pca`, against scikit-learn on the unpacked features."""

import gzip
import shutil
from itertools import count

import numpy as np
import pytest
from scipy.linalg import subspace_angles
from sklearn.decomposition import PCA, KernelPCA
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import KernelCenterer

from hiczarr.dataset.cells import Cells
from hiczarr.errors import InputError
from hiczarr.execution.job import Job
from hiczarr.numerics.simd.bits import Bits
from hiczarr.schema.embed import EmbedParameters, ProjectionLayout
from hiczarr.steps.embed import embed, named_embedding
from hiczarr.steps.embed import transform as transforms
from hiczarr.steps.embed.planning import resolve_parameters
from hiczarr.steps.impute import impute
from hiczarr.steps.ingest import ingest
from hiczarr.steps.qc import qc
from hiczarr.store.store import Store

CASES = {
    "pca": {"method": "pca"},
    "plain pca": {"method": "pca", "share": 1},
    **{kernel: {"kernel": kernel} for kernel in ("linear", "sigmoid", "rbf", "cosine")},
    "polynomial": {"kernel": "polynomial", "degree": 2, "coef0": 0.5, "gamma": 1e-3},
    "gaussian": {"method": "pca", "imputation": "gaussian"},
    "banded": {"method": "pca", "resolution": "2Mb", "max_distance": "20Mb"},
    "bandnorm": {"method": "pca", "imputation": "bandnorm"},
    "staged bandnorm": {"method": "pca", "imputation": "bandnorm", "share": 0.5},
    "bandnorm rbf": {"kernel": "rbf", "imputation": "bandnorm"},
    "none": {"kernel": "cosine", "imputation": "none"},
    "raw-pca": {"method": "raw-pca"},
}
LANDMARK_CASES = ["pca", "linear", "rbf", "bandnorm"]
HELD_OUT = np.arange(0, 60, 5)


@pytest.fixture(scope="module")
def store(ingested, tmp_path_factory):
    return shutil.copytree(ingested, tmp_path_factory.mktemp("embed") / "study.zarr")


@pytest.fixture(scope="module")
def add_cells(simulated, tmp_path_factory):
    """Ingest some of the simulated cells, into a new store unless one is given."""
    files, folder = sorted((simulated / "contacts").iterdir()), tmp_path_factory.mktemp("parts")
    numbers = count()

    def add(rows, path=None, resolution="1Mb"):
        path = path or folder / f"{next(numbers)}.zarr"
        chosen, genome = [files[row] for row in rows], simulated / "chrom.sizes"
        ingest(path, chosen, genome=genome, resolution=resolution, no_qc=True)
        return path

    return add


@pytest.fixture(scope="module")
def query(add_cells):
    return add_cells(HELD_OUT)


def features(path, parameters, training):
    """Each chromosome's cells x features, from plain matrices."""
    settings = parameters.imputation
    scope = {"resolution": settings.resolution, "max_distance": settings.max_distance}
    imputed = impute(path, method=settings.method if settings.walks else "none", **scope)
    for name, band in imputed.bands.items():
        if settings.walks:
            yield np.unpackbits(imputed.bits(name), axis=1)[:, : band.features].astype(float)
            continue
        row, column = band.feature_bins()
        values, distance = imputed.values(name).astype(float), column - row
        for d in range(band.reach + 1) if settings.method == "bandnorm" else ():
            totals = values[:, distance == d].sum(axis=1)
            mean = totals[training].sum() / max(1, np.count_nonzero(totals[training]))
            values[:, distance == d] *= mean / np.maximum(totals, 1)[:, None]
        values = values[:, distance > 0]
        yield np.log2(values + 1) if parameters.method == "raw-pca" else values


def expected(path, parameters, training):
    parts, wanted = list(features(path, parameters, training)), parameters.components
    if parameters.method == "kpca":
        constants = parameters.model_dump(include={"gamma", "coef0", "degree"}, exclude_none=True)
        kernel = parameters.kernel.replace("polynomial", "poly")
        model = KernelPCA(wanted, kernel=kernel, eigen_solver="dense", **constants)
        return model.fit(np.hstack(parts)[training]).transform(np.hstack(parts))
    if parameters.share < 1:
        kept = [int(parameters.share * min(part[training].shape)) - 1 for part in parts]
        parts = [
            PCA(n, svd_solver="full").fit(part[training]).transform(part)
            for n, part in zip(kept, parts, strict=True)
        ]
    joined, skipped = np.hstack(parts), int(parameters.method == "raw-pca")
    model = PCA(wanted + skipped, svd_solver="full").fit(joined[training])
    return model.transform(joined)[:, skipped:]


def assert_same_up_to_sign(found, wanted):
    signs = np.sign((found * wanted).sum(axis=0))
    np.testing.assert_allclose(found * signs, wanted, atol=2e-4 * np.abs(wanted).max())


def transform(path, embedding, without=()):
    with Job.start(path) as job:
        names = {c.name: c.name for c in job.store.genome.chromosomes if c.name not in without}
        return transforms.transform(job, embedding, names)


def refit(path, embedding, *held_out):
    with Job.start(path) as job:
        return transforms.refit(job, embedding, held_out)


@pytest.mark.parametrize("case", CASES)
def test_fit_fold_and_projection_equal_scikit_learn(store, query, case):
    embedding = embed(store, components=8, **CASES[case])
    whole = expected(store, embedding.parameters, np.arange(60))
    assert_same_up_to_sign(embedding.scores, whole)

    (fold,) = refit(store, embedding, HELD_OUT)
    without = expected(store, embedding.parameters, np.setdiff1d(np.arange(60), HELD_OUT))
    assert_same_up_to_sign(fold[HELD_OUT], without[HELD_OUT])

    scale = np.abs(whole).max()
    np.testing.assert_allclose(
        transform(query, embedding), embedding.scores[HELD_OUT], atol=1e-4 * scale
    )


@pytest.mark.parametrize(("imputation", "resolution"), [("schicluster", "100kb"), ("none", "50kb")])
def test_fine_resolution_keeps_cells_in_place_of_weights(add_cells, imputation, resolution):
    path = add_cells(range(24), resolution=resolution)
    embedding = embed(path, method="pca", imputation=imputation, share=0.5)
    assert embedding.data.document(ProjectionLayout).form == "cells"
    scale = np.abs(embedding.scores).max()
    np.testing.assert_allclose(transform(path, embedding), embedding.scores, atol=1e-4 * scale)


def test_training_scores_leave_out_each_cells_own_kernel_entry(store):
    embedding = embed(store, components=8, kernel="linear")
    joined = np.hstack(list(features(store, embedding.parameters, None)))
    centred = joined - joined.mean(axis=0)
    kernel = centred @ centred.T
    values, vectors = np.linalg.eigh(kernel)
    weights = (vectors[:, -8:] / np.sqrt(values[-8:]))[:, ::-1]
    (corrected,) = refit(store, embedding, [])
    assert_same_up_to_sign(corrected, (kernel - np.diag(np.diag(kernel))) @ weights)


@pytest.mark.parametrize("case", ["pca", "rbf", "bandnorm"])
def test_cells_that_fail_quality_control_are_projected_but_not_fitted(study, case):
    qc(study, min_contacts=int(np.quantile(Cells.of(Store.open(study)).contacts, 0.25)))
    passed = Cells.of(Store.open(study)).passed
    embedding = embed(study, components=6, **CASES[case])
    assert 40 < passed.sum() < 50
    assert np.array_equal(embedding.fitted, passed)
    assert_same_up_to_sign(embedding.scores, expected(study, embedding.parameters, passed))


@pytest.mark.parametrize("case", ["pca", "sigmoid", "bandnorm"])
def test_projecting_needs_only_the_run_and_ignores_companions(study, add_cells, query, case):
    embedding = embed(study, components=8, **CASES[case])
    shutil.rmtree(study / "cools")
    shutil.rmtree(study / "imputed")
    alone = transform(add_cells(HELD_OUT[3:4]), embedding)
    np.testing.assert_allclose(alone[0], transform(query, embedding)[3], rtol=1e-6)


@pytest.mark.parametrize("case", ["pca", "sigmoid", "bandnorm"])
def test_a_chromosome_that_a_store_lacks_counts_as_empty(store, simulated, tmp_path, case):
    lines = gzip.decompress(min((simulated / "contacts").iterdir()).read_bytes()).decode()
    kept = [line for line in lines.splitlines(True) if line[0] == "#" or "chrX" not in line]
    (tmp_path / "cell.pairs").write_text("".join(kept))
    path = tmp_path / "query.zarr"
    ingest(path, [tmp_path / "cell.pairs"], genome=simulated / "chrom.sizes")
    embedding = embed(store, components=8, **CASES[case])
    assert np.array_equal(transform(path, embedding, without=["chrX"]), transform(path, embedding))


@pytest.mark.parametrize("case", LANDMARK_CASES)
def test_landmarks_find_the_types_and_project_cells(store, query, case):
    embedding = embed(store, components=4, landmarks=30, **CASES[case])
    assert (embedding.parameters.solver, embedding.parameters.landmarks) == ("landmark", 30)
    exact = embed(store, components=8, **CASES[case]).scores
    assert np.cos(subspace_angles(embedding.scores, exact[:, :1])).min() > 0.8

    others = ~np.isin(HELD_OUT, embedding.data.load("basis"))
    projected, scale = transform(query, embedding), np.abs(embedding.scores).max()
    np.testing.assert_allclose(
        projected[others], embedding.scores[HELD_OUT][others], atol=1e-4 * scale
    )

    labels = np.array(Cells.of(Store.open(store)).column("label"))
    training = np.setdiff1d(np.arange(60), HELD_OUT)
    accuracies = [
        KNeighborsClassifier(3)
        .fit(s[training], labels[training])
        .score(s[HELD_OUT], labels[HELD_OUT])
        for e in (embedding, embed(store, components=4, **CASES[case]))
        for s in refit(store, e, HELD_OUT)
    ]
    assert accuracies[0] >= accuracies[1] - 0.25


@pytest.mark.parametrize(
    ("case", "solver"),
    [("pca", "landmark"), ("rbf", "landmark"), ("pca", "streamed"), ("bandnorm", "streamed")],
)
def test_a_landmark_fold_never_sees_its_held_out_cells(simulated, tmp_path, case, solver):
    """The held-out names get each other's contacts, which must not move a training cell."""
    files, folds = sorted((simulated / "contacts").iterdir()), []
    for shift in 0, 1:
        folder = shutil.copytree(simulated / "contacts", tmp_path / f"cells{shift}")
        for row in HELD_OUT if shift else ():
            shutil.copy(files[row + 1], folder / files[row].name)
        path = tmp_path / f"{shift}.zarr"
        ingest(path, [folder], genome=simulated / "chrom.sizes", no_qc=True, allow_copies=True)
        embedding = embed(path, components=4, solver=solver, landmarks=30, **CASES[case])
        folds += refit(path, embedding, HELD_OUT)
    training = np.setdiff1d(np.arange(60), HELD_OUT)
    np.testing.assert_allclose(folds[0][training], folds[1][training], rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize(
    ("case", "before", "after"),
    [("rbf", None, None), ("rbf", 20, 20), ("none", None, 20), ("none", 20, None)],
)
def test_added_cells_give_the_answer_from_scratch(add_cells, case, before, after):
    grown, fresh = add_cells(range(45)), add_cells(range(45))
    embed(grown, components=5, landmarks=before, **CASES[case])
    results = [
        embed(add_cells(range(45, 60), path), components=5, landmarks=after, **CASES[case])
        for path in (grown, fresh)
    ]
    assert results[0].run.id == results[1].run.id
    assert np.array_equal(results[0].scores, results[1].scores)
    assert results[0].data.files == results[1].data.files


@pytest.mark.parametrize("case", ["pca", "sigmoid"])
def test_added_cells_cost_only_their_own_products(add_cells, monkeypatch, case):
    options = {"components": 5, "solver": "streamed", "landmarks": 20, **CASES[case]}
    grown, fresh = add_cells(range(54)), add_cells(range(54))
    embed(grown, **options)
    add_gram, products = Bits.add_gram, []
    monkeypatch.setattr(Bits, "add_gram", lambda *a: products.append(a[2].size) or add_gram(*a))
    added = embed(add_cells(range(54, 60), grown), **options)
    reused, _ = sum(products), products.clear()
    assert added.data.files == embed(add_cells(range(54, 60), fresh), **options).data.files
    assert reused < 0.35 * sum(products)


@pytest.mark.parametrize("case", ["pca", "rbf"])
def test_the_streamed_solver_is_pca_of_every_cells_nystrom_features(store, query, case):
    embedding = embed(store, components=4, solver="streamed", landmarks=30, **CASES[case])
    joined, basis = (
        np.hstack(list(features(store, embedding.parameters, None))),
        embedding.data.load("basis"),
    )
    kernel = pairwise_kernels(joined, joined[basis], metric=embedding.parameters.kernel or "linear")
    centred = KernelCenterer().fit(kernel[basis]).transform(kernel)
    values, vectors = np.linalg.eigh(centred[basis])
    centred[basis, np.arange(30)] = 0
    whitened = centred @ vectors[:, 1:] / np.sqrt(values[1:])
    assert_same_up_to_sign(embedding.scores, PCA(4).fit_transform(whitened))
    others, scale = ~np.isin(HELD_OUT, basis), np.abs(embedding.scores).max()
    projected = transform(query, embedding)[others]
    np.testing.assert_allclose(projected, embedding.scores[HELD_OUT][others], atol=1e-4 * scale)
    assert embedding.holds_cells == (case == "rbf")


@pytest.mark.parametrize(
    ("options", "solvers"),
    [
        ({"method": "pca"}, ["exact", "truncated", "truncated", "streamed"]),
        ({"method": "pca", "share": 0.5}, ["exact", "truncated", "truncated", "landmark"]),
        ({"method": "kpca"}, ["exact", "exact", "exact", "streamed"]),
        ({"method": "kpca", "landmarks": 99}, ["landmark"] * 4),
        ({"method": "multiview"}, [None, None, None, "streamed"]),
        ({"method": "decay", "landmarks": 99}, [None] * 4),
    ],
)
def test_the_solver_follows_the_number_of_cells(ingested, options, solvers):
    asked, opened = EmbedParameters.given(**options), Store.open(ingested)
    resolved = [resolve_parameters(asked, opened, cells) for cells in (1024, 1025, 4096, 4097)]
    assert [parameters.solver for parameters in resolved] == solvers
    assert (
        resolve_parameters(EmbedParameters(**resolved[-1].recorded()), opened, 4097) == resolved[-1]
    )


def test_folds_take_the_stored_products(study):
    embedding = embed(study, kernel="sigmoid", components=5)
    for chunk in study.glob("imputed/*/*/bits/c*"):
        chunk.unlink()
    assert np.isfinite(refit(study, embedding, HELD_OUT)[0]).all()


def test_an_outdated_embedding_is_brought_up_to_date(add_cells):
    path = add_cells(range(20))
    old = embed(path, kernel="cosine", components=5)
    with Job.start(add_cells(range(20, 25), path)) as job:
        new = named_embedding(job, old.run.id)
    assert (new.parameters, new.scores.shape) == (old.parameters, (25, 5))
    assert len(old.frame()) == 20


@pytest.mark.parametrize("case", ["pca", "rbf"])
def test_schedulers_and_devices_agree(store, study, ingested, tmp_path, case):
    options = {"components": 4, "landmarks": 30, **CASES[case]}
    wanted = embed(store, **options).scores
    assert np.array_equal(embed(study, dask_scheduler="processes", **options).scores, wanted)
    other = shutil.copytree(store, tmp_path / "other.zarr")
    on_jax = embed(other, device="jax", components=7, **CASES[case]).scores
    assert_same_up_to_sign(on_jax, embed(store, components=8, **CASES[case]).scores[:, :7])


def test_the_streamed_solver_takes_any_kernel(store):
    options = {"solver": "streamed", "landmarks": 30, "components": 3}
    indefinite = embed(store, kernel="sigmoid", gamma=1e-3, coef0=-4, **options).scores
    assert indefinite.shape == (60, 3)
    assert np.isfinite(indefinite).all()
    with pytest.raises(InputError, match="too large"):
        embed(store, kernel="polynomial", gamma=1e30, degree=10, **options)


def test_few_cells_cap_the_components(add_cells):
    assert embed(add_cells(range(4)), method="kpca").scores.shape == (4, 3)
    assert embed(add_cells(range(2)), method="pca").scores.shape == (2, 1)
    with pytest.raises(InputError, match="two cells or more"):
        embed(add_cells([0]), method="pca")


def test_identical_cells_are_refused(simulated, tmp_path):
    source = min((simulated / "contacts").iterdir())
    files = [shutil.copy(source, tmp_path / f"{name}.pairs.gz") for name in "abc"]
    ingest(
        tmp_path / "same.zarr",
        files,
        genome=simulated / "chrom.sizes",
        no_qc=True,
        allow_copies=True,
    )
    for method in "pca", "kpca":
        with pytest.raises(InputError, match="all look alike"):
            embed(tmp_path / "same.zarr", method=method)
