import numpy as np
import pandas as pd
import pytest

import hiczarr
from hiczarr.classifiers.calibration import calibrate
from hiczarr.classifiers.predictions import Scores, predict_types
from hiczarr.dataset.cells import Cells
from hiczarr.execution.job import Job
from hiczarr.formats.assemblies import assembly
from hiczarr.numerics.pools import Contacts
from hiczarr.schema.classify import MultiviewSettings
from hiczarr.steps.classify.methods import describe
from hiczarr.steps.classify.multiview import tasks
from hiczarr.steps.classify.multiview.training import TrainingCells, fit_multiview
from hiczarr.steps.classify.protocol import Query, StoredModel


def ingest(path, simulated, files=None, **options):
    files = files or [simulated / "contacts"]
    hiczarr.ingest(path, files, genome=simulated / "chrom.sizes", no_qc=True, **options)
    return path


def test_the_order_of_ingest_changes_no_prediction(study, simulated, tmp_path):
    files, other = sorted((simulated / "contacts").iterdir()), tmp_path / "other.zarr"
    ingest(other, simulated, files[30:])
    ingest(other, simulated, files[:30], cells=simulated / "cells.tsv")
    first, second = (
        hiczarr.classify(store, label="label", folds_from="batch", inner_folds=3).predictions
        for store in (study, other)
    )
    pd.testing.assert_frame_equal(
        *(
            frame.set_index("cell").sort_index(axis=0).sort_index(axis=1)
            for frame in (first, second)
        )
    )


@pytest.mark.slow
def test_fine_bins_are_coarsened_and_finer_queries_follow(cli, simulated, tmp_path):
    table = simulated / "cells.tsv"
    atlas = ingest(tmp_path / "atlas.zarr", simulated, resolution="20kb", cells=table)
    done = cli("classify", atlas, "--label", "label", "--folds", 2, "--max-distance", "20Mb")
    assert "pools this genome's contacts in bins of 80kb" in done.err
    query = ingest(tmp_path / "query.zarr", simulated, resolution="10kb")
    found = hiczarr.predict(query, reference=atlas).predictions.set_index("cell")
    truth = pd.read_csv(table, sep="\t", index_col=0).label
    assert (found.best[truth.index] == truth).all()


def test_contacts_beyond_the_max_distance_have_no_weight(study):
    result = hiczarr.classify(study, label="label", folds=2, max_distance="3Mb")
    weights = result.store.read(result.run).arrays("weights")
    assert np.any(weights["pixels_pools"])
    assert not np.any(weights["large_tiles_pools"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--model", "multiview", "--kernel", "rbf"], "--kernel has no meaning for multiview"),
        (["--embed-together"], "--embed-together has no meaning for multiview"),
        (["--resolution", "1500kb"], "do not add up"),
        (["--resolution", "500Mb"], "no chromosome with two"),
        (["--max-distance", "500kb"], "Give 1Mb or more"),
        (["--memory", "320MB"], "Raise --memory"),
    ],
)
def test_options_that_cannot_work_are_refused(cli, study, options, message):
    assert message in cli("classify", study, "--label", "label", *options, fails=True).err


def test_the_default_model_ignores_the_sex_chromosomes(simulated, tmp_path):
    """One autosome is renamed X, and half of the cells get its contacts twice over."""
    sizes = pd.read_csv(simulated / "chrom.sizes", sep="\t", header=None)
    last, names = sizes[0].iloc[-1], ["read", "chrom1", "pos1", "chrom2", "pos2"]
    sizes.replace(last, "chrX").to_csv(tmp_path / "sizes", sep="\t", header=False, index=False)
    pairs = pd.concat(
        pd.read_csv(file, sep="\t", comment="#", names=names, usecols=range(5))
        .drop(columns="read")
        .assign(cell=file.name.split(".")[0])
        for file in sorted((simulated / "contacts").iterdir())[:20]
    ).replace(last, "chrX")
    doubled = pairs[(pairs.chrom1 == "chrX") & pairs.cell.isin(pairs.cell.unique()[::2])]
    stores = tmp_path / "one.zarr", tmp_path / "both.zarr"
    table = pd.read_csv(simulated / "cells.tsv", sep="\t").query("cell in @pairs.cell")
    for store, rows in zip(stores, (pairs, pd.concat([pairs, doubled])), strict=True):
        rows.to_csv(store.with_suffix(".tsv"), sep="\t", index=False)
        hiczarr.ingest(store, store.with_suffix(".tsv"), genome=tmp_path / "sizes", cells=table)
    for chromosomes in (None, "all"):
        model = hiczarr.classify(stores[0], label="label", folds=2, chromosomes=chromosomes)
        one, both = (model_scores(store, model) for store in stores)
        assert np.allclose(one, both) == (chromosomes is None)
        assert ("chrX" in model.card.chromosomes) == (chromosomes == "all")


def model_scores(store, model):
    stored = StoredModel.open(model.store, model.run)
    with Job.start(store) as job:
        names = {c.name: c.name for c in job.store.genome.chromosomes}
        return tasks.score_query(job, stored, Query(Cells.of(job.store), names)).logits


def test_the_records_say_how_many_cells_were_read(cli, study):
    done = cli("classify", study, "--label", "label", "--folds", 2, "--max-cells", 30)
    assert "learnt from 30 of these cells" in done.out
    model = hiczarr.open(study).model()
    assert model.card.training_cells == 30
    assert "at most 30 training cells" in describe(model.run.recipe)


def test_cells_beyond_the_quota_train_as_pseudobulks_outside_their_fold(study, monkeypatch):
    for name, value in {"SINGLE_CELLS": 9, "SAMPLE_A_CLASS": 3, "_PSEUDOBULK_CELLS": 2}.items():
        monkeypatch.setattr(tasks, name, value)
    cells = hiczarr.cells(study)
    noise = np.random.default_rng(0).permutation(cells.label)
    hiczarr.cells(study, cells=cells[["cell"]].assign(noise=noise))
    real, shuffled = (hiczarr.classify(study, label=n, folds=2) for n in ("label", "noise"))
    assert real.card.training_cells == 60
    assert real.card.calibration.strata[-1].cells < 100
    assert real.evaluation.metrics.accuracy.value > 0.9
    assert shuffled.evaluation.metrics.accuracy.value < 0.5


def test_the_default_model_is_as_good_on_real_cells(shared_data):
    """Cortex cells at 5,000 contacts: 300 teach, and three draws of the rest test each protocol."""
    folder, genome = shared_data / "lee2019", assembly("hg19").choose("autosomes")
    table = pd.read_csv(folder / "cells.tsv", sep="\t")
    rows = pd.read_parquet(folder / "contacts.parquet")
    starts = dict(zip([c.name for c in genome.chromosomes], genome.offsets(10**6), strict=False))
    offset = np.array([starts.get(name, -1) for name in rows.chrom1.cat.categories], np.int32)
    offset = offset[rows.chrom1.cat.codes]
    cell = pd.Index(table.cell).get_indexer(rows.cell.cat.categories).astype(np.int32)
    ends = (offset + (rows[name].to_numpy() // 10**6).astype(np.int32) for name in ("pos1", "pos2"))
    columns = cell[rows.cell.cat.codes], *ends, rows["count"].to_numpy(np.float32)
    whole = Contacts(400, *(column[offset >= 0] for column in columns))
    deep = whole.thinned(100_000 / np.bincount(whole.cell, whole.count), np.arange(400))

    def thinned(cells, tilt=0, seed=1):
        numbers = pd.Index(cells).get_indexer(range(400)).astype(np.int32)[deep.cell]
        cell, bin1, bin2, count = (x[numbers >= 0] for x in (numbers, *deep.columns[1:]))
        weights = (1.0 + bin2 - bin1) ** tilt
        chance = weights * (5000 / np.bincount(cell, count * weights))[cell]
        count = np.random.default_rng([seed, *cells]).binomial(count.astype(int), chance)
        return Contacts(len(cells), *(x[count > 0] for x in (cell, bin1, bin2, np.float32(count))))

    labels, depths = np.unique(table.label, return_inverse=True)[1], np.full(300, 5000)
    train, test = np.split(np.random.default_rng(0).permutation(400), [300])
    bins = np.array([chromosome.bins(10**6) for chromosome in genome.chromosomes])
    cells = TrainingCells(lambda at: thinned(train[at]), labels[train], 4, bins, depths)
    model, validation = fit_multiview(cells, MultiviewSettings(), 0)
    calibration = calibrate(validation, outlier_rate=0.035, min_probability=0.6)
    for tilt in (0, 0.3):
        scores = Scores.joined([model.scores(thinned(test, tilt, seed)) for seed in range(3)])
        found = predict_types(calibration, scores, depths, np.zeros(300))
        right = found.best == np.tile(labels[test], 3)
        assert right.mean() >= 0.94
        assert np.mean(right & (found.reasons == 0)) >= 0.87
