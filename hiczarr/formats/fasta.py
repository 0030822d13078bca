"""CpG density from a genome's sequence."""

from pathlib import Path

import numpy as np

from hiczarr.errors import InputError
from hiczarr.formats.assemblies import Matcher, disagreement
from hiczarr.formats.contacts.rows import KEPT
from hiczarr.formats.contacts.streams import opened
from hiczarr.genome import Chromosome, Genome


def is_fasta(path: Path) -> bool:
    with opened(path, str(path)) as file:
        return file.read(1) == b">"


def cpg_density(path: Path, genome: Genome, resolution: int) -> np.ndarray:
    """For each genome-wide bin, its CpGs over its known bases. NaN where it has none of those."""
    import pyfastx

    offsets, matcher = genome.offsets(resolution), Matcher(genome)
    density = np.full(offsets[-1], np.nan)
    try:
        records = pyfastx.Fastx(str(path), format="fasta", uppercase=True)
    except (RuntimeError, OSError) as error:
        raise InputError(f"{path} cannot be read as FASTA, plain or gzipped: {error}.") from None
    for name, sequence in records:
        index, outcome = matcher.match(name, str(path))
        if outcome != KEPT or genome.chromosomes[index] not in genome.featured:
            continue
        sequence = sequence.replace(" ", "")
        found = Chromosome(genome.chromosomes[index].name, len(sequence))
        if difference := disagreement(genome, [found]):
            raise InputError(f"{path} is for another assembly, or is cut short: {difference}.")
        for number, start in enumerate(range(0, len(sequence), resolution), offsets[index]):
            bases = sequence[start : start + resolution]
            if known := len(bases) - bases.count("N"):
                density[number] = bases.count("CG") / known
    if np.isnan(density).all():
        raise InputError(f"{path} has no sequence of a chromosome of {genome.name}.")
    return density
