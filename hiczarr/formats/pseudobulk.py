"""The sum of many cells as a `.cool` or `.mcool` file, in bounded memory."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from hiczarr.formats.cool import encode
from hiczarr.formats.pixels import Pixels
from hiczarr.genome import Genome

HELD_PIXELS = 4_000_000
_TILE = 256
"""HiGlass zooms out until the genome fits this many bins."""


def add_pixels(parts: Sequence[Pixels]) -> Pixels:
    if len(parts) == 1:
        return parts[0]
    keys = np.concatenate([part.bin1.astype(np.int64) << 32 | part.bin2 for part in parts])
    return Pixels.from_keys(keys, np.concatenate([part.count for part in parts]))


def write_sum(
    path: Path,
    parts: Iterable[Pixels],
    genome: Genome,
    resolution: int,
    held: int = HELD_PIXELS,
) -> None:
    """Write the sum of the parts. A name ending in `.mcool` gets coarser resolutions too."""
    with TemporaryDirectory(prefix=".sums-", dir=path.parent) as folder:
        files = []
        for number, pixels in enumerate(_partial_sums(parts, held)):
            files.append(Path(folder, f"{number}.cool"))
            files[-1].write_bytes(encode(pixels, genome, resolution))
        whole = files[0]
        if len(files) > 1:
            import cooler

            whole = Path(folder, "merged.cool")
            with warnings.catch_warnings():
                # cooler warns whenever the row that ends a buffer overfills it.
                warnings.filterwarnings("ignore", ".*merge epochs will require")
                cooler.merge_coolers(str(whole), [str(file) for file in files], mergebuf=held)
        if path.suffix == ".mcool":
            import cooler

            cooler.zoomify_cooler(str(whole), str(path), _zoom_levels(genome, resolution), held)
        else:
            whole.replace(path)


def _partial_sums(parts: Iterable[Pixels], held: int) -> Iterator[Pixels]:
    """One sum of all the parts or, if that would be too large to hold, several."""
    waiting: list[Pixels] = []
    for part in parts:
        if sum(map(len, waiting)) > held:
            waiting = [add_pixels(waiting)]
            if 2 * len(waiting[0]) > held:
                yield waiting.pop()
        waiting.append(part)
    yield add_pixels(waiting)


def _zoom_levels(genome: Genome, resolution: int) -> list[int]:
    """1, 2, 5, 10, 20 ... times the resolution, as `cooler zoomify` offers."""
    length = sum(chromosome.length for chromosome in genome.chromosomes)
    levels = [resolution * step * 10**power for power in range(10) for step in (1, 2, 5)]
    return levels[: 1 + sum(level * _TILE < length for level in levels)]
