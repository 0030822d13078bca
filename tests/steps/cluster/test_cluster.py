import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score, silhouette_score

import hiczarr
from hiczarr.store.store import Store


def table_of(store):
    return hiczarr.cells(store).set_index("cell")


def import_scores(store, scores):
    frame = pd.DataFrame(scores, table_of(store).index[: len(scores)]).add_prefix("x")
    return hiczarr.embed(store, scores=frame).run.id


def test_the_default_finds_the_types_and_keeps_them_as_a_column(cli, study, tmp_path):
    found = cli("cluster", study, "--label", "label", "--out", tmp_path / "c.tsv", "--json").json
    written, table = pd.read_csv(tmp_path / "c.tsv", sep="\t", dtype=str), table_of(study)
    assert list(written.columns) == ["cell", "cluster"]
    assert written.cluster.tolist() == table.cluster[written.cell].tolist()
    assert found["sizes"] == table.cluster.value_counts().sort_index().tolist()
    ari = adjusted_rand_score(table.label, table.cluster)
    assert found["metrics"]["ari"]["value"] == pytest.approx(ari)
    assert ari > 0.9
    assert {2, 3, 4} <= {choice["clusters"] for choice in found["choices"]}
    sources = [influence["source"] for influence in found["influences"]]
    assert sources == ["depth", "cell cycle", "batch", "fold"]
    assert hiczarr.classify(study, label="cluster", folds=2).card.classes == ["1", "2", "3"]


def test_repeating_it_changes_nothing(cli, study):
    first = cli("cluster", study, "--label", "label")
    records = len(Store.open(study).records)
    assert cli("cluster", study, "--label", "label").out == first.out
    assert len(Store.open(study).records) == records
    assert "3 clusters" in first.out
    assert "ARI" in first.out


def test_the_label_has_no_part_in_the_clusters(study):
    assert hiczarr.cluster(study, label="fold").labels == hiczarr.cluster(study).labels


@pytest.mark.parametrize("embedding", ["pca", "kpca", "raw-pca", "decay", "hicrep-mds"])
def test_any_embedding_can_be_clustered(study, embedding):
    result = hiczarr.cluster(study, embedding=embedding, method="kmeans", clusters=3)
    (run,) = result.store.inputs(result.run, "embedding")
    assert run.recipe.parameters["method"] == embedding
    assert len(result.description.sizes) == 3


def test_depth_alone_makes_no_clusters(tmp_path):
    """Two depths, fifty times apart, of the same two types."""
    store, truth = tmp_path / "s.zarr", {}
    for seed, contacts in enumerate([1200, 60_000]):
        made = hiczarr.simulate(
            tmp_path / str(seed), cells=30, contacts=contacts, types=2, seed=seed, depth_spread=0
        )
        hiczarr.ingest(store, made.contacts, genome=made.genome, no_qc=True)
        truth |= made.truth
    result = hiczarr.cluster(store)
    clusters = result.clusters
    assert adjusted_rand_score(clusters.cell.map(truth), clusters.cluster) > 0.9
    assert result.influences[0].clusters < 0.1


def test_clusters_that_follow_depth_are_reported(study):
    depth = np.log(table_of(study).contacts.to_numpy())
    scores = np.column_stack([depth, np.random.default_rng(0).normal(0, 0.01, 60)])
    result = hiczarr.cluster(study, embedding=import_scores(study, scores), clusters=3)
    assert result.influences[0].components == pytest.approx([1, 0], abs=0.1)
    assert any("depth" in warning for warning in result.warnings)


def test_a_batch_is_reported_then_corrected_and_recorded(cli, study):
    table, rng = table_of(study), np.random.default_rng(0)
    types, plates = np.arange(60) % 2, np.arange(60) // 30
    hiczarr.cells(study, cells=pd.DataFrame({"cell": table.index, "plate": plates}))
    scores = rng.normal(size=(60, 6))
    scores[:, 0] += 20 * types
    scores[:, 1] += 8 * plates
    run = import_scores(study, scores)

    before = hiczarr.cluster(study, embedding=run)
    after = hiczarr.cluster(study, embedding=run, batch="plate", clusters=2)
    shares = [
        next(i for i in r.influences if i.source == "plate").components[1] for r in (before, after)
    ]
    assert len(before.description.sizes) == 4
    assert adjusted_rand_score(types, after.labels) == 1
    assert shares[0] > 0.9 > 0.7 > shares[1]
    assert after.run.recipe.parameters["batch"] == ["plate"]
    assert "plate" in after.run.recipe.uses.columns
    only_plates = import_scores(study, scores[:, 1:])
    assert "--batch" in cli("cluster", study, "--embedding", only_plates).err


def test_failed_cells_and_those_beyond_the_sample_join_their_nearest(study):
    hiczarr.qc(study, min_contacts=int(table_of(study).contacts.quantile(0.2)))
    result, table = hiczarr.cluster(study, sample=36, clusters=3), table_of(study)
    assert result.description.fitted == 36
    assert not table.passed_qc.all()
    assert adjusted_rand_score(table.label, table.cluster) > 0.9


def test_a_cell_without_scores_gets_no_cluster(study):
    run = import_scores(study, np.random.default_rng(0).normal(size=(50, 3)))
    result = hiczarr.cluster(study, embedding=run, clusters=2)
    assert result.labels[50:] == [None] * 10
    assert table_of(study).cluster.isna().sum() == 10


def test_an_imported_embedding_is_found_by_its_method(study):
    import_scores(study, np.random.default_rng(0).normal(size=(60, 3)))
    assert hiczarr.cluster(study, embedding="imported", clusters=2).description.components == 3


def test_a_users_column_is_never_replaced(cli, study):
    labels = table_of(study).label
    hiczarr.cells(study, cells=labels.rename("cluster").reset_index())
    assert hiczarr.cluster(study).column == "cluster_hiczarr"
    assert hiczarr.cluster(study, clusters=2).column == "cluster_hiczarr"
    assert "--column" in cli("cluster", study, "--column", "cluster", fails=True).err
    assert table_of(study).cluster.tolist() == labels.tolist()
    assert table_of(study).cluster_hiczarr.nunique() == 2


def test_too_many_components_or_neighbours_are_capped(cli, study):
    notes = cli("cluster", study, "--components", 900, "--neighbours", 200).err
    assert "not 900" in notes
    assert "59 neighbours" in notes


def test_a_higher_leiden_resolution_gives_more_clusters(study):
    low, high = (hiczarr.cluster(study, leiden_resolution=r).description for r in (0.1, 8))
    assert len(low.sizes) < len(high.sizes)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--clusters", 61], "more than the 60 cells"),
        (["--clusters", 0], "--clusters 0"),
        (["--method", "dbscan"], "'leiden'"),
        (["--label", "lable"], "Did you mean 'label'"),
        (["--batch", "donor"], "no column 'donor'"),
        (["--batch", "label", "--label", "label"], "very groups"),
        (["--embedding", "umap"], "no run or tag"),
        (["--method", "gmm", "--leiden-resolution", 1], "no meaning"),
        (["--clusters", 2, "--leiden-resolution", 1], "not both"),
        (["--column", "contacts"], "--column"),
    ],
)
def test_mistakes_are_refused_and_leave_the_store_alone(cli, study, options, message):
    records = len(Store.open(study).records)
    assert message in cli("cluster", study, *options, fails=True).err
    assert len(Store.open(study).records) == records


def set_column(store, **columns):
    hiczarr.cells(store, cells=pd.DataFrame({"cell": table_of(store).index, **columns}))


def separated(groups, seed=0):
    return 20 * np.eye(12)[groups] + np.random.default_rng(seed).normal(size=(len(groups), 12))


@pytest.mark.parametrize("libraries", [2, 6])
def test_a_batch_that_splits_each_type_in_two_is_reported(study, libraries):
    types, library = np.arange(60) % 3, np.arange(60) * libraries // 60
    set_column(study, library=library)
    run = import_scores(study, separated(2 * types + library // (libraries // 2)))
    result = hiczarr.cluster(study, embedding=run)
    assert len(result.description.sizes) == 6
    assert next(i for i in result.influences if i.source == "library").clusters > 0.99
    assert any("'library'" in warning for warning in result.warnings)
    mixed = hiczarr.cluster(study, embedding=import_scores(study, separated(types)))
    assert not mixed.warnings


def test_every_cell_gets_corrected_scores_and_a_place_in_the_layout(study):
    hiczarr.qc(study, min_contacts=int(table_of(study).contacts.quantile(0.2)))
    types, plates, failed = np.arange(60) % 2, np.arange(60) // 30, ~table_of(study).passed_qc
    set_column(study, plate=plates)
    scores = separated(types)
    scores[:, -1] += 8 * plates
    run = import_scores(study, scores)
    result = hiczarr.cluster(study, embedding=run, batch="plate")
    for rows in (failed.to_numpy(), ~failed.to_numpy()):
        shifted = result.corrected_scores[rows, -1]
        assert abs(shifted[plates[rows] == 1].mean() - shifted[plates[rows] == 0].mean()) < 3
    assert np.array_equal(result.store.read(result.run).load("layout"), result.layout)
    assert silhouette_score(result.layout, types) > 0.5
    assert hiczarr.cluster(study, embedding=run).corrected_scores is None


def test_a_cluster_is_divided_beside_the_others(cli, study, tmp_path):
    whole = hiczarr.cluster(study, clusters=2)
    before = table_of(study).cluster
    command = ["cluster", study, "--where", "cluster=1", "--out", tmp_path / "parts.tsv"]
    assert "as 1.1 to 1.2" in cli(*command).out
    table, records = table_of(study), len(Store.open(study).records)
    assert set(table.cluster[before == "1"]) == {"1.1", "1.2"}
    assert (table.cluster[before == "2"] == "2").all()
    assert adjusted_rand_score(table.label, table.cluster) > 0.9
    written = pd.read_csv(tmp_path / "parts.tsv", sep="\t", dtype=str, index_col=0).cluster
    assert written.to_dict() == table.cluster.to_dict()
    cli(*command)
    assert len(Store.open(study).records) == records
    assert hiczarr.open(study).clustering().run.id == whole.run.id

    assert hiczarr.cluster(study, where="cluster=2").cluster_names == ["2"]
    hiczarr.cluster(study, where="cluster=1.2", clusters=2)
    assert set(table_of(study).cluster) == {"1.1", "1.2.1", "1.2.2", "2"}


def test_a_subsets_clusters_are_those_of_a_store_of_its_cells(simulated, study, tmp_path):
    hiczarr.cluster(study)
    table = table_of(study)
    kept = table.index[table.fold != table.fold.iloc[0]]
    files = [file for file in simulated.glob("contacts/*") if file.name.split(".")[0] in kept]
    hiczarr.ingest(tmp_path / "s.zarr", sorted(files), genome=simulated / "chrom.sizes", no_qc=True)
    hiczarr.cluster(study, where=f"fold={table.fold.iloc[0]}")
    subset = hiczarr.cluster(study, where=f"fold!={table.fold.iloc[0]}")
    assert subset.clusters.equals(hiczarr.cluster(tmp_path / "s.zarr").clusters)
    after = table_of(study)
    assert after.cluster.equals(table.cluster)
    assert after.subset_cluster.dropna().index.equals(kept)


def test_past_the_implied_sample_every_cell_is_clustered_and_the_run_says_so(study, monkeypatch):
    monkeypatch.setattr("hiczarr.steps.cluster.IMPLIED_SAMPLE", 20)
    result = hiczarr.cluster(study, method="kmeans", clusters=3)
    assert result.description.fitted == result.parameters.sample == 60


def test_clusters_that_follow_the_cell_cycle_are_reported(tmp_path):
    """Half of the cells have G1's share of near contacts, and half that of late S."""
    rng, late = np.random.default_rng(0), np.arange(20) // 10
    for cell, near in enumerate(0.55 + 0.35 * late):
        starts = rng.integers(1, 40_000_000, 1500)
        ends = starts + np.where(rng.random(1500) < near, 200_000, 30_000_000)
        rows = "".join(f"chr1\t{a}\tchr1\t{b}\n" for a, b in zip(starts, ends, strict=True))
        (tmp_path / f"cell{cell:02}.txt").write_text(rows)
    store = tmp_path / "s.zarr"
    hiczarr.ingest(store, sorted(tmp_path.glob("*.txt")), genome="hg19", no_qc=True)
    for groups, warned in ((late, True), (np.arange(20) % 2, False)):
        result = hiczarr.cluster(store, embedding=import_scores(store, separated(groups)))
        assert any("follow the cell cycle" in warning for warning in result.warnings) == warned
