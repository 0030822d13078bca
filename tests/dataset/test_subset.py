"""`--where`: a subset gives what a store of just its cells would give."""

import shutil

import numpy as np
import pandas as pd
import pytest

import hiczarr
from hiczarr.dataset.cells import Cells
from hiczarr.dataset.subset import chosen
from hiczarr.store.store import Store


@pytest.fixture(scope="module")
def table(ingested):
    return hiczarr.cells(ingested)


@pytest.fixture(scope="module")
def alone(simulated, table, tmp_path_factory):
    """A store of just the cells of the first batch."""
    kept = table[table.batch == "batch1"]
    path = tmp_path_factory.mktemp("alone") / "study.zarr"
    files = [simulated / "contacts" / f"{name}.pairs.gz" for name in kept.cell]
    labels = kept[["cell", "label", "batch"]]
    hiczarr.ingest(path, files, genome=simulated / "chrom.sizes", cells=labels, no_qc=True)
    return path


def names(store, where):
    return Cells.of(chosen(store, where)).names


@pytest.mark.parametrize(
    ("where", "query"),
    [
        ("label=type1", "label == 'type1'"),
        (" label == type1, type3 ", "label != 'type2'"),
        (["batch!=batch1", "contacts>=5,000"], "batch != 'batch1' and contacts >= 5000"),
        ("fold<2", "fold in ('0', '1')"),
        (["passed_qc=true", "ingest=1", "cis_share>0"], "contacts > 0"),
    ],
)
def test_conditions_choose_what_pandas_does(ingested, table, where, query):
    assert names(ingested, where) == table.query(query).cell.tolist()


def test_names_masks_and_files_are_one_subset(ingested, table, tmp_path):
    mask = table.label == "type2"
    wanted = table.cell[mask].tolist()
    (tmp_path / "names.txt").write_text("Cells to keep\r\n\r\n" + "\r\n".join(wanted))
    forms = [mask, mask[::-1], mask.to_numpy(), wanted[::-1], tmp_path / "names.txt"]
    uses = [
        Cells.of(chosen(ingested, form)).uses() for form in [*forms, f"cell={','.join(wanted)}"]
    ]
    assert names(ingested, mask) == wanted and all(other == uses[0] for other in uses)


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("label!=Type1", "Did you mean 'type1'"),
        ("lable=type1", "Did you mean 'label'"),
        ("label>3", "holds text"),
        ("contacts>many", "'many' is not a number"),
        ("contacts<0", "No cell meets"),
        ("contacts", "put it in quotes"),
        ("predicted=type1", "needs predictions"),
        (["nobody"], "no cell 'nobody'"),
        ([], "No cell is chosen"),
        ([True, False], "2 values"),
        ([0, 1], "Row numbers"),
        (pd.Series([True, False] * 30), "not indexed by the cells' names"),
    ],
)
def test_a_choice_that_cannot_be_meant_is_refused(ingested, where, message):
    with pytest.raises(hiczarr.HiczarrError, match=message):
        chosen(ingested, where)


@pytest.mark.parametrize(
    ("method", "imputed_first"),
    [("multiview", False), ("kpca", False), ("kpca", True), ("raw-pca", True)],
)
def test_a_subset_is_embedded_as_its_own_store_is(study, alone, method, imputed_first):
    if imputed_first:
        hiczarr.embed(study, method=method)
    before = Store.open(study).runs("impute")
    part = hiczarr.embed(study, method=method, where="batch=batch1").frame()
    pd.testing.assert_frame_equal(part, hiczarr.embed(alone, method=method).frame(), atol=1e-4)
    made = [run.summary["cells"] for run in Store.open(study).runs("impute") if run not in before]
    assert made == ([30] if method == "kpca" and not imputed_first else [])


def test_a_subset_has_the_model_and_clusters_of_its_own_store_and_is_no_default(study, alone):
    opened, options = hiczarr.open(study), {"label": "label", "model": "ridge", "folds": 2}
    whole = opened.classify(**options)
    part = opened.classify(**options, where="batch=batch1")
    expected = hiczarr.classify(alone, **options).predictions
    pd.testing.assert_frame_equal(part.predictions, expected, atol=1e-4)
    clusters = opened.cluster(clusters=3, where="batch=batch1").clusters
    assert clusters.equals(hiczarr.cluster(alone, clusters=3).clusters)
    assert opened.model().run.id == whole.run.id != part.run.id
    assert len(opened.embedding().scores) == 60
    assert opened.model(part.run.id).predictions.equals(part.predictions)
    with pytest.raises(hiczarr.HiczarrError, match="no result of `cluster`"):
        opened.clustering()
    called = whole.predictions.query("best == 'type2'").cell.tolist()
    assert names(study, "best=type2") == called


def test_a_subset_is_outdated_only_by_its_own_cells(study, tmp_path):
    opened = hiczarr.open(study)
    run = opened.embed(method="decay", where="label=type1").run

    def changes():
        return next(result.outdated for result in opened.info().results if result.id == run.id)

    more = hiczarr.simulate(tmp_path / "more", cells=2, seed=5)
    opened.ingest(more.contacts)
    assert not changes() and opened.embed(method="decay", where="label=type1").run == run
    opened.cells(cells=pd.DataFrame({"cell": list(more.truth), "label": "type1"}))
    assert changes() == ("other cells are chosen",)


def test_an_export_holds_the_subset(cli, study, table, tmp_path):
    import anndata

    whole = hiczarr.classify(study, label="label", model="ridge", folds=2).predictions
    cli("export", study, "--to", "h5ad", "--where", "label=type3", "--out", tmp_path / "a.h5ad")
    data = anndata.read_h5ad(tmp_path / "a.h5ad")
    assert data.obs_names.tolist() == table.cell[table.label == "type3"].tolist()
    assert data.obs.best.tolist() == whole.best[data.obs_names].tolist()
    assert np.isfinite(data.X).all()


def test_one_rule_for_out_files(cli, study, simulated, tmp_path):
    out = tmp_path / "mine.tsv"
    command = ("embed", study, "--method", "decay", "--out", out)
    shutil.copy(simulated / "cells.tsv", out)
    assert "--overwrite" in cli(*command, fails=True).err
    assert out.read_bytes() == (simulated / "cells.tsv").read_bytes()
    cli(*command, "--overwrite")
    hiczarr.ingest(study, hiczarr.simulate(tmp_path / "more", cells=2, seed=5).contacts)
    cli(*command)
    assert len(pd.read_csv(out, sep="\t")) == 62
    assert "--overwrite" in cli("cluster", study, "--out", out, fails=True).err
    out.write_text(out.read_text().replace("component_1", "my note"))
    assert "--overwrite" in cli(*command, fails=True).err
    out.write_text("")
    out.chmod(0o600)
    cli(*command)
    assert out.stat().st_mode & 0o777 == 0o600
    for _ in range(2):
        cli("export", study, "--to", "pseudobulk", "--by", "ingest", "--out", tmp_path / "sums")


def test_an_import_displaces_no_default(study):
    opened = hiczarr.open(study)
    made = opened.embed(method="decay")
    imported = opened.embed(scores=made.frame().iloc[:, :2])
    assert (opened.embedding().run, opened.embedding("imported").run) == (made.run, imported.run)


def test_a_subsets_clusters_do_not_group_the_whole_store(study, tmp_path):
    hiczarr.cells(study, drop="label")
    hiczarr.cluster(study, embedding="decay", clusters=2, where="batch=batch1")
    with pytest.raises(hiczarr.HiczarrError, match="--by"):
        hiczarr.export(study, to="pseudobulk", out=tmp_path / "sums")


def test_lists_of_names_add_up_and_lose_no_mistyped_name(ingested, table, tmp_path):
    first, second, *_ = table.cell
    lists = [tmp_path / "a.txt", tmp_path / "b.txt"]
    lists[0].write_text(first), lists[1].write_text(second)
    assert names(ingested, lists) == [first, second]
    lists[0].write_text(f"{first}x\n{second}\n")
    with pytest.raises(hiczarr.HiczarrError, match=f"no cell '{first}x'"):
        names(ingested, lists[0])
