import re
import shutil
import subprocess
import sys

import pandas as pd
import pytest

import hiczarr
from hiczarr.schema.classify import ClassifyParameters
from hiczarr.store.store import Store

MODELS = {
    "default": {},
    "stack": {"model": "stack"},
    "scann": {"model": "scann", "width": 16, "epochs": 30, "learning_rate": 0.02},
}
COLUMNS = ["read", "chrom1", "pos1", "chrom2", "pos2"]


@pytest.fixture(scope="module")
def atlas(ingested, tmp_path_factory):
    path = shutil.copytree(ingested, tmp_path_factory.mktemp("atlas") / "atlas.zarr")
    for name, options in MODELS.items():
        hiczarr.tag(path, name, hiczarr.classify(path, label="label", folds=2, **options).run.id)
    return path


@pytest.fixture(scope="module")
def new(tmp_path_factory):
    return hiczarr.simulate(
        tmp_path_factory.mktemp("new") / "cells", cells=12, contacts=6000, seed=7
    )


@pytest.fixture
def query(new, tmp_path):
    def ingest(name="new.zarr", inputs=new.contacts, genome=new.genome, **options):
        hiczarr.ingest(tmp_path / name, inputs, genome=genome, **options)
        return tmp_path / name

    return ingest


def rewritten(source, folder, name, change):
    """A cell's read pairs, changed, in a new file."""
    pairs = pd.read_csv(source, sep="\t", comment="#", header=None, usecols=range(5), names=COLUMNS)
    folder.mkdir(exist_ok=True)
    header = "## pairs format v1.0\n#columns: readID chr1 pos1 chr2 pos2\n"
    rows = change(pairs).to_csv(sep="\t", header=False, index=False)
    (folder / f"{name}.pairs").write_text(header + rows)
    return folder


def files_of(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


@pytest.mark.parametrize("model", MODELS)
def test_a_model_copied_alone_labels_each_cell_by_itself(atlas, new, query, tmp_path, model):
    before = files_of(atlas)
    together = hiczarr.predict(query(), reference=f"{atlas}@{model}", cell_by_cell=True).predictions
    assert (together["best"] == together["cell"].map(new.truth)).mean() > 0.8
    assert files_of(atlas) == before

    hiczarr.copy(f"{atlas}@{model}", tmp_path / "model.zip", with_cells=model != "default")
    finer = query("finer.zarr", sorted(new.contacts.iterdir())[3:5], resolution="250kb")
    alone = hiczarr.predict(finer, reference=tmp_path / "model.zip", cell_by_cell=True).predictions
    pd.testing.assert_frame_equal(alone, together.loc[alone.index], atol=1e-4)


@pytest.mark.parametrize("model", ["default", "stack"])
def test_cells_that_cannot_be_typed_say_why(atlas, new, query, tmp_path, model):
    source, folder = min(new.contacts.iterdir()), tmp_path / "odd"
    changes = {
        "empty": lambda pairs: pairs[pairs["chrom1"] != pairs["chrom2"]],
        "too shallow": lambda pairs: pairs.sample(15, random_state=0),
        "lacks chromosomes": lambda pairs: pairs[pairs["chrom2"] == "chr1"],
        "unlike every known type": lambda pairs: pairs.assign(
            pos2=pairs.groupby("chrom2")["pos2"].transform(lambda own: own.to_numpy()[::-1])
        ),
    }
    for reason, change in changes.items():
        rewritten(source, folder, reason.replace(" ", "_"), change)
    found = hiczarr.predict(query(inputs=folder), reference=f"{atlas}@{model}").predictions
    assert list(found["reason"]) == list(found["cell"].str.replace("_", " "))
    assert set(found["predicted"]) == {"unknown"}
    assert found.set_index("cell").loc["empty", "best"] == ""


@pytest.mark.parametrize("model", ["default", "stack"])
def test_chromosomes_meet_by_name_in_any_order(atlas, new, query, tmp_path, model):
    source = min(new.contacts.iterdir())
    folder = rewritten(
        source,
        tmp_path / "cell",
        "c",
        lambda p: p[(p["chrom1"] != "chrX") & (p["chrom2"] != "chrX")],
    )
    lines = [line for line in new.genome.read_text().splitlines() if "chrX" not in line]
    (tmp_path / "other.sizes").write_text("\n".join(reversed(lines)).replace("chr", ""))
    usual, other = (
        hiczarr.predict(query(name, folder, genome), reference=f"{atlas}@{model}").predictions
        for name, genome in (("a.zarr", new.genome), ("b.zarr", tmp_path / "other.sizes"))
    )
    pd.testing.assert_frame_equal(usual, other, atol=1e-4)


def test_the_command_records_its_reference(cli, atlas, query, tmp_path):
    store, out = query(), tmp_path / "labels.tsv"
    finished = cli("predict", store, "--reference", f"{atlas}@stack", "--out", out)
    assert "12 cells, by model" in finished.out
    assert out.read_text().startswith("cell\tpredicted\tbest\tprobability\treason\tp_")

    again = cli("predict", store, "--reference", f"{atlas}@stack", "--json")
    assert "Made" not in again.err
    cited = {"location": str(atlas), "tag": "stack", "run": Store.open(atlas).tags["stack"]}
    assert again.json["reference"] == cited
    assert cited["run"] in cli("log", store, again.json["run"]).out

    strict = cli("predict", store, "--reference", atlas, "--min-probability", 1, "--json")
    assert "has 3 models; using the newest" in strict.err
    assert strict.json["reference"]["run"] == Store.open(atlas).tags["scann"]


def test_an_outdated_model_is_not_used_silently(cli, atlas, query, tmp_path):
    changed = shutil.copytree(atlas, tmp_path / "changed.zarr")
    hiczarr.cells(changed, cells=hiczarr.cells(changed)[["cell"]][:1].assign(label="other"))
    assert "'label' has changed" in cli("predict", query(), "--reference", f"{changed}@stack").err


def test_what_a_model_cannot_read_is_refused(cli, atlas, ingested, new, query, tmp_path):
    def refusal(store, reference=atlas):
        before = len(Store.open(store).records)
        message = cli("predict", store, "--reference", reference, fails=True).err
        assert len(Store.open(store).records) == before
        return message

    one = [min(new.contacts.iterdir())]
    assert "2Mb bins" in refusal(query("coarse.zarr", one, resolution="2Mb"))
    assert "do not add up" in refusal(query("odd.zarr", one, resolution="300kb"))
    plain = rewritten(one[0], tmp_path / "cell", "c", lambda pairs: pairs)
    other = query("other.zarr", plain, "hg19", resolution="2Mb")
    assert "holds hg19: chr1 is 249,250,621 bp long" in refusal(other)
    assert "holds no model" in refusal(other, ingested)
    assert "Its tags are default, stack, scann" in refusal(other, f"{atlas}@v9")


def test_the_advice_for_coarser_bins_works(cli, atlas, new, query, tmp_path):
    store = query("coarse.zarr", resolution="2Mb")
    mine = shutil.copytree(atlas, tmp_path / "mine.zarr")
    advice = cli("predict", store, "--reference", f"{mine}@default", fails=True).err
    cli(
        "classify",
        mine,
        *re.search(r"--label \S+ --resolution \w+", advice)[0].split(),
        "--folds",
        2,
    )
    found = hiczarr.predict(store, reference=mine).predictions
    assert (found["best"] == found["cell"].map(new.truth)).mean() > 0.8

    hiczarr.export(store, to="scool", out=tmp_path / "binned.scool")
    hiczarr.copy(f"{atlas}@default", tmp_path / "model.zip")
    binned = query("binned.zarr", tmp_path / "binned.scool", resolution="2Mb")
    advice = cli("predict", binned, "--reference", tmp_path / "model.zip", fails=True).err
    assert "Ask the model's maker" in advice
    assert "ingest" not in advice


def test_it_says_how_the_query_differs(atlas, new, query, tmp_path):
    alike = hiczarr.predict(query(), reference=f"{atlas}@default")
    assert alike.difference == "The query is like the reference in depth and decay curve."
    for source in sorted(new.contacts.iterdir())[:3]:
        folder = rewritten(
            source,
            tmp_path / "far",
            source.name.partition(".")[0],
            lambda pairs: pairs[(pairs["pos2"] - pairs["pos1"]).abs() > 3e6].iloc[::2],
        )
    other = hiczarr.predict(query("far.zarr", folder), reference=f"{atlas}@default")
    assert "fewer cis contacts a cell" in other.difference
    assert "fewer contacts within one bin (0% against" in other.difference


def test_a_model_of_a_newer_version_is_refused(cli, study, query, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(ClassifyParameters, "algorithm", 99)
        hiczarr.classify(study, label="label", folds=2)
    assert "newer hiczarr" in cli("predict", query(), "--reference", study, fails=True).err


def test_predicting_needs_neither_scikit_learn_nor_keras(atlas, query):
    program = f"""
import sys, hiczarr
for tag in {list(MODELS)}:
    hiczarr.predict({str(query())!r}, reference={str(atlas)!r} + "@" + tag)
assert not sys.modules.keys() & {{"sklearn", "keras", "jax"}}
"""
    subprocess.run([sys.executable, "-c", program], check=True)
