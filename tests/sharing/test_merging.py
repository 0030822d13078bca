"""`ingest` of other stores."""

import shutil
import signal
from pathlib import Path

import numpy as np
import pytest

import hiczarr
from hiczarr.store.store import Store
from tests.processes import Command
from tests.sharing.jobs import contents, same_cells

ARCHIVE = Path(__file__).parents[1] / "archives/format-1.zip"


@pytest.fixture(scope="module")
def halves(ingested, tmp_path_factory):
    """A store with an imputation and an excluded cell, and that store split in two."""
    folder = tmp_path_factory.mktemp("halves")
    whole = shutil.copytree(ingested, folder / "whole.zarr")
    hiczarr.qc(whole, exclude=f"cell={hiczarr.cells(whole).cell.iloc[-1]}", reason="doublet")
    hiczarr.impute(whole, method="none")
    for name, rows in (("a.zarr", np.arange(60) < 25), ("b.zip", np.arange(60) >= 25)):
        hiczarr.copy(whole, folder / name, where=rows)
    return whole, folder / "a.zarr", folder / "b.zip"


@pytest.fixture
def lab(simulated, tmp_path):
    """Makes a store of some simulated cells, under their own names or as c0, c1 and so on."""

    def ingest(name, rows, *, numbered=False, **options):
        files = sorted((simulated / "contacts").iterdir())[rows]
        listing = tmp_path / "files.txt"
        listing.write_text("".join(f"c{n}\t" * numbered + f"{f}\n" for n, f in enumerate(files)))
        options = {"genome": simulated / "chrom.sizes"} | options
        hiczarr.ingest(tmp_path / name, file_list=listing, **options)
        return tmp_path / name

    return ingest


def assert_whole_again(merged, whole):
    cells = hiczarr.cells(merged)
    assert cells.drop(columns="source").equals(hiczarr.cells(whole))
    assert list(cells.source) == ["a"] * 25 + ["b"] * 35
    assert same_cells(whole, merged)
    assert hiczarr.verify(merged, deep=True).ok


def test_splitting_and_merging_gives_the_same_cells(halves, tmp_path, website, simulated, cli):
    (whole, first, second), merged = halves, tmp_path / "merged.zarr"
    shutil.copy(second, tmp_path)
    added = cli("ingest", merged, first, f"{website.url}/b.zip", "--json").json
    assert_whole_again(merged, whole)
    assert added["rows_read"] == hiczarr.qc(whole).ledger.read
    distances = [
        [s.read(run).load("distances/counts") for run in s.runs("ingest")]
        for s in map(Store.open, (whole, merged))
    ]
    assert np.array_equal(*map(np.concatenate, distances))
    assert "Made" not in cli("impute", merged, "--method", "none").err
    old, new = (hiczarr.impute(store, method="none").sparse("chr1") for store in (whole, merged))
    assert (old != new).nnz == 0
    file = max((simulated / "contacts").iterdir())
    assert file.name in cli("log", merged, added["run"], "--files").out
    assert "Nothing to add" in cli("ingest", merged, file).out


def test_a_repeated_merge_undoes_no_edit(halves, tmp_path, cli):
    merged = tmp_path / "merged.zarr"
    cli("ingest", merged, *halves[1:])
    hiczarr.cells(merged, drop="label")
    hiczarr.qc(merged, include="passed_qc=False", min_contacts=7)
    before = Store.open(merged).log.files
    for sources in (halves[1:], halves[:1]):
        assert "Nothing to add" in cli("ingest", merged, *sources).out
    assert Store.open(merged).log.files == before


def test_stores_are_coarsened_to_a_common_resolution(lab, tmp_path, cli):
    first, second = lab("a", slice(3), resolution="400kb"), lab("b", slice(3, 6), resolution="1Mb")
    direct, merged = lab("direct", slice(6), resolution="2Mb"), tmp_path / "merged"
    assert (
        "multiple of 2Mb"
        in cli("ingest", merged, first, second, "--resolution", "1Mb", fails=True).err
    )
    assert "into a new store" in cli("ingest", second, first, fails=True).err
    cli("ingest", merged, first, second)
    assert hiczarr.info(merged).resolution == 2_000_000
    assert same_cells(direct, merged)
    assert hiczarr.cells(merged).drop(columns="source").equals(hiczarr.cells(direct))


def test_chromosomes_may_be_spelt_and_ordered_otherwise(lab, simulated, tmp_path):
    lines = (simulated / "chrom.sizes").read_text().splitlines(keepends=True)
    (tmp_path / "other.sizes").write_text("".join(lines[::-1]).replace("chr", ""))
    stores = [lab("a", slice(3)), lab("b", slice(3, 6), genome=tmp_path / "other.sizes")]
    hiczarr.ingest(tmp_path / "merged", stores)
    assert same_cells(lab("direct", slice(6)), tmp_path / "merged")


def test_clashing_names_and_spellings_are_settled(lab, tmp_path, cli):
    stores = [
        lab(f"{name}/study.zarr", rows, numbered=True)
        for name, rows in (("x", slice(2)), ("y", slice(2, 5)))
    ]
    hiczarr.cells(
        stores[0], cells=hiczarr.cells(stores[0])[["cell"]].assign(label="Astro", source="brain")
    )
    hiczarr.cells(
        stores[1], cells=hiczarr.cells(stores[1])[["cell"]].assign(Label=["astro", "ODC", "MG"])
    )
    merged = tmp_path / "merged"
    cli("ingest", merged, *stores)
    cells = hiczarr.cells(merged)
    assert list(cells.cell) == ["x_study_c0", "x_study_c1", "y_study_c0", "y_study_c1", "c2"]
    assert list(cells.label) == ["Astro", "Astro", "Astro", "ODC", "MG"]
    assert list(cells.source.dropna()) == ["brain"] * 2
    assert list(cells.source_2) == ["x_study"] * 2 + ["y_study"] * 3
    assert same_cells(lab("direct", slice(5)), merged)
    assert "Nothing to add" in cli("ingest", merged, stores[1]).out
    assert hiczarr.cells(merged).equals(cells)


def test_stores_that_cannot_be_pooled_are_refused_by_name(lab, simulated, tmp_path, cli):
    (tmp_path / "gaps.bed").write_text("chr1\t0\t5000000\n")
    plain, masked = (
        lab("plain", slice(2)),
        lab("masked", slice(2, 4), blacklist=tmp_path / "gaps.bed"),
    )
    for other, cause in (
        (masked, "blacklist"),
        (ARCHIVE, "one assembly"),
        (simulated / "contacts", "no store"),
    ):
        error = cli("ingest", tmp_path / "merged", plain, other, fails=True).err
        assert cause in error and other.name in error
    assert not (tmp_path / "merged").exists()


def test_a_store_of_the_first_release_is_merged(tmp_path):
    hiczarr.ingest(tmp_path / "merged", ARCHIVE)
    before, after = hiczarr.cells(ARCHIVE), hiczarr.cells(tmp_path / "merged")
    assert after.drop(columns="source").equals(before.drop(columns="cluster"))
    assert hiczarr.qc(tmp_path / "merged").ledger == hiczarr.qc(ARCHIVE).ledger


@pytest.mark.parametrize("share", [0.15, 0.55, 0.97])
@pytest.mark.slow
def test_a_killed_merge_resumes(halves, merged_once, tmp_path, cli, share):
    line, (writes, expected) = ["ingest", tmp_path / "merged.zarr", *halves[1:]], merged_once
    assert Command(tmp_path, line, signal=signal.SIGKILL, at=int(share * writes)).wait().code < 0
    assert hiczarr.verify(line[1], deep=True).ok
    cli(*line)
    assert contents(line[1]) == expected


@pytest.fixture(scope="module")
def merged_once(halves, tmp_path_factory):
    folder = tmp_path_factory.mktemp("merged")
    finished = Command(folder, ["ingest", folder / "merged.zarr", *halves[1:]]).wait()
    return finished.writes, contents(folder / "merged.zarr")


def test_racing_merges_store_each_cell_once(halves, tmp_path):
    (whole, first, second), merged = halves, tmp_path / "merged.zarr"
    orders = ([first, second], [second, first], [first, second], [whole])
    for command in [Command(tmp_path, ["ingest", merged, *order]) for order in orders]:
        assert command.wait().code == 0, command.output
    assert sum(run.summary["cells"] for run in Store.open(merged).runs("ingest")) == 60
    cells = hiczarr.cells(merged).sort_index()
    assert cells.drop(columns="source").equals(hiczarr.cells(whole))
    assert hiczarr.verify(merged, deep=True).ok


def test_options_for_files_are_refused_and_a_dry_run_writes_nothing(halves, tmp_path, cli):
    line = ["ingest", tmp_path / "merged", *halves[1:]]
    assert "--min-mapq is for" in cli(*line, "--min-mapq", 30, fails=True).err
    assert "60 new cells" in cli(*line, "--dry-run").out
    assert not line[1].exists()


def test_an_imputation_of_many_small_batches_is_cut_and_carried(lab, tmp_path):
    for first in range(0, 16, 2):
        store = lab("many", slice(first, first + 2))
    old, kept = hiczarr.impute(store, method="none"), np.isin(np.arange(16), [1, 4, 5, 15])
    assert len(old.runs) == 1
    hiczarr.copy(store, tmp_path / "part", where=kept)
    hiczarr.ingest(tmp_path / "merged", tmp_path / "part")
    for place in (tmp_path / "part", tmp_path / "merged"):
        before, new = contents(place), hiczarr.impute(place, method="none")
        assert (new.sparse("chr1") != old.sparse("chr1", kept)).nnz == 0
        assert contents(place) == before


@pytest.mark.slow
def test_withdrawal_and_merging_in_a_bucket(halves, bucket, cli):
    hiczarr.copy(halves[0], f"{bucket}/a", where=np.arange(60) < 25)
    cli("ingest", f"{bucket}/merged", f"{bucket}/a", halves[2])
    assert_whole_again(f"{bucket}/merged", halves[0])


def test_merging_again_undoes_nothing_and_follows_a_replaced_cell(lab, simulated, tmp_path):
    first, pooled = lab("a.zarr", slice(0, 3), numbered=True), tmp_path / "pooled.zarr"
    table = tmp_path / "table.csv"
    table.write_text("cell,label,donor\nc0,X,d\nc1,X,d\nc2,X,d\n")
    hiczarr.ingest(pooled, first, cells=table)
    hiczarr.cells(pooled, cells=hiczarr.cells(pooled)[:1][["cell"]].assign(label="Y"), drop="donor")
    corrected = sorted((simulated / "contacts").iterdir())[10]
    hiczarr.ingest(first, corrected, name="c1", replace=True)
    for _ in range(2):
        hiczarr.ingest(pooled, first, cells=table)
        cells = hiczarr.cells(pooled)
        assert cells.label.to_dict() == {"c0": "Y", "c1": "X", "c2": "X"} and "donor" not in cells
        assert cells.contacts.equals(hiczarr.cells(first).contacts)
