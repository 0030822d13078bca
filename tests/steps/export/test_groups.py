"""Pseudobulks, tracks and named markers, on cells whose structure is known."""

import cooler
import numpy as np
import pandas as pd
import pytest

import hiczarr
from hiczarr.dataset.cells import group_rows
from hiczarr.execution.job import Job
from hiczarr.formats.pseudobulk import Pseudobulk, as_matrix
from hiczarr.genome import Chromosome, Genome
from hiczarr.steps.export.tracks import li_threshold
from hiczarr.steps.markers.naming import GeneTests
from hiczarr.steps.markers.scores import differences
from hiczarr.steps.score import compartments_for
from hiczarr.steps.score.annotation import Genes
from hiczarr.steps.score.result import Scores
from tests.fine_study import BIN, DOMAIN, SWITCHED, compartments


def table(path, *names):
    return pd.read_csv(path, sep="\t", names=["chrom", "start", "end", *names] if names else None)


@pytest.fixture(scope="module")
def written(fine, tmp_path_factory):
    out = tmp_path_factory.mktemp("groups")
    hiczarr.export(fine / "study.zarr", to="pseudobulk", out=out / "bulk")
    hiczarr.export(fine / "study.zarr", to="tracks", window="500kb", out=out / "tracks")
    return cooler.Cooler(str(out / "bulk" / "b.cool")), out / "tracks"


def test_pseudobulks_leave_out_failed_cells_unless_told(cli, fine, written, tmp_path):
    passing = sum(fine.matrix(f"c{row:02}", "chr1") for row in range(1, 23, 2))
    np.testing.assert_array_equal(written[0].matrix(balance=False).fetch("chr1"), passing)
    command = "export", fine / "study.zarr", "--to", "pseudobulk", "--out", tmp_path
    assert "Leaving out 1 cell that failed" in cli(*command).err
    cli(*command, "--include-failed")
    found = cooler.Cooler(str(tmp_path / "b.cool")).matrix(balance=False).fetch("chr1")
    np.testing.assert_array_equal(found, passing + fine.matrix("c23", "chr1"))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # cooler's, of a chromosome without contacts.
@pytest.mark.parametrize("trans", [False, True])
def test_pseudobulks_have_the_weights_of_cooler_balance(tmp_path, trans):
    genome = Genome("x", (Chromosome("1", 60), Chromosome("2", 40), Chromosome("Y", 5)))
    rng = np.random.default_rng(0)
    coverage = rng.uniform(1, 3, 105) * np.repeat([1, 0.01, 1, 2, 0], [20, 2, 38, 40, 5])
    first = np.arange(105) < 60
    counts = np.triu(
        rng.poisson(np.outer(coverage, coverage) * (trans | (first == first[:, None])))
    )
    matrix = as_matrix(105, *counts.nonzero(), counts[counts > 0])
    with Pseudobulk.summed([matrix], genome, 1, tmp_path) as bulk:
        bulk.write(tmp_path / "x.cool")
    written = cooler.Cooler(str(tmp_path / "x.cool"))
    expected, facts = cooler.balance_cooler(written, cis_only=not trans)
    np.testing.assert_allclose(written.bins()["weight"][:], expected, rtol=1e-3)
    assert np.isnan(expected[[20, 21, 104]]).all()
    with written.open() as file:
        assert file["bins/weight"].attrs.keys() == facts.keys()
        assert file["bins/weight"].attrs["converged"]


@pytest.mark.parametrize("method", ["gaussian", "schicstackl", "bandnorm"])
def test_an_imputed_pseudobulk_is_the_sum_of_the_imputed_cells(fine_store, tmp_path, method):
    options = {"imputation": method, "cell": ["c00", "c22"], "resolution": "500kb"}
    hiczarr.export(fine_store, to="pseudobulk", out=tmp_path / "sum.cool", **options)
    assert (fine_store / "imputed").exists() == (method == "bandnorm")
    files = hiczarr.export(fine_store, to="cool", out=tmp_path / "cells", **options).files
    cells = [cooler.Cooler(str(path)) for path in (*files, tmp_path / "sum.cool")]
    first, second, total = (cell.matrix(balance=False)[:] for cell in cells)
    np.testing.assert_allclose(total, first + second, rtol=1e-6)
    # c22 has no contact on chr2, where a walk would leave a diagonal of ones.
    assert cells[1].pixels().fetch("chr2").empty
    assert not cells[1].pixels().fetch("chr1").empty


def test_the_eigenvector_is_that_of_observed_over_expected(written):
    bulk, tracks = written
    matrix = bulk.matrix().fetch("chr1")
    distance = np.abs(np.subtract.outer(*[np.arange(len(matrix))] * 2))
    expected = np.array([np.nanmean(np.diagonal(matrix, k)) for k in range(len(matrix))]) + 1e-12
    excess = np.nan_to_num(np.where(distance < 2, 1, matrix / expected[distance]), nan=1)
    plain = np.linalg.eigh(excess.clip(max=np.percentile(excess, 99.9)) - 1)[1][:, -1]
    found = table(tracks / "b.compartments.bedgraph", "value").query("chrom == 'chr1'")
    bins = found["start"] // BIN
    assert abs(np.corrcoef(found["value"], plain[bins])[0, 1]) > 0.99
    assert np.corrcoef(found["value"], compartments("chr1", "b")[bins])[0, 1] > 0.9


def test_insulation_is_the_mean_of_a_diamond_and_boundaries_part_domains(written):
    bulk, tracks = written
    matrix = bulk.matrix().fetch("chr2")
    matrix[np.abs(np.subtract.outer(*[np.arange(len(matrix))] * 2)) < 2] = np.nan
    means = np.array([np.nanmean(matrix[max(i - 4, 0) : i + 1, i : i + 5]) for i in range(240)])
    found = table(tracks / "b.insulation.bedgraph", "value").query("chrom == 'chr2'")
    np.testing.assert_allclose(found["value"], np.log2(means / np.median(means)), atol=1e-4)
    edges = table(tracks / "b.boundaries.bed", "name", "score", "strand", "strength")
    near_an_edge = np.isin(edges["start"] // BIN % DOMAIN, (0, 9))
    assert near_an_edge.mean() > 0.9
    assert near_an_edge.sum() > 45


def test_lis_threshold_has_the_least_cross_entropy():
    values = np.append(0, np.random.default_rng(0).gamma([2] * 200 + [20] * 100))

    def cross_entropy(cut):
        return -sum(
            v.sum() * np.log(v.mean()) for v in (values[values <= cut], values[values > cut])
        )

    best = min(np.sort(values)[1:-1], key=cross_entropy)
    assert (values > li_threshold(values)).sum() == pytest.approx((values > best).sum(), abs=1)


def test_coarse_bins_give_compartments_alone(cli, ingested, tmp_path):
    command = "export", ingested, "--to", "tracks", "--cell", "s1_cell0000", "--out", tmp_path
    assert "too coarse" in cli(*command, "--window", "10Mb", fails=True).err
    assert "Writing compartments only" in cli(*command).err
    assert not list(tmp_path.glob("*insulation*"))


def marker_lists(fine):
    domain = (fine.genes["start"] + fine.genes["end"]) // (2 * BIN * DOMAIN)
    lists = {f"{label} cell": domains for label, domains in SWITCHED.items()} | {"decoy": (7, 12)}
    on_first = fine.genes["chrom"] == "chr1"
    return {k: fine.genes["name"][on_first & domain.isin(v)].tolist() for k, v in lists.items()}


def test_markers_name_the_groups_and_their_genes(cli, fine, fine_store, tmp_path):
    lists, out = marker_lists(fine), tmp_path / "out"
    (tmp_path / "lists").write_text("".join(f"{k}\t{','.join(v)}\n" for k, v in lists.items()))
    track, genes = fine / "ab.bedgraph", fine / "genes.bed"
    hiczarr.score(fine_store, kind="compartments", track=track, genes=genes)
    options = "--marker-genes", tmp_path / "lists", "--track", track, "--out", out, "--json"
    shown = cli("export", fine_store, "--to", "markers", *options)
    assert shown.json["names"] == {"a": "a cell", "b": "b cell"}
    cli("cells", fine_store, "--cells", out / "names.tsv", "--by", "label")
    assert hiczarr.cells(fine_store)["marker_type"].tolist() == ["a cell", "b cell"] * 12

    higher = table(out / "compartments.tsv").query("group == 'a' and effect > 0 and fdr <= 0.05")
    switched = (higher["start"] // (BIN * DOMAIN)).isin(SWITCHED["a"]) & (higher["chrom"] == "chr1")
    assert switched.sum() > 5
    assert switched.mean() > 0.8
    leading = table(out / "genes.tsv").query("group == 'b'")["gene"][:20]
    assert leading.isin(lists["b cell"]).all()
    contacts = table(out / "markers.bedpe")
    assert len(contacts)
    for row in contacts.itertuples():
        under = fine.genes.query("chrom == @row.chrom2 and start < @row.end2 and end > @row.start2")
        assert set(row.genes2.split(",")) == set(under["name"] if len(under) else ".")


def test_removing_the_trend_makes_no_marker(fine, monkeypatch):
    rng = np.random.default_rng(0)
    levels = np.append(10, rng.normal(size=540))
    values = levels * np.repeat([1.05, 1], 12)[:, None] + rng.normal(0, 0.5, (24, 541))
    values[:, 0] = 10 + rng.normal(0, 0.01, 24)  # Far out on the trend, and alike in all cells.
    monkeypatch.setattr(Scores, "observed", lambda _, rows: values[rows])
    with Job.start(fine / "study.zarr", "sync") as job:
        scores = compartments_for(job, fine / "ab.bedgraph")
        found = differences(job, scores, group_rows(["x"] * 12 + ["y"] * 12))
    assert found.effect[0, 0] < -10
    assert found.table().empty


def test_effects_are_cohens_d_and_shuffled_groups_get_nothing(fine):
    with Job.start(fine / "study.zarr") as job:
        scores = compartments_for(job, fine / "ab.bedgraph")
        found = differences(job, scores, group_rows(["a", "b"] * 12))
        values = scores.observed()[:23, 35].astype(float)
        a, b = values[::2], values[1::2]
        spread = np.sqrt((11 * a.var(ddof=1) + 10 * b.var(ddof=1)) / 21)
        assert found.effect[0, 35] == pytest.approx(found.difference[0, 35] / spread)
        assert found.difference[0, 35] == pytest.approx(a.mean() - b.mean(), rel=0.1)

        genes = Genes.read(fine / "genes.bed", job.store.genome)
        # Half of each type in each group: a random shuffle of so few cells keeps some signal.
        for groups in (["x", "x", "y", "y"] * 6, ["x"] * 12 + ["y"] * 12):
            assert differences(job, scores, group_rows(groups)).table().empty
            tests = GeneTests.of(job, group_rows(groups), genes, fine / "ab.bedgraph")
            assert tests.table().empty
            assert tests.name(marker_lists(fine)).names == {"x": None, "y": None}
