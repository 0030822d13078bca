"""What a score knows of the genome: a track along it, and its genes."""

from __future__ import annotations

import logging
import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
from xxhash import xxh3_128_hexdigest

from hiczarr.errors import InputError
from hiczarr.genome import Genome
from hiczarr.schema.score import GeneNames, TrackSource
from hiczarr.steps.score.formulas import ranges
from hiczarr.store.draft import Draft
from hiczarr.store.reader import RunData
from hiczarr.text import listed

if TYPE_CHECKING:
    from pandas import DataFrame

File = str | os.PathLike[str] | None

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Genes:
    """The genes of the chromosomes that features come from, in the genome's order."""

    names: list[str]
    chromosome: np.ndarray
    """Its position in the genome."""
    start: np.ndarray
    end: np.ndarray

    @classmethod
    def read(cls, path: str | os.PathLike[str], genome: Genome) -> Self:
        from hiczarr.formats.genes import read_genes

        genes = read_genes(Path(path).expanduser(), genome)
        genes = genes[genes["chrom"].isin([c.name for c in genome.featured])]
        if genes.empty:
            raise InputError(f"{path} has genes only on Y and M, which are not scored.")
        columns = (genes[name].to_numpy(np.int64) for name in ("chrom_index", "start", "end"))
        return cls(genes["name"].tolist(), *columns)

    @property
    def table(self) -> np.ndarray:
        return np.column_stack((self.chromosome, self.start, self.end))

    def bins(self, genome: Genome, resolution: int) -> tuple[np.ndarray, np.ndarray]:
        """Each gene's first and last genome-wide bin."""
        offsets = np.array(genome.offsets(resolution))[self.chromosome]
        return offsets + self.start // resolution, offsets + (self.end - 1) // resolution

    def density(self, genome: Genome, resolution: int) -> np.ndarray:
        """log(1 + the number of genes that overlap it), for each genome-wide bin."""
        first, last = self.bins(genome, resolution)
        covered = ranges(first, last + 1)[1]
        return np.log1p(np.bincount(covered, minlength=genome.offsets(resolution)[-1]))

    def frame(self, genome: Genome) -> DataFrame:
        """`chrom`, `start`, `end` and `gene`, by name. A repeated name gets its position too."""
        import pandas as pd

        chrom = np.array([c.name for c in genome.chromosomes], object)[self.chromosome]
        columns = {"chrom": chrom, "start": self.start, "end": self.end, "gene": self.names}
        genes = pd.DataFrame(columns)
        located = genes["gene"] + "_" + genes["chrom"] + ":" + genes["start"].astype(str)
        return genes.set_axis(genes["gene"].mask(genes["gene"].duplicated(), located).tolist())


@dataclass(frozen=True, eq=False)
class Annotation:
    """Every run keeps its own, so that added cells are scored without the user's files."""

    track: np.ndarray | None = None
    """A float32 for each genome-wide bin, NaN where there is none."""
    genes: Genes | None = None

    @classmethod
    def load(cls, data: RunData) -> Self:
        track = data.load("shared/track") if data.has("shared/track") else None
        if not data.has(GeneNames.key):
            return cls(track)
        return cls(track, Genes(data.document(GeneNames).names, *data.load("shared/genes").T))

    def write(self, draft: Draft) -> None:
        if self.track is not None:
            draft.write_array("shared/track", self.track, compress=True)
        if self.genes:
            draft.write_document(GeneNames(names=self.genes.names))
            draft.write_array("shared/genes", self.genes.table, compress=True)

    def digests(self, source: TrackSource | None) -> dict[str, str]:
        """Checksums of what came from each option's file, however that file was written."""
        found = {}
        if self.track is not None and source in ("file", "cpg"):
            found["track"] = xxh3_128_hexdigest(np.nan_to_num(self.track, nan=np.inf).tobytes())
        if self.genes:
            names = "\0".join(self.genes.names).encode()
            found["genes"] = xxh3_128_hexdigest(names + self.genes.table.tobytes())
        return found


def binned_track(
    path: File, genes: Genes | None, genome: Genome, resolution: int
) -> tuple[np.ndarray | None, TrackSource | None]:
    """The track in a file, the CpG density of a FASTA file, or else the density of the genes."""
    if path is None:
        if genes is None:
            return None, None
        return genes.density(genome, resolution).astype(np.float32), "genes"
    from hiczarr.formats.fasta import cpg_density, is_fasta
    from hiczarr.formats.tracks import read_track

    path = Path(path).expanduser()
    if sequence := is_fasta(path):
        track = cpg_density(path, genome, resolution)
    else:
        track = read_track(path, genome).binned(resolution)
    spans = featured_bins(genome, resolution)
    if lacking := [name for name, span in spans.items() if np.isnan(track[span]).all()]:
        if len(lacking) == len(spans):
            raise InputError(f"{path} has values only on Y and M, which are not scored.")
        logger.warning("%s has no value on %s.", path, listed(lacking))
    return track.astype(np.float32), "cpg" if sequence else "file"


def featured_bins(genome: Genome, resolution: int) -> dict[str, slice]:
    """The genome-wide bins of each chromosome that features come from."""
    offsets, featured = genome.offsets(resolution), set(genome.featured)
    return {
        chromosome.name: slice(*offsets[number : number + 2])
        for number, chromosome in enumerate(genome.chromosomes)
        if chromosome in featured
    }


def bin_frame(genome: Genome, resolution: int) -> DataFrame:
    """`chrom`, `start` and `end` of every genome-wide bin."""
    import pandas as pd

    lengths = np.array([c.length for c in genome.chromosomes])
    chromosome, number = ranges(0 * lengths, -(-lengths // resolution))
    return pd.DataFrame(
        {
            "chrom": np.array([c.name for c in genome.chromosomes], object)[chromosome],
            "start": number * resolution,
            "end": np.minimum((number + 1) * resolution, lengths[chromosome]),
        }
    )
