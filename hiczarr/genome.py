"""Chromosomes, their bins, and sizes as people type them."""

import re
from dataclasses import dataclass
from decimal import Decimal
from itertools import accumulate

from hiczarr.errors import InputError

_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9}


@dataclass(frozen=True)
class Chromosome:
    name: str
    length: int

    def bins(self, resolution: int) -> int:
        return -(-self.length // resolution)


@dataclass(frozen=True)
class Genome:
    name: str
    chromosomes: tuple[Chromosome, ...]

    def offsets(self, resolution: int) -> list[int]:
        """Each chromosome's first genome-wide bin, then the number of bins."""
        return list(accumulate((c.bins(resolution) for c in self.chromosomes), initial=0))

    @property
    def featured(self) -> tuple[Chromosome, ...]:
        """The chromosomes that features come from: all but Y and the mitochondrion."""
        skipped = re.compile(r"(.*_)?(chr)?(y|m|mt)", re.IGNORECASE)
        return tuple(c for c in self.chromosomes if not skipped.fullmatch(c.name))


def parse_size(size: int | str) -> int:
    """Base pairs from `1Mb`, `500kb`, `2.5M` or `100,000`."""
    text = re.sub(r"[,_](?=\d{3}(\D|$))", "", str(size).strip().lower())
    match = re.fullmatch(r"(\d{1,12}(?:\.\d+)?)\s*([kmg]?)(?:bp?)?", text)
    value = Decimal(match[1]) * _UNITS[match[2]] if match else Decimal(0)
    if value < 1 or value % 1:
        raise InputError(f"{size!r} is not a size in base pairs; write it as 1Mb, 500kb or 100000.")
    return int(value)


def format_size(size: int) -> str:
    """The shortest exact spelling that `parse_size` reads."""
    for unit, factor in (("Mb", 10**6), ("kb", 10**3)):
        if size % factor == 0:
            return f"{size // factor}{unit}"
    return f"{size}bp"


def genome_name(genome: Genome) -> str:
    return "a custom genome" if genome.name == "custom" else genome.name


def spaced_size(size: int) -> str:
    """`1 Mb`, as prose has it."""
    written = format_size(size)
    return f"{written[:-2]} {written[-2:]}"
