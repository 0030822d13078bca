import tempfile
from collections import Counter

import numpy as np
import pytest

from hiczarr.formats.contacts.grouping import Spill
from hiczarr.formats.contacts.placer import Placed


@pytest.mark.parametrize("held_rows", [1, 70, 900, 10**6])
def test_cells_come_back_whole_however_little_is_held(held_rows):
    rng = np.random.default_rng(held_rows)
    owners = np.minimum(rng.geometric(0.15, 3000) - 1, np.arange(3000) // 50).astype(np.int32)
    bins, counts = (
        np.sort(rng.integers(0, 9, (2, 3000)), axis=0),
        rng.integers(1, 4, 3000, np.int32),
    )
    rows = np.bincount(owners)
    wanted = np.flatnonzero(rng.random(len(rows)) < 0.7)
    with tempfile.TemporaryFile() as file:
        spill = Spill(file, held_rows)
        for block in np.array_split(np.arange(3000), 60):
            spill.add(Placed(bins[0, block] << 32 | bins[1, block], counts[block], owners[block]))
        found = dict(spill.pixels(wanted, rows))
    assert list(found) == wanted.tolist()
    for cell, pixels in found.items():
        expected = Counter()
        for row in np.flatnonzero(owners == cell):
            expected[tuple(bins[:, row])] += counts[row]
        pairs = zip(pixels.bin1, pixels.bin2, strict=True)
        assert list(zip(pairs, pixels.count, strict=True)) == sorted(expected.items())
