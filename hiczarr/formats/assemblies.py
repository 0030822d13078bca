"""Genomes: by name, from a sizes file or from a header; and chromosomes matched by name."""

import csv
import re
from collections.abc import Iterable
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from hiczarr.errors import InputError
from hiczarr.formats.contacts.streams import read_lines
from hiczarr.genome import Chromosome, Genome

MAX_CHROMOSOMES = 500
MAX_LENGTH = 2**31 - 1
MAX_BINS = 5_000_000

ASSEMBLIES = {
    "hg19": "human",
    "hg38": "human",
    "hs1": "human",
    "mm9": "mouse",
    "mm10": "mouse",
    "mm39": "mouse",
    "danRer10": "zebrafish",
    "danRer11": "zebrafish",
    "dm3": "fly",
    "dm6": "fly",
    "ce10": "worm",
    "ce11": "worm",
    "sacCer3": "yeast",
}
"""Those that have a name here, and their species."""
_ALIASES = {name.lower(): name for name in ASSEMBLIES} | {
    "grch37": "hg19",
    "hs37d5": "hg19",
    "b37": "hg19",
    "grch38": "hg38",
    "chm13": "hs1",
    "t2t": "hs1",
    "grcm37": "mm9",
    "grcm38": "mm10",
    "grcm39": "mm39",
    "grcz10": "danRer10",
    "grcz11": "danRer11",
}
_TAGS = "|".join(sorted({*_ALIASES, *ASSEMBLIES.values()}))
_NAME = re.compile(rf"(?:({_TAGS})[_.-]+)?(?:chr(?:om(?:osome)?)?_?|ch(?=[\dxym]))?(.*)", re.S)
# More columns may follow, as in a .fai; three digits there are the rest of a grouped number.
_SIZE = re.compile(r'"?([^\s,;"]+)"?[\s,;]+"?([0-9]{1,18})"?(?![ ,\xa0\u202f]\d{3}\b)([\s,;].*)?')
_UNPLACED = re.compile(
    r"un(_.*)?|u|uextra|ebv|hs37d5|.*het|.*_(random|alt|fix|decoy|hap\d+|patch)"
    r"|(gl|ki|jh|kb|kn|kq|kv|kz|mu|ml)\d{6}(\.\d+|v\d+)?|n[tw]_\d+(\.\d+)?|nc_007605.*|hla-.*"
)


def split_name(name: str) -> tuple[str, str]:
    """A chromosome name's species or assembly prefix, and the rest as all spellings share it.

    >>> split_name("mouse_ch1"), split_name("MT")
    (('mouse', '1'), ('', 'm'))
    """
    match = _NAME.fullmatch(name.lower())
    assert match
    return _ALIASES.get(match[1], match[1] or ""), "m" if match[2] == "mt" else match[2]


def species_of(tag: str) -> str:
    """The species that a prefix or an assembly's name stands for, or "" if it is not known."""
    tag = _ALIASES.get(tag.lower(), tag.lower())
    return ASSEMBLIES.get(tag, tag if tag in ASSEMBLIES.values() else "")


def is_unplaced(name: str) -> bool:
    """Whether a name is spelled as scaffolds, patches and decoys are."""
    return bool(_UNPLACED.fullmatch(split_name(name)[1]))


@cache
def assembly(name: str) -> Genome:
    """An assembly's whole chromosomes, from bioframe's tables, which need no network."""
    spec = find_spec("bioframe")  # Importing it would cost half a second.
    assert spec and spec.origin
    with (Path(spec.origin).parent / "io" / "data" / f"{name}.seqinfo.tsv").open() as table:
        rows = [
            row
            for row in csv.DictReader(table, delimiter="\t")
            if row["role"] == "assembled" and row["unit"] in ("primary", "non-nuclear")
        ]
    return Genome(name, tuple(Chromosome(row["name"], int(row["length"])) for row in rows))


def load_genome(genome: str | Path) -> Genome:
    """The genome that `--genome` names: an assembly, or a file of names and lengths."""
    if name := _ALIASES.get(str(genome).lower()):
        return assembly(name)
    path = Path(genome).expanduser()
    if not path.exists() or path.is_dir():
        raise InputError(
            f"--genome {genome} is neither a file of chromosome sizes nor one of "
            f"{', '.join(ASSEMBLIES)}."
        )
    if path.stat().st_size > 50 * 2**20:
        raise InputError(f"{path} is too large for a file of chromosome sizes. Give its .fai.")
    sizes: list[Chromosome] = []
    for number, line in enumerate(read_lines(path), 1):
        heading = not sizes and re.search(r"(?i)\b(size|length|len|bp|V2)s?\b|_(size|len)", line)
        if match := _SIZE.fullmatch(line.strip()):
            sizes.append(Chromosome(match[1], int(match[2])))
        elif line.strip(" \t,;") and not line.startswith("#") and not heading:
            raise InputError(
                f"{path}, line {number}: expected a chromosome and its length in plain digits, "
                f"found {line[:80]!r}."
            )
    return _genome_of(sizes, str(path))


def declared_genome(sizes: Iterable[Chromosome], source: str, species: str = "") -> Genome:
    """The genome that a header describes: the whole assembly, if the lengths are a known one's."""
    sizes = list(sizes)
    present = sorted({species_of(split_name(c.name)[0]) for c in sizes} - {""})
    if len(present) > 1:
        if species not in present:
            raise InputError(
                f"{source} holds {' and '.join(present)} chromosomes, and a store holds one "
                f"genome. Choose with --species {present[0]} or --genome."
            )
        sizes = [c for c in sizes if species_of(split_name(c.name)[0]) == species]
    genome = _genome_of(sizes, source)
    return assembly(genome.name) if genome.name in ASSEMBLIES else genome


def recognise(sizes: Iterable[Chromosome]) -> str | None:
    """The assembly that has all these chromosomes at these lengths."""
    given = _lengths(c for c in sizes if not is_unplaced(c.name)).items()
    matches = (name for name in ASSEMBLIES if given <= _lengths(assembly(name).chromosomes).items())
    return next(matches, None) if given else None


def disagreement(genome: Genome, sizes: Iterable[Chromosome], species: str = "") -> str | None:
    """In words, the first chromosome whose length is not the genome's."""
    own, species = _lengths(genome.chromosomes), species or species_of(genome.name)
    sizes = list(sizes)
    tagged = [c for c in sizes if species_of(split_name(c.name)[0]) in ("", species)]
    sizes = tagged if species and tagged else sizes
    for key, length in _lengths(sizes).items():
        if own.get(key, length) != length:
            name = next(c.name for c in sizes if split_name(c.name)[1] == key)
            other = recognise(sizes)
            return f"{name} is {length:,} bp long, but {own[key]:,} bp in {genome.name}" + (
                f"; the lengths are those of {other}" if other else ""
            )
    return None


def assemblies_holding(name: str, position: int) -> list[str]:
    """The assemblies in which a chromosome is long enough to have this position."""
    key = split_name(name)[1]
    return [a for a in ASSEMBLIES if _lengths(assembly(a).chromosomes).get(key, 0) >= position]


def _lengths(sizes: Iterable[Chromosome]) -> dict[str, int]:
    """Lengths by shared spelling. Builds of one assembly differ in their mitochondrion."""
    return {key: c.length for c in sizes if (key := split_name(c.name)[1]) != "m"}


def _genome_of(sizes: list[Chromosome], source: str) -> Genome:
    placed = tuple(c for c in sizes if not is_unplaced(c.name))
    if not 0 < len(placed) <= MAX_CHROMOSOMES:
        raise InputError(
            f"{source} lists {len(placed):,} chromosomes, and a genome has 1 to {MAX_CHROMOSOMES}. "
            "Give --genome a sizes file with only the chromosomes to analyse."
        )
    seen: dict[tuple[str, str], Chromosome] = {}
    for c in placed:
        if (twin := seen.setdefault(split_name(c.name), c)) is not c:
            raise InputError(f"{source} lists one chromosome twice: {twin.name} and {c.name}.")
        if not 0 < c.length <= MAX_LENGTH:
            raise InputError(f"{source}: the length of {c.name} is not 1 to {MAX_LENGTH:,} bp.")
        if not re.fullmatch(r"\w[\w.+|-]{0,63}", c.name, re.ASCII):
            raise InputError(
                f"{source}: {c.name[:80]!r} cannot name a chromosome. Use up to 64 letters, "
                "digits and _.+|-."
            )
    return Genome(recognise(placed) or "custom", placed)
