"""What a copy must not show: removed columns, single cells of a model, and withdrawn cells."""

import shutil
import signal
import zipfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hiczarr
from hiczarr.errors import InputError
from hiczarr.store.store import Store
from tests.processes import Command
from tests.sharing.jobs import contents, same_cells

ARCHIVE = Path(__file__).parents[1] / "archives/format-1.zip"
DONORS = ["Qdonor", "Zdonor"]


def all_bytes(place):
    """The names and contents of all files."""
    if place.suffix == ".zip":
        with zipfile.ZipFile(place) as archive:
            return b"".join(name.encode() + archive.read(name) for name in archive.namelist())
    files = (path for path in place.rglob("*") if path.is_file())
    return b"".join(bytes(path.relative_to(place)) + path.read_bytes() for path in files)


def found_in(place, words):
    stored = all_bytes(place)
    return [word for word in words if word.encode() in stored]


@pytest.fixture(scope="module")
def analysed_donors(ingested, tmp_path_factory):
    """A store whose results used the column `donor` in each possible way."""
    from hiczarr.cli.main import run

    store = shutil.copytree(ingested, tmp_path_factory.mktemp("donors") / "study.zarr")
    cells = hiczarr.cells(store)[["cell"]]
    hiczarr.cells(store, cells=cells.assign(donor=np.repeat(DONORS, 30), note="kept"))
    for line in (
        f"qc --exclude cell={cells.cell.iloc[0]} --reason contaminated,by,Zdonor",
        "cluster --embedding decay --clusters 2",
        "tag plain",
        "cluster --embedding decay --clusters 2 --where donor=Qdonor --column sub",
        "tag subset",
        "classify --label label --folds-from donor",
        "tag v1",
        "impute --method schicluster --max-distance 20Mb",
        "impute --method bandnorm",
    ):
        verb, *words = line.replace(",", "\0").split()
        if verb == "tag" and words != ["v1"]:
            words.append(Store.open(store).runs("cluster")[-1].id)
        assert run([verb, str(store), *(word.replace("\0", " ") for word in words)]) == 0
    return store


@pytest.fixture
def donors(analysed_donors, tmp_path):
    return shutil.copytree(analysed_donors, tmp_path / "donors.zarr")


def traces_of_donor(store):
    """Its name and values, and every checksum that it went into."""
    runs = [run for run in Store.open(store).runs() if "donor" in run.model_dump_json()]
    digests = [run.recipe.uses.columns.get("donor") for run in runs if run.recipe.uses]
    digests += [run.recipe.digests.get("change") for run in runs]
    return ["donor", *DONORS, *filter(None, digests), *(run.id for run in runs)]


@pytest.mark.parametrize(
    ("dropped_by", "result"), [("cells", ""), ("cells", "@plain"), ("copy", "")]
)
def test_a_dropped_column_is_in_no_copy(donors, tmp_path, cli, dropped_by, result):
    if dropped_by == "cells":
        cli("cells", donors, "--drop", "donor")
    copy, options = tmp_path / "copy.zarr", ["--drop", "donor"] * (dropped_by == "copy")
    said = cli("copy", f"{donors}{result}", copy, *options).err
    assert found_in(copy, traces_of_donor(donors)) == []
    assert hiczarr.verify(copy, deep=True).ok
    before, after = hiczarr.cells(donors), hiczarr.cells(copy)
    assert after[["label", "note", "passed_qc"]].equals(before[["label", "note", "passed_qc"]])
    assert "sub" not in after  # Only one donor's cells have a value there.
    assert hiczarr.tag(copy)["plain"] == hiczarr.tag(donors)["plain"]
    if not result:
        assert "subset" in said
        models = (hiczarr.open(store).model("v1") for store in (donors, copy))
        assert next(models).predictions.equals(next(models).predictions)
    assert cli("copy", f"{donors}{result}", copy, *options, "--json").json["sent"] == 0


def test_the_old_values_of_a_column_that_came_back_stay_behind(donors, tmp_path):
    again = hiczarr.cells(donors, drop="donor")[["cell"]].assign(donor="pseudonym")
    hiczarr.cells(donors, cells=again)
    hiczarr.copy(donors, tmp_path / "copy.zip")
    assert found_in(tmp_path / "copy.zip", DONORS) == []
    assert set(hiczarr.cells(tmp_path / "copy.zip").donor) == {"pseudonym"}


def test_a_result_that_shows_a_dropped_column_is_copied_only_when_told(donors, tmp_path, cli):
    cli("cells", donors, "--drop", "donor", "--drop", "label")
    for tag in ("subset", "v1"):
        assert "--exact" in cli("copy", f"{donors}@{tag}", tmp_path / tag, fails=True).err
        cli("copy", f"{donors}@{tag}", tmp_path / tag, "--exact")
    cli("copy", donors, tmp_path / "backup", "--exact")
    assert all_bytes(tmp_path / "backup").count(b"Zdonor") == all_bytes(donors).count(b"Zdonor")


def test_a_published_model_shows_no_cell_donor_or_library(simulated, study, tmp_path, cli):
    store, model = tmp_path / "own.zarr", tmp_path / "model.zip"
    files, sizes = sorted((simulated / "contacts").iterdir()), simulated / "chrom.sizes"
    for library, some in (("LibraryQ", files[:18]), ("LibraryZ", files[18:36])):
        hiczarr.ingest(store, some, genome=sizes, library=library, no_qc=True)
    cells = hiczarr.cells(store)[["cell"]]
    cells["label"] = hiczarr.cells(study).label.to_numpy()[:36]
    hiczarr.cells(
        store, cells=cells.assign(donor=np.repeat(DONORS, 18), site=["Sa", "Sb"] * 17 + ["Sc"] * 2)
    )
    run = hiczarr.classify(store, label="label", folds_from="donor", where="site!=Sc").run
    cli("copy", f"{store}@{run.id}", model)

    private = [*DONORS, "Library", "site", files[0].name, run.recipe.uses.columns["donor"]]
    assert found_in(model, [*private, run.recipe.uses.subset.mask + '"', "predictions/"]) == []
    assert hiczarr.verify(model, deep=True).ok
    assert "confusion" in hiczarr.report(model, dask_scheduler="sync").figures
    other = shutil.copytree(study, tmp_path / "other.zarr")
    expected = hiczarr.predict(other, reference=f"{store}@{run.id}").predictions
    assert hiczarr.predict(study, reference=model).predictions.equals(expected)


def test_a_type_of_one_cell_is_published_only_when_told(study, tmp_path, cli):
    hiczarr.cells(study, cells=hiczarr.cells(study)[["cell"]][:1].assign(label="rare"))
    model = f"{study}@{hiczarr.classify(study, label='label', folds=2).run.id}"
    assert "'rare' has 1 cell" in cli("copy", model, tmp_path / "model.zip", fails=True).err
    assert not list(tmp_path.glob("*model*"))
    cli("copy", model, tmp_path / "model.zip", "--with-cells")


@pytest.mark.parametrize("name", ["multiview", "scann", "stack"])
def test_models_of_the_first_release_are_published_without_cells(name, tmp_path, cli):
    model, query = tmp_path / "model.zip", tmp_path / "query.zarr"
    if name == "stack":
        assert "--with-cells" in cli("copy", f"{ARCHIVE}@stack", model, fails=True).err
    cli("copy", f"{ARCHIVE}@{name}", model, *["--with-cells"] * (name == "stack"))
    per_cell = found_in(model, ["/scores/", "/corrected/", "/predictions/", "/bits/", "first.tsv"])
    assert len(per_cell) == (4 if name == "stack" else 0)
    shutil.unpack_archive(ARCHIVE, query)
    now = hiczarr.predict(query, reference=model, min_probability=0).arrays.probabilities
    then = hiczarr.open(ARCHIVE).prediction(f"by-{name}").arrays.probabilities
    assert now == pytest.approx(then, abs=1e-4)


def test_withdrawn_cells_leave_no_trace(donors, tmp_path, cli):
    copy, cells = tmp_path / "copy.zarr", hiczarr.cells(donors)
    cli("copy", donors, copy, "--where", "donor!=Zdonor")
    kept, store = (cells.donor == "Qdonor").to_numpy(), Store.open(donors)
    batch = store.read(store.runs("ingest")[0]).files
    checksums = [file.digest for name, file in batch.items() if name[:-5] in cells.index[~kept]]
    assert len(checksums) == 30
    assert found_in(copy, ["Zdonor", *cells.cell[~kept], *checksums]) == []
    assert {run.step for run in Store.open(copy).runs()} == {"ingest", "table", "qc", "impute"}
    assert hiczarr.verify(copy, deep=True).ok
    assert same_cells(donors, copy, kept)
    columns = ["cell", "label", "donor", "contacts", "passed_qc"]
    assert hiczarr.cells(copy)[columns].equals(cells[columns][kept])
    assert "cluster" not in hiczarr.cells(copy)


@pytest.mark.parametrize("options", [{"max_distance": "20Mb"}, {"method": "bandnorm"}])
def test_per_cell_results_come_along(donors, tmp_path, options):
    kept, copy = np.random.default_rng(0).random(60) < 0.7, tmp_path / "copy.zarr"
    hiczarr.copy(donors, copy, where=kept)
    before = contents(copy)
    old, new = (hiczarr.impute(store, **options) for store in (donors, copy))
    assert contents(copy) == before
    for chromosome in old.bands:
        assert np.array_equal(new.bits(chromosome), old.bits(chromosome, kept))
        assert (new.sparse(chromosome) != old.sparse(chromosome, kept)).nnz == 0


@pytest.mark.parametrize("given", ["pattern", "table", "column"])
def test_renamed_cells_keep_their_data_and_lose_their_names(donors, tmp_path, cli, given):
    cells, copy = hiczarr.cells(donors), tmp_path / "copy.zip"
    names = pd.DataFrame({"cell": cells.cell, "alias": [f"n{n:02}" for n in range(1, 61)]})
    names.iloc[::-1, ::-1].to_csv(tmp_path / "names.csv", index=False)
    hiczarr.cells(donors, cells=names)
    renaming = {"pattern": "n{n}", "table": tmp_path / "names.csv", "column": "alias"}[given]
    cli("copy", donors, copy, "--rename-cells", renaming, "--drop", "donor")
    assert found_in(copy, [*cells.cell, *DONORS]) == []
    after = hiczarr.cells(copy)
    assert list(after.cell) == list(names.alias)
    assert list(after.label) == list(cells.label) and list(after.passed_qc) == list(cells.passed_qc)
    assert same_cells(donors, copy)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--rename-cells", "donor"], "several cells"),
        (["--rename-cells", "absent.tsv"], "no file and no column"),
        (["--drop", "Donor"], "no column"),
        (["--where", "donor!=Zdonr"], "Did you mean"),
        (["--where", "donor=Qdonor", "--exact"], "leaves nothing out"),
    ],
)
def test_a_slip_copies_nothing(analysed_donors, tmp_path, cli, words, cause):
    assert cause in cli("copy", analysed_donors, tmp_path / "copy", *words, fails=True).err
    assert not (tmp_path / "copy").exists()


def test_a_killed_withdrawal_resumes_and_takes_no_other_copy_s_remains(donors, tmp_path, cli):
    copy, whole = tmp_path / "copy.zarr", tmp_path / "whole.zarr"
    line = ["copy", donors, copy, "--where", "donor=Qdonor"]
    for stopped in (line, ["copy", donors, whole]):
        assert Command(tmp_path, stopped, signal=signal.SIGKILL, at=50).wait().code < 0
    assert not Store.exists(copy)
    resumed = cli(*line, "--json").json
    assert 0 < resumed["sent"] < resumed["size"]
    assert hiczarr.verify(copy, deep=True).ok
    cli("copy", donors, whole, "--where", "donor=Qdonor", fails=True)
    cli("copy", donors, copy, "--where", "donor=Zdonor", fails=True)


def test_racing_withdrawals_agree(analysed_donors, tmp_path):
    line = ["copy", analysed_donors, tmp_path / "copy.zarr", "--where", "donor=Qdonor"]
    for command in [Command(tmp_path, line) for _ in range(2)]:
        assert command.wait().code == 0, command.output
    assert hiczarr.verify(tmp_path / "copy.zarr", deep=True).ok


def test_a_withdrawal_that_loses_a_race_takes_its_cells_back(
    analysed_donors, tmp_path, monkeypatch
):
    from hiczarr.steps.admin import copy as module

    copy, check = tmp_path / "copy.zarr", module.check_destination

    def overtaken(*arguments):
        check(*arguments)
        monkeypatch.undo()
        hiczarr.copy(analysed_donors, copy, where="donor=Qdonor")

    monkeypatch.setattr(module, "check_destination", overtaken)
    with pytest.raises(InputError, match="another history"):
        hiczarr.copy(analysed_donors, copy, where="donor=Zdonor")
    assert found_in(copy, ["Zdonor", *hiczarr.cells(analysed_donors).cell[30:]]) == []
    assert hiczarr.verify(copy, deep=True).ok


def test_scores_and_a_subset_s_imputation_come_along(study, simulated, tmp_path):
    kept, copy = hiczarr.cells(study).index[5:40], tmp_path / "copy.zarr"
    old = hiczarr.impute(study, method="none", where=kept).sparse("chr1")
    track = tmp_path / "track.bedgraph"
    sizes = [line.split() for line in (simulated / "chrom.sizes").read_text().splitlines()]
    bins = [(name, at) for name, size in sizes for at in range(0, int(size) - 10**6, 10**6)]
    track.write_text("".join(f"{c}\t{at}\t{at + 10**6}\t{at % 7}\n" for c, at in bins))
    score = partial(hiczarr.score, kind="compartments", track=track)
    scores = score(study).values(slice(10, 40))
    hiczarr.copy(study, copy, where=kept[5:])
    before = contents(copy)
    assert (hiczarr.impute(copy, method="none").sparse("chr1") != old[5:]).nnz == 0
    assert np.array_equal(score(copy).values(slice(None)), scores)
    assert contents(copy) == before


def test_a_dropped_label_is_not_copied_as_a_condition_on_its_predictions(study, tmp_path):
    frame = hiczarr.cells(study)
    hiczarr.cells(study, cells=frame[["cell"]].assign(donor="Qalice" + frame.label))
    hiczarr.classify(study, label="donor", model="ridge", folds=2)
    hiczarr.embed(study, method="decay", where="best=Qalicetype1")
    hiczarr.cells(study, drop="donor")
    hiczarr.copy(study, tmp_path / "copy.zarr")
    files = [path for path in (tmp_path / "copy.zarr").rglob("*") if path.is_file()]
    assert not [path for path in files if b"Qalice" in path.read_bytes()]
