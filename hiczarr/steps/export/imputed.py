"""Imputed cells as `.cool` files."""

from collections.abc import Sequence
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from hiczarr.execution.job import Job
from hiczarr.formats.atomic import replacing
from hiczarr.formats.cool import encode
from hiczarr.formats.pixels import Pixels
from hiczarr.genome import Genome
from hiczarr.schema.impute import ImputeParameters
from hiczarr.steps.impute import ensure_imputation, named_imputation
from hiczarr.steps.impute.result import Imputation

_IMPUTED_PIXELS = 8_000_000
_PIXEL_BYTES = 100
"""While one cell is being encoded."""


def choose_imputation(
    job: Job, name: str | None, resolution: int | str | None, max_distance: int | str | None
) -> Imputation:
    """The imputation named, or the newest that kept its values, or the default. Made if need be."""
    store = job.store
    stored = [run.parameters(ImputeParameters) for run in store.runs("impute") if not run.auxiliary]
    whole = [own for own in stored if not own.bits_only and own.method != "none"]
    base = named_imputation(store, name) if name else (whole or [ImputeParameters.given()])[-1]
    sizes = {"resolution": resolution, "max_distance": max_distance}
    asked = base.model_dump() | {key: size for key, size in sizes.items() if size is not None}
    return ensure_imputation(job, ImputeParameters.given(**asked | {"bits_only": False}))


def export_imputed(
    job: Job, imputation: Imputation, rows: np.ndarray, paths: Sequence[Path]
) -> None:
    """Write a `.cool` file for each of the rows, which are in rising order."""
    pixels = sum(band.pixels for band in imputation.bands.values())
    step = max(1, _IMPUTED_PIXELS // pixels)
    # No task crosses a stored chunk, which it would have to read for a cell or two.
    chunks = np.split(rows, np.searchsorted(rows, [block.stop for block in imputation.blocks]))
    images = job.stream(
        partial(_imputed_images, imputation, job.store.genome),
        [chunk[start : start + step] for chunk in chunks for start in range(0, len(chunk), step)],
        label="Writing cells",
        memory=(step * 12 + _PIXEL_BYTES) * pixels,
    )
    for path, image in zip(paths, chain.from_iterable(images), strict=True):
        with replacing(path) as temporary:
            temporary.write_bytes(image)


def _imputed_images(imputation: Imputation, genome: Genome, rows: np.ndarray) -> list[bytes]:
    resolution = imputation.parameters.resolution
    assert resolution is not None, "a stored imputation's parameters are resolved"
    names = [chromosome.name for chromosome in genome.chromosomes]
    starts = dict(zip(names, genome.offsets(resolution), strict=False))
    bins, values = [], []
    for name, band in imputation.bands.items():
        row, column = band.feature_bins()
        features = imputation.values(name, rows)
        if not band.symmetric:  # A walk's matrix is not, and cooler's tools expect it to be.
            upper, transposed = row <= column, np.lexsort((row, column))
            features = (features[:, upper] + features[:, transposed[upper]]) / 2
        bins.append(np.array(band.pixel_bins(), np.int32) + starts[name])
        values.append(features)
    bin1, bin2 = np.hstack(bins)
    images = []
    for cell in range(len(rows)):
        own = np.concatenate([features[cell] for features in values])
        kept = own != 0
        images.append(encode(Pixels(bin1[kept], bin2[kept], own[kept]), genome, resolution))
    return images
