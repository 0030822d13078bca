import numpy as np
import pandas as pd
import pytest

import hiczarr
from hiczarr.steps.score.cycle import PHASES, order, phases
from tests.fine_study import BIN, write_pairs

SHARES = {
    "post-M": (0.3, 0.45),
    "G1": (0.55, 0.15),
    "early-S": (0.7, 0.1),
    "late-S/G2": (0.85, 0.05),
    "pre-M": (0.7, 0.25),
}


def cell(near, mitotic, rng):
    """1,000 contacts that count, each range up to its very edges, and 500 that are too short."""
    counts = [500, round(1000 * near), round(1000 * mitotic)]
    edges = np.ceil(2 ** np.array([0, 14.5, 21, 23.5, 24])).astype(int)
    apart = np.concatenate(
        [
            [low, high - 1, *rng.integers(low, high, count - 2)]
            for low, high, count in zip(
                edges, edges[1:], [*counts, 1500 - sum(counts)], strict=False
            )
        ]
    )
    first = rng.integers(10**7, size=len(apart))
    return pd.DataFrame({"chrom": "chr1", "pos1": first, "pos2": first + apart})


@pytest.fixture
def cycling(fine, tmp_path):
    rng = np.random.default_rng(0)
    cells = {f"c{k}": cell(*shares, rng) for k, shares in enumerate(SHARES.values())}

    def ingested(resolution, binned=False):
        folder = tmp_path / str(resolution)
        folder.mkdir()
        for name, pairs in cells.items():
            if binned:
                starts = pairs[["pos1", "pos2"]] // resolution * resolution
                rows = (
                    f"chr1\t{a}\tchr1\t{b}\t{n}\n" for (a, b), n in starts.value_counts().items()
                )
                (folder / f"{name}.txt").write_text("".join(rows))
            else:
                write_pairs(folder / f"{name}.pairs", pairs)
        store = folder.with_suffix(".zarr")
        hiczarr.ingest(store, folder, genome=fine / "chrom.sizes", resolution=resolution)
        return store

    return ingested


def test_phases_and_shares_are_exact_in_a_store_of_1_mb(cli, cycling, tmp_path):
    store = cycling(10**6)
    hiczarr.cells(store, cells=hiczarr.cells(store)[["cell"]].assign(near_share="mine"))
    cli("score", store, "--kind", "cycle", "--out", tmp_path / "cycle.tsv")
    found = pd.read_csv(tmp_path / "cycle.tsv", sep="\t")
    assert found["phase"].tolist() == list(SHARES)
    assert found["cycle_order"].tolist() == [1, 2, 3, 4, 5]
    np.testing.assert_allclose(found[["near_share", "mitotic_share"]], list(SHARES.values()))
    row = hiczarr.cells(store, where="phase=G1").loc["c1"]
    assert (row["near_share"], row["near_share_scored"]) == ("mine", "0.5500")
    hiczarr.score(store, kind="cycle", where=["c3"])
    assert hiczarr.cells(store).loc["c3", "cycle_order"] == "4"
    records = len(list((store / "log").iterdir()))
    cli("score", store, "--kind", "cycle")
    assert len(list((store / "log").iterdir())) == records


def test_binned_cells_get_what_their_bins_allow(cli, fine, cycling):
    shown = cli("score", cycling(10_000, binned=True), "--kind", "cycle", "--json")
    assert shown.json["phases"] == dict.fromkeys(PHASES, 1)
    assert "bins of up to 10 kb" in shown.err
    coarse = cycling(10**6, binned=True)
    assert "Ingest their read pairs" in cli("score", coarse, "--kind", "cycle", fails=True).err
    timed = hiczarr.score(coarse, kind="cycle", track=fine / "ab.bedgraph").frame()
    assert timed["phase"].isna().all()
    assert timed["replication_score"].notna().all()


def test_the_replication_score_is_the_excess_of_early_read_ends(fine, fine_store):
    timing = pd.read_csv(fine / "ab.bedgraph", sep="\t", names=["chrom", "start", "end", "value"])
    timing["early"] = timing["value"] > timing["value"].median()
    ends = fine.pairs["c01"].melt("chrom", value_name="start")
    ends = ends.assign(start=ends["start"] // BIN * BIN).merge(timing)
    found = hiczarr.score(fine_store, kind="cycle", track=fine / "ab.bedgraph").frame()
    expected = ends["early"].mean() / timing["early"].mean()
    assert found.loc["c01", "replication_score"] == pytest.approx(expected)
    assert found["cycle_order"].isna().tolist() == [False] * 23 + [True]


def test_order_within_phases_follows_the_paper():
    measures = np.array(
        [
            [0.30, 0.50, 23, 1.0],
            [0.30, 0.40, 23, 1.0],
            [0.55, 0.15, 23, 1.0],
            [0.55, 0.15, 24, 1.0],
            [0.70, 0.10, 23, 1.1],
            [0.70, 0.10, 23, 1.3],
            [0.85, 0.05, 23, 1.3],
            [0.85, 0.05, 23, 1.1],
            [0.70, 0.20, 23, 1.0],
            [0.70, 0.25, 23, 1.0],
            [np.nan] * 4,
        ]
    )[::-1]
    np.testing.assert_array_equal(order(measures), [np.nan, *range(10, 0, -1)])
    assert phases(*measures.T[:2])[0] is None


def test_real_cells_get_the_papers_phase(shared_data, tmp_path):
    folder = shared_data / "nagano2017_cycle"
    paper = pd.read_csv(folder / "cells.tsv", sep="\t", index_col="cell")
    hiczarr.ingest(tmp_path / "s.zarr", folder / "contacts.parquet", genome="mm9", base=0)
    timing = shared_data / "annotation" / "mm9.es_replication.bedgraph.gz"
    found = hiczarr.score(tmp_path / "s.zarr", kind="cycle", track=timing).frame().loc[paper.index]
    assert found["phase"].tolist() == paper["phase"].tolist()
    np.testing.assert_allclose(found["near_share"], paper["f_near_band"], atol=1e-6)
    assert found["replication_score"].corr(paper["repli_score"]) > 0.99
    assert found["cycle_order"].corr(paper["order"], method="spearman") > 0.98
