import pickle
import re
import shutil
from pathlib import Path

import cooler
import numpy as np
import pytest
import zarr

import hiczarr
from hiczarr.dataset.counts import Counts
from hiczarr.errors import DamageError, InputError, ResourceError
from hiczarr.formats.assemblies import load_genome
from hiczarr.schema.impute import ImputeParameters
from hiczarr.steps.impute import build, impute
from hiczarr.steps.impute.plan import Plan, group_names
from hiczarr.steps.simulate import simulate
from hiczarr.store.store import Store
from tests.steps.impute.imputation_oracles import WALKS, bandnorm


def raw(study, name, chromosome, factor=1):
    """A cell's counts as cooler reads them."""
    (path,) = study.glob(f"cools/*/{name}.cool")
    if factor > 1:
        cooler.coarsen_cooler(str(path), str(path := study.parent / "coarse.cool"), factor, 10**6)
    return cooler.Cooler(str(path)).matrix(balance=False).fetch(chromosome)


def assert_stored_closely(found, exact):
    assert (np.abs(found - exact) <= np.maximum(1e-3 * exact, 1e-6)).all()


def files(study):
    return {str(path): path.stat().st_size for path in study.rglob("*") if path.is_file()}


@pytest.fixture
def add_cells(cli, study, tmp_path):
    def add():
        more = simulate(tmp_path / "more", cells=7, contacts=2000, seed=2)
        cli("ingest", study, more.contacts, "--genome", more.genome)

    return add


@pytest.mark.parametrize("method", WALKS)
def test_stored_matrices_are_the_methods(study, method):
    imputed = impute(study, method=method)
    for name, chromosome in [(imputed.names[0], "chr1"), (imputed.names[-1], "chrX")]:
        exact = WALKS[method](raw(study, name, chromosome))
        assert_stored_closely(imputed.matrix(chromosome, name), exact)
        features = exact[imputed.bands[chromosome].feature_bins()]
        above = exact > np.percentile(features, imputed.parameters.percentile)
        assert (imputed.binarized(chromosome, name) == above).mean() >= 0.999


def test_coarser_bins_and_a_band(study):
    imputed = impute(study, resolution="3Mb", max_distance="20Mb")
    exact = WALKS["schicluster"](raw(study, imputed.names[5], "chr2", factor=3))
    inside = np.abs(np.subtract.outer(*[range(len(exact))] * 2)) <= 6
    assert_stored_closely(imputed.matrix("chr2", 5), exact * inside)
    above = inside & (exact > np.percentile(exact[inside], 80))
    assert (imputed.binarized("chr2", 5) != above).sum() <= 2
    assert impute(study, resolution=3_000_000, max_distance="18Mb").runs == imputed.runs


def test_bandnorm_and_none_span_batches(study, add_cells):
    add_cells()
    plain, normalised = impute(study, method="none"), impute(study, method="bandnorm")
    cells = np.array([raw(study, name, "chr4") for name in plain.names])
    row, column = plain.bands["chr4"].feature_bins()
    rows = [66, 3, 61, 3, 45]
    assert np.array_equal(plain.sparse("chr4", rows).toarray(), cells[rows][:, row, column])
    assert np.array_equal(plain.binarized("chr4", 62), cells[62] > 0)
    np.testing.assert_allclose(normalised.matrix("chr4", 64), bandnorm(cells)[64], rtol=1e-5)
    counts = Counts.of(Store.open(study)).cis(rows)["chr4"]
    assert np.array_equal((counts.cell, counts.bin1, counts.bin2), np.nonzero(np.triu(cells[rows])))
    assert np.array_equal(counts.count, cells[rows][counts.cell, counts.bin1, counts.bin2])


def test_added_cells_cost_only_their_own_share(study, add_cells):
    first = impute(study)
    add_cells()
    both = pickle.loads(pickle.dumps(impute(study)))
    assert len(both) == 67 and both.runs[0] == first.run and both.run.summary["cells"] == 7

    values = np.concatenate([both.values("chr3", rows) for rows in both.blocks])
    assert np.array_equal(values[:60], first.values("chr3"))
    for rows in ([65, 0, 31, 60, 0], slice(55, 64), np.arange(67) % 9 == 0, []):
        assert np.array_equal(both.values("chr3", rows), values[rows])
    assert np.array_equal(both.lazy_values("chr3").compute(), values)
    assert np.array_equal(
        both.lazy_bits("chr3").compute(), both.bands["chr3"].unpack(both.bits("chr3"))
    )


def test_a_full_run_serves_a_request_for_bits_but_not_the_reverse(study):
    bits = impute(study, bits_only=True)
    with pytest.raises(InputError, match="without --bits-only"):
        bits.matrix("chr1", 0)
    full = impute(study)
    assert full.run.size > 5 * bits.run.size
    assert np.array_equal(full.bits("chr1"), bits.bits("chr1"))
    assert impute(study, bits_only=True).runs == bits.runs
    other = impute(study, method="schicstackl")
    assert impute(study, method="schicstackl", bits_only=True).runs == other.runs


def test_a_stopped_job_resumes_from_its_finished_blocks(study, monkeypatch):
    real, started = build._impute_block, []

    def stop_at_the_second(*arguments):
        started.append(arguments[-1])
        if len(started) == 2:
            raise KeyboardInterrupt
        real(*arguments)

    monkeypatch.setattr(build, "_impute_block", stop_at_the_second)
    with pytest.raises(KeyboardInterrupt):
        impute(study, dask_scheduler="sync")
    assert not Store.open(study).runs("impute")
    resumed = impute(study, dask_scheduler="sync")
    assert started.count(started[0]) == 1
    exact = WALKS["schicluster"](raw(study, resumed.names[0], "chr1"))
    assert_stored_closely(resumed.matrix("chr1", 0), exact)


def test_the_same_bytes_under_processes_and_a_small_budget(study, tmp_path):
    other = Path(shutil.copytree(study, tmp_path / "other.zarr"))
    first = impute(study, dask_scheduler="sync", memory="400MB")
    assert impute(other, dask_scheduler="processes").run.manifest == first.run.manifest


def test_jax_stores_the_same_matrices(study):
    imputed = impute(study, device="jax", resolution="2Mb")
    exact = WALKS["schicluster"](raw(study, imputed.names[9], "chr1", factor=2))
    assert_stored_closely(imputed.matrix("chr1", 9), exact)


@pytest.mark.parametrize(
    ("method", "distance"), [("schicluster", None), ("gaussian", "9Mb"), ("none", "30Mb")]
)
def test_the_manuals_reader_needs_only_zarr_and_numpy(study, method, distance):
    manual = (Path(__file__).parents[3] / "docs" / "imputation.md").read_text()
    scope = {}
    exec(re.findall(r"```python\n(.*?)```", manual, re.DOTALL)[-1], scope)
    imputed = impute(study, method=method, max_distance=distance)
    values, bits = scope["read_matrix"](zarr.open_group(study)[imputed.run.path], "chr2", 41)
    np.testing.assert_allclose(values, imputed.matrix("chr2", 41), rtol=1e-5)
    assert np.array_equal(bits, imputed.binarized("chr2", 41))


def test_a_lost_chunk_is_an_error(study):
    imputed = impute(study)
    (study / imputed.run.path / "chr1" / "triangle" / "c.0.0").unlink()
    with pytest.raises(DamageError, match="triangle"):
        imputed.matrix("chr1", 0)


def test_chromosome_names_are_safe_as_keys(cli, tmp_path):
    names = ["chr1", "a|b", "zarr.json", "layout", "c.0", "Scaf", "scaf", "../up", "_1"]
    assert group_names(names) == ["chr1", *(f"_{number}" for number in range(1, 9))]
    (tmp_path / "sizes").write_text("".join(f"{name}\t5000000\n" for name in names[:5]))
    rows = "".join(f"{name}\t0\t{name}\t2000000\t{n + 1}\n" for n, name in enumerate(names[:5]))
    (tmp_path / "cell.txt").write_text(rows)
    cli("ingest", tmp_path / "s.zarr", tmp_path / "cell.txt", "--genome", tmp_path / "sizes")
    imputed = impute(tmp_path / "s.zarr", method="none")
    assert [imputed.matrix(name, "cell")[0, 2] for name in names[:5]] == [1, 2, 3, 4, 5]


def test_a_job_that_cannot_fit_is_refused_with_its_estimate(study):
    before = files(study)
    with pytest.raises(ResourceError, match=r"needs about .* of memory.*--memory"):
        impute(study, memory="301MB")
    assert files(study) == before


@pytest.fixture(scope="module")
def fine(tmp_path_factory):
    """One cell of a chromosome as long as the first human one, at 10 kb."""
    folder = tmp_path_factory.mktemp("fine")
    (folder / "sizes").write_text("chr1\t249000000\n")
    (folder / "cell.txt").write_text(
        "".join(f"chr1\t{n * 240_007}\tchr1\t{n * 240_011}\n" for n in range(1, 999))
    )
    options = {"genome": folder / "sizes", "resolution": "10kb", "no_qc": True}
    hiczarr.ingest(folder / "fine.zarr", folder / "cell.txt", **options)
    return folder / "fine.zarr"


@pytest.mark.parametrize("memory", ["1GB", "8GB"])
def test_every_remedy_of_a_refusal_is_accepted(cli, fine, monkeypatch, memory):
    refusal = cli("impute", fine, "--memory", memory, fails=True).err
    remedies = refusal.strip().removesuffix(".").partition("would fit with ")[2].split(", or with ")
    assert remedies[0].startswith("--max-distance")
    assert len(remedies) > 1

    def started(*_):
        raise InputError("The work has started.")

    monkeypatch.setattr(build, "_impute_block", started)
    for remedy in remedies:
        followed = cli("impute", fine, "--memory", memory, *remedy.split(), fails=True)
        assert "has started" in followed.err


def test_an_imputation_of_hours_says_so_first(cli, study, monkeypatch):
    assert "roughly" not in cli("impute", study, "--workers", 1).err
    genome, depths = load_genome("hg19"), np.full(500, 10**6)
    parameters = ImputeParameters.given(method="gaussian", max_distance="5Mb").resolved(10_000)
    seconds = Plan(genome, 10_000, parameters, depths, depths).seconds
    monkeypatch.setattr(Plan, "seconds", seconds)
    notes = cli("impute", study, "--method", "gaussian", "--workers", 2).err
    assert re.match(r"Warning: Imputing will take roughly \d+ hours on 2 cores", notes)


def test_many_small_batches_share_a_run(cli, study, simulated, tmp_path):
    paths, store = sorted((simulated / "contacts").iterdir()), tmp_path / "many.zarr"

    def add(rows, **options):
        hiczarr.ingest(store, paths[rows], genome=simulated / "chrom.sizes", no_qc=True, **options)

    for first in range(0, 18, 2):
        add(slice(first, first + 2))
    (shared,), whole = impute(store).runs, impute(study)
    add(slice(18, 20))
    grown = impute(store, bits_only=True)
    assert (len(grown.runs), grown.runs[0].id) == (2, shared.id)
    assert grown.names == whole.names[:20]
    assert np.array_equal(grown.bits("chr2"), whole.bits("chr2", slice(20)))
    some = impute(store, where=[whole.names[row] for row in (5, 12, 13)])
    assert some.runs == (shared,)
    assert np.array_equal(some.values("chr1"), whole.values("chr1", [5, 12, 13]))

    # A withdrawn cell leaves nothing in the copy.
    hiczarr.copy(store, tmp_path / "less.zarr", where=np.arange(20) != 3)
    less = impute(tmp_path / "less.zarr", bits_only=True)
    assert np.array_equal(less.bits("chr2"), np.delete(grown.bits("chr2"), 3, axis=0))
    assert sum(run.summary["cells"] for run in Store.open(less).runs("impute")) == 19


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--method higashi", "schicstackl"),
        ("--resolution 500kb", "do not add up to 500kb"),
        ("--resolution fine", "not a size"),
        ("--max-distance 10kb", "less than one bin"),
        ("--restart 1.5", "--restart"),
        ("--percentile nan", "--percentile"),
        ("--sigma 2", "no meaning for the method schicluster"),
        ("--method bandnorm --bits-only", "--bits-only"),
        ("--device tpu", "cpu or gpu"),
    ],
)
def test_a_bad_option_leaves_the_store_as_it_was(cli, study, options, message):
    before = files(study)
    assert message in cli("impute", study, *options.split(), fails=True).err
    assert files(study) == before


def test_the_command_says_what_it_made_and_then_reuses_it(cli, study):
    assert "60 cells imputed by schicluster at 1Mb" in cli("impute", study).out
    again = cli("impute", study, "--resolution", "1Mb", "--restart", "0.5", "--json")
    assert "Reusing" in again.err
    assert again.json["runs"] == [run.id for run in Store.open(study).runs("impute")]
