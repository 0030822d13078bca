"""Genomes: by name, from a sizes file or from a header; and chromosomes matched by name."""

import csv
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path

from hiczarr.errors import InputError
from hiczarr.formats.contacts.rows import KEPT, Reason
from hiczarr.formats.contacts.streams import read_lines
from hiczarr.genome import Chromosome, Genome

MAX_CHROMOSOMES = 500
MAX_LENGTH = 2**31 - 1
MAX_BINS = 5_000_000
TABLE = Path(__file__).with_name("assemblies.tsv")
"""What `bioframe.assembly_info` gives, written by scripts/generate_assemblies.py. Importing
bioframe itself would add 0.7 s to an ingest."""
# R writes 100000 as 1e+05, and pandas as 100000.0. In much of Europe, 5.000 is five thousand.
WHOLE_NUMBER = r"[0-9]{1,15}(?:\.00?|(?:\.[0-9]{1,15})?[eE]\+?0?[0-9])?"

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
_SIZE = re.compile(
    rf'"?([^\s,;"]+)"?[\s,;]+"?({WHOLE_NUMBER})"?(?![ ,\xa0\u202f]\d{{3}}\b)([\s,;].*)?'
)
_ACCESSION = re.compile(r"[a-z]{1,2}_?\d{5,}\.\d+")
_PARENT = r"(?i:[mp]at(?:ernal)?|hap(?:lotype)?_?[012ab]|h[12]|[mp]|ref|alt1)"
# Dip-C writes 1(mat), hickit 1a, and pangenomes HG002#1#chr1. An ape's chr2A is no haplotype.
_HAPLOTYPE = re.compile(
    rf"(.+)\((?:{_PARENT}|[012AB])\)|(.+)[_.:|-](?:{_PARENT}|[ABab])|(.*[\dXY])[ab]"
    rf"|(?:[^#]+#\d#|{_PARENT}[_.-])(.+)"
)
_UNPLACED = re.compile(
    r"un(_.*)?|u|uextra|ebv|hs37d5|.*het|.*_(random|alt|fix|decoy|hap\d+|patch)"
    r"|(gl|ki|jh|kb|kn|kq|kv|kz|mu|ml)\d{6}(\.\d+|v\d+)?|n[tw]_\d+(\.\d+)?|nc_007605.*|hla-.*"
)


def split_name(name: str) -> tuple[str, str]:
    """A chromosome name's species or assembly prefix, and the rest as all spellings share it.

    >>> split_name("mouse_ch1"), split_name("MT"), split_name("Chr01"), split_name("NC_000001.10")
    (('mouse', '1'), ('', 'm'), ('', '1'), ('hg19', '1'))
    """
    if name[:1].isalpha() and (known := _accessions().get(name.lower())):
        return known
    return _split_spelling(name)


def _split_spelling(name: str) -> tuple[str, str]:
    match = _NAME.fullmatch(name.lower())
    assert match
    key = "m" if match[2] in ("mt", "mito", "mtdna") else re.sub(r"^0+(?=\d+$)", "", match[2])
    return _ALIASES.get(match[1], match[1] or ""), key


def without_haplotype(name: str) -> str:
    """The chromosome that a phased copy belongs to: `chr1` for `chr1(mat)` or `chr1_hap2`."""
    match = _HAPLOTYPE.fullmatch(name)
    return next(filter(None, match.groups())) if match else name


def species_of(tag: str) -> str:
    """The species that a prefix or an assembly's name stands for, or "" if it is not known."""
    tag = _ALIASES.get(tag.lower(), tag.lower())
    return ASSEMBLIES.get(tag, tag if tag in ASSEMBLIES.values() else "")


def is_unplaced(name: str) -> bool:
    """Whether a name is spelled as scaffolds, patches and decoys are."""
    return bool(_UNPLACED.fullmatch(split_name(name)[1]))


@cache
def assembly(name: str) -> Genome:
    """An assembly's whole chromosomes."""
    rows = (row for row in _table() if row["assembly"] == name)
    return Genome(name, tuple(Chromosome(row["chromosome"], int(row["length"])) for row in rows))


@cache
def _table() -> list[dict[str, str]]:
    with TABLE.open() as table:
        return list(csv.DictReader(table, delimiter="\t"))


@cache
def _accessions() -> dict[str, tuple[str, str]]:
    """RefSeq and GenBank accessions, split as `split_name` does.

    One that several assemblies share, or that lacks its version, tells only the species.
    """
    found: dict[str, tuple[str, str]] = {}
    for row in _table():
        name, key = row["assembly"], _split_spelling(row["chromosome"])[1]
        for alias in filter(_ACCESSION.fullmatch, row["aliases"].lower().split(",")):
            shared = alias in found or key == "m"
            found[alias] = ASSEMBLIES[name] if shared else name, key
            found[alias.partition(".")[0]] = ASSEMBLIES[name], key
    return found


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
            sizes.append(Chromosome(match[1], round(float(match[2]))))
        elif line.strip(" \t,;") and not line.startswith("#") and not heading:
            raise InputError(
                f"{path}, line {number}: expected a chromosome and its length in plain digits, "
                f"found {line[:80]!r}."
            )
    return _genome_of(sizes, str(path))


def declared_genome(sizes: Iterable[Chromosome], source: str, species: str = "") -> Genome:
    """The genome that a header describes: the whole assembly, if the lengths are a known one's."""
    sizes = _fold_haplotypes(list(sizes))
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
    lengths, species = _lengths(genome.chromosomes), species or species_of(genome.name)
    sizes = list(sizes)
    if not any(split_name(c.name)[1] in lengths for c in sizes):
        sizes = _fold_haplotypes(sizes)
    tagged = [c for c in sizes if species_of(split_name(c.name)[0]) in ("", species)]
    sizes = tagged if species and tagged else sizes
    for key, length in _lengths(sizes).items():
        if lengths.get(key, length) != length:
            name = next(c.name for c in sizes if split_name(c.name)[1] == key)
            other = recognise(sizes)
            return f"{name} is {length:,} bp long, but {lengths[key]:,} bp in {genome.name}" + (
                f"; the lengths are those of {other}" if other else ""
            )
    return None


def assemblies_holding(name: str, position: int) -> list[str]:
    """The assemblies in which a chromosome is long enough to have this position."""
    key = split_name(name)[1]
    return [a for a in ASSEMBLIES if _lengths(assembly(a).chromosomes).get(key, 0) >= position]


def _fold_haplotypes(sizes: list[Chromosome]) -> list[Chromosome]:
    """Each chromosome once, if that makes the list a known assembly's."""
    folded = list(dict.fromkeys(Chromosome(without_haplotype(c.name), c.length) for c in sizes))
    return folded if folded != sizes and recognise(folded) else sizes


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


@dataclass
class Matcher:
    """Finds a file's chromosome names in a genome."""

    genome: Genome
    species: str = ""
    """Needed only where the genome is no known assembly and the input has two species."""
    _found: dict[str, tuple[int, int]] = field(default_factory=dict)
    _met: str = ""

    def match(self, name: str, shown: str) -> tuple[int, int]:
        """The chromosome's index and `KEPT`, or 0 and the reason to drop its rows."""
        if name not in self._found:
            found = self._match(name, name, shown)
            if found[1] != KEPT and (whole := without_haplotype(name)) != name:
                folded = self._match(whole, name, shown)
                found = found if folded[1] == Reason.UNKNOWN_CHROMOSOME else folded
            self._found[name] = found
        return self._found[name]

    @cached_property
    def _indexes(self) -> dict[tuple[str, str], int]:
        return {split_name(c.name): i for i, c in enumerate(self.genome.chromosomes)}

    def _match(self, name: str, spelled: str, shown: str) -> tuple[int, int]:
        if name in ("!", "*", "."):
            return 0, Reason.UNMAPPED
        tag, key = split_name(name)
        if (tag, key) in self._indexes:
            return self._indexes[tag, key], KEPT
        if tag and not self._is_wanted_species(spelled, tag, shown):
            return 0, Reason.OTHER_SPECIES
        alike = [
            index
            for (other_tag, other_key), index in self._indexes.items()
            if other_key == key and (not tag or species_of(other_tag) in ("", species_of(tag)))
        ]
        if len(alike) == 1:
            return alike[0], KEPT
        if is_unplaced(name):
            return 0, Reason.UNPLACED_CONTIG
        whole = assembly(self.genome.name).chromosomes if self.genome.name in ASSEMBLIES else ()
        if any(split_name(c.name)[1] == key for c in whole):
            return 0, Reason.CHROMOSOME_LEFT_OUT
        return 0, Reason.UNKNOWN_CHROMOSOME

    def _is_wanted_species(self, name: str, tag: str, shown: str) -> bool:
        wanted, species = species_of(self.genome.name) or self.species, species_of(tag)
        known = tag in ASSEMBLIES and self.genome.name in ASSEMBLIES
        if known and species == wanted and tag != self.genome.name:
            raise InputError(
                f"{shown} names a chromosome {name!r}, but the genome is {self.genome.name}. "
                f"That is another assembly: use --genome {tag}."
            )
        if wanted:
            return species == wanted
        if tagged := {species_of(other_tag) for other_tag, _ in self._indexes} - {""}:
            return species in tagged
        self._met = self._met or species
        if self._met != species:
            raise InputError(
                f"{shown}: the input holds both {self._met} and {species} chromosomes. Say which "
                f"the genome is, with --species {self._met} or --species {species}."
            )
        return True


def chromosome_index(genome: Genome, name: str, shown: str = "The file") -> int | None:
    """A chromosome's place in the genome, however it is spelled; None if it is not there."""
    index, outcome = Matcher(genome).match(name, shown)
    return index if outcome == KEPT else None
