from collections import Counter

import cooler
import hictkpy
import numpy as np
import pandas as pd
import pytest

from hiczarr.errors import InputError
from hiczarr.formats.assemblies import load_genome
from hiczarr.formats.contacts.bulk import BulkMap, is_contact_file
from tests.contact_files import (
    DIALECTS,
    MB,
    SIZES,
    STEP,
    pixels_of,
    random_reads,
    sizes_file,
    write,
)


def summed(path, resolution=MB):
    total = Counter()
    for block in BulkMap.open(path, resolution).blocks(load_genome(sizes_file(path.parent))):
        for bin1, bin2, value in zip(*(column.tolist() for column in block), strict=True):
            total[bin1, bin2] += value
    return dict(total)


@pytest.mark.parametrize("name", ["droplet", "bg2", "higashi v1", "bedpe"])
def test_text_is_pooled(tmp_path, name):
    path = write(tmp_path / "map.txt.gz", DIALECTS[name].text(random_reads(0)))
    assert is_contact_file(path)
    assert summed(path) == pixels_of(random_reads(0), DIALECTS[name].weight)


def test_balanced_text(tmp_path):
    rows = [
        f"chr1|0|chr2|{i * MB}|{v}\n" for i, v in enumerate(["0.25", "NaN", "1e-3", "0", "3e9"])
    ]
    path = write(tmp_path / "map.txt", "".join(rows))
    assert summed(path) == {(0, 10): 0.25, (0, 12): 0.001, (0, 14): 3e9}
    with pytest.raises(InputError, match="line 2: the value is -1"):
        summed(write(path, rows[0] + "chr1|0|chr1|0|-1\n"))


def test_containers_of_fractions(tmp_path, monkeypatch):
    monkeypatch.setattr("hiczarr.formats.contacts.matrices._SMALL_HIC", 0)
    bins = cooler.binnify(pd.Series(SIZES), STEP)
    frame = pd.DataFrame({"bin1_id": [0, 1, 19, 20], "bin2_id": [1, 1, 20, 39], "count": 0.5})
    cooler.create_cooler(str(tmp_path / "a.cool"), bins, frame, dtypes={"count": np.float64})
    writer = hictkpy.hic.FileWriter(str(tmp_path / "a.hic"), SIZES, STEP)
    writer.add_pixels(frame)
    writer.finalize()
    for name in ("a.cool", "a.hic"):
        assert summed(tmp_path / name) == {(0, 0): 1, (10, 10): 0.5, (10, 20): 0.5}
    assert BulkMap.open(tmp_path / "a.cool", 1_400_000).resolution == 3 * STEP


@pytest.mark.parametrize("row", ["chr1|0|100000|0.5", "chr1|0|100000|A|0|+", "1|0|100000|1"])
def test_a_track_is_no_contact_file(tmp_path, row):
    assert not is_contact_file(write(tmp_path / "track", f"{row}\n" * 3))
