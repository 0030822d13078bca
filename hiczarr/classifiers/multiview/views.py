"""The views of a cell: its contacts pooled at several scales, and its decay with distance."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from hiczarr.numerics.pools import Contacts, Profile, Tiles
from hiczarr.schema.multiview import view_scale

ANY = 2**20
_STRATA = (1, 2, 3, 4, 6, 8, 11, 16, 23, 32, 45, 64, 91, 128)


@dataclass(frozen=True)
class View:
    """Sizes are in steps: 1 Mb for a mammal, or the bin if that is larger. 0 is a single bin."""

    kind: Literal["diagonal", "coverage", "compartments", "tiles"]
    width: int
    near: int = 0
    far: int = ANY

    def counted(self, strata: int) -> np.ndarray:
        """The strata whose contacts its pools are shares of: the diagonal, or all the others."""
        return (np.arange(strata) == 0) == (self.kind == "diagonal")


VIEWS = {
    "diagonal": View("diagonal", 0),
    "broad_diagonal": View("diagonal", 8),
    "coverage": View("coverage", 3),
    "compartments": View("compartments", 2, near=2),
    "fine_pixels": View("tiles", 0, far=1),
    "pixels": View("tiles", 1, near=1, far=8),
    "small_tiles": View("tiles", 2, near=4, far=32),
    "tiles": View("tiles", 4, near=2),
    "large_tiles": View("tiles", 12, near=4),
}


class Views:
    """Every view that a genome's bins leave something to see in."""

    def __init__(self, bins: np.ndarray, loadings: np.ndarray) -> None:
        scale = view_scale(bins.tolist())
        self.loadings, self.strata = loadings, distance_strata(bins)
        self.pools: dict[str, Tiles | Profile] = {}
        ones = np.ones((len(loadings), 1))
        for name, view in VIEWS.items():
            width, near, far = (max(1, size * scale) for size in (view.width, view.near, view.far))
            if view.kind == "diagonal":
                self.pools[name] = Profile(bins, width, 0, 1, ones)
            elif near >= min(far, bins.max()):
                continue
            elif view.kind == "tiles":
                self.pools[name] = Tiles(bins, width, near, far)
            else:
                columns = loadings if view.kind == "compartments" else ones
                self.pools[name] = Profile(bins, width, near, far, columns)

    def pooled(self, name: str, contacts: Contacts) -> np.ndarray:
        pools = np.zeros((contacts.cells, self.pools[name].size), np.float32)
        self.pools[name].add(contacts, pools)
        return pools


def distance_strata(bins: np.ndarray) -> np.ndarray:
    """The stratum of each distance. The diagonal is one, and the others widen by half octaves."""
    scale = view_scale(bins.tolist())
    edges = [*range(scale), *(scale * edge for edge in _STRATA)]
    return np.searchsorted(edges, np.arange(max(2, bins.max())), "right") - 1


def depth(totals: np.ndarray) -> np.ndarray:
    """Contacts off the diagonal, at least one. The diagonal's share says more of the protocol."""
    return np.maximum(totals[:, 1:].sum(axis=1), 1)


def diagonal_share(totals: np.ndarray) -> np.ndarray:
    """As an angle, whose sampling variance is a quarter of one over the contacts."""
    return np.arctan2(np.sqrt(totals[:, :1]), np.sqrt(depth(totals))[:, None])


def decay(totals: np.ndarray) -> np.ndarray:
    """Roots of the shares by distance, whose sampling noise is the same for common and rare."""
    counts = totals[:, 1:] + 3 / 8
    return np.sqrt(counts / counts.sum(axis=1, keepdims=True))
