"""A small study in 100 kb bins, whose compartments, domains and marker genes are known."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hiczarr

BIN = 100_000
SIZES = {"chr1": 30_000_000, "chr2": 24_050_000, "chrY": 1_000_000}
SCORED = ("chr1", "chr2")
DOMAIN = 10
SWITCHED = {"a": (3, 9, 21), "b": (5, 15, 25)}
"""The B domains of chr1 that are A in each type."""


def compartments(chromosome, label=None):
    """For each bin, 1 in A and -1 in B."""
    domain = np.arange(-(-SIZES[chromosome] // BIN)) // DOMAIN
    switched = np.isin(domain, SWITCHED.get(label, ()) if chromosome == "chr1" else ())
    return np.where((domain % 2 == 0) | switched, 1, -1)


def read_pairs(label, contacts, rng):
    parts = []
    for name in SCORED:
        sign = compartments(name, label)
        i, j = np.triu_indices(len(sign))
        weight = (1 + j - i) ** -0.9 * np.exp(0.6 * sign[i] * sign[j])
        weight *= (1 + 2 * (i // DOMAIN == j // DOMAIN)) * (1 + (sign[i] > 0) * (j - i < 4))
        pixel = rng.choice(len(i), contacts // 2, p=weight / weight.sum())
        ends = np.array([i[pixel], j[pixel]]) * BIN + rng.integers(BIN, size=(2, len(pixel)))
        first, second = np.sort(ends.clip(max=SIZES[name] - 1), axis=0)
        parts.append(pd.DataFrame({"chrom": name, "pos1": first, "pos2": second}))
    return pd.concat(parts, ignore_index=True)


def write_pairs(path, pairs):
    header = "## pairs format v1.0\n#columns: readID chr1 pos1 chr2 pos2 strand1 strand2\n"
    rows = (f".\t{c}\t{a + 1}\t{c}\t{b + 1}\t+\t-\n" for c, a, b in pairs.to_numpy())
    path.write_text(header + "".join(rows))
    return path


@dataclass(frozen=True)
class FineStudy:
    folder: Path
    pairs: dict[str, pd.DataFrame]
    genes: pd.DataFrame

    def __truediv__(self, name):
        return self.folder / name

    def matrix(self, cell, chromosome, size=BIN):
        """The symmetric counts, straight from the read pairs."""
        pairs, bins = self.pairs[cell], -(-SIZES[chromosome] // size)
        pairs, upper = pairs[pairs["chrom"] == chromosome], np.zeros((bins, bins))
        np.add.at(upper, (pairs["pos1"] // size, pairs["pos2"] // size), 1)
        return upper + np.triu(upper, 1).T


@pytest.fixture(scope="session")
def fine(tmp_path_factory):
    """`fine / "study.zarr"` is not to be changed: `fine_store` is a copy of your own."""
    folder, rng = tmp_path_factory.mktemp("fine"), np.random.default_rng(0)
    (folder / "contacts").mkdir()
    (folder / "chrom.sizes").write_text("".join(f"{c}\t{n}\n" for c, n in SIZES.items()))
    labels = {f"c{number:02}": "ab"[number % 2] for number in range(24)}
    pairs = {name: read_pairs(label, 8000, rng) for name, label in labels.items()}
    pairs["c22"] = pairs["c22"].query("chrom == 'chr1'")
    pairs["c23"] = pairs["c23"][::20]  # It fails quality control.
    for name, rows in pairs.items():
        write_pairs(folder / "contacts" / f"{name}.pairs", rows)
    hiczarr.ingest(
        folder / "study.zarr",
        folder / "contacts",
        genome=folder / "chrom.sizes",
        resolution=BIN,
        cells=pd.DataFrame({"label": labels}),
    )
    track, genes = [], []
    for name in SCORED:
        starts = np.arange(0, SIZES[name], BIN)
        values = (compartments(name) + rng.normal(0, 0.1, len(starts))).round(3)
        ends = np.minimum(starts + BIN, SIZES[name])
        track.append(pd.DataFrame({"chrom": name, "start": starts, "end": ends, "value": values}))
        starts = np.sort(rng.integers(SIZES[name] - 400_000, size=250))
        ends = starts + rng.integers(5000, 400_000, 250)
        genes.append(pd.DataFrame({"chrom": name, "start": starts, "end": ends}))
    genes = pd.concat(genes, ignore_index=True).assign(name=[f"G{n}" for n in range(500)])
    plain = {"sep": "\t", "header": False, "index": False}
    pd.concat(track, ignore_index=True).drop(index=[7, 8]).to_csv(folder / "ab.bedgraph", **plain)
    genes.to_csv(folder / "genes.bed", **plain)
    return FineStudy(folder, pairs, genes)


@pytest.fixture
def fine_store(fine, tmp_path):
    return Path(shutil.copytree(fine / "study.zarr", tmp_path / "study.zarr"))
