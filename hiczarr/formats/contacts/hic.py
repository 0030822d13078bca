"""Juicer's `.hic` files, through hictkpy."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hiczarr.errors import InputError
from hiczarr.formats.contacts import rows as field
from hiczarr.formats.contacts.options import ReadOptions
from hiczarr.formats.contacts.rows import Coordinates, Rows, Source, whole_numbers
from hiczarr.genome import Chromosome


@dataclass(frozen=True, kw_only=True)
class HicSource(Source):
    def rows(self) -> Iterator[Rows]:
        size, names, done = self.coordinates.scale, [c.name for c in self.declared], 0
        offsets = np.cumsum([0, *(c.bins(size) for c in self.declared)])
        with _hictk(self.shown) as hictkpy:
            pixels = hictkpy.File(str(self.path), size).fetch(count_type="float").to_arrow()
        for batch in pixels.to_batches():
            rows = Rows.numbered(done, len(batch), names, counted=True)
            rows[field.COUNT][:] = whole_numbers(batch["count"].to_numpy(), "count", self, done + 1)
            rows.split_bins(batch["bin1_id"].to_numpy(), batch["bin2_id"].to_numpy(), offsets)
            done += len(batch)
            yield rows


def sources(path: Path, shown: str, options: ReadOptions) -> Iterator[Source]:
    with _hictk(shown) as hictkpy:
        file = hictkpy.MultiResFile(str(path))
        size = options.best_of(list(map(int, file.resolutions())), shown)
        declared = tuple(Chromosome(*item) for item in file.chromosomes().items())
    yield HicSource(
        path=path, shown=shown, format="hic", coordinates=Coordinates(scale=size), declared=declared
    )


@contextmanager
def _hictk(shown: str) -> Iterator[Any]:
    try:
        import hictkpy
    except ImportError:
        raise InputError(
            f"{shown} is a .hic file, which needs `pip install hiczarr[hic]`."
        ) from None
    try:
        yield hictkpy
    except InputError:
        raise
    except (RuntimeError, ValueError, IndexError, OverflowError) as error:
        raise InputError(f"{shown} cannot be read as a .hic file: {error}") from None
