import shutil

import numpy as np
import pandas as pd
import pytest

import hiczarr
from hiczarr.errors import InputError, NewerError
from hiczarr.schema.reference import ReferenceParameters
from hiczarr.store.store import Store

TYPES = ["liver", "lung", "skin", "blood"]


def predictions(store, reference, **options):
    frame = hiczarr.predict(store, reference=reference, **options).predictions
    return frame.assign(truth=frame["cell"].str.split("_").str[0])


def named(frame):
    """The least share of a type's cells that got their own name."""
    return (frame["predicted"] == frame["truth"]).groupby(frame["truth"]).mean().min()


def test_tracks_label_cells_from_the_command_line(cli, world, tracks, cells, tmp_path):
    store, out = tmp_path / "lines.zarr", tmp_path / "types.tsv"
    made = cli("reference", store, tracks[0].parent, "--genome", world.sizes)
    assert "4 types from 4 tracks" in made.out
    assert "Reusing" in cli("reference", store, *reversed(tracks)).err
    said = cli("predict", cells, "--reference", store, "--out", out).out
    assert "single cells in place of bulk data" in said
    assert "--cell-by-cell" in said
    table = pd.read_csv(out, sep="\t")
    assert (table["predicted"] == table["cell"].str.split("_").str[0]).mean() > 0.95


def test_it_is_an_ordinary_model(cli, lines, cells, tmp_path):
    store = shutil.copytree(str(lines.store.location), tmp_path / "lines.zarr")
    cli("tag", store, "v1")
    cli("copy", f"{store}@v1", tmp_path / "lines.zip")
    for where in (store, tmp_path / "lines.zip"):
        cli("verify", where, "--deep")
        assert lines.run.id in cli("info", where).out
        assert "liver.bedgraph" in cli("log", where, "v1").out
    assert hiczarr.open(store).model("v1").card.classes == sorted(TYPES)
    query = shutil.copytree(cells, tmp_path / "cells.zarr")
    assert named(predictions(query, tmp_path / "lines.zip", min_probability=0.55)) > 0.9
    cli("export", query, "--to", "h5ad", "--out", tmp_path / "cells.h5ad")


@pytest.mark.parametrize("protocol", [{"slope": 0.6}, {"slope": 1.25, "bias": 0.5}, {"bias": -0.5}])
def test_decay_and_coverage_change_no_type(world, lines, tmp_path, protocol):
    store = world.store(tmp_path / "other.zarr", world.cells(10, contacts=12_000, **protocol))
    assert named(predictions(store, lines, cell_by_cell=True)) >= 0.9


def test_maps_and_tracks_mix_fairly(world, tracks, cells, tmp_path):
    raw = world.write_map(tmp_path / "liver.cool", "liver", slope=1.3, bias=0.4)
    balanced = world.write_map(tmp_path / "lung.cool", "lung", scale=1e-4)
    text = tmp_path / "skin.txt"
    world.pixels("skin", 10**6, np.random.default_rng(3)).to_csv(text, sep="\t", index=False)
    mixed = hiczarr.reference(tmp_path / "mixed.zarr", [raw, balanced, *tracks[1:]])
    assert mixed.sources.kinds == "3 tracks and 2 maps"
    assert named(predictions(cells, mixed)) > 0.9

    found = predictions(cells, hiczarr.reference(tmp_path / "maps.zarr", [raw, balanced, text]))
    assert named(found[found["truth"] != "blood"]) > 0.9
    assert (found.loc[found["truth"] == "blood", "predicted"] == "unknown").mean() > 0.8


def test_a_type_that_the_reference_lacks_is_unknown(world, tracks, cells, tmp_path):
    three = hiczarr.reference(tmp_path / "three.zarr", tracks[:3], genome=world.sizes)
    result, found = hiczarr.predict(cells, reference=three), predictions(cells, three)
    assert (
        found.loc[found["truth"] == "blood", "reason"] == "unlike every known type"
    ).mean() > 0.8
    assert named(found[found["truth"] != "blood"]) > 0.9
    assert "fit no type" in result.notes[-1]


def test_cell_by_cell_does_not_depend_on_the_other_cells(lines, cells):
    everyone = predictions(cells, lines, cell_by_cell=True)
    few = predictions(cells, lines, cell_by_cell=True, where=["skin_3", "lung_7"])
    pd.testing.assert_frame_equal(few, everyone.loc[few.index], atol=1e-5)


def test_cells_without_compartments_get_no_type(world, lines, tmp_path):
    world.tracks["flat"] = 0 * world.tracks["skin"]
    rows = pd.concat([world.cells(30, ["skin"]), world.cells(5, ["flat"])])
    del world.tracks["flat"]
    found = predictions(world.store(tmp_path / "flat.zarr", rows), lines)
    assert set(found.loc[found["truth"] == "flat", "predicted"]) == {"unknown"}


def test_sign_scale_and_bin_size_of_a_track_do_not_matter(world, lines, tracks, tmp_path):
    frame = world.track("liver")
    frame["value"] = 7 + frame["value"] * np.where(frame["chrom"].isin(["chr2", "chr5"]), -3, 0.1)
    halves = [
        frame.assign(end=frame["end"] - 500_000),
        frame.assign(start=frame["start"] + 500_000),
    ]
    changed = world.write_track(tmp_path / "liver.bed.gz", pd.concat(halves))
    other = hiczarr.reference(tmp_path / "r.zarr", [changed, *tracks[1:]], genome=world.sizes)
    pd.testing.assert_frame_equal(other.similarity, lines.similarity, atol=1e-3)


def test_arms_and_missing_chromosomes_are_named_and_survived(world, tracks, cells, tmp_path):
    frame = world.track("liver")
    arms = frame["chrom"].isin(["chr1", "chr4"])
    frame.loc[arms, "value"] = np.tanh(frame["start"] / 5e6 - 7) + 0.1 * frame["value"]
    spoilt = world.write_track(tmp_path / "liver.bedgraph", frame[frame["chrom"] != "chr9"])
    made = hiczarr.reference(tmp_path / "r.zarr", [spoilt, *tracks[1:]], genome=world.sizes)
    (file,) = (file for file in made.sources.files if file.type == "liver")
    assert (file.rejected, file.missing) == (["chr1", "chr4"], ["chr9"])
    assert "chr9 of liver" in " ".join(made.warnings)
    assert named(predictions(cells, made)) > 0.85


def test_twins_are_too_alike_until_labels_make_them_replicates(cli, world, tracks, cells, tmp_path):
    frame = world.track("skin")
    frame["value"] += np.random.default_rng(0).normal(0, 0.02, len(frame))
    files = [*tracks, world.write_track(tmp_path / "skin2.bedgraph", frame)]
    store = tmp_path / "r.zarr"
    assert "skin with skin2" in cli("reference", store, *files, "--genome", world.sizes).err
    found = predictions(cells, store)
    assert (found.loc[found["truth"] == "skin", "reason"] == "uncertain").mean() > 0.9

    rows = [f"{kind};{kind}.bedgraph" for kind in TYPES]
    (table := tmp_path / "labels.csv").write_text(
        "\n".join(["Cell type;File", *rows, "skin ;skin2"])
    )
    merged = cli("reference", store, *files, "--labels", table, "--json").json
    assert (merged["types"], merged["too_alike"]) == (sorted(TYPES), [])
    assert named(predictions(cells, store)) > 0.9


@pytest.mark.parametrize("resolution", ["2Mb", "400kb"])
def test_a_query_may_have_any_bins(world, lines, tmp_path, resolution):
    rows = world.cells(5, contacts=15_000)
    reads = rows.iloc[np.repeat(np.arange(len(rows)), rows["count"])].drop(columns="count")
    reads[["pos1", "pos2"]] += np.random.default_rng(0).integers(1, 10**6, (len(reads), 2))
    store = world.store(tmp_path / "q.zarr", reads, resolution=resolution)
    assert named(predictions(store, lines)) >= 0.8


def test_mistakes_are_refused_and_leave_no_store(world, tracks, tmp_path):
    def refusal(files, **options):
        with pytest.raises(InputError) as caught:
            hiczarr.reference(tmp_path / "r.zarr", files, **{"genome": world.sizes} | options)
        assert not Store.exists(tmp_path / "r.zarr")
        return str(caught.value)

    frame = world.track("liver")
    scrap = world.write_track(tmp_path / "scrap.bedgraph", frame[frame["chrom"] == "chr2"])
    flat = world.write_track(tmp_path / "flat.bedgraph", frame.assign(value=1))
    labels = pd.DataFrame({"file": ["liver", "lung"], "type": ["a", "b"]})
    assert "at least two types" in refusal(tracks[:1])
    assert "Give --genome" in refusal(tracks, genome=None)
    assert "scrap has usable values only for chr2" in refusal([scrap, *tracks])
    assert "flat has usable values nowhere" in refusal([flat, *tracks])
    assert "no type for" in refusal(tracks, labels=labels)
    assert "finer --resolution" in refusal(tracks, resolution="20Mb")
    (notes := tmp_path / "notes.txt").write_text("a\tb\nc\td\n")
    assert "Only `hiczarr ingest` has --columns" in refusal([notes, *tracks])
    map_ = world.write_map(tmp_path / "liver.cool", "liver")
    assert "another assembly than hg19" in refusal([map_, tracks[1]], genome="hg19")


def test_a_reference_of_a_newer_method_is_refused(world, tracks, cells, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(ReferenceParameters, "algorithm", 99)
        hiczarr.reference(tmp_path / "r.zarr", tracks, genome=world.sizes)
    with pytest.raises(NewerError, match="Upgrade"):
        hiczarr.predict(cells, reference=tmp_path / "r.zarr")


def test_published_tracks_type_real_cells(shared_data, tmp_path):
    study = shared_data / "ramani2017_pairs"
    contacts, truth = study / "contacts.parquet", pd.read_csv(study / "cells.tsv", sep="\t")
    hiczarr.ingest(tmp_path / "q.zarr", contacts, genome="hg19", library="", base=0, no_qc=True)
    lines = hiczarr.reference(tmp_path / "r.zarr", shared_data / "bulk/compartments", genome="hg19")
    found = hiczarr.predict(tmp_path / "q.zarr", reference=lines).predictions
    assert (found.loc[truth["cell"], "predicted"].to_numpy() == truth["label"]).mean() > 0.9
