import contextlib
import io
from concurrent.futures import ThreadPoolExecutor

import cooler
import h5py
import hictkpy
import numpy as np
import pandas as pd
import pytest

from hiczarr.errors import DamageError, InputError
from hiczarr.formats import cool
from hiczarr.formats.pixels import Pixels
from hiczarr.genome import Chromosome, Genome

GENOME = Genome("toy", (Chromosome("chr1", 950_500), Chromosome("chr2", 420_000)))
RESOLUTION, BINS = 1000, 951 + 420


def random_pixels(contacts, seed=0):
    rng = np.random.default_rng(seed)
    return Pixels.summed(*rng.integers(0, BINS, (2, contacts)), rng.integers(1, 9, contacts))


def table(pixels):
    return np.column_stack([pixels.bin1, pixels.bin2, pixels.count])


def written(path, pixels):
    path.write_bytes(cool.encode(pixels, GENOME, RESOLUTION))
    return str(path)


def test_threads_write_the_bytes_that_one_thread_does():
    pixels, sizes = random_pixels(500), range(900, 1000)
    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(lambda size: cool.encode(pixels, GENOME, size), sizes))
    assert together == [cool.encode(pixels, GENOME, size) for size in sizes]


@pytest.mark.parametrize("contacts", [0, 1, 500, 400_001])
def test_cooler_and_decode_read_what_was_written(tmp_path, contacts):
    pixels = random_pixels(contacts)
    opened = cooler.Cooler(written(tmp_path / "a.cool", pixels))
    np.testing.assert_array_equal(opened.pixels()[:], table(pixels))
    assert opened.info["sum"] == pixels.count.sum()
    assert opened.bins()[:].astype({"chrom": str}).values.tolist() == (
        cooler.binnify(opened.chromsizes, RESOLUTION).values.tolist()
    )
    second = pixels.cis(951, BINS)
    matrix = np.triu(opened.matrix(balance=False).fetch("chr2"))
    assert matrix.sum() == second.count.sum()
    np.testing.assert_array_equal(matrix[second.bin1, second.bin2], second.count)
    decoded = cool.check((tmp_path / "a.cool").read_bytes(), BINS)
    np.testing.assert_array_equal(table(decoded), table(pixels))


def test_cooler_merges_and_coarsens(tmp_path):
    cells = [random_pixels(3000, seed) for seed in range(2)]
    paths = [written(tmp_path / f"{i}.cool", cell) for i, cell in enumerate(cells)]
    cooler.merge_coolers(str(tmp_path / "sum.cool"), paths, 10**6)
    expected = pd.DataFrame(np.vstack([table(c) for c in cells])).groupby([0, 1]).sum()
    merged = cooler.Cooler(str(tmp_path / "sum.cool")).pixels()[:]
    np.testing.assert_array_equal(merged, expected.reset_index())
    cooler.coarsen_cooler(paths[0], str(tmp_path / "coarse.cool"), 7, 10**6)
    coarse = cooler.Cooler(str(tmp_path / "coarse.cool")).pixels()[:]
    np.testing.assert_array_equal(coarse, table(cells[0].coarsen(GENOME, 1000, 7000)))


def test_other_tools_can_read_and_change_the_file(tmp_path):
    pixels = random_pixels(400_001)
    path = written(tmp_path / "a.cool", pixels)
    np.testing.assert_array_equal(hictkpy.File(path).fetch().to_df(), table(pixels))
    with h5py.File(path, "r+") as file:
        file["bins/weight"] = np.ones(BINS)
        file.attrs.update({f"note {i}": "text" * i for i in range(20)})
        file.copy("pixels", "copied")
        np.testing.assert_array_equal(file["copied/count"], pixels.count)
    opened = cooler.Cooler(path)
    assert opened.info["genome-assembly"] == "toy"
    np.testing.assert_array_equal(opened.pixels()[:], table(pixels))


@pytest.mark.parametrize("kind", [np.float32, np.float64, np.int64])
def test_counts_of_other_types(tmp_path, kind):
    pixels = random_pixels(300)
    pixels = Pixels(pixels.bin1, pixels.bin2, (pixels.count * 1.25).astype(kind))
    opened = cooler.Cooler(written(tmp_path / "a.cool", pixels))
    assert opened.pixels()[:]["count"].dtype == kind
    np.testing.assert_array_equal(opened.pixels()[:], table(pixels))
    assert opened.info["sum"] == pixels.count.sum()


def test_the_bytes_do_not_depend_on_where_the_stack_is():
    """Each process and thread has its stack elsewhere, and ISA-L's output followed it."""
    rng = np.random.default_rng(0)
    firsts = rng.integers(0, 390, (8, 3000))
    cells = [Pixels.summed(a, a + rng.geometric(0.1, 3000), np.ones(3000, int)) for a in firsts]
    columns = [column for cell in cells for column in (cell.bin1, cell.bin2, cell.count)]

    def descend(depth):
        packed = hash(tuple(cool._deflate(column, 3072) for column in columns))
        return {packed}.union(*map(descend, [depth - 1] * bool(depth)))  # `map` is a C frame.

    assert len(descend(300)) == 1


@pytest.mark.parametrize("pixels", [1, 63, 64, 65, 16_383, 16_385, 2**18, 2**18 + 1])
def test_files_of_every_size_are_sound_hdf5(pixels):
    bin1, bin2 = (ends[:pixels].astype(np.int32) for ends in np.triu_indices(BINS))
    counts = np.random.default_rng(0).integers(1, 2**31, pixels, np.int32)  # They cannot be packed.
    data = cool.encode(Pixels(bin1, bin2, counts), GENOME, RESOLUTION)
    np.testing.assert_array_equal(cool.check(data, BINS).count, counts)
    with h5py.File(io.BytesIO(data)) as file:
        assert (file.attrs["nnz"], file.attrs["sum"]) == (pixels, counts.sum())
        assert file["indexes/bin1_offset"][-1] == pixels


def test_files_hold_no_time():
    with h5py.File(io.BytesIO(cool.encode(random_pixels(9), GENOME, RESOLUTION))) as file:
        names = ["/"]
        file.visit(names.append)
        assert {h5py.h5g.get_objinfo(file.id, name.encode()).mtime for name in names} == {0}


def test_a_pixel_cannot_overflow():
    with pytest.raises(InputError, match="holds over"):
        Pixels.summed(np.zeros(2, int), np.zeros(2, int), np.full(2, 2**30, np.int32))


@pytest.mark.parametrize(
    "replace",
    [
        lambda g: g.__setitem__("count", h5py.ExternalLink("other.h5", "/x")),
        lambda g: g.__setitem__("count", h5py.SoftLink("/pixels/bin1_id")),
        lambda g: g.create_dataset("count", (9,), "i4", external="other.bin"),
        lambda g: g.create_virtual_dataset("count", h5py.VirtualLayout((9,), "i4")),
        lambda g: g.create_dataset("count", (10**12,), "i4", chunks=(9,)),
        lambda g: g.create_dataset("count", data=np.full(9, 99, "i4"), chunks=(9,)),
        lambda g: None,
    ],
)
def test_unsafe_files_are_refused(replace):
    data = cool.encode(random_pixels(9), GENOME, RESOLUTION)
    image = io.BytesIO(data)
    with h5py.File(image, "r+") as file:
        del file["pixels/count"]
        replace(file["pixels"])
    with pytest.raises(DamageError, match=r"sound HDF5|other pixels|cannot be read"):
        cool.check(image.getvalue() + data[-72:], BINS)


def test_other_bytes_and_other_genomes_are_refused():
    data = cool.encode(random_pixels(50), GENOME, RESOLUTION)
    for damaged, bins in ((b"", BINS), (data[:-900], BINS), (data, 100)):
        with pytest.raises(DamageError):
            cool.decode(damaged, bins)


def test_changed_bytes_give_sound_pixels_or_an_error():
    data, rng = cool.encode(random_pixels(50), GENOME, RESOLUTION), np.random.default_rng(0)
    for _ in range(1500):
        changed = np.frombuffer(data, np.uint8).copy()
        changed[rng.integers(-1500, 0, 2)] = rng.integers(0, 256, 2)
        with contextlib.suppress(DamageError):
            pixels = cool.decode(changed.tobytes(), BINS)
            assert ((pixels.bin1 >= 0) & (pixels.bin1 <= pixels.bin2) & (pixels.bin2 < BINS)).all()
