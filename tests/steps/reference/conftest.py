"""A small world whose cells and bulk files are drawn from known compartments."""

import cooler
import numpy as np
import pandas as pd
import pytest
from scipy.ndimage import gaussian_filter1d

import hiczarr

MB, BINS, CHROMOSOMES = 10**6, 70, [f"chr{number}" for number in range(1, 11)]
TYPES = ["liver", "lung", "skin", "blood"]


class World:
    def __init__(self, folder):
        self.folder, self.sizes, rng = folder, folder / "world.sizes", np.random.default_rng(0)
        self.sizes.write_text("".join(f"{name}\t{BINS * MB}\n" for name in CHROMOSOMES))
        noise = gaussian_filter1d(rng.normal(size=(len(TYPES) + 1, len(CHROMOSOMES), BINS)), 1.5)
        tracks = noise[0] + 0.6 * noise[1:]
        self.tracks = dict(zip(TYPES, tracks / tracks.std(), strict=True))

    def pixels(self, kind, contacts, rng, slope=1.0, bias=0.0):
        """Poisson counts. The bias follows the compartments, as that of CpG density does."""
        first, second = np.triu_indices(BINS)
        values, shared = np.tanh(self.tracks[kind]), np.tanh(sum(self.tracks.values()) / 4)
        logs = 0.6 * values[:, first] * values[:, second] - slope * np.log(second - first + 0.5)
        rates = np.exp(logs + bias * (shared[:, first] + shared[:, second]))
        counts = rng.poisson(rates * contacts / rates.sum())
        chrom, pixel = np.nonzero(counts)
        names = np.array(CHROMOSOMES)[chrom]
        ends = {
            "chrom1": names,
            "pos1": first[pixel] * MB,
            "chrom2": names,
            "pos2": second[pixel] * MB,
        }
        return pd.DataFrame(ends | {"count": counts[chrom, pixel]})

    def cells(self, each=25, kinds=TYPES, contacts=6000, **protocol):
        rng = np.random.default_rng(1)
        return pd.concat(
            self.pixels(kind, contacts, rng, **protocol).assign(cell=f"{kind}_{number}")
            for kind in kinds
            for number in range(each)
        )

    def store(self, path, cells, sizes=None, **options):
        cells.to_parquet(path.with_suffix(".parquet"), index=False)
        options = {"library": "", "no_qc": True, "min_barcode_contacts": 1} | options
        hiczarr.ingest(path, path.with_suffix(".parquet"), genome=sizes or self.sizes, **options)
        return path

    def track(self, kind):
        starts = np.tile(np.arange(BINS), len(CHROMOSOMES)) * MB
        columns = {"chrom": np.repeat(CHROMOSOMES, BINS), "start": starts, "end": starts + MB}
        return pd.DataFrame(columns | {"value": self.tracks[kind].ravel()})

    def write_track(self, path, frame):
        path.parent.mkdir(exist_ok=True)
        frame.to_csv(path, sep="\t", header=False, index=False)
        return path

    def write_map(self, path, kind, scale=1, **protocol):
        pixels = self.pixels(kind, 3 * 10**6, np.random.default_rng(2), **protocol)
        bins = self.track(kind)[["chrom", "start", "end"]]
        offsets = pixels["chrom1"].map(CHROMOSOMES.index) * BINS
        table = {f"bin{end}_id": offsets + pixels[f"pos{end}"] // MB for end in "12"}
        table["count"] = pixels["count"] * scale
        path.parent.mkdir(exist_ok=True)
        dtypes = {"count": table["count"].dtype}
        cooler.create_cooler(str(path), bins, pd.DataFrame(table), dtypes=dtypes)
        return path


@pytest.fixture(scope="session")
def world(tmp_path_factory):
    return World(tmp_path_factory.mktemp("world"))


@pytest.fixture(scope="session")
def tracks(world):
    folder = world.folder / "tracks"
    return [world.write_track(folder / f"{kind}.bedgraph", world.track(kind)) for kind in TYPES]


@pytest.fixture(scope="session")
def lines(world, tracks):
    """A reference of all four tracks. Do not change it."""
    return hiczarr.reference(world.folder / "lines.zarr", tracks, genome=world.sizes)


@pytest.fixture(scope="session")
def cells(world):
    """A store of 25 cells of each type. Predictions may be added to it."""
    return world.store(world.folder / "cells.zarr", world.cells(contacts=12_000))
