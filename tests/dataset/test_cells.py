import io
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
        update("label", ["other", None])
        now = current(study)
        assert now.column("label") == ["other", None, *labels[2:]]
        assert now.outdated(uses) == ["column 'label' has changed"]
        assert not now.outdated(before.uses(["batch"]))
        cli("cells", study, "--cells", simulated / "cells.tsv")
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
