"""The ledger, appending, barcodes, names and mistakes, through the command line."""

import gzip
import io
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from hiczarr.dataset.cells import Cells
from hiczarr.errors import InputError
from hiczarr.schema.ingest import Barcodes, BatchCells, Sources
from hiczarr.steps.ingest import ingest
from hiczarr.store.store import Store
from tests.contact_files import (
    DIALECTS,
    PAIRS_HEADER,
    pixels_of,
    random_contacts,
    sizes_file,
    stored,
    write,
)

HEADER = f"{PAIRS_HEADER}#columns: readID chr1 pos1 chr2 pos2 strand1 strand2 pair_type"
GOOD = "r|chr1|5|chr1|2000000|+|-|UU\n"


@pytest.fixture
def store(tmp_path):
    return tmp_path / "s.zarr"


@pytest.fixture
def add(cli, store, tmp_path):
    def run(*more, **how):
        genome = [] if "--genome" in more else ["--genome", sizes_file(tmp_path)]
        return cli("ingest", store, *genome, *more, **how)

    return run


def pairs(path, seed):
    return write(path, DIALECTS["4dn"].text(random_contacts(seed)))


def document(store, kind):
    opened = Store.open(store)
    return opened.read(opened.runs("ingest")[-1]).document(kind)


def snapshot(store):
    return {path: path.read_bytes() for path in store.rglob("*") if path.is_file()}


def test_the_ledger_has_every_row_and_the_measures_follow_the_pixels(tmp_path, store, add):
    dropped = {
        "unmapped": "r|!|0|chr1|5|+|-|NU\n",
        "duplicate": "r|chr1|5|chr1|9|+|-|DD\n",
        "unusable pair type": "r|chr1|5|chr1|9|+|-|WW\n",
        "unknown chromosome": "r|chr9|5|chr1|9|+|-|UU\n",
        "unplaced contig": "r|chr1|5|chrUn_gl000220|9|+|-|UR\n",
        "out of range": "r|chr1|9500001|chr1|9|+|-|UU\n",
        "blacklisted": "r|chr1|5|chr2|200|+|-|UU\n",
    }
    kept = (
        GOOD + "r|chr1|5|chr1|2000001|+|-|UU\nr|chr2|100|chr1|5|+|-|RU\nr|chr2|201|chr1|5|+|-|uu\n"
    )
    path = write(tmp_path / "a.pairs", f"{HEADER}\n{kept}{''.join(dropped.values())}")
    bed = write(
        tmp_path / "b.bed", "track name=x\n2|1e+02|150|why, 1;2;3\n2, 120.0, 200\nchrY|1|2\n"
    )
    finished = add(path, "--blacklist", bed, "--drop-out-of-range")
    cells = document(store, BatchCells)
    assert cells.rows_dropped == {reason: [1] for reason in dropped}
    assert (cells.rows_read, cells.rows_kept, cells.contacts) == ([11], [4], [4])
    assert (cells.cis, cells.short_range, cells.empty) == ([2], [1], [[2]])
    assert "dropped: duplicate" in finished.out and "'chr9'" in finished.err
    assert document(store, Sources).sizes == [path.stat().st_size]
    assert "Nothing to add" in add(path).out


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("r|chr1|5|chr1\n", "b.pairs, line 9: expected 8 columns, found 4"),
        ("r|chr1|x|chr1|9|+|-|UU\n", "line 9: column 3 (pos1) is 'x'"),
        ("r||5|chr1|9|+|-|UU\n", "line 9: column 2 (chrom1) is empty"),
        ("r|chr1|0|chr1|9|+|-|UU\n", "--base 0"),
        ("r|chr1|5|chr2|6000001|+|-|UU\n", "line 9: position 6,000,001 is past the end of chr2"),
        ("r|I|5|II|9|+|-|UU\n" * 9, "The file has I and II; custom has chr1, chr2 and chrX"),
        ("r|chr1|5|chr1|9|+|-|FF\n" * 9, "The file has FF; pairtools writes UU"),
    ],
)
def test_a_bad_file_names_its_line_and_leaves_no_trace(tmp_path, store, add, row, message):
    good = pairs(tmp_path / "in/a.pairs", 0)
    write(tmp_path / "in/b.pairs", f"{HEADER}\n{GOOD * 3}{row}{GOOD}")
    assert message in add(tmp_path / "in", fails=True).err
    assert not store.exists()
    add(good)
    before = snapshot(store)
    pairs(tmp_path / "in/aa.pairs", 1)
    add(tmp_path / "in", fails=True)
    assert snapshot(store) == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--genome", "hg20"], "neither a file"),
        (["--genome", "hg19"], "another assembly than hg19: in its header chrX is 4,200,001"),
        (["--resolution", "2"], "the limit is 5,000,000"),
        (["--format", "bam"], "is not one of hickit, pairs"),
        (["--format", "cool"], "is text, not cool"),
        (["--columns", "chrom1=2"], "lacks chrom2, pos1, pos2"),
        (["--barcode-column", "CB"], "has no column 'CB'"),
        (["--min-barcode-contacts", "5"], "no column of barcodes"),
        (["--no-qc", "--min-contacts", "5"], "cannot go with"),
        (["--base", "2"], "--base 2"),
        (["--name", "a\tb"], "cannot name a cell"),
        (["--dask-scheduler", "fast"], "--dask-scheduler"),
        (["missing.pairs"], "no file or folder missing.pairs"),
    ],
)
def test_bad_options_make_no_store(tmp_path, store, add, options, message):
    assert message in add(pairs(tmp_path / "a.pairs", 0), *options, fails=True).err
    assert not store.exists()


@pytest.mark.parametrize("first", ["chr1|NA|chr1|NA|NA", "this is no row", "chr1|5"])
def test_a_broken_first_row_does_not_pass_for_a_header(tmp_path, add, first):
    path = write(tmp_path / "a.txt", f"{first}\n" + "chr1|5|chr1|9|1\n" * 4)
    assert "a.txt, line 1:" in add(path, fails=True).err


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (f"{HEADER}\n{GOOD}".replace("\n", "\r").encode(), "carriage returns"),
        (GOOD.encode("utf-16"), "UTF-16"),
        (b"PK\x03\x04", "zip archive"),
        (b"x" * 2**21, "line 1: a line may have"),
        (b"a.pairs\nb.pairs\n", "--file-list"),
    ],
    ids=range(5),
)
def test_what_is_no_contact_file_is_named(tmp_path, add, data, message):
    (tmp_path / "a.txt").write_bytes(data)
    assert message in add(tmp_path / "a.txt", fails=True).err


def test_a_truncated_gzip_is_never_a_shorter_cell(tmp_path, store, add):
    packed = gzip.compress(DIALECTS["4dn"].text(random_contacts(0, 3000)).encode())
    for size in (0, 30, len(packed) // 2, len(packed) - 1):
        (tmp_path / "a.pairs.gz").write_bytes(packed[:size])
        error = add(tmp_path / "a.pairs.gz", fails=True).err
        assert "a.pairs.gz, line" in error and "cut short" in error
    assert not store.exists()


def test_appending(tmp_path, store, add, cli):
    add(pairs(tmp_path / "in/a.pairs", 0), "--resolution", "1Mb")
    before = snapshot(store)
    assert "Nothing to add" in add(tmp_path / "in").out
    assert "different file" in add(pairs(tmp_path / "other/a.pairs", 9), fails=True).err
    assert "one resolution" in add(tmp_path / "in", "--resolution", "2Mb", fails=True).err
    assert snapshot(store) == before
    pairs(tmp_path / "in/b.pairs.gz", 1)
    added = cli("ingest", store, tmp_path / "in", "--json").json
    assert (added["cells"], added["already_stored"]) == (["b"], 1)
    add(tmp_path / "other", "--library", "two")
    seeds = {"a": 0, "b": 1, "two_a": 9}
    assert stored(store) == {name: pixels_of(random_contacts(s)) for name, s in seeds.items()}


def test_writers_at_once_store_each_cell_once(tmp_path, store, add):
    files = [pairs(tmp_path / f"c{i}.pairs", i) for i in range(7)]
    add(files[0])
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda i: ingest(store, files[i : i + 3]), (1, 2, 2, 4)))
    assert sorted(Cells.of(Store.open(store)).names) == [f"c{i}" for i in range(7)]


def test_the_run_depends_on_content_alone(tmp_path):
    files = [pairs(tmp_path / f"in/c{i}.pairs", i) for i in range(20)]
    moved = shutil.copytree(tmp_path / "in", tmp_path / "moved")
    one = ingest(tmp_path / "1.zarr", files[::-1], dask_scheduler="sync").run
    two = ingest(tmp_path / "2.zarr", moved, dask_scheduler="processes").run
    assert (one.id, one.manifest) == (two.id, two.manifest)


def test_folders_globs_lists_and_standard_input(tmp_path, store, add, monkeypatch):
    pairs(tmp_path / "in/deep/a.pairs", 0)
    table = write(tmp_path / "in/my labels.csv", "cell,label\na.pairs,T\n")
    write(tmp_path / "in/README.md", "Hello")
    write(tmp_path / "in/._a.pairs", "\0")
    assert "README.md" in add(tmp_path / "in", "--cells", table, "--no-qc").err
    for folder in "xy":
        pairs(tmp_path / folder / "contacts.pairs", ord(folder))
    assert "--name-from" in add(tmp_path / "[xy]/*.pairs", fails=True).err
    add(tmp_path / "[xy]/*.pairs", "--name-from", "folder")
    pairs(tmp_path / "b.pairs", 1)
    listing = write(tmp_path / "list.txt", f"b.pairs\r\nnamed|{pairs(tmp_path / 'c.pairs', 2)}\n")
    add("--file-list", listing)
    piped = pairs(tmp_path / "d.pairs.gz", 3).read_bytes()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(piped)))
    add("-", "--name", "piped")
    cells = Cells.of(Store.open(store))
    assert cells.names == ["a", "x", "y", "b", "named", "piped"]
    assert cells.column("label")[0] == "T" and cells.passed.all()
    assert stored(store)["piped"] == pixels_of(random_contacts(3))


def library(path, depths):
    rows = [
        f"r|{c1}|{p1 + 1}|{c2}|{p2 + 1}|+|-|UU|{barcode}\n"
        for barcode, depth in depths.items()
        for c1, p1, c2, p2 in random_contacts(depth, depth)
    ]
    return write(path, f"{HEADER} CB\n{''.join(sorted(rows))}")


def test_no_input_is_lost_or_doubled_in_silence(tmp_path, store, add):
    path = library(tmp_path / "in/cells.pairs.gz", {"AA": 5})
    assert add(tmp_path / "in", "--json").json["cells"] == ["cells_AA"]
    assert "'again' of 'cells'" in add(path, "--name", "again").err
    listing = write(tmp_path / "list", f"a|{path}\nb|{path}\n")
    assert "both 'a' and 'b'" in add("--file-list", listing, fails=True).err


@pytest.mark.parametrize("end", ["50,000", "50 000", "50.000"])
def test_a_grouped_number_does_not_shorten_a_blacklisted_region(tmp_path, add, end):
    bed = write(tmp_path / "b.bed", f"chr1|0|{end}\n")
    assert "line 1" in add(pairs(tmp_path / "a.pairs", 0), "--blacklist", bed, fails=True).err


def test_a_table_that_fits_no_cell_fails_before_the_commit(tmp_path, store, add):
    table = write(tmp_path / "t.tsv", "cell|label\nzzz|T\n")
    for path in (pairs(tmp_path / "a.pairs", 0), library(tmp_path / "lib.pairs", {"AA": 5})):
        assert "matches a cell" in add(path, "--cells", table, fails=True).err
        assert not store.exists()


def test_barcodes_are_chosen_counted_and_added_later(tmp_path, store, add):
    path = library(tmp_path / "lib.pairs.gz", {"AA": 50, "CC": 30, "GG": 2, "TT": 2, ".": 4})
    table = write(tmp_path / "t.tsv", "barcode|label\nAA|one\nlib_CC|two\n")
    added = add(path, "--min-barcode-contacts", 10, "--cells", table, "--json").json
    assert added["rows_dropped"] == {"barcode not selected": 4, "no barcode": 4}
    (record,) = document(store, Barcodes).libraries
    assert (record.contacts, record.barcodes, record.rows_read) == ([50, 30, 2], [1, 1, 2], 88)
    assert Cells.of(Store.open(store)).column("label") == ["one", "two"]
    before = snapshot(store)
    for threshold in (10, 20):
        assert "Nothing to add" in add(path, "--min-barcode-contacts", threshold).out
    assert (
        "The file has" in add(path, "--barcodes", write(tmp_path / "no", "ACGT\n"), fails=True).err
    )
    assert snapshot(store) == before
    add(path, "--barcodes", write(tmp_path / "yes.txt.gz", "AA-1\nGG-1\n"))
    depths = {"lib_AA": 50, "lib_CC": 30, "lib_GG": 2}
    assert stored(store) == {name: pixels_of(random_contacts(n, n)) for name, n in depths.items()}
    assert "different file" in add(library(tmp_path / "2/lib.pairs", {"AA": 7}), fails=True).err
    assert add(path, "--barcode-column", "none", "--json").json["contacts"] == 88


def test_bare_barcodes_can_be_labelled_later_while_there_is_one_library(tmp_path, store, add, cli):
    add(library(tmp_path / "one.pairs", {"AA": 5}))
    table = write(tmp_path / "t.tsv", "barcode|label\nAA|T\n")
    assert cli("cells", store, "--cells", table, "--json").json[0]["label"] == "T"
    add(library(tmp_path / "two.pairs", {"CC": 5}))
    assert "matches a cell" in cli("cells", store, "--cells", table, fails=True).err


def test_empty_droplets_need_a_choice(tmp_path, store):
    path = write(
        tmp_path / "lib.pairs",
        f"{HEADER} CB\n" + "".join(f"{GOOD[:-1]}|b{i}\n" for i in range(5001)),
    )
    with pytest.raises(InputError, match=r"5,001 barcodes.*--min-barcode-contacts"):
        ingest(store, path)


def test_one_species_is_kept_from_two(tmp_path, add):
    rows = [f"{s}_chr1|5|{s}_chr1|9|{b}\n" for s, b in [("human", "H")] * 9 + [("mouse", "M")] * 9]
    path = write(tmp_path / "mix.txt", "".join(rows) + "human_chr1|5|human_chr1|9|M\n")
    assert "--species human" in add(path, fails=True).err
    added = add(path, "--species", "human", "--min-purity", 0.95, "--json").json
    assert added["cells"] == ["mix_H"]
    assert added["rows_dropped"] == {"other species": 9, "barcode not selected": 1}


def test_any_cell_name_is_safe_as_a_file_name(tmp_path, store, add):
    names = ["lib1/AAC", "../x", "é", "abc", "ABC", "CON", "a b", "..", "zarr.json", "x" * 400]
    add(library(tmp_path / "lib.pairs", dict.fromkeys(names[:5], 3)), "--library", "")
    listed = [f"{name}2|{pairs(tmp_path / f'{i}.pairs', i)}\n" for i, name in enumerate(names)]
    add("--file-list", write(tmp_path / "list", "".join(listed)))
    assert set(stored(store)) == {*names[:5], *(f"{name}2" for name in names)}
    files = list(tmp_path.rglob("*.cool"))
    assert len({str(path).lower() for path in files}) == 15
    assert all(path.parents[1] == store / "cools" and path.name.isascii() for path in files)


def test_an_empty_well_is_a_cell_with_no_contacts(tmp_path, store, add):
    assert "no contacts" in add(write(tmp_path / "a.pairs.gz", f"{HEADER}\n")).err
    assert stored(store) == {"a": {}}


def test_dry_run_shows_the_reading_and_writes_nothing(tmp_path, store, add):
    path = write(tmp_path / "a.pairs", f"{HEADER}\n{GOOD}r|chr1|5|chr1|9|+|-|DD\n")
    out = add(path, "--dry-run").out
    assert "pairs (" in out and "positions from 1" in out
    assert "chr1:0 x chr1:1000000" in out and "dropped: duplicate" in out
    assert not store.exists()
