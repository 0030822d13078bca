"""Near relatives of standard files are read rightly or refused, and every remedy works."""

import re
import shlex
from collections import defaultdict
from itertools import product

import numpy as np
import pytest

from hiczarr.errors import InputError
from hiczarr.formats import cool
from hiczarr.formats.assemblies import load_genome
from hiczarr.formats.contacts.options import ReadOptions, Target
from hiczarr.formats.contacts.recognition import Recogniser
from hiczarr.steps.ingest.cell_files import CellFiles, store_cells
from hiczarr.steps.ingest.libraries import LibraryFiles, store_library
from hiczarr.steps.ingest.selection import Selection
from tests.contact_files import (
    DIALECTS,
    MB,
    PAIRS_HEADER,
    pixels_of,
    random_reads,
    sizes_file,
    stored,
    write,
)

SORTS = {
    "number": lambda n: str(n + 1),
    "word": lambda n: f"group{'xyz'[n % 3]}{'q' * (n // 3 % 5)}{n // 15 or ''}",
    "well": lambda n: f"{'ABCDEFGH'[n % 8]}{n // 8 + 1}",
    "barcode": lambda n: "".join("ACGT"[n >> shift & 3] for shift in range(0, 24, 2)),
}
ROWS = 150
"""More than a file is recognised by."""
COLUMNS = "#columns: readID chr1 pos1 chr2 pos2 strand1 strand2"
READS = random_reads(0, 30)


def lines(row, contacts=READS):
    """`row` is an f-string, in which `p` counts from 0 and `q` from 1."""
    fields = (
        {"c1": c1, "c2": c2, "p1": p1, "p2": p2, "q1": p1 + 1, "q2": p2 + 1}
        for c1, p1, c2, p2 in contacts
    )
    code = compile(f"f'{row}'", "row", "eval")
    return "".join(eval(code, {"i": i, **f}) + "\n" for i, f in enumerate(fields))


def pairs(contacts, name="r{i}"):
    return f"{PAIRS_HEADER}{COLUMNS}\n" + lines(name + "|{c1}|{q1}|{c2}|{q2}|+|-", contacts)


def with_column(dialect, contacts, values, first):
    """The file with one more column, under a heading that says nothing."""
    text, above = dialect.text(contacts).splitlines(), dialect.header.count("\n")
    mark = next(mark for mark in "\t, " if mark in text[-1])
    first = first and not dialect.header.startswith("#")  # The pairs format fixes its first seven.
    for number, value in enumerate(["extra"] * bool(above) + values, max(above - 1, 0)):
        gap = " " if text[number].startswith("#") else mark
        text[number] = gap.join((value, text[number]) if first else (text[number], value))
    return "\n".join(text) + "\n"


def cells_of(path, target):
    """Each cell's pixels, by the steps of an ingest but with no store, which is slow to make."""
    sources, files = tuple(Recogniser(ReadOptions(MB))(path, path.name)), {}
    if sources[0].barcoded:
        library = LibraryFiles(0, "a", None, sources, Selection(None, None, None))
        outcome = store_library(target, files.__setitem__, library)
    else:
        outcome = store_cells(target, files.__setitem__, [CellFiles(0, "a", "a", sources)])
    if outcome.bad:
        raise InputError(outcome.bad[0][1])
    decoded = (cool.decode(data, target.genome.offsets(MB)[-1]) for data in files.values())
    return [{(a, b): n for a, b, n in zip(p.bin1, p.bin2, p.count, strict=True)} for p in decoded]


@pytest.mark.parametrize("name", DIALECTS)
@pytest.mark.slow
def test_an_extra_column_gives_the_right_cells_or_a_refusal(tmp_path, name):
    dialect, seed = DIALECTS[name], list(DIALECTS).index(name)
    rng, contacts = np.random.default_rng(seed), random_reads(seed, ROWS)
    target = Target(load_genome(sizes_file(tmp_path)), MB)
    spreads = {
        "interleaved": rng.integers(3, size=ROWS),
        "grouped": np.arange(ROWS) // 120,
        "constant": np.full(ROWS, 11),
        "serial": np.arange(ROWS),
    }
    for number, (sort, spread, first) in enumerate(product(SORTS, spreads, (False, True))):
        if (sort, spread) == ("well", "serial"):
            continue
        values = [SORTS[sort](n) for n in spreads[spread].tolist()]
        path = write(
            tmp_path / str(number) / dialect.file, with_column(dialect, contacts, values, first)
        )
        try:
            cells = cells_of(path, target)
        except InputError:
            continue
        groups = defaultdict(list)
        for value, contact in zip(values, contacts, strict=True):
            groups[value if spread != "serial" or len(cells) > 1 else ""].append(contact)
        expected = [pixels_of(group, dialect.weight) for group in groups.values()]
        case = sort, spread, first
        assert spread != "serial" or sort == "barcode" or len(cells) == 1, case
        assert sorted(map(sorted, map(dict.items, cells))) == sorted(
            map(sorted, map(dict.items, expected))
        ), case


def split(*groups):
    return [pixels_of(READS[group]) for group in groups]


ONE, TWO = split(slice(None)), split(slice(0, None, 2), slice(1, None, 2))
WEIGHED = [{pixel: 2 * count for pixel, count in ONE[0].items()}]
HALF = '{"AACCGGTTAC" if i % 2 else "TTGGCCAAGT"}'
BARE = "{c1}|{p1}|{c2}|{p2}"
# A file, and the cells that each remedy in its refusal must give, in the message's order.
REFUSED = {
    "barcode opens the name": ("a.pairs", pairs(READS, HALF + ":M1:7:{i}"), [TWO, ONE]),
    "barcode before a UMI": (
        "a.pairs",
        pairs(
            READS, '{"x:" * (i % 3)}r_' + HALF + '_{"".join("ACGT"[i >> s & 3] for s in range(8))}'
        ),
        [TWO, ONE],
    ),
    "cell in the name": ("a.pairs", pairs(READS, "cell_{i % 2}:read{i}"), [TWO, ONE]),
    "cell for a name": ("a.pairs", pairs(READS, "nuc{i % 2}"), [TWO, ONE]),
    "read groups": (
        "a.pairs",
        f"{COLUMNS} RG\n" + lines("r{i}|{c1}|{q1}|{c2}|{q2}|+|-|rg{i % 2}"),
        [TWO, ONE],
    ),
    "a column that is filled only later": (
        "a.pairs",
        f"{COLUMNS} BX\n"
        + lines('r{i}|{c1}|{q1}|{c2}|{q2}|+|-|{"." if i < 120 else "A1"}', READS * 5),
        [ONE, [pixels_of(READS, 5)]],
    ),
    "one barcode in two libraries": (
        "a.pairs",
        f"{COLUMNS} CB x lib\n" + lines("r{i}|{c1}|{q1}|{c2}|{q2}|+|-|AACC|.|lib{i % 2}"),
        [TWO, ONE],
    ),
    "numbered cells": ("a.txt", lines(BARE + "|{i % 2 + 1}"), [ONE, None, TWO]),
    "a constant fifth column": ("a.txt", lines(BARE + "|2"), [ONE, WEIGHED, ONE]),
    "a MAPQ for a score": ("a.txt", lines("0 {c1} {q1} 1 0 {c2} {q2} 2 60"), [ONE, None, ONE]),
    "a word for a barcode": ("a.txt", lines(BARE + '|{"cis" if i % 2 else "trans"}'), [TWO, ONE]),
    "a number after strands": (
        "a.txt",
        lines("{c1}|{q1}|0|{c2}|{q2}|16|{i % 2 * 60}"),
        [TWO, ONE, None],
    ),
    "a score beside bins": (
        "a.bedpe",
        lines("{c1}|{p1 // 10**6 * 10**6}|{q1}|{c2}|{p2 // 10**6 * 10**6}|{q2}|.|2"),
        [ONE],
    ),
    "middles of bins": (
        "a.txt",
        "chr1|500000|chrX|4500000|1\n",
        [[{(0, 20): 1}]],
    ),
    "bins from 1": ("a_chr1.txt", "1|10|3\n", [[{(0, 9): 3}]]),
    "triples of reads": ("a_chr1.txt", "1234567|7654321|1\n", [[{(1, 7): 1}]]),
    "triples and a column more": ("a_chr1.txt", "2|5|2|1\n", [[{(2, 5): 2}], None]),
    "positions from 0": ("a.pairs", f"{COLUMNS}\nr|chr1|0|chr1|9|+|-\n", [[{(0, 0): 1}]]),
    "positions from 1": ("a.txt", "chr1|1|chr1|9500000\n", [[{(0, 9): 1}]]),
    "out of range": ("a.txt", "chr1|7|chr1|9\nchr1|7|chr2|7000001\n", [[{(0, 0): 1}]]),
    "coarse bins": (
        "a.txt",
        "chr1|0|chr1|2000000|1\n" * 20,
        [[{(0, 1): 20}]],
    ),
    "no MAPQs": (
        "a.txt",
        lines("r{i} 0 {c1} {q1} 0 0 {c2} {q2} 1 0 0", READS * 4),
        [[pixels_of(READS, 4)]],
    ),
}
_OPTIONS = re.compile(r"(?:[Gg]ive|Add|Use|or) (--[a-z-]+(?: (?:--[a-z-]+|(?!if\b)[\w,=-]*\w))*)")


@pytest.mark.parametrize("case", REFUSED)
def test_every_remedy_works_when_followed(tmp_path, cli, case):
    name, text, results = REFUSED[case]
    arguments = [write(tmp_path / name, text), "--genome", sizes_file(tmp_path)]
    message = cli("ingest", tmp_path / "s.zarr", *arguments, fails=True).err
    remedies = [found for found in _OPTIONS.findall(message) if found != "--input-resolution"]
    assert len(remedies) == len(results), message
    for number, (remedy, expected) in enumerate(zip(remedies, results, strict=True)):
        cli("ingest", tmp_path / f"{number}.zarr", *arguments, *shlex.split(remedy))
        cells = list(stored(tmp_path / f"{number}.zarr").values())
        assert expected is None or (
            len(cells) == len(expected) and all(c in expected for c in cells)
        )


def test_a_reads_whole_name_is_no_barcode(tmp_path, read):
    path = write(tmp_path / "a.pairs", pairs(READS, "M1:{i}:" + HALF))
    with pytest.raises(InputError, match="--barcode-part 3 to take"):
        read(path, barcode_column="readID")
    for part in (3, -1):
        cells = read(path, f"{part}.zarr", barcode_column="readID", barcode_part=part)[1]
        assert cells == dict(zip(("a_TTGGCCAAGT", "a_AACCGGTTAC"), TWO, strict=True))


def test_one_barcode_in_every_name_is_one_cell_unless_another_follows(tmp_path, read):
    contacts = random_reads(1, 400)
    assert read(write(tmp_path / "a.pairs", pairs(contacts, "AACCGGTT:{i}")))[1] == {
        "a": pixels_of(contacts)
    }
    write(tmp_path / "in/a.pairs", pairs(random_reads(2, 400)))
    write(tmp_path / "in/b.pairs", pairs(contacts, '{"AACCGGTT" if i < 399 else "TTCCGGTT"}:{i}'))
    with pytest.raises(InputError, match=r"b.pairs: a part of .* --barcode-part 1"):
        read(tmp_path / "in", "t.zarr")


def test_read_pairs_may_be_counted(tmp_path, read):
    path = write(tmp_path / "a.txt", lines(BARE + "|{1 + (i == 7)}"))
    assert read(path)[0].contacts == len(READS) + 1


def test_ends_follow_starts_and_unmapped_ends_are_counted(tmp_path, read):
    text = DIALECTS["bedpe"].text(READS)
    result, cells = read(write(tmp_path / "a.bedpe", text + ".|-1|-1|chr1|5|9|u|0|.|+\n"))
    assert (list(cells.values()), result.rows_dropped) == (ONE, {"unmapped": 1})
    with pytest.raises(InputError, match="line 31: columns 5 and 6 are not a start and an end"):
        read(write(tmp_path / "b.bedpe", text + "chr1|5|9|chr1|9|5|u|0|+|+\n"))


def test_a_read_with_several_mappings_is_no_contact(tmp_path, read, monkeypatch):
    monkeypatch.setattr("hiczarr.formats.contacts.text.BLOCK", 150)  # Groups straddle blocks.
    row = "{c1} {q1} 7 5 9 + {c2} {q2} 7 5 9 - 1 {i if i % 3 else i + 1} 0"
    result, cells = read(write(tmp_path / "a.ncc", lines(row)))
    assert (cells["a"], result.rows_dropped) == (pixels_of(READS[2::3]), {"ambiguous mapping": 20})


def test_cells_that_share_a_name_are_told_apart_by_id(tmp_path, read):
    header = "cell_id|cell_name|chrom1|pos1|chrom2|pos2|count|type\n"
    rows = lines('{i % 3}|{"ABA"[i % 3]}|' + BARE + "|1|t{i % 3}")
    expected = split(*(slice(first, None, 3) for first in range(3)))
    cells = read(write(tmp_path / "data.txt", header + rows))[1]
    assert cells == dict(zip(("A_0", "B", "A_2"), expected, strict=True))


@pytest.mark.parametrize("name", ["4dn", "droplet", "four columns"])
@pytest.mark.parametrize("trans_too", [True, False])
def test_reads_listed_in_both_directions_count_once(tmp_path, read, name, trans_too):
    contacts = [*READS, ("chr1", 77, "chr1", 77)]
    flipped = [c[2:] + c[:2] for c in contacts if trans_too or c[0] == c[2]]
    dialect = DIALECTS[name]
    result, cells = read(write(tmp_path / dialect.file, dialect.text(contacts + flipped)))
    assert cells == {dialect.cell: pixels_of(contacts)}
    assert result.rows_dropped == {"mirrored": len(flipped)}


def hic_pro_matrix(folder, size, contacts):
    bins = sorted(
        {(c, p // size * size) for contact in contacts for c, p in (contact[:2], contact[2:])}
    )
    numbers = {start: 3 * number + 1 for number, start in enumerate(bins)}
    bed = "".join(f"{c}|{start}|{start + size}|{n}\n" for (c, start), n in numbers.items())
    rows = (
        f"{numbers[a, p // size * size]}|{numbers[b, q // size * size]}|1\n"
        for a, p, b, q in contacts
    )
    write(folder / f"raw/{size}/c1_{size}_abs.bed", bed)
    write(folder / f"iced/{size}/c1_{size}_iced.matrix", "1|4|0.25\n")
    return write(folder / f"raw/{size}/c1_{size}.matrix", "".join(rows))


def test_hic_pro_matrices_are_read_through_their_bins(tmp_path, read):
    path = hic_pro_matrix(tmp_path / "in", 500_000, READS)
    coarse = hic_pro_matrix(tmp_path / "in", 3 * MB, READS)
    hic_pro_matrix(tmp_path / "in", 100_000, READS)
    assert read(tmp_path / "in")[1] == {"c1": ONE[0]}
    with pytest.raises(InputError, match="bins of 3Mb, which do not add up to 1Mb"):
        read(coarse, "t.zarr")
    bed = path.with_name("c1_500000_abs.bed").rename(tmp_path / "bins.bed")
    with pytest.raises(InputError, match="--bins"):
        read(path, "t.zarr")
    assert read(path, "t.zarr", bins=bed)[1] == {"c1": ONE[0]}


@pytest.mark.parametrize(
    ("dialect", "result", "others"),
    [
        ("hic-pro", "c1.allValidPairs", "c1_hg19.bwt2pairs.validPairs c1_hg19.bwt2pairs.SCPairs"),
        ("juicer long", "merged_nodups.txt", "dups.txt merged_sort.txt opt_dups.txt inter_30.txt"),
        ("4dn", "c1.nodups.pairs.gz", "c1.dups.pairs.gz c1.unmapped.pairs.gz c1.sorted.pairs"),
        ("4dn", "c1_no_dups.pairs", "c1.pairs c1.dedup.stats c1.bam"),
        ("dip-c", "clean.con.gz", "raw.con.gz dedup.con.gz impute.con.gz"),
        ("hickit", "contacts.pairs.gz", "impute.pairs.gz contacts.seg.gz"),
        ("ncc", "c1.ncc", "c1_ambig.ncc"),
    ],
)
def test_a_pipelines_folder_is_one_cell(tmp_path, read, dialect, result, others):
    write(tmp_path / "in/c1" / result, DIALECTS[dialect].text(READS))
    for seed, name in enumerate(others.split(), 1):
        write(tmp_path / "in/c1" / name, DIALECTS[dialect].text(random_reads(seed)))
    if dialect == "hic-pro":
        hic_pro_matrix(tmp_path / "in/matrix", MB, READS)
    assert list(read(tmp_path / "in")[1].values()) == ONE


@pytest.mark.parametrize("name", ["4dn", "droplet"])
@pytest.mark.parametrize("pieces", ["_L001 _L002", ".cis .trans", "_chr1 _chrX"])
def test_the_pieces_of_a_cell_or_library_are_joined(tmp_path, read, name, pieces):
    for half, piece in enumerate(pieces.split()):
        write(tmp_path / f"in/cell{piece}.pairs", DIALECTS[name].text(READS[half::2]))
    assert read(tmp_path / "in")[1] == {DIALECTS[name].cell: ONE[0]}
    assert read(tmp_path / "in")[0].run is None


@pytest.mark.parametrize(
    ("dialect", "names"), [("droplet", "a_lane1 a_lane2"), ("4dn", "a a_sorted")]
)
def test_samples_with_such_names_stay_apart(tmp_path, read, dialect, names):
    for seed, name in enumerate(names.split()):
        write(tmp_path / f"in/{name}.pairs", DIALECTS[dialect].text(random_reads(seed)))
    assert len(read(tmp_path / "in")[1]) == 2


MANY = random_reads(5, 900)


@pytest.mark.parametrize(
    ("dialect", "contacts"),
    [
        ("4dn", MANY),
        ("sn-m3c", MANY[::-1]),
        ("hic-pro", MANY[::3]),
        ("binned", MANY),
        ("droplet", MANY[9:]),
    ],
)
def test_files_with_the_same_contacts_are_refused(tmp_path, read, dialect, contacts):
    binned = lines("{c1}|{p1 // 10**6 * 10**6}|{c2}|{p2 // 10**6 * 10**6}|1", contacts)
    write(tmp_path / "in/a.pairs", DIALECTS["4dn"].text(MANY))
    write(tmp_path / "in/b.pairs", DIALECTS["4dn"].text(random_reads(6, 900) + MANY[:90]))
    write(
        tmp_path / "in/z.txt", binned if dialect == "binned" else DIALECTS[dialect].text(contacts)
    )
    with pytest.raises(
        InputError, match=r"count twice: \S+a.pairs and \S+z.txt\. .*--allow-copies"
    ):
        read(tmp_path / "in")
    assert len(read(tmp_path / "in", allow_copies=True)[1]) == 3


def test_a_copy_that_appears_in_a_growing_folder_is_refused(tmp_path, read):
    write(tmp_path / "in/a.pairs", pairs(READS))
    read(tmp_path / "in")
    write(tmp_path / "in/a (1).pairs", pairs(READS))
    with pytest.raises(InputError, match="the same contacts"):
        read(tmp_path / "in")


def test_cells_of_one_name_get_a_remedy_that_works(tmp_path, read):
    for seed in range(2):
        path = tmp_path / f"in/c{seed}/aligned/merged_nodups.txt"
        write(path, DIALECTS["juicer long"].text(random_reads(seed)))
    with pytest.raises(InputError, match="--name-from folder"):
        read(tmp_path / "in")
    assert list(read(tmp_path / "in", name_from="folder")[1]) == ["c0", "c1"]


def test_a_list_of_several_libraries_chooses_no_barcodes(tmp_path, read):
    path = write(
        tmp_path / "a.pairs", f"{COLUMNS} CB\n" + lines("r|{c1}|{q1}|{c2}|{q2}|+|-|" + HALF)
    )
    with pytest.raises(InputError, match="several libraries"):
        read(path, barcodes=write(tmp_path / "list", "AACCGGTTAC-1\nTTGGCCAAGT-2\n"))


@pytest.mark.parametrize(
    "names", ["NC_000001.10 CM000664.1", "Chr01 Chr02", "1(mat) 2(pat)", "1a 2b"]
)
def test_chromosomes_under_other_names(tmp_path, read, names):
    path = write(tmp_path / "a.txt", "{}|3100200|{}|17100201\n".format(*names.split()))
    assert read(path, genome="hg19")[1] == {"a": {(3, 267): 1}}
