"""`report` on stores at every stage, through the command line and Python."""

import gzip
import json
import re
import shlex
import shutil
from base64 import b64decode
from html import unescape
from pathlib import Path
from xml.etree import ElementTree

import cooler
import numpy as np
import pandas as pd
import pytest

import hiczarr
from hiczarr.dataset.cells import Cells
from hiczarr.errors import InputError
from hiczarr.steps.impute.result import Imputation
from hiczarr.store.store import Store

SYNC = {"dask_scheduler": "sync"}
QUICK = {"no_markers": True, **SYNC}


@pytest.fixture(scope="module")
def analysed(simulated, tmp_path_factory):
    """Made from Python, so that its commands have to be worked out. Six cells have no label."""
    folder = tmp_path_factory.mktemp("analysed")
    table = pd.read_csv(simulated / "cells.tsv", sep="\t")
    table.loc[:5, "label"] = None
    table.to_csv(folder / "my cells.tsv", sep="\t", index=False)
    path = folder / "the study.zarr"
    hiczarr.ingest(path, [simulated / "contacts"], genome=str(simulated / "chrom.sizes"))
    hiczarr.cells(path, cells=folder / "my cells.tsv")
    hiczarr.qc(path, min_contacts=int(np.sort(Cells.of(Store.open(path)).contacts)[3]))
    model = hiczarr.classify(path, label="label", model="stack", folds=3, inner_folds=3, **SYNC)
    hiczarr.tag(path, "v1", model.run.id)
    hiczarr.cluster(path, embedding=model.run.recipe.inputs["projection"][0], label="label", **SYNC)
    return path


@pytest.fixture(scope="module")
def whole(analysed):
    return hiczarr.report(analysed, **SYNC)


def said(report, warning=None):
    return " ".join(f.text for f in report.findings if warning in (None, f.warning))


def commands(report):
    return unescape(
        re.search(r'<pre class="passage">(.*?)</pre>', report.html, re.S)[1]
    ).splitlines()


def packed(report):
    """The page's cells and columns, and then each of its maps."""
    found = re.findall(r'<script type="application/gzip"[^>]*>(.*?)</script>', report.html)
    return [json.loads(gzip.decompress(b64decode(text))) for text in found]


def everything(report):
    """All that the file holds, unpacked."""
    pictures = re.findall(r'base64,(.*?)"', report.html)
    drawn = [t for p in pictures for t in ElementTree.fromstring(b64decode(p)).itertext()]
    data = re.sub(r'"(levels|values)": "[^"]*"', "", json.dumps(packed(report)))
    text = re.sub(r'base64,.*?"|<script.*?</script>|<style.*?</style>', "", report.html, flags=re.S)
    return " ".join([unescape(text), data, *drawn])


def titles(report):
    return [column["title"] for column in packed(report)[0]["columns"]]


def test_an_ingested_store_gets_a_page_and_stays_as_it_was(cli, study, tmp_path):
    before = sorted(study.rglob("*"))
    out = cli("report", study, "--out", tmp_path / "r.html", "--json").json
    assert sorted(study.rglob("*")) == before
    html = (tmp_path / "r.html").read_text("utf-8")
    expected = {"depth", "barcode-ranks", "distance-decay", "embedding", "cell-maps", "mean-maps"}
    assert set(re.findall(r'id="figure-(.*?)"', html)) == set(out["figures"]) >= expected
    for source in re.findall(r'src="data:image/svg\+xml;base64,(.*?)"', html):
        assert ElementTree.fromstring(b64decode(source)).tag.endswith("svg")
    assert not re.search(r'(src|href)="(?!data:|#)', html)
    assert "No model or clustering has been made yet" in out["findings"][-1]["text"]
    assert "hiczarr ingest" in html


def test_nothing_is_replaced_unasked(cli, whole, analysed, tmp_path):
    out = tmp_path / "r.html"
    out.write_text("mine")
    assert "--overwrite" in cli("report", analysed, "--out", out, fails=True).err
    with pytest.raises(InputError, match="exists"):
        whole.save(out)
    (tmp_path / "roc.png").write_text("mine")
    with pytest.raises(InputError, match="exists"):
        whole.figures.save(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine", "mine"]
    assert whole.save(out, overwrite=True).read_text("utf-8") == whole.html


@pytest.mark.parametrize("option", ["--label", "--model", "--embedding", "--cell", "--chromosome"])
def test_a_wrong_name_is_refused_and_nothing_is_written(cli, analysed, tmp_path, option):
    failed = cli("report", analysed, "--out", tmp_path / "r.html", option, "nope", fails=True)
    assert "'nope'" in failed.err
    assert not list(tmp_path.iterdir())


def test_the_findings_agree_with_the_results(whole, analysed):
    result = hiczarr.classify(analysed, label="label", model="stack", folds=3, inner_folds=3)
    frame = hiczarr.cells(analysed).merge(result.predictions, on="cell")
    scored = frame[frame.passed_qc & frame.label.notna()]
    stated = re.search(r"for ([\d.]+)% of (\d+) held-out cells", said(whole))
    named = (scored.predicted == scored.label).mean()
    assert float(stated[1]) == pytest.approx(100 * named, abs=0.06)
    assert int(stated[2]) == len(scored)
    assert "fails 3 cells (5%)" in said(whole)
    assert f"Of {60 - len(scored)} unlabelled or failed cells" in said(whole)
    shares = pd.crosstab(scored.label, scored.best, normalize="index")
    shown = whole.figures["confusion"].axes[0].collections[0].get_array()
    assert np.allclose(shown, shares.to_numpy()[shares > 0])
    assert {"roc", "calibration", "cluster-agreement", "influences"} <= whole.figures.keys()
    assert "marker contacts" in said(whole)


def test_the_map_has_every_cell_and_the_columns_that_were_used(whole, analysed):
    (data, drawn), frame = packed(whole), hiczarr.cells(analysed)
    assert data["names"] == list(frame.cell)
    scores = hiczarr.embed(analysed, method="kpca").scores
    components = [axis["levels"] for axis in drawn["axes"] if axis["view"] == "component"]
    for values, levels in zip(scores.T[:10], components, strict=True):
        assert np.corrcoef(values, np.frombuffer(b64decode(levels), "<u2"))[0, 1] > 0.999999
    columns = {column["title"]: column for column in data["columns"]}
    assert columns.keys() >= {"label", "cluster", "predicted (stack model tagged v1)", "contacts"}
    assert "batch" not in columns
    levels = np.frombuffer(b64decode(columns["label"]["levels"]), "<u2")
    names = [columns["label"]["groups"][level]["name"] for level in levels]
    assert names == list(frame.label.fillna("no value"))


def test_maps_show_what_cooler_and_the_store_hold(analysed):
    store = Store.open(analysed)
    cells, batch = Cells.of(store), store.runs("ingest")[0]
    files = [analysed / batch.path / name for name in cells.batches[0].cells.files]
    raw = np.array([cooler.Cooler(str(f)).matrix(balance=False).fetch("chr2") for f in files])
    figures = hiczarr.report(analysed, cell=cells.names[7], chromosome="2", **QUICK).figures
    shown = [axes.images[0].get_array() for axes in figures["cell-maps"].axes if axes.images]
    assert (shown[0] == raw[7]).all()
    assert (shown[2] == Imputation.of(store, store.runs("impute")).binarized("chr2", 7)).all()

    panel = figures["mean-maps"].axes[0]
    rows = cells.passed & (np.array(cells.column("label")) == panel.get_title())
    weights = np.minimum(1, np.median(cells.cis[cells.passed]) / cells.cis)
    mean = np.tensordot(weights[rows], raw[rows], 1)
    assert np.allclose(panel.images[0].get_array(), 1e6 * mean / (mean.sum() - mean.trace()))


def run_commands(cli, report, paths):
    for line in commands(report):
        words = shlex.split(line)[1:]
        for placeholder, path in paths.items():
            words = [re.sub(rf"^{placeholder}\b", str(path), word) for word in words]
        cli(*words)


def assert_same_runs(first, again):
    first, again = Store.open(first), Store.open(again)
    assert [(r.step, r.id) for r in again.runs()] == [(r.step, r.id) for r in first.runs()]
    assert again.tags == first.tags


def test_the_commands_make_the_same_runs(cli, whole, analysed, simulated, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(analysed.parent / "my cells.tsv", tmp_path)
    run_commands(
        cli, whole, {"INPUT": simulated / "contacts", "SIZES_FILE": simulated / "chrom.sizes"}
    )
    assert_same_runs(analysed, analysed.name)


@pytest.mark.slow
def test_the_commands_cover_frames_files_subsets_and_settings(
    cli, analysed, simulated, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    frame = pd.read_csv(simulated / "cells.tsv", sep="\t")
    frame["subtype"] = frame.label + "-" + frame.batch
    frame.to_csv("saved.tsv", sep="\t", index=False)
    sizes = pd.read_csv(simulated / "chrom.sizes", sep="\t", header=None)
    bins = [
        (name, start, start + 10**6)
        for name, n in sizes.to_numpy()
        for start in range(0, n - 10**6, 10**6)
    ]
    pd.DataFrame(bins).assign(value=np.sin(np.arange(len(bins)))).to_csv(
        "track.bedgraph", sep="\t", header=False, index=False
    )
    pd.DataFrame(bins[:2]).to_csv("bad.bed", sep="\t", header=False, index=False)
    path, genome = tmp_path / "first" / "study.zarr", simulated / "chrom.sizes"
    path.parent.mkdir()
    hiczarr.ingest(
        path, simulated / "contacts", genome=genome, cells=frame, blacklist="bad.bed", **SYNC
    )
    hiczarr.qc(path, exclude=list(frame.cell[:3]), reason="doublets")
    hiczarr.qc(path, include=list(frame.cell[:1]))
    model = {"label": "label", "sublabel": "subtype", "folds": 2, "inner_folds": 2, "max_cells": 40}
    hiczarr.classify(path, **model, **SYNC)
    hiczarr.predict(path, reference=f"{analysed}@v1", **SYNC)
    hiczarr.score(path, kind="compartments", track="track.bedgraph", **SYNC)
    hiczarr.score(path, kind="cycle", **SYNC)
    hiczarr.cluster(path, clusters=2, column="coarse", **SYNC)
    hiczarr.cluster(path, where="coarse=1", clusters=2, **SYNC)

    report = hiczarr.report(path, **QUICK)
    assert "Cluster 1 was divided again, into 1.1" in said(report)
    assert "also got a subtype" in said(report)
    assert {"subtype-confusion", "compartments"} <= report.figures.keys()
    paths = {"INPUT": simulated / "contacts", "SIZES_FILE": genome, "TABLE": "saved.tsv"}
    paths |= {"TRACK_FILE": "track.bedgraph", "BLACKLIST_FILE": "bad.bed", "REFERENCE": analysed}
    run_commands(cli, report, paths)
    assert_same_runs(path, path.name)


def test_outdated_results_say_so_first(analysed, tmp_path):
    study = shutil.copytree(analysed, tmp_path / "study.zarr")
    more = hiczarr.simulate(tmp_path / "more", cells=6, contacts=3000, seed=5)
    hiczarr.ingest(study, [more.contacts], cells=more.cells, **SYNC)
    report = hiczarr.report(study, **QUICK)
    assert "classify stack is outdated: 6 cells were added" in said(report, warning=True)
    warnings = [finding.warning for finding in report.findings]
    assert warnings == sorted(warnings, reverse=True)
    assert report.html.count('class="badge"') == 3
    data, drawn = packed(report)
    levels = np.frombuffer(b64decode(drawn["axes"][0]["levels"]), "<u2")
    assert (len(data["names"]), np.count_nonzero(levels)) == (66, 60)


def test_a_model_alone_and_the_cells_that_it_labels(analysed, tmp_path):
    hiczarr.copy(f"{analysed}@v1", tmp_path / "model.zip", with_cells=True)
    report = hiczarr.report(tmp_path / "model.zip", **SYNC)
    assert list(report.figures) == ["confusion", "roc", "calibration"]
    assert "a model without its cells" in said(report)
    assert str(analysed.parent) not in report.html
    saved = report.figures.save(tmp_path / "figures")
    assert {path.suffix: path.read_bytes()[1:4] for path in saved} == {
        ".svg": b"?xm",
        ".png": b"PNG",
    }

    new = hiczarr.simulate(tmp_path / "new", cells=12, contacts=6000, seed=6)
    hiczarr.ingest(tmp_path / "new.zarr", [new.contacts], genome=str(new.genome), **SYNC)
    result = hiczarr.predict(tmp_path / "new.zarr", reference=tmp_path / "model.zip", **SYNC)
    report = hiczarr.report(tmp_path / "new.zarr", **QUICK)
    assert f"Of 12 cells, {sum(result.predictions.predicted != 'unknown')} got a type" in said(
        report
    )
    assert titles(report)[0] == "predicted (reference model.zip)"


@pytest.mark.slow
def test_a_comparison_is_shown_and_its_runs_displace_no_other(analysed, tmp_path):
    study = shutil.copytree(analysed, tmp_path / "study.zarr")
    hiczarr.compare(study, label="label", methods=["ridge", "decay"], folds=3, **SYNC)
    report = hiczarr.report(study, **QUICK)
    names = report.figures["comparison"].axes[0].get_yticklabels()
    assert [name.get_text() for name in names] == ["ridge", "decay"]
    assert "The stack model" in said(report)
    assert "The one classifier compared, ridge, has accuracy" in said(report)
    assert commands(report)[-1].endswith("--label label --methods ridge,decay --folds 3")


def test_the_clusters_shown_are_those_last_asked_for(study):
    hiczarr.compare(study, label="label", methods="leiden,decay", folds=2, **SYNC)
    first = hiczarr.cluster(study, **SYNC)
    assert hiczarr.open(study).clustering().run.id == first.run.id
    hiczarr.cluster(study, clusters=7, **SYNC)
    hiczarr.cluster(study, **SYNC)
    count = hiczarr.cells(study).cluster.nunique()
    assert f"fall into {count} clusters" in said(hiczarr.report(study, **QUICK))


def test_commands_name_a_moved_store_alike(cli, study):
    moved = study.rename(study.with_name("moved.zarr"))
    cli("qc", moved, "--min-contacts", 10)
    cli("qc", "--min-contacts", 20, moved)
    cli("cluster", "--clusters", 2, moved)
    lines = commands(hiczarr.report(moved, **QUICK))
    assert all("moved.zarr" in shlex.split(line) for line in lines)


def test_sparse_mean_maps_are_coarsened(tmp_path):
    made = hiczarr.simulate(tmp_path / "cells", cells=4, types=2, contacts=400)
    path = tmp_path / "study.zarr"
    hiczarr.ingest(path, [made.contacts], genome=str(made.genome), no_qc=True, **SYNC)
    shown = hiczarr.report(path, **QUICK).figures["mean-maps"].axes[0].images[0].get_array()
    hiczarr.export(path, to="pseudobulk", out=tmp_path / "all.cool", resolution="2Mb", **SYNC)
    summed = cooler.Cooler(str(tmp_path / "all.cool")).matrix(balance=False).fetch("chr1")
    assert np.array_equal(shown > 0, summed > 0)


def test_labels_stay_text_in_the_page_and_in_its_commands(cli, study, tmp_path):
    column = "it's $(type) <i>"
    frame = hiczarr.cells(study)
    marked = {name: f"<script>{name}$^$\x1b[2J" for name in frame.label.unique()}
    table = tmp_path / "a b; c.tsv"
    frame[["cell"]].assign(**{column: frame.label.map(marked)}).to_csv(table, sep="\t", index=False)
    cli("cells", study, "--cells", table)
    report = hiczarr.report(study, label=column, **SYNC)
    assert shlex.split(commands(report)[-1]) == [
        "hiczarr",
        "cells",
        study.name,
        "--cells",
        str(table),
    ]
    assert report.html.count("<script") == 3
    assert "<i>" not in report.html
    assert "\x1b" not in report.html


def test_a_store_on_a_website(website, analysed, whole, tmp_path):
    shutil.copytree(analysed, tmp_path / "study.zarr")
    report = hiczarr.report(f"{website.url}/study.zarr", **SYNC)
    assert report.findings == whole.findings


def test_a_lone_cell_that_fails(simulated, tmp_path):
    (tmp_path / "lone.tsv").write_text("chr1\t0\tchr1\t0\t3\nchr1\t0\tchr2\t0\t1\n")
    genome = str(simulated / "chrom.sizes")
    hiczarr.ingest(tmp_path / "s.zarr", [tmp_path / "lone.tsv"], genome=genome, **SYNC)
    report = hiczarr.report(tmp_path / "s.zarr", **SYNC)
    assert "fails 1 cell (100%)" in said(report, warning=True)
    assert 'id="figure-cell-maps"' in report.html


def test_every_finding_tile_and_column_names_its_model(analysed, tmp_path):
    study = shutil.copytree(analysed, tmp_path / "study.zarr")
    shutil.copytree(analysed, tmp_path / "other.zarr")
    hiczarr.predict(study, reference=tmp_path / "other.zarr", min_probability=1, **SYNC)
    model = hiczarr.classify(study, label="label", folds=2, min_probability=1 - 1e-6, **SYNC)
    report = hiczarr.report(study, **QUICK)
    names = {"predictions": "reference other.zarr"}
    names |= dict.fromkeys(["classification", "unlabelled"], "multiview model")
    about = [finding for finding in report.findings if finding.section in names]
    assert {finding.section for finding in about} == set(names)
    assert all(names[finding.section] in finding.text for finding in about)
    tiles = re.findall(r"<dt>(.*?)</dt>", report.html)
    assert all(
        re.search("model|reference", tile) for tile in tiles if re.search("type|named", tile)
    )
    assert {
        f"{column} ({name})" for name in names.values() for column in ("predicted", "reason")
    } <= {*titles(report)}

    frame = hiczarr.cells(study).merge(model.predictions, on="cell")
    scored = frame[frame.passed_qc & frame.label.notna()]
    named = (scored.predicted == scored.label).mean()
    assert named < (scored.best == scored.label).mean()
    stated = re.search(r"names the right one of \d types for ([\d.]+)%", said(report))
    assert float(stated[1]) == pytest.approx(100 * named, abs=0.06)


def test_a_page_has_other_columns_only_by_name_and_never_a_dropped_one(cli, study):
    frame = hiczarr.cells(study)[["cell"]]
    frame["patient"] = ["Ms Rahimi", "Mr Okafor"] * 30
    frame["illness"] = ["gout", "gout", "mumps"] * 20
    frame["postcode"] = ["ZE2 9XX", "KW15 1YY", "HS1 2ZZ"] * 20
    hiczarr.cells(study, cells=frame)
    cli("classify", study, "--label", "label", "--folds-from=patient")
    cli("cluster", study, "--where", "illness=gout", "--clusters", 2)
    shown = everything(hiczarr.report(study, **QUICK))
    assert "Ms Rahimi" in shown
    assert not re.search("postcode|ZE2 9XX|mumps", shown)

    cli("cells", study, "--drop", "patient", "--drop=illness")
    report = hiczarr.report(study, include="postcode", **QUICK)
    assert "names the right one" in said(report)
    assert "ZE2 9XX" in everything(report)
    assert not re.search("patient|Rahimi|Okafor|illness|gout|mumps", everything(report))


def test_a_model_of_a_dropped_column_is_left_out(analysed, tmp_path):
    study = shutil.copytree(analysed, tmp_path / "study.zarr")
    types = set(hiczarr.cells(study).label.dropna())
    hiczarr.cells(study, drop=["label"])
    report = hiczarr.report(study, **QUICK)
    assert "`hiczarr classify` is left out" in said(report)
    assert not re.search("|".join(map(re.escape, types)) + "|'label'", everything(report))


def test_a_subset_has_a_page_of_its_own_cells(analysed):
    frame = hiczarr.cells(analysed)
    batch = frame.batch.iloc[-1]
    report = hiczarr.report(analysed, where=f"batch={batch}", **QUICK)
    inside, shown = frame.batch == batch, everything(report)
    assert packed(report)[0]["names"] == list(frame.cell[inside])
    assert f"{inside.sum()} cells with batch={batch}" in shown
    assert not any(name in shown for name in frame.cell[~inside])
    assert f"Of {inside.sum()} cells, " in said(report)


def test_a_store_of_the_first_format_gets_a_whole_page():
    report = hiczarr.report(Path(__file__).parents[2] / "archives" / "format-1.zip", **QUICK)
    assert {"embedding", "confusion", "cluster-sizes", "mean-maps"} <= report.figures.keys()
    assert "names the right one" in said(report)


def test_scores_top_genes_and_phases_are_those_that_the_verbs_give(study, simulated, tmp_path):
    sizes = pd.read_csv(simulated / "chrom.sizes", sep="\t", header=None).to_numpy()
    genes = [
        (name, start + 1000, start + length, f"{name}_{start // 10**6}_{kind}")
        for name, size in sizes
        for start in range(0, size - 10**6, 10**6)
        for kind, length in (("short", 5000), ("long", 90_000))
    ]
    pd.DataFrame(genes).to_csv(tmp_path / "genes.bed", sep="\t", header=False, index=False)
    track = (
        pd.DataFrame(genes[::2]).iloc[:, :3].assign(value=np.sin(np.arange(len(genes) // 2) / 3))
    )
    track.to_csv(tmp_path / "track.bedgraph", sep="\t", header=False, index=False)
    files = {"genes": tmp_path / "genes.bed", "track": tmp_path / "track.bedgraph"}
    scores = hiczarr.score(study, kind="compartments", **files, **SYNC)
    cycle = hiczarr.score(study, kind="cycle", **SYNC)
    hiczarr.export(study, to="markers", by="label", out=tmp_path / "markers", **SYNC)
    report, labels = hiczarr.report(study, **SYNC), hiczarr.cells(study).label

    on_first = (scores.features.chrom == "chr1").to_numpy()
    means = pd.DataFrame(scores.observed()[:, on_first]).groupby(labels.to_numpy()).mean()
    shown = report.figures["compartments"].axes[0].images[0].get_array()
    assert np.allclose(shown.filled(np.nan), means, atol=1e-5, equal_nan=True)

    exported = pd.read_csv(tmp_path / "markers" / "genes.tsv", sep="\t").query("effect > 0")
    named = [name.get_text() for name in report.figures["top-genes"].axes[0].get_xticklabels()]
    firsts = exported[exported.gene.str.endswith("long")].groupby("group").gene.first()
    assert set(firsts) <= set(named) <= set(exported.gene)
    assert not any(name.endswith("short") for name in named)

    bars = report.figures["phases"].axes[0].patches
    assert [bar.get_width() for bar in bars] == list(cycle.counts.values())
    assert {"phase", "near_share", "cycle_order"} <= set(titles(report))


def test_the_commands_of_a_merged_store_merge_it_again(cli, study, tmp_path, monkeypatch):
    batch, parts = hiczarr.cells(study).batch.iloc[0], [tmp_path / "a.zarr", tmp_path / "b.zarr"]
    for part, relation in zip(parts, ("=", "!="), strict=True):
        hiczarr.copy(study, part, where=f"batch{relation}{batch}")
    hiczarr.ingest(tmp_path / "merged.zarr", parts, **SYNC)
    lines = commands(hiczarr.report(tmp_path / "merged.zarr", **QUICK))
    (tmp_path / "again").mkdir()
    monkeypatch.chdir(tmp_path / "again")
    for line in lines:
        cli(*shlex.split(line.replace("STORES", shlex.join(map(str, parts))))[1:])
    assert_same_runs(tmp_path / "merged.zarr", "merged.zarr")


def test_a_bulk_reference_and_its_predictions(cli, study, simulated, tmp_path, monkeypatch):
    bulk, lines = tmp_path / "bulk", tmp_path / "lines.zarr"
    hiczarr.export(study, to="pseudobulk", by="label", out=bulk, **SYNC)
    (bulk / "index.tsv").unlink()
    made = hiczarr.reference(lines, bulk, genome=simulated / "chrom.sizes", **SYNC)
    report = hiczarr.report(lines, **SYNC)
    assert "The bulk model has the types type1, type2 and type3, from 3 maps" in said(report)
    shown = report.figures["reference-similarity"].axes[0].collections[0].get_array()
    assert np.allclose(shown, made.similarity.to_numpy().ravel())

    result = hiczarr.predict(study, reference=lines, **SYNC)
    predicted = hiczarr.report(study, **QUICK)
    typed = sum(result.predictions.predicted != "unknown")
    assert f"Of 60 cells, {typed} got a type from the reference lines.zarr" in said(predicted)
    assert {"reference-map", "bulk-types-similarity"} <= predicted.figures.keys()

    (tmp_path / "again").mkdir()
    monkeypatch.chdir(tmp_path / "again")
    run_commands(cli, report, {"INPUT": bulk, "SIZES_FILE": simulated / "chrom.sizes"})
    assert_same_runs(lines, lines.name)


def test_a_type_has_one_colour_whether_it_is_a_label_or_a_prediction(analysed, study):
    frame = hiczarr.cells(study)[["cell", "label"]]
    hiczarr.cells(study, cells=frame.replace({"label": {"type1": "zebra"}}))
    hiczarr.predict(study, reference=f"{analysed}@v1", **SYNC)
    label, predicted = packed(hiczarr.report(study, **QUICK))[0]["columns"][:2]
    known, given = ({g["name"]: g["colour"] for g in c["groups"]} for c in (label, predicted))
    assert given["type2"] == known["type2"]
    assert given["type1"] not in known.values()
