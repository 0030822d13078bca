"""The other assembly has 3 Mb more at the start of chr1, and chr2 turned round."""

import gzip

import numpy as np
import pandas as pd
import pytest

import hiczarr
from hiczarr.formats.assemblies import assembly, load_genome
from hiczarr.formats.chains import Chain

MB, LENGTH = 10**6, 70 * 10**6


@pytest.fixture(scope="module")
def other(world, tmp_path_factory):
    folder, names = tmp_path_factory.mktemp("other"), [f"chr{n}" for n in range(1, 11)]
    shifts = {name: 3 * MB * (name == "chr1") for name in names}
    (folder / "sizes").write_text("".join(f"{c[3:]}\t{LENGTH + shifts[c]}\n" for c in names))
    forth, back = "", ""
    for number, name in enumerate(names):
        strand, size = "-" if name == "chr2" else "+", LENGTH + shifts[name]
        old, new = f"{name} {LENGTH} {{}} 0 {LENGTH}", f"{name} {size} {{}} {shifts[name]} {size}"
        forth += f"chain 1 {old.format('+')} {new.format(strand)} {number}\n{LENGTH}\n\n"
        back += f"chain 1 {new.format('+')} {old.format(strand)} {number}\n{LENGTH}\n\n"
    (folder / "forth.chain").write_text(forth)
    (folder / "back.chain.gz").write_bytes(gzip.compress(back.encode()))
    rows = world.cells(3)
    rows = rows[(rows["cell"] != "skin_0") | (rows["pos1"] == rows["pos2"])]
    turned, ends = (rows["chrom1"] == "chr2").to_numpy()[:, None], rows[["pos1", "pos2"]].to_numpy()
    moved = ends + rows["chrom1"].map(shifts).to_numpy()[:, None]
    world.store(folder / "same.zarr", rows)
    rows[["pos1", "pos2"]] = np.where(turned, LENGTH - MB - ends[:, ::-1], moved)
    world.store(folder / "moved.zarr", rows, folder / "sizes")
    return folder


@pytest.fixture(scope="module")
def models(cells, lines, tmp_path_factory):
    atlas = tmp_path_factory.mktemp("atlas") / "atlas.zarr"
    hiczarr.copy(cells, atlas)
    names = hiczarr.cells(atlas)[["cell"]]
    hiczarr.cells(atlas, cells=names.assign(label=names["cell"].str.split("_").str[0]))
    kinds = ("multiview", "ridge")
    trained = {kind: hiczarr.classify(atlas, label="label", model=kind, folds=2) for kind in kinds}
    return trained | {"bulk": lines}


@pytest.mark.parametrize(
    ("kind", "chain"),
    [("bulk", "forth.chain"), ("multiview", "back.chain.gz"), ("ridge", "forth.chain")],
)
@pytest.mark.slow
def test_lifted_cells_get_the_predictions_of_the_originals(other, models, kind, chain):
    options = {"reference": models[kind], "cell_by_cell": True}
    lifted = hiczarr.predict(other / "moved.zarr", chain=other / chain, **options)
    expected = hiczarr.predict(other / "same.zarr", **options).predictions
    pd.testing.assert_frame_equal(lifted.predictions, expected, atol=1e-4)
    assert "another assembly" in lifted.difference


def test_refusals_name_the_remedy(cli, other, lines, tmp_path):
    def refusal(store, *options):
        return cli(
            "predict", other / store, "--reference", lines.store.location, *options, fails=True
        ).err

    assert "--chain" in refusal("moved.zarr")
    assert "Leave out --chain" in refusal("same.zarr", "--chain", other / "forth.chain")
    assert "not a liftOver chain" in refusal("moved.zarr", "--chain", other / "sizes")
    text = (other / "forth.chain").read_text()
    (wrong := tmp_path / "wrong.chain").write_text(text.replace("73000000", "74000000"))
    assert "Give a chain between" in refusal("moved.zarr", "--chain", wrong)
    wrong.write_text(text[: text.index("chain 1 chr3")])
    assert "cut short" in refusal("moved.zarr", "--chain", wrong)
    wrong.write_text(text.replace("\n70000000\n", "\nseventy\n"))
    assert "no valid chain" in refusal("moved.zarr", "--chain", wrong)


def test_finer_bins_go_to_the_bin_that_holds_them(world, other):
    chain = Chain.between(
        other / "forth.chain", load_genome(other / "sizes"), load_genome(world.sizes)
    )
    bins = chain.bins(250_000, MB)
    np.testing.assert_array_equal(bins[:292], np.r_[[-1] * 12, np.arange(280) // 4])
    np.testing.assert_array_equal(bins[292:572], 139 - np.arange(280) // 4)


def test_the_two_directions_of_a_real_chain_agree(shared_data):
    genomes = assembly("hg38"), assembly("hg19")
    paths = sorted((shared_data / "annotation").glob("*.chain.gz"))
    first, second = (Chain.between(path, *genomes).bins(MB, MB) for path in paths)
    assert (first >= 0).mean() > 0.9
    assert (first == second).mean() > 0.98


def test_a_cell_that_cannot_be_lifted_is_empty(world, other, lines, tmp_path):
    lost = {"chrom1": "chr1", "pos1": [0, MB], "chrom2": "chr1", "pos2": 2 * MB, "count": 900}
    rows = pd.concat([world.cells(1, ["skin"]), pd.DataFrame(lost).assign(cell="lost")])
    store = world.store(tmp_path / "q.zarr", rows, other / "sizes", input_resolution="1Mb")
    found = hiczarr.predict(store, reference=lines, chain=other / "forth.chain").predictions
    assert found.loc["lost", "reason"] == "empty"
