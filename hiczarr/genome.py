"""Chromosomes, their bins, and sizes as people type them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import accumulate

from hiczarr.errors import InputError

AUTOSOMES, ALL_CHROMOSOMES = "autosomes", "all"

ChromosomeChoice = str | Sequence[str] | None
"""What `--chromosomes` takes."""

_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9}
_PREFIX = r"(?:(?:.*_)?(?:chromosome|chrom|chr|ch)[_-]?0*)?"
_SEX = re.compile(
    rf"(?:.*_|{_PREFIX})[xyzw](?:\d|[lrab]|het|[_.(-].*)?|.*(?:^|_)(?:chr|lg)[xyzw]", re.IGNORECASE
)
_SEX_LENGTHS = {
    *(155_270_560, 59_373_566, 156_040_895, 57_227_415, 154_259_566, 62_460_029),
    *(166_650_296, 15_902_555, 171_031_299, 91_744_698, 169_476_592, 91_455_967),
}
"""X and Y of hg19, hg38, T2T, mm9, mm10 and mm39, which also go by numbers and accessions."""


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

    @property
    def autosomes(self) -> tuple[Chromosome, ...]:
        """The featured chromosomes that both sexes have twice; all of them if there are none."""
        # Yeast numbers its chromosomes I to XVI, so its X is the tenth.
        tenth = "x" if {"ix", "xi"} & {_bare(c.name) for c in self.chromosomes} else None
        found = tuple(
            c
            for c in self.featured
            if _bare(c.name) == tenth or not (_SEX.fullmatch(c.name) or c.length in _SEX_LENGTHS)
        )
        return found or self.featured

    def choose(self, choice: ChromosomeChoice) -> "Genome":
        """Only the chromosomes that `--chromosomes` names. None is all that are featured."""
        if choice is None:
            return Genome(self.name, self.featured)
        words = choice.split(",") if isinstance(choice, str) else map(str, choice)
        chosen = {c for word in words if word.strip() for c in self._named(word.strip())}
        if not chosen:
            raise InputError("--chromosomes names none. Give autosomes, all, or a list of names.")
        return Genome(self.name, tuple(c for c in self.featured if c in chosen))

    def choice(self, choice: ChromosomeChoice) -> str:
        """The one spelling of a choice of chromosomes that a run records."""
        chosen = self.choose(choice).chromosomes
        if chosen == self.autosomes:
            return AUTOSOMES
        return ALL_CHROMOSOMES if chosen == self.featured else ",".join(c.name for c in chosen)

    def _named(self, word: str) -> Sequence[Chromosome]:
        """The chromosomes of one name, with or without `chr`, of a range or of a keyword."""
        exact = [c for c in self.chromosomes if c.name == word]
        found = exact or [c for c in self.chromosomes if _bare(c.name) == _bare(word)]
        if found and found[0] not in self.featured:
            raise InputError(
                f"--chromosomes: {found[0].name} cannot be used, since features never come from Y "
                "or the mitochondrion. Leave it out."
            )
        if found:
            return found
        if word.lower() in (AUTOSOMES, ALL_CHROMOSOMES):
            return self.autosomes if word.lower() == AUTOSOMES else self.featured
        ends = [_bare(end.strip()) for end in word.split("-")]
        if len(ends) == 2 and all(end.isdecimal() and len(end) < 5 for end in ends):
            first, last = sorted(map(int, ends))
            return [c for number in range(first, last + 1) for c in self._named(str(number))]
        names = [c.name for c in self.featured]
        raise InputError(
            f"--chromosomes: {genome_name(self)} has no chromosome {word!r}. Give autosomes, all, "
            f"or some of {', '.join(names[:30])}{', ...' * (len(names) > 30)}."
        )


def _bare(name: str) -> str:
    return re.sub(f"^{_PREFIX}", "", name.lower())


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
