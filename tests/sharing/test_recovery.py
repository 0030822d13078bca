"""Lost records are noticed and written again, and a repair loses nothing for good."""

import shutil

import pytest

import hiczarr
from hiczarr.schema.store import Drop
from hiczarr.store.store import Store
from tests.sharing.jobs import contents, flip, overwrite


def lose_newest(store, count=1):
    for record in sorted(store.glob("log/0*"))[-count:]:
        record.unlink()


def test_a_lost_log_is_reported_spared_and_rebuilt(atlas, analysed, cli):
    shutil.rmtree(atlas / "log")
    assert "no record" in cli("verify", atlas, fails=True).out
    for command in (["gc", "--grace", "0", "--yes"], ["cells"]):
        assert "verify --repair" in cli(command[0], atlas, *command[1:], fails=True).err
    assert "Took back ingest" in cli("verify", atlas, "--repair").out
    assert contents(atlas) == contents(analysed)
    assert hiczarr.cells(atlas).equals(hiczarr.cells(analysed))
    assert set(hiczarr.info(atlas).results[-1].summary) >= {"accuracy"}
    assert "Made" not in cli("embed", atlas, "--method", "kpca").err


def test_batches_come_back_in_the_order_that_results_saw(study, tmp_path):
    hiczarr.ingest(study, hiczarr.simulate(tmp_path / "more", cells=3, seed=2).contacts)
    hiczarr.embed(study, method="decay")
    before = hiczarr.cells(study)
    (study / Store.open(study).runs("ingest")[0].path / "zarr.json").touch()
    shutil.rmtree(study / "log")
    assert hiczarr.verify(study, repair=True).ok
    assert hiczarr.cells(study).equals(before)


def test_the_run_of_a_lost_newest_record_is_spared_and_taken_back(study, tmp_path, cli):
    hiczarr.ingest(study, hiczarr.simulate(tmp_path / "more", cells=3, seed=2).contacts)
    before = contents(study)
    lose_newest(study)
    assert "no record" in cli("verify", study, "--deep", fails=True).out
    assert "no record" in cli("copy", study, tmp_path / "copy", fails=True).err
    assert "spared" in cli("gc", study, "--grace", "0", "--yes").out
    cli("verify", study, "--repair")
    assert contents(study) == before
    assert len(hiczarr.cells(study)) == 63


def test_a_lost_change_does_not_come_back_over_a_later_one(study, cli):
    first = hiczarr.cells(study)[["cell"]][:1]
    hiczarr.cells(study, cells=first.assign(label="lost"))
    lost = Store.open(study).runs("table")[-1].id
    lose_newest(study)
    hiczarr.cells(study, cells=first.assign(label="later"))
    assert f"--drop {lost} --yes" in cli("verify", study, "--repair", fails=True).out
    assert hiczarr.cells(study).label.iloc[0] == "later"
    cli("gc", study, "--drop", lost, "--yes")
    assert hiczarr.verify(study).ok


@pytest.mark.parametrize("lost", ["log", "log/00000002.json", "zarr.json", "newest"])
def test_records_come_back_from_a_copy_as_they_were(atlas, analysed, lost):
    if lost == "newest":
        lose_newest(atlas, 2)
    elif lost == "log":
        shutil.rmtree(atlas / "log")
    else:
        flip(atlas / lost)
    assert hiczarr.verify(atlas, restore_from=analysed).ok
    assert Store.open(atlas).log.files == Store.open(analysed).log.files


def test_the_remedy_for_a_gap_with_no_copy_works(atlas, analysed, cli):
    records = sorted(atlas.glob("log/0*"))
    records[1].unlink()
    assert "all later ones out of log/" in cli("verify", atlas, "--repair", fails=True).out
    for record in records[2:]:
        record.unlink()
    cli("verify", atlas, "--repair")
    assert contents(atlas) == contents(analysed)


@pytest.mark.parametrize("pattern", ["models/*/weights/*/c*", "embeddings/*/scores/c*"])
@pytest.mark.parametrize("why", ["tagged v1", "outdated"])
def test_repair_keeps_what_cannot_be_made_again(atlas, analysed, cli, why, pattern):
    if why == "outdated":
        hiczarr.tag(atlas, "v1", delete=True)
        hiczarr.cells(atlas, cells=hiczarr.cells(atlas)[["cell"]][:1].assign(label="other"))
    min(atlas.glob(pattern)).unlink()
    assert why in cli("verify", atlas, "--repair", fails=True).out
    cli("gc", atlas, "--grace", "0", "--yes")
    assert "Files restored: 1" in cli("verify", atlas, "--restore-from", analysed).out
    assert contents(analysed).items() <= contents(atlas).items()


def test_a_tagged_model_that_an_earlier_repair_dropped_comes_back(atlas, analysed, cli):
    store = Store.open(atlas)
    store.record(lambda: Drop(paths=(store.resolve("v1").path,)))
    cli("gc", atlas, "--yes")
    assert "Took back classify" in cli("verify", atlas, "--restore-from", analysed).out
    assert contents(atlas) == contents(analysed)


def test_repair_keeps_imported_scores_and_results_of_damaged_cells(atlas):
    imported = hiczarr.embed(atlas, scores=hiczarr.open(atlas).embedding().frame()).run
    for pattern in (f"{imported.path}/scores/c*", "cools/*/*.cool", "imputed/*/chr1/bits/c*"):
        flip(min(atlas.glob(pattern)))
    found = hiczarr.verify(atlas, repair=True)
    assert (len(found.kept), found.dropped) == (3, ())


def test_cells_are_read_only(study, tmp_path, cli):
    cli("copy", study, tmp_path / "copy.zarr")
    modes = [path.stat().st_mode for path in tmp_path.glob("*.zarr/cools/*/*.cool")]
    assert len(modes) == 120
    assert not any(mode & 0o222 for mode in modes)


@pytest.mark.parametrize("same_bytes", [True, False])
def test_a_damaged_file_is_put_back(study, tmp_path, same_bytes):
    store = Store.open(study)
    run, path = store.runs("ingest")[0], min(study.glob("cools/*/*.cool"))
    whole, records = path.read_bytes(), len(store.records)
    overwrite(path, whole[:-100])
    assert store.damaged_files(run) == [path.name]
    # Unused bytes between the HDF5 image and the index stand for another build of HDF5.
    store.restore_files(
        run, {path.name: whole if same_bytes else whole[:-72] + bytes(8) + whole[-72:]}
    )
    assert len(Store.open(study).records) == records + (not same_bytes)
    hiczarr.copy(study, tmp_path / "copy.zarr")
    assert hiczarr.verify(tmp_path / "copy.zarr", deep=True).ok
