"""The embeddings of raw counts: `multiview`, `decay` and `hicrep-mds`."""

from pathlib import Path

import cooler
import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier, NearestCentroid

import hiczarr
from hiczarr.dataset.cells import Cells
from hiczarr.execution.job import Job
from hiczarr.steps.embed.transform import refit, transform
from hiczarr.store.store import Store


def same_up_to_sign(found, expected):
    signs = np.sign((found * expected).sum(axis=0))
    np.testing.assert_allclose(found * signs, expected, atol=2e-4 * np.abs(expected).max())


def labels_of(store):
    return np.array(Cells.of(Store.open(store)).column("label"))


def placed_in_itself(store, embedding):
    with Job.start(store) as job:
        return transform(job, embedding, {c.name: c.name for c in job.store.genome.featured})


@pytest.mark.parametrize("reach", [None, 7])
def test_decay_equals_pca_of_shares_read_by_cooler(study, reach):
    (batch,), features = Cells.of(Store.open(study)).batches, []
    for file in batch.cells.files[:60]:
        cool = cooler.Cooler(str(Path(study, batch.run.path, file)))
        whole, shares = cool.matrix(balance=False)[:], []
        for start, stop in map(cool.extent, cool.chromnames):
            matrix = whole[start:stop, start:stop]
            totals = np.array([np.trace(matrix, d) for d in range(1, len(matrix))])[:reach]
            shares.append(totals / max(totals.sum(), 1))
        features.append(np.concatenate(shares))
    embedding = hiczarr.embed(study, method="decay", components=5, max_distance=reach and "7Mb")
    same_up_to_sign(embedding.scores, PCA(5, svd_solver="full").fit_transform(features))
    np.testing.assert_allclose(placed_in_itself(study, embedding), embedding.scores, atol=1e-5)


def test_hicrep_is_classical_scaling_of_its_distances(study):
    embedding = hiczarr.embed(study, method="hicrep-mds", components=4)
    squared, centring = 2 - 2 * embedding.data.load("scc").astype(float), np.eye(60) - 1 / 60
    values, vectors = np.linalg.eigh(-centring @ squared @ centring / 2)
    same_up_to_sign(embedding.scores, (vectors * np.sqrt(np.abs(values)))[:, :-5:-1])
    assert not embedding.can_transform


@pytest.mark.parametrize("method", ["multiview", "hicrep-mds"])
def test_cells_beyond_the_sample_land_among_their_type(study, method):
    embedding, labels = hiczarr.embed(study, method=method, landmarks=40), labels_of(study)
    sample = embedding.data.load("sample")
    others = np.setdiff1d(np.arange(60), sample)
    model = NearestCentroid().fit(embedding.scores[sample], labels[sample])
    assert len(others) == 20
    assert model.score(embedding.scores[others], labels[others]) >= 0.9
    if embedding.can_transform:
        placed = placed_in_itself(study, embedding)
        np.testing.assert_allclose(placed[others], embedding.scores[others], atol=1e-5)


def test_a_refit_equals_a_store_without_the_held_out_cells(study, simulated, tmp_path):
    names, held = Cells.of(Store.open(study)).names, np.arange(45, 60)
    with Job.start(study) as job:
        (scores,) = refit(job, hiczarr.embed(study, components=5), [held])
    files = [simulated / "contacts" / f"{name}.pairs.gz" for name in names[:45]]
    hiczarr.ingest(tmp_path / "fewer.zarr", files, genome=simulated / "chrom.sizes", no_qc=True)
    same_up_to_sign(scores[:45], hiczarr.embed(tmp_path / "fewer.zarr", components=5).scores)


@pytest.mark.parametrize("resolution", ["50kb", "1Mb", "10Mb"])
def test_multiview_separates_types_at_any_resolution(simulated, tmp_path, resolution):
    store, sizes, table = tmp_path / "s.zarr", simulated / "chrom.sizes", simulated / "cells.tsv"
    hiczarr.ingest(store, simulated / "contacts", genome=sizes, cells=table, resolution=resolution)
    scores = hiczarr.embed(store).scores
    np.testing.assert_allclose(np.linalg.norm(scores, axis=1), 1, atol=1e-5)
    assert cross_val_score(KNeighborsClassifier(3), scores, labels_of(store)).mean() >= 0.95


@pytest.mark.parametrize("method", ["multiview", "decay", "hicrep-mds"])
@pytest.mark.parametrize("options", [["--resolution", "500Mb"], ["--max-distance", "10kb"]])
def test_a_map_with_nothing_off_the_diagonal_is_refused(cli, study, method, options):
    assert "--max-distance" in cli("embed", study, "--method", method, *options, fails=True).err
