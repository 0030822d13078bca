import shutil

import anndata
import numpy as np
import pandas as pd
import pytest

import hiczarr
from hiczarr.execution.job import Job
from hiczarr.steps.score import named_scores
from hiczarr.steps.score.methods import describe
from tests.fine_study import BIN, SCORED, compartments, read_pairs, write_pairs

CELLS = ("c00", "c22", "c23")


def plain_compartments(matrix, track, nearest=1):
    scores = np.where(np.isnan(track), np.nan, track)
    for i, row in enumerate(matrix):
        used = (np.abs(np.arange(len(row)) - i) >= nearest) & ~np.isnan(track) & (row > 0)
        if used.any():
            scores[i] = np.average(track[used], weights=row[used])
    return scores


def plain_insulation(matrix, window):
    scores = np.ones(len(matrix))
    for i in range(1, len(matrix)):
        before, after = slice(max(i - window, 0), i), slice(i, i + window)
        size = min(i, window)
        within = matrix[before, before].sum() + matrix[after, after].sum()
        within /= size * (size + 1) / 2 + window * (window + 1) / 2
        across = matrix[before, after].sum() / (i * (i + window) if i < window else window**2)
        scores[i] = across and across / (across + within)
    return scores


def of(data, cell, chromosome):
    return data[cell, data.var["chrom"] == chromosome].to_df().to_numpy()[0]


@pytest.mark.parametrize("nearest", [1, 20])
def test_compartments_are_the_mean_track_of_a_bins_contacts(cli, fine, fine_store, nearest):
    out, options = fine_store.with_name("x.h5ad"), ("--min-distance", nearest * BIN)
    track = fine / "ab.bedgraph"
    cli("score", fine_store, "--kind", "compartments", "--track", track, *options, "--out", out)
    data = anndata.read_h5ad(out)
    assert data.shape == (24, 541)
    assert data.var.loc["chr2:24000000-24050000", ["chrom", "end"]].tolist() == ["chr2", 24_050_000]
    assert data.obs["label"].tolist() == ["a", "b"] * 12
    assert np.isfinite(data.X).all()
    values = pd.read_csv(track, sep="\t", names=["chrom", "start", "end", "value"])
    values = data.var.merge(values, how="left").groupby("chrom")["value"]
    for cell in CELLS:
        for name in SCORED:
            column = values.get_group(name).to_numpy()
            expected = plain_compartments(fine.matrix(cell, name), column, nearest)
            known = ~np.isnan(expected)
            np.testing.assert_allclose(of(data, cell, name)[known], expected[known], atol=1e-6)


def test_gene_scores_count_the_contacts_within_a_genes_bins(fine, fine_store):
    out = fine_store.with_name("x.h5ad")
    hiczarr.score(fine_store, kind="genes", genes=fine / "genes.bed", out=out)
    data = anndata.read_h5ad(out)
    for cell in CELLS:
        uppers = {name: np.triu(fine.matrix(cell, name)) for name in SCORED}
        spans = [(c, slice(a // BIN, (b - 1) // BIN + 1)) for c, a, b, _ in fine.genes.to_numpy()]
        expected = [uppers[name][span, span].sum() for name, span in spans]
        assert data[cell, fine.genes["name"]].X.toarray()[0].tolist() == expected


def test_insulation_of_raw_counts_dips_between_domains(fine, fine_store):
    scores = hiczarr.score(fine_store, kind="insulation", imputation="none", window="500kb").frame()
    for cell in CELLS:
        expected = [plain_insulation(fine.matrix(cell, name), 5) for name in SCORED]
        np.testing.assert_allclose(scores.loc[cell], np.concatenate(expected), atol=1e-6)
    assert scores.mean().to_numpy()[10:290].reshape(-1, 10).mean(axis=0).argmin() == 0


@pytest.mark.parametrize("method", ["gaussian", "schicluster"])
def test_imputed_scores_are_the_same_whether_streamed_or_stored(fine, fine_store, method):
    other = shutil.copytree(fine_store, fine_store.with_name("other.zarr"))
    imputation = hiczarr.impute(other, method=method)
    kinds = {
        "insulation": {},
        "genes": {"genes": fine / "genes.bed"},
        "compartments": {"track": fine / "ab.bedgraph"},
    }
    found = {}
    for kind, options in kinds.items():
        streamed, stored = (
            hiczarr.score(store, kind=kind, imputation=method, where=CELLS, **options)
            for store in (fine_store, other)
        )
        assert (streamed.scorer.imputed.stored, bool(stored.scorer.imputed.stored)) == (None, True)
        assert streamed.run.id == stored.run.id
        np.testing.assert_array_equal(streamed.matrix(), stored.matrix())
        found[kind] = streamed
    assert not (fine_store / "imputed").exists()
    matrix = imputation.matrix("chr1", "c00").astype(float)
    matrix = (matrix + matrix.T) / 2
    track = found["compartments"].annotation.track[:300]
    spans = [slice(max(a // BIN - 1, 0), (b - 1) // BIN + 2) for _, a, b, _ in fine.genes.values]
    for kind, expected in {
        "insulation": plain_insulation(matrix, 10),
        "compartments": plain_compartments(matrix, track),
        "genes": [np.triu(matrix, 1)[span, span].sum() for span in spans[:250]],
    }.items():
        np.testing.assert_allclose(found[kind].matrix()[0, : len(expected)], expected, atol=1e-5)


def test_the_pooled_map_gives_compartments_with_a_positive(fine_store):
    scores = hiczarr.score(fine_store, kind="compartments")
    for name, track in scores.features.groupby("chrom")["track"]:
        assert track.corr(pd.Series(compartments(name), track.index)) > 0.7
    assert "pooled map" in describe(scores.run.recipe)


def test_a_refitted_track_sees_only_its_cells(fine_store):
    chosen = [f"c{row:02}" for row in range(0, 20, 2)]
    alone = hiczarr.score(fine_store, kind="compartments", where=chosen)
    with Job.start(fine_store) as job:
        scores = named_scores(job, "compartments")
        refitted = scores.refitted(job, np.arange(0, 20, 2))
    assert (len(alone), len(scores)) == (10, 24)
    np.testing.assert_array_equal(refitted.matrix(slice(0, 20, 2)), alone.matrix())
    assert np.abs(refitted.matrix() - scores.matrix()).max() > 0.1


def test_added_and_replaced_cells_cost_only_their_share(fine, fine_store, tmp_path):
    track = shutil.copy(fine / "ab.bedgraph", tmp_path)
    before = hiczarr.score(fine_store, kind="compartments", track=track)
    old = before.frame()
    (tmp_path / "ab.bedgraph").unlink()
    new = write_pairs(tmp_path / "new.pairs", read_pairs("a", 3000, np.random.default_rng(1)))
    hiczarr.ingest(fine_store, new)
    unstored = hiczarr.open(fine_store).scores("compartments")
    with Job.start(fine_store) as job:
        after = named_scores(job, before.run.id)
    assert [run.summary["cells"] for run in after.runs] == [24, 1]
    assert (after.runs[0], unstored.runs) == (before.run, before.runs)
    assert after.frame().equals(unstored.frame())
    assert after.frame()[:24].equals(old)


def test_a_subset_reuses_the_whole_and_is_never_the_default(fine, fine_store):
    genes = {"kind": "genes", "genes": fine / "genes.bed"}
    part = hiczarr.score(fine_store, where="label=b", **genes)
    assert part.run.summary["cells"] == 12
    with pytest.raises(hiczarr.HiczarrError, match="no gene scores"), Job.start(fine_store) as job:
        named_scores(job, "genes")
    whole = hiczarr.score(fine_store, **genes)
    assert part.frame().equals(whole.frame()[1::2])
    assert hiczarr.score(fine_store, where="label=a", **genes).run == whole.run


def test_a_subset_that_is_a_whole_batch_is_no_default_either(fine, fine_store, tmp_path):
    new = write_pairs(tmp_path / "new.pairs", read_pairs("a", 3000, np.random.default_rng(1)))
    hiczarr.ingest(fine_store, new)
    options = {"kind": "compartments", "track": fine / "ab.bedgraph"}
    whole = hiczarr.score(fine_store, **options)
    part = hiczarr.score(fine_store, min_distance="1Mb", where="ingest=2", **options)
    assert hiczarr.open(fine_store).scores("compartments").runs == whole.runs
    assert hiczarr.score(fine_store, min_distance="1Mb", **options).run.id == part.run.id
    assert hiczarr.open(fine_store).scores("compartments").run.id == part.run.id


def test_a_withdrawal_carries_the_scores_of_the_kept_cells(fine, fine_store, tmp_path):
    whole = hiczarr.score(fine_store, kind="genes", genes=fine / "genes.bed")
    hiczarr.copy(fine_store, tmp_path / "kept.zarr", where="label=a")
    kept = hiczarr.open(tmp_path / "kept.zarr").scores("genes")
    assert kept.run.summary["cells"] == 12
    assert kept.frame().equals(whole.frame()[::2])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["loops"], "not one of compartments"),
        (["genes"], "needs --genes"),
        (["insulation", "--track", "x"], "--track applies to compartments and cycle"),
        (["insulation", "--window", "250kb"], "whole bins of 100 kb"),
        (["insulation", "--resolution", "1Mb"], "under a megabase. Give --resolution 200kb"),
        (["genes", "--resolution", "200kb"], "most genes span under 100 kb"),
        (["compartments", "--resolution", "5Mb"], "too coarse"),
        (["compartments", "--imputation", "bandnorm"], "only rescales"),
        (["compartments", "--out", "x.tsv"], "in .h5ad"),
        (["compartments", "--track", "absent.bw"], "absent.bw cannot be read"),
    ],
)
def test_mistakes_store_nothing(cli, fine, arguments, message):
    assert message in cli("score", fine / "study.zarr", "--kind", *arguments, fails=True).err
    assert not (fine / "study.zarr" / "score").exists()
