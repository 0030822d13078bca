import numpy as np
import pandas as pd
import pytest

from hiczarr.steps.simulate import simulate


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def test_a_seed_fixes_the_cells_but_not_the_types(tmp_path):
    first, _, other = (
        simulate(tmp_path / name, cells=4, contacts=200, seed=seed)
        for name, seed in (("a", 3), ("b", 3), ("c", 4))
    )
    assert contents(tmp_path / "a") == contents(tmp_path / "b")
    assert other.markers == first.markers
    assert not other.truth.keys() & first.truth.keys()


def test_the_files_are_sorted_pairs_inside_the_genome(tmp_path):
    made = simulate(tmp_path, cells=20, contacts=1000, types=4, unlabelled=0.2)
    sizes = pd.read_csv(made.genome, sep="\t", header=None, index_col=0)[1]
    table = pd.read_csv(made.cells, sep="\t", index_col="cell")
    assert table["label"].value_counts().tolist() == [4, 4, 4, 4]
    assert table["label"].dropna().to_dict().items() <= made.truth.items()
    depths = []
    for name in table.index:
        pairs = pd.read_csv(made.contacts / f"{name}.pairs.gz", sep="\t", comment="#", header=None)
        for chrom, position in ((pairs[1], pairs[2]), (pairs[3], pairs[4])):
            assert position.between(1, chrom.map(sizes)).all()
        assert (pairs[2] <= pairs[4])[pairs[1] == pairs[3]].all()
        assert pairs.set_index([1, 3, 2]).index.is_monotonic_increasing
        depths.append(len(pairs))
    assert np.median(depths) == pytest.approx(1000, rel=0.4)
    assert max(depths) > 2 * min(depths)


def test_nothing_is_overwritten_and_bad_options_write_nothing(cli, tmp_path):
    assert "--cells 0" in cli("simulate", tmp_path / "new", "--cells", 0, fails=True).err
    assert not (tmp_path / "new").exists()
    (tmp_path / "cells.tsv").write_text("real")
    assert "exists" in cli("simulate", tmp_path, fails=True).err
    assert (tmp_path / "cells.tsv").read_text() == "real"
