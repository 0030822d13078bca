"""`hicrep-mds`: scaling of the distance √(2 − 2 SCC), from HiCRep's stratum-adjusted correlation.

A stratum is one diagonal of a mean-filtered matrix. Two cells' strata are correlated over the
pixels where either has a contact, and the correlations are averaged with weights of one more
than that number of pixels. Pixels outside that set are zero in both, so only two sums depend on
the pair, and both are matrix products.

Scaling centres minus half the squared distance, which is SCC − 1, so this is kernel PCA of SCC.
Two cells' SCC is the mean of their chromosomes'. Projecting a cell takes every fitted cell's
strata, which a run does not keep.
"""

from itertools import combinations_with_replacement, product

import numpy as np

from hiczarr.execution.job import Job
from hiczarr.numerics.jit import kernel
from hiczarr.numerics.pools import Contacts
from hiczarr.schema.embed import EmbedParameters
from hiczarr.steps.embed.counted import Arrays, CountEmbedder, Learned, Solver, summed
from hiczarr.steps.embed.kernel_pca import solve_kernel

_TILE = 512

_MAX_DISTANCE = 5_000_000
_FLAT = np.float32(1e-5)
"""A stratum is constant if its variance is this share of its mean square: rounding error."""


def strata(contacts: Contacts, bins: np.ndarray, reach: int, pad: int) -> list[np.ndarray]:
    """For each chromosome, diagonals 1 to `reach` after the mean filter: (cell, diagonal, bin).

    As in the `hicrep` package, the filter sees only those same diagonals of the upper triangle.
    """
    reach, distance = min(reach, bins.max() - 1), contacts.bin2 - contacts.bin1
    near = np.flatnonzero((distance > 0) & (distance <= reach))
    band = np.zeros((contacts.cells, reach, bins.sum()), np.float32)
    band[contacts.cell[near], distance[near] - 1, contacts.bin1[near]] = contacts.count[near]
    chromosomes = np.split(band, np.cumsum(bins)[:-1], axis=2)
    return [_filtered(matrices[:, : matrices.shape[2] - 1], pad) for matrices in chromosomes]


def scc(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """One chromosome's SCC between each cell of two `strata`. It is 0 where it is undefined."""
    weighted, weights, products, shared = np.zeros((4, len(left), len(right)), np.float32)
    for ours, theirs in zip(left.swapaxes(0, 1), right.swapaxes(0, 1), strict=True):
        our_pixels, their_pixels = (ours > 0).astype(np.float32), (theirs > 0).astype(np.float32)
        np.matmul(ours, theirs.T, out=products)
        np.matmul(our_pixels, their_pixels.T, out=shared)
        moments = _moments(ours, our_pixels), _moments(theirs, their_pixels)
        _add_stratum(products, shared, *moments, weighted, weights)
    return weighted / np.maximum(weights, 1)


def all_pairs(cells: np.ndarray) -> np.ndarray:
    """`scc(cells, cells)`, for half the work, in tiles that stay in the cache."""
    matrix = np.empty((len(cells), len(cells)), np.float32)
    tiles = [slice(start, start + _TILE) for start in range(0, len(cells), _TILE)]
    for rows, columns in combinations_with_replacement(tiles, 2):
        matrix[rows, columns] = tile = scc(cells[rows], cells[columns])
        matrix[columns, rows] = tile.T
    return matrix


def _filtered(band: np.ndarray, pad: int) -> np.ndarray:
    _, reach, bins = band.shape
    padded, sums = np.pad(band, [(0, 0), (2 * pad, 2 * pad), (pad, pad)]), np.zeros_like(band)
    for down, right in product(range(2 * pad + 1), repeat=2):
        first = 2 * pad + right - down
        sums += padded[:, first : first + reach, down : down + bins]
    position = np.arange(bins)
    window = pad + 1 + np.minimum(np.minimum(position, position[::-1]), pad)
    for diagonal, stratum in enumerate(sums.swapaxes(0, 1), 1):
        stratum[:, :-diagonal] /= window[:-diagonal] * window[diagonal:]
        stratum[:, -diagonal:] = 0
    return sums


def _moments(stratum: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """Each cell's number of pixels with a contact, their sum and their sum of squares."""
    return np.stack(
        [
            np.einsum("ij,ij->i", *pair)
            for pair in combinations_with_replacement((pixels, stratum), 2)
        ]
    )


@kernel
def _add_stratum(
    products: np.ndarray,
    shared: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    weighted: np.ndarray,
    weights: np.ndarray,
) -> None:
    zero, one = np.float32(0), np.float32(1)
    sizes, sums, squares = right[0], right[1], right[2]
    for i in range(len(products)):
        size, total, square = left[0, i], left[1, i], left[2, i]
        product, both, row, row_weights = products[i], shared[i], weighted[i], weights[i]
        for j in range(len(product)):
            pixels = size + sizes[j] - both[j]
            ours = pixels * square - total * total
            theirs = pixels * squares[j] - sums[j] * sums[j]
            varies = (ours > _FLAT * pixels * square) & (theirs > _FLAT * pixels * squares[j])
            correlation = (pixels * product[j] - total * sums[j]) / np.sqrt(ours * theirs)
            weight = pixels + one if pixels > one else zero
            row[j] += weight * correlation if varies else zero
            row_weights[j] += weight


def _pool(parameters: EmbedParameters, bins: np.ndarray, contacts: Contacts) -> Arrays:
    reach = max(1, (parameters.max_distance or _MAX_DISTANCE) // (parameters.resolution or 1))
    chromosomes = strata(contacts, bins, reach, parameters.pad or 0)
    return {
        str(number): matrices for number, matrices in enumerate(chromosomes) if matrices.shape[1]
    }


def _learn(job: Job, parameters: EmbedParameters, pooled: Arrays) -> Learned:
    similarity = summed(job, all_pairs, list(pooled.values()), "Correlating the cells")
    similarity /= len(pooled)
    np.fill_diagonal(similarity, 1)
    found = solve_kernel(job, similarity, parameters.components)
    model = pooled | {"coefficients": found.coefficients, "offset": found.offset}
    return Learned(model, found.scores, found.self_term, {"scc": similarity})


def _project(model: Arrays, pooled: Arrays) -> np.ndarray:
    similarity = sum(scc(matrices, model[name]) for name, matrices in pooled.items()) / len(pooled)
    return similarity @ model["coefficients"] - model["offset"]


_EMBEDDER = CountEmbedder(_pool, Solver(_learn, _project), keeps_model=False)
fit, refit = _EMBEDDER.fit, _EMBEDDER.refit
