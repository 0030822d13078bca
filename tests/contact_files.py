"""Contacts written in every layout, and the pixels that plain Python makes of them."""

import gzip
from collections import Counter
from dataclasses import dataclass

import h5py
import numpy as np

from hiczarr.schema.ingest import BatchCells
from hiczarr.store.store import Store

SIZES = {"chr1": 9_500_000, "chr2": 6_000_000, "chrX": 4_200_001}
MB = 1_000_000
STEP = 500_000
"""The bins of the layouts that number theirs."""


def sizes_file(folder):
    path = folder / "toy.sizes"
    path.write_text("".join(f"{name}\t{length}\n" for name, length in SIZES.items()))
    return path


def random_contacts(seed, count=60):
    """(chrom, position, chrom, position) from 0, in any triangle, many on the edges of bins."""
    rng = np.random.default_rng(seed)

    def end():
        name = list(SIZES)[rng.integers(3)]
        edge = int(rng.integers(1, 5)) * MB
        choices = [0, edge - 1, edge, SIZES[name] - 1, *rng.integers(0, SIZES[name], 4).tolist()]
        return name, choices[rng.integers(8)]

    return [(*end(), *end()) for _ in range(count)]


def random_reads(seed, count=60):
    """As `random_contacts`, but anywhere: no two cells of these share a read."""
    rng = np.random.default_rng(seed)
    names = rng.choice(list(SIZES), (count, 2)).tolist()
    return [(a, int(rng.integers(SIZES[a])), b, int(rng.integers(SIZES[b]))) for a, b in names]


def genome_bin(name, position, size=MB):
    before = list(SIZES)[: list(SIZES).index(name)]
    return sum(-(-SIZES[other] // size) for other in before) + position // size


def pixels_of(contacts, weight=1):
    pixels = Counter()
    for c1, p1, c2, p2 in contacts:
        pixels[tuple(sorted((genome_bin(c1, p1), genome_bin(c2, p2))))] += weight
    return dict(pixels)


def stored(path):
    """Each cell's pixels, as h5py reads them."""
    store, cells = Store.open(path), {}
    for run in store.runs("ingest"):
        batch = store.read(run).document(BatchCells)
        for name, file in zip(batch.names, batch.files, strict=True):
            with h5py.File(path / run.path / file) as group:
                columns = [
                    group["pixels"][key][:].tolist() for key in ("bin1_id", "bin2_id", "count")
                ]
            cells[name] = {(a, b): n for a, b, n in zip(*columns, strict=True)}
    return cells


@dataclass(frozen=True)
class Dialect:
    format: str
    row: str
    """`p` counts from 0, `q` from 1, `g` is a genome-wide bin, `n` a chromosome with no prefix."""
    header: str = ""
    weight: int = 1
    cell: str = "cell"
    file: str = "cell.txt"

    def text(self, contacts):
        lines = []
        for i, (c1, p1, c2, p2) in enumerate(contacts):
            ends = {}
            for side, name, at in (("1", c1, p1), ("2", c2, p2)):
                own = {"c": name, "n": name[3:], "p": at, "q": at + 1, "s": at // STEP * STEP}
                own |= {
                    "g": genome_bin(name, at, STEP),
                    "lo": at - min(at, 9),
                    "hi": at + min(at, 9),
                }
                ends |= {key + side: value for key, value in own.items()}
            lines.append(self.row.format(i=i, **ends))
        return (self.header + "".join(f"{line}\n" for line in lines)).replace("|", "\t")


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    data = text.replace("|", "\t").encode()
    path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)
    return path


PAIRS_HEADER = "## pairs format v1.0\n" + "".join(
    f"#chromsize: {name} {SIZES[name]}\n" for name in reversed(SIZES)
)
_COLUMNS = "#columns: readID chrom1 pos1 chrom2 pos2 strand1 strand2"
_PAIR = "r{i}|{c1}|{q1}|{c2}|{q2}|+|-"
_JUICER = "0 {n1} {q1} 7 16 {n2} {q2} 9"
_BEDPE = "{c1}|{lo1}|{hi1}|{c2}|{lo2}|{hi2}"
_RAMANI = "human_{c1}|{lo1}|{hi1}|human_{c2}|{lo2}|{hi2}|r:{i}|42|40|+|-|ACGT|TTGG|HIC_1|2|HIC_2|0"

DIALECTS = {
    "4dn": Dialect("pairs", _PAIR, f"{PAIRS_HEADER}{_COLUMNS}\n", file="cell.pairs.gz"),
    "pairtools": Dialect("pairs", _PAIR + "|uU", f"{PAIRS_HEADER}{_COLUMNS} pair_type\n"),
    "headerless pairs": Dialect("pairs", _PAIR),
    "droplet": Dialect(
        "pairs",
        _PAIR + "|UU|AACC|AACC",
        f"{PAIRS_HEADER}{_COLUMNS} pair_type barcode1 barcode2\n",
        cell="cell_AACC",
    ),
    "hickit": Dialect(
        "hickit",
        ".|{n1}|{q1}|{n2}|{q2}|+|-|0|.",
        f"## pairs format v1.0\n#chromosome: 1 9500000\n{_COLUMNS} phase0 phase1\n",
    ),
    "dip-c": Dialect("dip-c", "{n1},{q1},.|{n2},{q2},1", file="cell.con.txt.gz"),
    "sn-m3c": Dialect("sn-m3c", "1|{c1}|{p1}|0|0|{c2}|{p2}|1", file="cell.3C.contact.tsv.gz"),
    "lee": Dialect("lee", "{i}|{c1}|{q1}|{c2}|{q2}", file="cell_indexed_contacts.txt.gz"),
    "lee with strands": Dialect("pairs", "{i}|{c1}|{q1}|{c2}|{q2}|+|-"),
    "ramani": Dialect("ramani", _RAMANI, cell="cell_ACGT-TTGG", file="cell.validPairs.txt.gz"),
    "ramani ML4": Dialect("ramani", _RAMANI + "|1|2|3", cell="cell_ACGT-TTGG"),
    "matrix": Dialect(
        "sci-hic-matrix",
        "{g1}|{g2}|2|0.081|human_{c1}|human_{c2}",
        weight=2,
        cell="lib_cell",
        file="lib/cell_500000.matrix",
    ),
    "hic-pro": Dialect("hic-pro", "r{i}|{c1}|{q1}|+|{c2}|{q2}|-|412", file="cell.allValidPairs"),
    "juicer short": Dialect("juicer-short", _JUICER),
    "juicer scored": Dialect("juicer-short", _JUICER + " 3", weight=3),
    "juicer medium": Dialect("juicer-medium", f"r{{i}} {_JUICER} 60 42"),
    "juicer long": Dialect("juicer-long", f"{_JUICER} 60 50M ACGT 42 50M ACGT a b"),
    "flyamer": Dialect(
        "flyamer",
        "{n1},{n2},{p1},{p2},1,0",
        "chrom1,chrom2,pos1,pos2,strand1,strand2\n",
        file="cell-reads.csv.gz",
    ),
    "flyamer binned": Dialect(
        "flyamer",
        "{n1},{n2},{s1},{q1},{s2},{q2},4",
        "chrom1,chrom2,start1,end1,start2,end2,count\n",
        weight=4,
    ),
    "higashi v1": Dialect(
        "higashi",
        "a b|0|{c1}|{p1}|{c2}|{p2}|3",
        "cell_name|cell_id|chrom1|pos1|chrom2|pos2|count\n",
        weight=3,
        cell="a b",
    ),
    "higashi v2": Dialect("table", "{p1}|{p2}|{c1}|{c2}", "pos1|pos2|chrom1|chrom2\n"),
    "bandnorm": Dialect("bandnorm", "{c1}|{s1}|{c2}|{s2}|2", weight=2),
    "written by R": Dialect(
        "table",
        '"{i}" "{c1}" {s1:g} "{c2}" {s2:g} 2',
        '"chrA" "binA" "chrB" "binB" "counts"\n',
        weight=2,
    ),
    "snapatac2": Dialect("snapatac2", "AACCGGTT|{c1}|{p1}|{c2}|{p2}|.", cell="cell_AACCGGTT"),
    "gage-seq": Dialect("gage-seq", "mm10_{c1}|{p1}|mm10_{c2}|{p2}|A10,A11", cell="cell_A10,A11"),
    "bg2": Dialect("bg2", "{c1}|{s1}|{q1}|{c2}|{s2}|{q2}|5.0", weight=5),
    "gage-seq of ten": Dialect(
        "gage-seq", ".|{c1}|{p1}|{c2}|{p2}|+|-|..|A1,B2|2", cell="cell_A1,B2"
    ),
    "hic-pro of twelve": Dialect(
        "hic-pro", "r{i}|{c1}|{q1}|+|{c2}|{q2}|-|412|HIC_{c1}_8|HIC_{c2}_9|42|0|1-0"
    ),
    "old pairtools": Dialect("pairs", _PAIR + "|LL", f"{PAIRS_HEADER}{_COLUMNS} pair_type\n"),
    "bedpe": Dialect("bedpe", _BEDPE + "|r{i}|60|+|-", file="cell.bedpe"),
    "bare bedpe": Dialect("bedpe", _BEDPE),
    "ncc": Dialect("ncc", "{c1} {q1} 7 5 9 + {c2} {q2} 7 5 9 - {i} {i} 0", file="cell.ncc"),
    "stranded": Dialect("stranded", "{c1}|{q1}|+|{c2}|{q2}|-"),
    "stranded by flags": Dialect("stranded", "{c1}|{q1}|0|{c2}|{q2}|16"),
    "misha": Dialect(
        "misha",
        "{c1}|{p1}|{q1}|{c2}|{p2}|{q2}|2|1",
        "chrom1|start1|end1|chrom2|start2|end2|scell.run.A1|intervalID\n",
    ),
    "four columns": Dialect("table", "{c1}|{p1}|{c2}|{p2}", file="cell.contacts"),
}
