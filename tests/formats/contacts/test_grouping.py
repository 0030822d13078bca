import tempfile
from collections import Counter

import numpy as np
import pytest

from hiczarr.formats.contacts.binning import Binned
from hiczarr.formats.contacts.grouping import Numbering, Spill
from hiczarr.formats.pixels import pack


@pytest.mark.parametrize("distinct", [False, True])
@pytest.mark.parametrize("held_rows", [1, 70, 900, 10**6])
def test_cells_come_back_whole_however_little_is_held(held_rows, distinct):
    rng = np.random.default_rng(held_rows)
    owners = np.minimum(rng.geometric(0.15, 3000) - 1, np.arange(3000) // 50).astype(np.int32)
    bins = np.sort(rng.integers(0, 9, (2, 3000)), axis=0)
    counts, offsets = rng.integers(1, 4, 3000, np.int32), rng.integers(0, 3, 3000 * distinct)
    binned = Binned(pack(*bins), counts, np.ptp(bins, axis=0).astype(np.uint8), offsets, owners)
    rows = np.bincount(owners)
    wanted = np.flatnonzero(rng.random(len(rows)) < 0.7)
    with tempfile.TemporaryFile() as file:
        spill = Spill(file, held_rows)
        for block in np.array_split(np.arange(3000), 60):
            spill.add(binned.take(block))
        found = dict(spill.sums(wanted, rows))
    assert list(found) == wanted.tolist()
    for cell, total in found.items():
        expected, distances, pixels = Counter(), Counter(), total.pixels()
        reads = {
            (*bins[:, row], offsets[row] if distinct else row): 1 if distinct else counts[row]
            for row in np.flatnonzero(owners == cell)
        }
        for (bin1, bin2, _), count in reads.items():
            expected[bin1, bin2] += count
            distances[bin2 - bin1] += count
        pairs = zip(pixels.bin1, pixels.bin2, strict=True)
        assert list(zip(pairs, pixels.count, strict=True)) == sorted(expected.items())
        assert total.distances[:9].tolist() == [distances[d] for d in range(9)]
        assert total.duplicates == rows[cell] - len(reads)


def test_barcodes_are_numbered_as_a_dict_numbers_them():
    rng, numbering, expected = np.random.default_rng(0), Numbering(), {}
    for size in (0, 1, 5, 3000, 0, 20_000):
        words = [f"{n:x}é\udcff"[: n % 9] for n in rng.integers(0, 10**5, size)]
        numbers = [expected.setdefault(word, len(expected)) for word in words]
        assert numbering.numbers(words).tolist() == numbers
    assert [numbering[n] for n in range(len(numbering))] == list(expected)
