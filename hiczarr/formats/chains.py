"""liftOver chains, as the bin of one assembly that each bin of another belongs to."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from xxhash import xxh3_128_hexdigest

from hiczarr.errors import InputError
from hiczarr.formats.assemblies import disagreement, is_unplaced, recognise, split_name
from hiczarr.formats.contacts.streams import opened
from hiczarr.genome import Chromosome, Genome, genome_name

MAX_BYTES = 2**30
_HEADER = re.compile(rb"^chain\s+\S+\s+(\S+)\s+(\d+)\s+[+-]\s+\d+\s+\d+\s+(\S+)\s+(\d+)\s", re.M)
_POINTS_A_BIN = 25
_CLOSEST_POINTS = 10_000
_LEAST_MAPPED = 0.2


@dataclass(frozen=True)
class Chain:
    """A chain file between two genomes, written in either direction."""

    path: Path
    source: Genome
    target: Genome
    backward: bool
    """Whether the file leads from `target` to `source`."""
    digest: str

    @classmethod
    def between(cls, path: Path, source: Genome, target: Genome) -> Self:
        with opened(path, str(path)) as file:
            content = file.read(MAX_BYTES + 1)
        headers = _HEADER.findall(content) if len(content) <= MAX_BYTES else []
        if not headers:
            raise InputError(f"{path} is not a liftOver chain file of at most 1 GiB.")
        first, second = (
            sorted(
                {Chromosome(h[i].decode(errors="replace"), int(h[i + 1])) for h in headers}, key=str
            )
            for i in (0, 2)
        )
        for backward, (start, end) in enumerate([(source, target), (target, source)]):
            if _fits(start, first) and _fits(end, second):
                return cls(path, source, target, bool(backward), xxh3_128_hexdigest(content))
        ends = [recognise(sizes) or "another genome" for sizes in (first, second)]
        raise InputError(
            f"{path} leads from {ends[0]} to {ends[1]}. Give a chain between "
            f"{genome_name(source)} and {genome_name(target)}, in either direction."
        )

    def bins(self, resolution: int, target_resolution: int) -> np.ndarray:
        """The target's genome-wide bin for each of the source's, or -1.

        A bin moves whole, to where the middle of its sequence goes. Sharing it between two bins
        would blur the map and turn contacts on the diagonal into contacts beside it.
        """
        step = max(resolution // _POINTS_A_BIN, min(resolution // 2, _CLOSEST_POINTS), 1)
        ends = self._lifted_points(step)
        sources, targets = ends[::-1] if self.backward else ends
        old, new = (
            np.array(genome.offsets(size))[points[0]] + points[1] // size
            for genome, size, points in (
                (self.source, resolution, sources),
                (self.target, target_resolution, targets),
            )
        )
        counts = np.bincount(old, minlength=self.source.offsets(resolution)[-1])
        mapped = counts >= max(_LEAST_MAPPED * resolution / step, 1)
        medians = np.full(len(counts), -1, np.int32)
        medians[mapped] = new[np.lexsort((new, old))][
            (np.cumsum(counts) - (counts + 1) // 2)[mapped]
        ]
        return medians

    def _lifted_points(self, step: int) -> np.ndarray:
        """Evenly spaced points, before and after: each end has chromosomes and positions."""
        from liftover import ChainFile

        start, end = (self.target, self.source) if self.backward else (self.source, self.target)
        try:
            chain = ChainFile(str(self.path))
        except (ValueError, RuntimeError) as error:
            raise InputError(f"{self.path} is no valid chain file: {error}.") from None
        names = {split_name(name)[1]: name for name in chain.keys()}  # noqa: SIM118
        numbers = {split_name(c.name)[1]: number for number, c in enumerate(end.chromosomes)}
        found: dict[str, int | None] = {}
        points = []
        for number, chromosome in enumerate(start.chromosomes):
            lookup = chain[names.get(split_name(chromosome.name)[1], "")]
            for position in range(step // 2, chromosome.length, step):
                for name, moved, _ in lookup[position][:1]:
                    if name not in found:
                        found[name] = numbers.get(split_name(name)[1])
                    if (other := found[name]) is not None and moved < end.chromosomes[other].length:
                        points.append((number, position, other, moved))
        return np.array(points, np.int64).reshape(-1, 2, 2).transpose(1, 2, 0)


def _fits(genome: Genome, sizes: list[Chromosome]) -> bool:
    placed = [c for c in sizes if not is_unplaced(c.name)]
    shared = {split_name(c.name)[1] for c in placed} & {
        split_name(c.name)[1] for c in genome.featured
    }
    return bool(shared) and not disagreement(genome, placed)
