"""The embeddings of raw counts: `multiview`, `decay` and `hicrep-mds`."""

import gzip
import re
from pathlib import Path

import cooler
import numpy as np
import pytest
from scipy.linalg import subspace_angles
from sklearn.decomposition import PCA
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier, NearestCentroid

import hiczarr
from hiczarr.dataset.cells import Cells
from hiczarr.dataset.counts import ContactSource
from hiczarr.execution.job import Job
from hiczarr.numerics.pools import Contacts
from hiczarr.schema.embed import EmbedParameters
from hiczarr.steps.embed import counted, residual_pca
from hiczarr.steps.embed.counted import Pooler
from hiczarr.steps.embed.residual_views import Views
from hiczarr.steps.embed.transform import refit, transform
from hiczarr.steps.simulate import GENOME
from hiczarr.steps.simulate.tissue import Tissue
from hiczarr.store.store import Store


def same_up_to_sign(found, expected):
    signs = np.sign((found * expected).sum(axis=0))
    np.testing.assert_allclose(found * signs, expected, atol=2e-4 * np.abs(expected).max())


def labels_of(store):
    return np.array(Cells.of(Store.open(store)).column("label"))


def projected(store, embedding):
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
    np.testing.assert_allclose(projected(study, embedding), embedding.scores, atol=1e-5)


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
    assert np.array_equal(np.flatnonzero(embedding.fitted), sample)
    assert embedding.run.summary["fitted"] == 40
    assert model.score(embedding.scores[others], labels[others]) >= 0.9
    if embedding.can_transform:
        again = projected(study, embedding)
        np.testing.assert_allclose(again[others], embedding.scores[others], atol=1e-5)


@pytest.mark.parametrize("method", ["multiview", "decay", "hicrep-mds"])
def test_the_streamed_solver_fits_every_cell(study, method):
    exact = hiczarr.embed(study, method=method, components=6)
    streamed = hiczarr.embed(study, method=method, components=6, solver="streamed", landmarks=30)
    assert streamed.fitted.all()
    assert np.cos(subspace_angles(streamed.scores[:, :2], exact.scores[:, :1])).min() > 0.9
    if streamed.can_transform:
        assert np.corrcoef(projected(study, streamed)[:, 0], streamed.scores[:, 0])[0, 1] > 0.99


def test_a_streamed_fold_equals_a_store_without_its_cells(study):
    options, held = (
        {"method": "multiview", "solver": "streamed", "landmarks": 30},
        np.arange(45, 60),
    )
    with Job.start(study) as job:
        (scores,) = refit(job, hiczarr.embed(study, components=5, **options), [held])
    fewer = hiczarr.embed(study, components=5, where=np.arange(60) < 45, **options)
    same_up_to_sign(scores[:45], fewer.scores)


def test_a_type_too_rare_for_the_sample_gets_its_own_component(tmp_path):
    """Twelve cells among 2,400, of which a sample of 256 has one or two."""
    tissue, random = Tissue(GENOME, 4), np.random.default_rng(0)
    kinds = np.append(np.arange(2400) % 3, [3] * 12)
    tables = [random.multinomial(2**20, kind.weights / kind.weights.sum()) for kind in tissue.types]
    tables = [np.repeat(np.arange(len(counts), dtype=np.int16), counts) for counts in tables]
    drawn = np.array([random.choice(tables[kind], 8000) for kind in kinds])

    views = Views(tuple(chromosome.bins(10**6) for chromosome in GENOME.chromosomes))

    def read(rows):
        cell = np.repeat(np.arange(len(rows), dtype=np.int32), drawn.shape[1])
        bins = map(np.copy, tissue.pixels.astype(np.int32)[:, drawn[rows].ravel()])
        return views.pool(Contacts(len(rows), cell, *bins, np.ones(len(cell), np.float32)))

    pooler, rows = Pooler(read, np.full(len(kinds), 8000)), np.arange(len(kinds))
    with Job.start(Store.create(tmp_path / "empty.zarr", GENOME, 10**6)) as job:
        sample = np.sort(random.choice(rows, 256, replace=False))
        scores = residual_pca._stream(job, EmbedParameters.given(), pooler, sample, rows).scores
    rare, others = scores[kinds == 3], scores[kinds < 3]
    assert (rare @ rare.T).min() > (rare @ others.T).max()


def test_the_default_ignores_sex_and_chromosomes_chooses(study, simulated, tmp_path):
    (tmp_path / "mixed").mkdir()
    for number, file in enumerate(sorted((simulated / "contacts").iterdir())):
        lines = gzip.decompress(file.read_bytes()).decode().splitlines(True)
        more = [line for line in lines if line[0] != "#" and line.count("chrX") == 2]
        (tmp_path / "mixed" / file.stem).write_text("".join(lines + more * (number % 2)))
    mixed = tmp_path / "mixed.zarr"
    hiczarr.ingest(mixed, tmp_path / "mixed", genome=simulated / "chrom.sizes", no_qc=True)

    def differ(**options):
        scores = [hiczarr.embed(store, components=5, **options).scores for store in (study, mixed)]
        return not np.array_equal(*scores)

    assert not differ()
    assert differ(chromosomes="all")
    for method in "pca", "decay":
        assert not differ(method=method, chromosomes="1-4")
    assert differ(method="pca")


def test_deep_cells_are_read_a_few_at_a_time(study, monkeypatch):
    read, largest = ContactSource.read, []

    def watched(source, rows):
        largest.append(len(rows))
        return read(source, rows)

    monkeypatch.setattr(ContactSource, "read", watched)
    monkeypatch.setattr(counted, "_READ_PIXELS", 1000)
    hiczarr.embed(study)
    assert max(largest) == 1


def test_the_remedy_for_too_little_memory_works(cli, study, monkeypatch):
    monkeypatch.setattr(Pooler, "cell_bytes", 10**7)
    monkeypatch.setattr(counted, "_FEWER", (32, 16, 8))
    refusal = cli("embed", study, "--memory", "700MB", fails=True).err
    remedy = re.search(r"`(--solver .*?)`", refusal)[1].split()
    assert "(multiview, streamed" in cli("embed", study, "--memory", "700MB", *remedy).out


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
