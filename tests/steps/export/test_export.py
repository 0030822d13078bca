import json
import shutil

import anndata
import cooler
import numpy as np
import pandas as pd
import pytest

import hiczarr
from hiczarr.formats.pseudobulk import Pseudobulk, as_matrix
from hiczarr.steps.simulate import GENOME
from tests.processes import Command


def stored(store, name):
    (path,) = store.glob(f"cools/**/{name}.cool")
    return str(path)


def pixels(uri):
    return cooler.Cooler(str(uri)).pixels()[:].to_numpy()


def merged(store, names, path):
    cooler.merge_coolers(str(path), [stored(store, name) for name in names], mergebuf=10**6)
    return path


@pytest.fixture(scope="module")
def analysed(ingested, tmp_path_factory):
    store = shutil.copytree(ingested, tmp_path_factory.mktemp("analysed") / "study.zarr")
    awkward = hiczarr.cells(store)[["cell"]].assign(**{"a/b": "007", "best": "mine", "no": None})
    hiczarr.cells(store, cells=awkward)
    embedding = hiczarr.embed(store, method="kpca")
    return store, embedding, hiczarr.classify(store, label="label", model="ridge")


def test_pseudobulks_equal_cooler_merge(cli, study, tmp_path):
    table = hiczarr.cells(study)[["cell"]].head(9).assign(kind=["../L2/3", "B", "b"] * 3)
    hiczarr.cells(study, cells=table, keep_spellings=True)
    cli("export", study, "--to", "pseudobulk", "--by", "kind", "--out", tmp_path / "bulk")
    index = pd.read_csv(tmp_path / "bulk" / "index.tsv", sep="\t", index_col="group")
    assert index["file"].str.lower().is_unique
    for kind, own in table.groupby("kind"):
        expected = pixels(merged(study, own["cell"], tmp_path / "expected.cool"))
        np.testing.assert_array_equal(pixels(tmp_path / "bulk" / index["file"][kind]), expected)


def test_an_mcool_holds_coarser_levels(ingested, tmp_path):
    names = hiczarr.cells(ingested)["cell"][:3].tolist()
    hiczarr.export(ingested, to="pseudobulk", cell=names, out=tmp_path / "all.mcool")
    fine = merged(ingested, names, tmp_path / "fine.cool")
    cooler.coarsen_cooler(str(fine), str(tmp_path / "coarse.cool"), 2, 10**6)
    for size, expected in ((1_000_000, fine), (2_000_000, tmp_path / "coarse.cool")):
        level = f"{tmp_path}/all.mcool::/resolutions/{size}"
        np.testing.assert_array_equal(pixels(level), pixels(expected))


def test_a_sum_too_large_to_hold_is_the_same(tmp_path):
    rng, bins = np.random.default_rng(0), GENOME.offsets(10**6)[-1]
    ends = np.sort(rng.integers(bins, size=(8, 2, 5000)), axis=1)
    parts = [as_matrix(bins, *pair, np.ones(5000, int)) for pair in ends]
    found = []
    for held in (10**6, 9000):
        with Pseudobulk.summed(parts, GENOME, 10**6, tmp_path, held) as bulk:
            bulk.write(tmp_path / f"{held}.cool")
            with bulk.coarsened(3 * 10**6) as coarse:
                matrices = (
                    bulk.cis(slice(100, 170), 9).toarray(),
                    coarse.cis(slice(0, 30)).toarray(),
                )
        written = cooler.Cooler(str(tmp_path / f"{held}.cool"))
        found.append((*matrices, written.pixels()[:], written.bins()["weight"][:]))
    for whole, spilled in zip(*found, strict=True):
        np.testing.assert_allclose(spilled, whole, rtol=1e-9)
    assert found[0][2]["count"].sum() == 40_000
    assert len(list(tmp_path.iterdir())) == 2


def test_an_scool_holds_every_cell(cli, simulated, study, tmp_path):
    names = hiczarr.cells(study)["cell"].tolist()
    hiczarr.ingest(study, simulated / "contacts" / f"{names[5]}.pairs.gz", name="lib/AAC")
    path = tmp_path / "all.scool"
    cli("export", study, "--to", "scool", "--out", path)
    listed = cooler.fileops.list_scool_cells(str(path))
    assert sorted(listed) == [f"/cells/{name}" for name in ["lib%2FAAC", *names]]
    expected = cooler.Cooler(stored(study, names[5])).matrix(balance=False).fetch("chr2")
    for name in (names[5], "lib%2FAAC"):
        cell = cooler.Cooler(f"{path}::/cells/{name}")
        np.testing.assert_array_equal(cell.matrix(balance=False).fetch("chr2"), expected)
        assert (cell.info["nnz"], cell.info["sum"]) == (
            len(cell.pixels()[:]),
            cell.pixels()[:]["count"].sum(),
        )
    cli(
        "export",
        study,
        "--to",
        "scool",
        "--resolution",
        "3Mb",
        "--cell",
        names[5],
        "--out",
        path,
        "--overwrite",
    )
    cooler.coarsen_cooler(stored(study, names[5]), str(tmp_path / "coarse.cool"), 3, 10**6)
    np.testing.assert_array_equal(
        pixels(f"{path}::/cells/{names[5]}"), pixels(tmp_path / "coarse.cool")
    )


@pytest.mark.parametrize("method", ["schicluster", "bandnorm"])
def test_imputed_cells_are_the_stored_matrices_made_symmetric(study, tmp_path, method):
    imputation = hiczarr.impute(study, method=method, max_distance="20Mb")
    names = imputation.names[7:9]
    for name, path in zip(
        names, hiczarr.export(study, to="cool", cell=names, out=tmp_path / "o").files, strict=True
    ):
        matrix = imputation.matrix("chr3", name)
        found = cooler.Cooler(str(path)).matrix(balance=False).fetch("chr3")
        np.testing.assert_allclose(found, (matrix + matrix.T) / 2, rtol=1e-6)


def test_the_raw_counts_behind_a_baseline_are_not_taken_for_imputed_cells(study, tmp_path):
    hiczarr.embed(study, method="raw-pca")
    made = hiczarr.export(study, to="cool", cell="s1_cell0000", out=tmp_path / "x.cool")
    assert made.contents == "1 cell imputed by schicluster"


def test_h5ad_holds_cells_predictions_embeddings_and_provenance(cli, analysed, tmp_path):
    store, embedding, classification = analysed
    out = tmp_path / "study.h5ad"
    cli("export", store, "--to", "h5ad", "--embedding", "kpca", "--out", out)
    data, cells = anndata.read_h5ad(out), hiczarr.cells(store)
    assert data.obs_names.tolist() == cells["cell"].tolist()
    for column in ("label", "fold", "contacts", "passed_qc"):
        assert data.obs[column].tolist() == cells[column].tolist()
    assert data.obs["best"].tolist() == classification.predictions["best"].tolist()
    assert (data.obs["a_b"].iloc[0], data.obs["best_table"].iloc[0]) == ("007", "mine")
    np.testing.assert_array_equal(data.obsm["X_kpca"], embedding.scores)
    np.testing.assert_array_equal(data.X, embedding.scores)
    log = data.uns["hiczarr"]["log"]
    assert classification.run.id in {record["entry"]["id"] for record in json.loads(log)}
    assert str(tmp_path.parent) not in log


def test_h5ad_of_a_read_only_store_is_embedded_in_passing(cli, ingested, tmp_path):
    cli("copy", ingested, tmp_path / "study.zip")
    cli("export", tmp_path / "study.zip", "--to", "h5ad", "--out", tmp_path / "study.h5ad")
    data = anndata.read_h5ad(tmp_path / "study.h5ad")
    distances = np.linalg.norm(data.X[:, None] - data.X, axis=2)
    labels = data.obs["label"].to_numpy()
    assert (labels[distances.argsort()[:, 1]] == labels).mean() > 0.9


def test_outdated_predictions_are_named_and_new_cells_left_blank(cli, analysed, tmp_path):
    store = shutil.copytree(analysed[0], tmp_path / "study.zarr")
    hiczarr.ingest(store, hiczarr.simulate(tmp_path / "more", cells=2, seed=9).contacts)
    shown = cli("export", store, "--to", "h5ad", "--out", tmp_path / "study.h5ad")
    assert "outdated: 2 cells were added" in shown.err
    data = anndata.read_h5ad(tmp_path / "study.h5ad")
    assert data.obs["predicted"].isna().tolist() == [False] * 60 + [True] * 2
    assert np.isfinite(data.X).all()


def test_cells_without_labels_are_grouped_by_prediction_or_else_by_cluster(analysed, study):
    def groups(name):
        hiczarr.export(study, to="pseudobulk", out=study.parent / name)
        return pd.read_csv(study.parent / name / "index.tsv", sep="\t", dtype=str).group.tolist()

    hiczarr.cells(study, drop=["label"])
    with pytest.raises(hiczarr.HiczarrError, match="the cell table has 'batch' and 'fold'"):
        groups("none")
    hiczarr.cluster(study, clusters=11)
    hiczarr.export(study, to="h5ad", out=study.parent / "x.h5ad")
    categories = anndata.read_h5ad(study.parent / "x.h5ad").obs["cluster"].cat.categories
    assert groups("clusters") == list(categories) == [str(number) for number in range(1, 12)]
    predicted = hiczarr.predict(study, reference=analysed[0]).predictions.predicted
    assert set(groups("predicted")) == set(predicted)


def test_markers_as_bedpe_and_bed_by_predicted_type(cli, analysed, tmp_path):
    cli("export", analysed[0], "--to", "markers", "--by", "predicted", "--out", tmp_path)
    contacts = pd.read_csv(tmp_path / "markers.bedpe", sep="\t")
    regions = pd.read_csv(tmp_path / "markers.bed", sep="\t")
    assert list(contacts)[6:12] == ["name", "score", "strand1", "strand2", "log2_fold", "fdr"]
    assert set(contacts["name"]) >= {"type1", "type2", "type3"}
    lengths = {chromosome.name: chromosome.length for chromosome in GENOME.chromosomes}
    assert (regions["end"] <= regions["#chrom"].map(lengths)).all()
    assert regions["score"].between(13, 1000).all()


@pytest.mark.parametrize(
    ("to", "out", "present"),
    [
        ("h5ad", "x.h5ad", "x.h5ad"),
        ("scool", "x.scool", "x.scool"),
        ("pseudobulk", ".", "type3.cool"),
        ("markers", ".", "markers.bed"),
        ("cool", ".", "s1_cell0059.cool"),
    ],
)
def test_nothing_is_overwritten_unasked(cli, analysed, tmp_path, to, out, present):
    (tmp_path / present).write_text("mine")
    command = ("export", analysed[0], "--to", to, "--out", tmp_path / out)
    assert "--overwrite" in cli(*command, fails=True).err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
    cli(*command, "--overwrite")
    assert (tmp_path / present).read_bytes() != b"mine"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--to", "loom"), "not one of h5ad"),
        (("--to", "scool", "--by", "label"), "--by applies to pseudobulk, markers and tracks"),
        (("--to", "pseudobulk", "--by", "typo"), "no column 'typo'"),
        (("--to", "pseudobulk", "--by", "predicted"), "needs predictions"),
        (("--to", "pseudobulk", "--resolution", "500kb"), "500kb"),
        (("--to", "h5ad", "--embedding", "typo"), "no run or tag named 'typo'"),
        (("--to", "cool", "--cell", "nobody"), "no cell 'nobody'"),
    ],
)
def test_mistakes_write_nothing(cli, ingested, tmp_path, arguments, message):
    assert message in cli("export", ingested, *arguments, "--out", tmp_path / "o", fails=True).err
    assert not list(tmp_path.iterdir())


def test_x_is_the_embedding_that_was_clustered_and_never_an_import(study, tmp_path):
    def exported(**options):
        hiczarr.export(study, to="h5ad", out=tmp_path / "x.h5ad", **options)
        return anndata.read_h5ad(tmp_path / "x.h5ad")

    theirs = hiczarr.cells(study)[["cell"]].assign(u=np.arange(60.0), v=np.arange(60.0) % 7)
    theirs.to_csv(tmp_path / "umap.csv", index=False)
    hiczarr.embed(study, scores=tmp_path / "umap.csv")
    data = exported()
    np.testing.assert_array_equal(data.X, hiczarr.open(study).embedding("multiview").scores)
    assert data.obsm["X_imported"].shape == (60, 2)

    clustering = hiczarr.cluster(study, batch="batch", clusters=3)
    data = exported()
    np.testing.assert_array_equal(data.X, clustering.corrected_scores)
    np.testing.assert_array_equal(data.obsm["X_umap"], clustering.layout)
    assert np.abs(data.X - data.obsm["X_multiview"][:, : data.n_vars]).max() > 0
    assert exported(embedding="imported").shape == (60, 2)
    some = exported(where="label=type2")
    np.testing.assert_array_equal(some.obsm["X_umap"], data[some.obs_names].obsm["X_umap"])


def test_a_querys_cells_lie_beside_their_types(analysed, study, tmp_path):
    hiczarr.predict(study, reference=analysed[0])
    hiczarr.export(study, to="h5ad", out=tmp_path / "x.h5ad")
    data = anndata.read_h5ad(tmp_path / "x.h5ad")
    reference = data.uns["hiczarr"]["reference"]
    apart = np.linalg.norm(data.obsm["X_reference"][:, None] - reference["centres"], axis=2)
    assert reference["types"][apart.argmin(axis=1)].tolist() == data.obs["best"].tolist()


def test_nothing_of_a_dropped_column_is_exported(study, tmp_path):
    table = hiczarr.cells(study)
    private = table[["cell"]].assign(diagnosis="illness-" + table["label"])
    private.to_csv(tmp_path / "patients.csv", index=False)
    hiczarr.cells(study, cells=tmp_path / "patients.csv")
    hiczarr.classify(study, label="diagnosis", model="ridge", folds=2)
    hiczarr.cluster(study, label="diagnosis", clusters=3)
    hiczarr.cluster(study, where="diagnosis=illness-type1", clusters=2)
    hiczarr.cells(study, drop=["diagnosis"])
    hiczarr.export(study, to="h5ad", out=tmp_path / "a.h5ad")
    hiczarr.score(study, kind="compartments", out=tmp_path / "b.h5ad")
    for name in ("a.h5ad", "b.h5ad"):
        content = (tmp_path / name).read_bytes()
        assert b"s1_cell0059" in content
        assert [word for word in (b"diagnosis", b"illness", b"patients") if word in content] == []


@pytest.mark.parametrize(
    "command",
    [
        ("export", "--to", "h5ad", "--out", "x.h5ad"),
        ("export", "--to", "scool", "--out", "x.scool"),
        ("export", "--to", "pseudobulk", "--out", "x.mcool"),
    ],
)
@pytest.mark.slow
def test_a_full_disk_is_one_message(analysed, tmp_path, command):
    verb, *options, name = command
    (folder := tmp_path / "out").mkdir()
    (folder / name).write_text("earlier")
    line = verb, analysed[0], "--overwrite", *options, folder / name
    for limit in (3000, 40_000):
        finished = Command(tmp_path, line, largest_file=limit).wait()
        assert finished.code == 1, finished.output
        assert f"Cannot write {folder / name}: File too large" in finished.output
        assert "Traceback" not in finished.output
        assert [path.read_text() for path in folder.iterdir()] == ["earlier"]
