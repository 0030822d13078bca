import io
import shutil
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

import hiczarr
from hiczarr.dataset.cells import Cells
from hiczarr.store.store import Store


def current(study):
    return Cells.of(Store.open(study))


def records(study):
    return len(Store.open(study).records)


@pytest.fixture
def update(cli, study, tmp_path):
    """Give the first cells these values in a column."""

    def run(column, values, *arguments, fails=False):
        names = current(study).names[: len(values)]
        pd.DataFrame({"cell": names, column: values}).to_csv(tmp_path / "new.csv", index=False)
        return cli("cells", study, "--cells", tmp_path / "new.csv", *arguments, fails=fails)

    return run


def test_cells_are_joined_by_name_and_listed(cli, simulated, study):
    table = pd.read_csv(simulated / "cells.tsv", sep="\t", dtype=str)
    shuffled = table.sample(frac=1, random_state=0)
    hiczarr.cells(study, cells=shuffled[["cell", "label"]], rename={"label": "again"})
    listed = pd.read_csv(io.StringIO(cli("cells", study).out), sep="\t", dtype=str)
    pd.testing.assert_frame_equal(listed[list(table)], table)
    assert listed["again"].equals(table["label"])
    assert cli("cells", study, "--json").json[0]["label"] == table["label"][0]


def test_a_correction_changes_only_its_cells_and_can_be_undone(cli, simulated, study, update):
    before = current(study)
    labels, uses = before.column("label"), before.uses(["label"])
    for _ in range(2):
        update("label", ["other", None], "--force")
        now = current(study)
        assert now.column("label") == ["other", None, *labels[2:]]
        assert now.outdated(uses) == ["column 'label' has changed"]
        assert not now.outdated(before.uses(["batch"]))
        cli("cells", study, "--cells", simulated / "cells.tsv", "--force")
        assert current(study).uses(["label"]) == uses


def test_cells_left_without_a_value_are_reported(update):
    assert "no row for 58 of the 60 cells: 's1_cell0002'" in update("donor", ["a", "b"]).err
    assert "no row" not in update("label", ["other"]).err


def test_an_exported_table_reads_back_as_no_change(cli, study, update, tmp_path):
    update("note", ["=1+1", 'a "b", c', "-"])
    count = records(study)
    cli("cells", study, "--out", tmp_path / "out.tsv")
    assert "'=1+1" in (tmp_path / "out.tsv").read_text()
    cli("cells", study, "--cells", tmp_path / "out.tsv")
    assert records(study) == count


def test_spellings_are_merged_aloud_unless_they_are_to_be_kept(study, update):
    assert "'Type 1' as 'type1'" in update("label", ["Type 1", "TYPE2"]).err
    assert current(study).column("label")[:2] == ["type1", "type2"]
    update("genotype", ["aa", "Aa", "Aa"])
    assert current(study).column("genotype")[:3] == ["Aa", "Aa", "Aa"]
    update("genotype", ["aa", "Aa", "Aa"], "--keep-spellings")
    assert current(study).column("genotype")[:3] == ["aa", "Aa", "Aa"]


def test_a_heading_in_another_case_corrects_the_stored_column(study, update):
    assert "'Label' as the store's 'label'" in update("Label", ["other"]).err
    assert current(study).column("label")[0] == "other" and "Label" not in current(study).columns


def test_missing_values_and_dropped_columns(cli, study, update):
    uses = current(study).uses(["batch"])
    assert "reading 'NA' as no value" in update("batch", ["NA", "b"], "--drop", "batch").err
    assert current(study).column("batch")[:3] == [None, "b", None]
    update("batch", ["NA", "?"], "--missing", "?")
    assert current(study).column("batch")[:2] == ["NA", None]
    update("batch", ["NaN", "?"], "--missing", "")
    assert current(study).column("batch")[:2] == ["NaN", "?"]
    cli("cells", study, "--drop", "batch")
    assert current(study).outdated(uses) == ["column 'batch' was removed"]


def test_mistakes_leave_the_store_as_it_was(cli, study, update, tmp_path):
    count = records(study)
    assert "Did you mean 'label'" in update("x", ["a"], "--drop", "Lable", fails=True).err
    assert "no folder" in update("x", ["a"], "--out", tmp_path / "no" / "t.tsv", fails=True).err
    assert "no column 'y'" in update("x", ["a"], "--rename", "y=z", fails=True).err
    assert records(study) == count


def test_writers_at_once_lose_nothing(study):
    names = current(study).names[:8]
    tables = [pd.DataFrame({"cell": [name], "label": [f"by {name}"]}) for name in names]
    with ThreadPoolExecutor(len(tables)) as pool:
        list(pool.map(lambda table: hiczarr.cells(study, cells=table), tables))
    assert current(study).column("label")[:8] == [f"by {name}" for name in names]


def test_added_cells_come_last_and_outdate_a_run(study, tmp_path):
    before = current(study)
    more = hiczarr.simulate(tmp_path / "more", cells=3, contacts=100, seed=0)
    hiczarr.ingest(study, more.contacts, cells=more.cells)
    now = current(study)
    assert now.names == [*before.names, *more.truth]
    assert now.column("label") == [*before.column("label"), *more.truth.values()]
    assert now.passed.all(), "a later ingest keeps the store's rules"
    assert now.outdated(before.uses(["label"])) == ["3 cells were added"]


def edited(path, **labels):
    """Change labels in a table as a spreadsheet would, with its rows sorted anew."""
    table = pd.read_csv(path, sep="\t", dtype=str).set_index("cell")
    table.loc[list(labels), "label"] = list(labels.values())
    table[::-1].to_csv(path, sep="\t")
    return path


@pytest.mark.parametrize("moved", [False, True])
def test_repeating_an_ingest_undoes_no_correction(cli, simulated, study, update, tmp_path, moved):
    update("label", ["other", None], "--drop", "batch")
    table = shutil.copy(simulated / "cells.tsv", tmp_path) if moved else simulated / "cells.tsv"
    said = cli("ingest", study, simulated / "contacts", "--cells", table).err
    assert current(study).column("label")[:2] == ["other", None]
    assert "batch" not in current(study).columns and "is older than the store" in said


@pytest.mark.parametrize("columns", [None, ["cell", "label"]])
def test_an_export_brings_back_only_its_own_edits(cli, study, update, tmp_path, columns):
    out, (first, second, *_) = tmp_path / "out.tsv", current(study).names
    was = current(study).column("label")[1]
    cli("cells", study, "--out", out)
    if columns:
        pd.read_csv(out, sep="\t")[columns].to_csv(out, sep="\t", index=False)
    update("label", ["theirs"])
    said = cli("cells", study, "--cells", edited(out, **{second: "mine"})).err
    assert current(study).column("label")[:2] == ["theirs", "mine"]
    assert f"{second}: label {was!r} to 'mine'" in said and f"{first}: label stays 'theirs'" in said
    cli("cells", study, "--cells", edited(out, **{second: was}))
    assert current(study).column("label")[:2] == ["theirs", was]


def test_two_edits_of_one_value_stop(cli, study, update, tmp_path):
    out, (first, second, *_) = tmp_path / "out.tsv", current(study).names
    cli("cells", study, "--out", out)
    frame = hiczarr.cells(study)
    update("label", ["theirs"])
    before = current(study).column("label")
    said = cli("cells", study, "--cells", edited(out, **{first: "x", second: "y"}), fails=True).err
    assert "'theirs' in the store, and 'x' in the table" in said
    frame.loc[first, "label"] = "x"
    with pytest.raises(hiczarr.HiczarrError, match="someone else"):
        hiczarr.cells(study, cells=frame[["cell", "label"]])
    assert current(study).column("label") == before
    cli("cells", study, "--cells", out, "--force")
    assert current(study).column("label")[:2] == ["x", "y"]


def test_a_value_can_be_set_back_on_purpose(study, update):
    was = hiczarr.cells(study)[["cell", "label"]][:1].to_dict("list")
    update("label", ["other"])
    hiczarr.cells(study, cells=pd.DataFrame(was))
    assert current(study).column("label")[:1] == was["label"]
    hiczarr.cells(study, cells=hiczarr.cells(study).replace({"label": {was["label"][0]: "other"}}))
    assert current(study).column("label")[0] == "other"


def test_a_table_names_clusters(cli, study, tmp_path):
    clusters = hiczarr.cluster(study, embedding="decay", clusters=3).clusters
    (tmp_path / "names.csv").write_text("cluster,name\n2,Neuron\n1,Glia\n")
    assert "no row for cluster 3" in cli("cells", study, "--cells", tmp_path / "names.csv").err
    both = hiczarr.cells(study).join(clusters["cluster"].rename("number"))
    assert both["name"].tolist() == [{1: "Glia", 2: "Neuron"}.get(n) for n in both["number"]]
    (tmp_path / "names.csv").write_text("batch,sex\nbatch1,F\nbatch3,M\n")
    by_batch = ("cells", study, "--cells", tmp_path / "names.csv", "--by", "batch")
    assert "no cell has batch batch3" in cli(*by_batch).err
    first = hiczarr.cells(study).query("sex == 'F'").cell.iloc[0]
    hiczarr.cells(study, cells=pd.DataFrame({"cell": [first], "sex": "M", "cluster": "3"}))
    cli(*by_batch)
    assert hiczarr.cells(study).sex[first] == "M"
    (tmp_path / "more.csv").write_text("cluster,other\n3,Microglia\n")
    assert hiczarr.cells(study, cells=tmp_path / "more.csv").other[first] == "Microglia"


def test_a_grown_folder_brings_no_removed_column_back(study, tmp_path):
    hiczarr.cells(study, drop="batch")
    more = hiczarr.simulate(tmp_path / "more", cells=2, seed=5)
    hiczarr.ingest(study, more.contacts, cells=more.cells)
    assert current(study).columns == ["label", "fold"]
    assert "batch" in hiczarr.cells(study, cells=more.cells)


def test_predictions_read_back_from_an_h5ad_do_not_hide_newer_ones(study, tmp_path):
    hiczarr.classify(study, label="label", model="ridge", folds=2)
    hiczarr.export(study, to="h5ad", embedding="decay", out=tmp_path / "own.h5ad")
    hiczarr.cells(study, cells=tmp_path / "own.h5ad")
    assert current(study).columns == ["label", "batch", "fold"]


def test_an_option_given_twice_is_refused(cli, study):
    assert "given 2 times" in cli("qc", study, "--label", "a", "--label=b", fails=True).err
    assert cli("cells", study, "--where", "fold=1", "--where", "label=type1", "--json").json


def test_one_frame_can_be_changed_and_given_again(study):
    frame = hiczarr.cells(study)
    for labels in (["a"] * 60, frame["label"].tolist()[::-1], frame["label"].tolist()):
        assert hiczarr.cells(study, cells=frame.assign(label=labels))["label"].tolist() == labels
