"""What a store keeps of an ingest (filters, distances, bad files), repairs and corrections."""

import gzip
import os
import shutil
import zipfile
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import hiczarr
from hiczarr.dataset.cells import Cells
from hiczarr.errors import InputError
from hiczarr.schema.ingest import DISTANCE_EDGES, RowFilters, SkippedFiles, Sources
from hiczarr.steps.ingest import batch, filters
from hiczarr.store.store import Store
from tests.contact_files import DIALECTS, MB, pixels_of, random_reads, sizes_file, stored, write


def cell(path, seed, dialect="4dn", count=60):
    return write(path, DIALECTS[dialect].text(random_reads(seed, count)))


def newest(path):
    store = Store.open(path)
    return store.read(store.runs("ingest")[-1])


@pytest.mark.parametrize("dialect", ["4dn", "droplet"])
def test_filters_drop_what_plain_python_drops_and_hold_for_later_ingests(tmp_path, read, dialect):
    bed = write(tmp_path / "a.bed", "chr1|1000000|1500000|name|1|2\n")
    regions = [("chr2", 0, 3 * MB, "chr1", 2 * MB, 8 * MB), ("chr1", 3 * MB, 4 * MB, "chrX", 0, MB)]
    bedpe = write(tmp_path / "b.txt", "".join("|".join(map(str, r)) + "\n" for r in regions))

    def expected(contacts):
        kept, dropped = set(), Counter()
        for contact in contacts:
            ends = tuple(sorted((contact[:2], contact[2:])))
            if any(c == "chr1" and MB <= p < 1.5 * MB for c, p in ends):
                dropped["blacklisted"] += 1
            elif any(
                (c, d) == (r[0], r[3]) and r[1] <= p < r[2] and r[4] <= q < r[5]
                for r in regions
                for (c, p), (d, q) in (ends, ends[::-1])
            ):
                dropped["blacklisted pair"] += 1
            elif ends[0][0] == ends[1][0] and ends[1][1] - ends[0][1] < 2500:
                dropped["too close"] += 1
            elif ends in kept:
                dropped["exact duplicate"] += 1
            else:
                kept.add(ends)
        return pixels_of(one + two for one, two in kept), dict(dropped)

    options = {"blacklist": [bed, bedpe], "min_distance": "2.5kb", "drop_duplicates": True}
    for seed, given in enumerate((options, {})):
        reads = random_reads(seed, 300)
        near = [
            ("chr2", 5 * MB + seed, "chr2", 5 * MB + seed + gap) for gap in (0, 2499, 2500, 2501)
        ]
        reads += [*near, *reads[:20], *(r[2:] + r[:2] for r in reads[10:40])]
        path = write(tmp_path / f"c{seed}.pairs", DIALECTS[dialect].text(reads))
        result, cells = read(path, **given)
        assert (cells[result.cells[0]], result.rows_dropped) == expected(reads)
        assert len(result.rows_dropped) == 4
    for other in ({"blacklist": bed}, {"min_distance": 0}, {"min_mapq": 30}):
        with pytest.raises(InputError, match=f"Leave out --{next(iter(other))[:3]}"):
            read(cell(tmp_path / "c9.pairs", 9), **other)
    with pytest.raises(InputError, match="bins of 500 kb, and --drop-duplicates needs"):
        read(cell(tmp_path / "binned.txt", 9, "bandnorm"))


JUICER = "r 0 chr1 5 1 0 chr1 7000000 9 60 {}\nr2 0 chr1 8 1 0 chr{} 90 1 60 60\n"


def test_rows_that_juicer_drops_are_dropped(tmp_path, read):
    path = write(tmp_path / "a.txt", JUICER.format(0, 1) + JUICER.format(20, 2))
    assert read(path)[0].rows_dropped == {"low mapq": 1, "same fragment": 1}
    assert read(path, "t.zarr", min_mapq=30)[0].rows_dropped["low mapq"] == 2
    assert read(path, "u.zarr", min_mapq=0, keep_same_fragment=True)[0].contacts == 4
    unnumbered = write(tmp_path / "b.txt", "0 chr1 5 0 0 chr1 90 0\n")
    assert read(unnumbered)[0].contacts == 1
    assert read(cell(tmp_path / "c.txt", 0, "hic-pro of twelve"), "t.zarr")[0].contacts == 0


def test_the_filters_of_a_format_1_store_are_known_from_its_readings(tmp_path, read, monkeypatch):
    bed = write(tmp_path / "a.bed", "chr1|0|6\n")
    with monkeypatch.context() as older:  # It had no such document, and kept all of Juicer's rows.
        older.setattr(RowFilters, "key", "unused")
        path = write(tmp_path / "in/a.txt", JUICER.format(0, 1))
        read(path, blacklist=bed, min_mapq=0, keep_same_fragment=True)
    assert read(tmp_path / "in")[0].run is None
    write(tmp_path / "in/b.txt", JUICER.format(0, 1).replace(" 8 ", " 9999 "))
    with pytest.raises(InputError, match="Give the same file with --blacklist"):
        read(tmp_path / "in")
    assert read(tmp_path / "in", blacklist=bed)[0].rows_dropped == {"blacklisted": 1}
    assert filters.stored_filters(Store.open(tmp_path / "s.zarr")).regions == [0, 6]


def test_a_store_of_format_1_takes_more_cells(tmp_path):
    zipfile.ZipFile(Path(__file__).parents[2] / "archives/format-1.zip").extractall(tmp_path / "s")
    store = Store.open(tmp_path / "s")
    assert filters.stored_filters(store) == RowFilters()
    name = store.genome.chromosomes[0].name
    assert hiczarr.ingest(tmp_path / "s", write(tmp_path / "new.txt", f"{name}|1|{name}|7\n")).cells


@pytest.mark.parametrize("dialect", ["4dn", "droplet", "bandnorm"])
def test_distances_are_counted_before_binning(tmp_path, read, dialect):
    edges = [edge for edge in DISTANCE_EDGES if edge < 9 * MB]
    gaps = [gap for edge in edges for gap in (edge - 1, edge, edge + 1) if gap >= 0]
    reads = [("chr1", 0, "chr1", gap) for gap in gaps] + random_reads(0)
    read(write(tmp_path / "a.txt", DIALECTS[dialect].text(reads)))
    size = 500_000 if dialect == "bandnorm" else 1
    distances = [abs(p // size - q // size) * size for c, p, d, q in reads if c == d]
    # Column k + 1 starts at 2^(10 + k/8), so compare eighth powers, which are whole numbers.
    columns = [max(0, (distance**8).bit_length() - 80) for distance in distances]
    data = newest(tmp_path / "s.zarr")
    expected = np.bincount(columns, minlength=len(DISTANCE_EDGES)) * DIALECTS[dialect].weight
    np.testing.assert_array_equal(data.load("distances/counts"), [expected])
    assert data.load("distances/precision").tolist() == [size]


@pytest.mark.parametrize("kind", ["small", "large", "parquet", "library"])
def test_a_file_that_changes_after_its_checksum_is_not_stored(tmp_path, read, monkeypatch, kind):
    def save(reads):
        if kind == "parquet":
            import pandas as pd

            pd.DataFrame(reads, columns=["chrom1", "pos1", "chrom2", "pos2"]).to_parquet(path)
        else:
            write(path, DIALECTS["droplet" if kind == "library" else "4dn"].text(reads))

    def shorten_first(*arguments):
        before = path.stat()
        save(reads[:30])
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        return make_batch(*arguments)

    path, reads, make_batch = tmp_path / "a", random_reads(0), batch.make_batch
    save(reads)
    if kind != "small":
        monkeypatch.setattr("hiczarr.formats.contacts.streams._WHOLE_PACKED", 0)
    with monkeypatch.context() as patch, pytest.raises(InputError, match="changed while"):
        patch.setattr(batch, "make_batch", shorten_first)
        read(path, skip_bad_files=True)
    save(reads)
    assert list(read(path)[1].values()) == [pixels_of(reads)]


@pytest.mark.parametrize("same", [True, False])
def test_every_member_of_a_gzip_file_is_read(tmp_path, read, same):
    rows = [b"chr1\t5\tchr1\t9\n", b"chr1\t5\tchr1\t9\n" if same else b"chr2\t5\tchr2\t9\n"]
    (tmp_path / "a.gz").write_bytes(b"".join(gzip.compress(row, mtime=0) for row in rows))
    assert read(tmp_path / "a.gz")[0].contacts == 2


def test_all_bad_files_are_named_at_once_and_can_be_skipped(tmp_path, cli):
    folder, store = tmp_path / "in", tmp_path / "s.zarr"
    for seed in range(12):
        cell(folder / f"c{seed:02}.pairs.gz", seed, count=2000 if seed in (1, 11) else 60)
    for name in ("c01", "c11"):
        path = folder / f"{name}.pairs.gz"
        path.write_bytes(path.read_bytes()[:-9])
    write(folder / "notes.txt", "not contacts\n")
    write(
        folder / "other.pairs", DIALECTS["4dn"].text(random_reads(0)).replace("9500000", "9500001")
    )
    write(folder / "t_chr1.txt", "1|2|3\n")
    write(folder / "t_chr2.txt", "1|2|3\n" * 200 + "1|2\n")
    arguments = ["ingest", store, folder, "--genome", sizes_file(tmp_path)]
    bad = ["c01.pairs.gz", "c11.pairs.gz", "notes.txt", "other.pairs", "t_chr2.txt"]
    message = cli(*arguments, fails=True).err
    assert all(name in message for name in [*bad, "--skip-bad-files"]) and not store.exists()
    assert "Skipped 5 bad files" in cli(*arguments, "--skip-bad-files").out
    good = [seed for seed in range(12) if seed not in (1, 11)]
    assert stored(store) == {f"c{seed:02}": pixels_of(random_reads(seed)) for seed in good}
    skipped = newest(store).document(SkippedFiles)
    assert skipped.names == bad and str(tmp_path) not in "".join(skipped.reasons)
    assert len(newest(store).document(Sources).names) == 10
    assert "Nothing to add" in cli(*arguments, "--skip-bad-files").out
    cell(folder / "c01.pairs.gz", 1)
    assert cli(*arguments, "--skip-bad-files", "--json").json["cells"] == ["c01"]


def test_it_ends_with_quality_control_and_announces_a_large_job(tmp_path, cli, monkeypatch):
    monkeypatch.setattr("hiczarr.dataset.names._MANY_FILES", 3)
    for seed, count in enumerate((1000, 999, 1200)):
        cell(tmp_path / f"in/c{seed}.pairs", seed, count=count)
    finished = cli("ingest", tmp_path / "s.zarr", tmp_path / "in")
    assert "will write 3 files" in finished.err
    assert finished.out.endswith(
        "2 of 3 cells pass quality control; 1 fails (under 1,000 contacts).\n"
    )
    finished = cli("ingest", tmp_path / "t.zarr", tmp_path / "in", "--min-contacts", 5000)
    assert finished.out.splitlines()[-1].startswith("3 of 3 cells fail quality control")


def test_a_repeated_ingest_restores_damaged_cells(tmp_path, read):
    for seed in range(3):
        cell(tmp_path / f"in/c{seed}.pairs", seed)
    text = DIALECTS["droplet"].text(random_reads(7))
    write(tmp_path / "in/lib.pairs", text.replace("AACC\tAACC", "GGTT\tGGTT", 20))
    whole = read(tmp_path / "in")[1]
    files = sorted((tmp_path / "s.zarr").rglob("*.cool"))
    data = files[1].read_bytes()
    for file in (files[0], files[1], files[-1]):
        file.unlink()
    files[1].write_bytes(data[:-1] + b"!")
    result, cells = read(tmp_path / "in")
    assert (result.run, result.restored, cells) == (None, ["c0", "c1", "lib_GGTT"], whole)
    assert files[1].read_bytes() == data and read(tmp_path / "in")[0].restored == []


@pytest.mark.parametrize("dialect", ["4dn", "droplet"])
def test_a_corrected_file_replaces_its_cell_and_can_be_taken_back(tmp_path, read, dialect):
    name, path = DIALECTS[dialect].cell.replace("cell", "c"), tmp_path / "in/c.pairs"
    cell(tmp_path / "in/other.pairs", 9)
    cell(path, 0, dialect)
    read(tmp_path / "in", cells=write(tmp_path / "t.tsv", f"cell_name|label\n{name}|T\n"))
    before = shutil.copytree(tmp_path / "s.zarr", tmp_path / "before")
    cell(path, 1, dialect)
    with pytest.raises(InputError, match="give --replace"):
        read(tmp_path / "in")
    for seed in (1, 0, 1):
        cell(path, seed, dialect)
        result, cells = read(tmp_path / "in", replace=True)
        assert result.replaced == result.cells == [name]
        assert cells[name] == pixels_of(random_reads(seed))
    assert read(tmp_path / "in", replace=True)[0].run is None
    present = Cells.of(Store.open(tmp_path / "s.zarr"))
    assert dict(zip(present.names, present.column("label"), strict=True)) == {
        name: "T",
        "other": None,
    }
    assert all(
        (tmp_path / "s.zarr" / f.relative_to(before)).exists() for f in before.rglob("*.cool")
    )
