import numpy as np
import pandas as pd
import pytest

import hiczarr


def ingest(path, simulated, files=None, **options):
    files = files or [simulated / "contacts"]
    hiczarr.ingest(path, files, genome=simulated / "chrom.sizes", no_qc=True, **options)
    return path


def test_the_order_of_ingest_changes_no_answer(study, simulated, tmp_path):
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
    assert not np.any(weights["small_tiles_pools"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--model", "multiview", "--kernel", "rbf"], "--kernel has no meaning for multiview"),
        (["--embed-together"], "--embed-together has no meaning for multiview"),
        (["--resolution", "1500kb"], "do not add up"),
        (["--resolution", "500Mb"], "no chromosome with two"),
        (["--max-distance", "500kb"], "Give 1Mb or more"),
        (["--memory", "400MB"], "Raise --memory"),
    ],
)
def test_options_that_cannot_work_are_refused(cli, study, options, message):
    assert message in cli("classify", study, "--label", "label", *options, fails=True).err


def test_a_model_knows_its_own_training_cells(study):
    found = hiczarr.predict(study, reference=hiczarr.classify(study, label="label", folds=2))
    assert (found.predictions.predicted == hiczarr.cells(study).label).mean() > 0.9
