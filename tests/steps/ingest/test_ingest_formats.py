"""Every format gives the pixels that an independent reading gives."""

import gzip
import re
import subprocess
import sys

import cooler
import h5py
import hictkpy
import numpy as np
import pandas as pd
import pytest

from hiczarr.dataset.cells import Cells
from hiczarr.errors import InputError
from hiczarr.formats.assemblies import assembly
from hiczarr.formats.contacts.layouts import LAYOUTS
from hiczarr.store.store import Store
from tests.contact_files import (
    DIALECTS,
    MB,
    SIZES,
    STEP,
    genome_bin,
    pixels_of,
    random_contacts,
    sizes_file,
    write,
)


def test_every_layout_is_tested():
    numbered = {"adj", "triples", "hic-pro-matrix"}
    assert {d.format for d in DIALECTS.values()} | numbered == set(LAYOUTS)


@pytest.mark.parametrize("name", DIALECTS)
@pytest.mark.parametrize("seed", range(3))
def test_any_contacts_round_trip_in_any_order_and_triangle(tmp_path, read, name, seed):
    dialect, contacts = DIALECTS[name], random_contacts(seed, (60, 3, 300)[seed])
    lines = dialect.text([*contacts, contacts[0]]).splitlines()
    lines[-1] = re.sub(r"chr[12X]", "chrUn_gl000220", lines[-1])
    strays = int("chrUn" in lines[-1])
    text = ("\n", "\r\n", "\n\n")[seed].join(lines if strays else lines[:-1])
    result, cells = read(write(tmp_path / dialect.file, text))
    assert next(iter(result.formats)).startswith(f"{dialect.format} (")
    assert cells == {dialect.cell: pixels_of(contacts, dialect.weight)}
    assert (result.rows_read, result.rows_kept) == (len(contacts) + strays, len(contacts))
    assert result.rows_dropped == ({"unplaced contig": 1} if strays else {})


def test_pixels_equal_those_of_cooler_cload(tmp_path, read):
    path = write(tmp_path / "cell.pairs", DIALECTS["4dn"].text(random_contacts(5, 2000)))
    _, cells = read(path)
    columns = ["-c1", "2", "-p1", "3", "-c2", "4", "-p2", "5"]
    arguments = [f"{sizes_file(tmp_path)}:{MB}", path, tmp_path / "peer.cool"]
    subprocess.run(
        [sys.executable, "-m", "cooler", "cload", "pairs", *columns, *arguments], check=True
    )
    expected = cooler.Cooler(str(tmp_path / "peer.cool")).pixels()[:].to_numpy()
    assert cells["cell"] == {(a, b): n for a, b, n in expected}


def test_triples_are_added_unless_they_are_mirrored(tmp_path, read, caplog):
    write(tmp_path / "in/G1_10_chr1.txt", "3|5|2.0\n5|3|4.0\n6|6|1.0\n")
    write(tmp_path / "in/G1_10_chr2.txt", "0|1|1\n")
    write(tmp_path / "in/G1_10_chrX.txt", "")
    write(tmp_path / "in/S_2_chr1.txt", "3|5|2\n5|3|2\n6|6|1\n")
    with caplog.at_level("INFO"):
        result, cells = read(tmp_path / "in")
    assert cells == {"G1_10": {(3, 5): 6, (6, 6): 1, (10, 11): 1}, "S_2": {(3, 5): 2, (6, 6): 1}}
    assert result.rows_dropped == {"mirrored": 1}
    assert "mirrored in 1 cell" in caplog.text and "unequal in 1 cell" in caplog.text
    assert read(tmp_path / "in", "t.zarr", triangles="add")[1]["S_2"][3, 5] == 4


def test_the_size_of_numbered_bins_is_checked_against_the_genome(tmp_path, read):
    fine = write(tmp_path / "a_chr1.txt", "0|18|1\n")
    with pytest.raises(InputError, match=r"line 1: bin 18 is outside chr1.*--input-resolution"):
        read(fine)
    assert read(fine, input_resolution="500kb")[1] == {"a": {(0, 9): 1}}
    coarse = write(tmp_path / "b_chr1.txt", "0|4|1\n" * 200)
    with pytest.raises(InputError, match=r"reach only 52%.*--input-resolution"):
        read(coarse)


@pytest.mark.parametrize(("offset", "base"), [(0, None), (1, None), (1, 1), (STEP // 2, None)])
def test_bins_cannot_be_made_finer(tmp_path, read, offset, base):
    rows = (f"chr1|{i % 7 * STEP + offset}|chr1|{i % 11 * STEP + offset}|2\n" for i in range(30))
    path = write(tmp_path / "a.txt", "".join(rows))
    with pytest.raises(InputError, match="multiple of 500kb"):
        read(path, resolution="250kb", base=base)
    assert read(path, base=base)[0].contacts == 60


@pytest.mark.parametrize("size", [None, "1Mb"])
def test_bin_numbers_do_not_pass_for_positions(tmp_path, read, size):
    path = write(tmp_path / "a.txt", "".join(f"chr1|{i}|chr1|{i + 3}|2\n" for i in range(200)))
    with pytest.raises(InputError, match="look like bin numbers"):
        read(path, genome="hg19", input_resolution=size)


@pytest.mark.parametrize("header", ["chr1|pos1|chr2|pos2|IF", "c1|p1|c2|p2|mapq"])
def test_a_column_that_may_hold_counts_is_not_guessed_at(tmp_path, read, header):
    contacts = random_contacts(0)
    rows = "".join(f"{c1}|{p1}|{c2}|{p2}|3\n" for c1, p1, c2, p2 in contacts)
    path = write(tmp_path / "a.txt", f"{header}\n{rows}")
    with pytest.raises(InputError, match="may or may not hold counts") as refusal:
        read(path)
    columns = "".join(re.search(r"--columns (\S+); .* (,\S+)\.", str(refusal.value)).groups())
    assert read(path, columns=columns)[1] == {"a": pixels_of(contacts, 3)}


def test_unannounced_barcodes_are_not_pooled(tmp_path, read):
    header = "#columns: readID chr1 pos1 chr2 pos2 strand1 strand2 BC\n"
    rows = "".join(f"r|chr1|5|chr1|9|+|-|{base * 8}\n" for base in "ACA")
    path = write(tmp_path / "a.pairs", header + rows)
    with pytest.raises(InputError, match="--barcode-column 8"):
        read(path)
    assert list(read(path, barcode_column=8)[1]) == ["a_AAAAAAAA", "a_CCCCCCCC"]
    assert list(read(path, "t.zarr", barcode_column="none")[1]) == ["a"]


def test_numbered_cells_do_not_pass_for_numbered_rows(tmp_path, read):
    path = write(tmp_path / "a.txt", "".join(f"{i * 7 % 80}|chr1|5|chr1|9\n" for i in range(160)))
    with pytest.raises(InputError, match="more than one way"):
        read(path)


def test_adj_is_read_through_its_fragment_ends(tmp_path, read):
    contacts = random_contacts(1)
    ends = [end for c in contacts for end in (c[:2], c[2:])]
    table = "".join(f"{7 * i}|{i}|{name[3:]}|{at + 1}\n" for i, (name, at) in enumerate(ends))
    rows = "".join(f"{14 * i}|{14 * i + 7}|3\n" for i in range(len(contacts)))
    path = write(tmp_path / "in/1CDU.5/adj", "fend1|fend2|count\n" + rows)
    with pytest.raises(InputError, match="--fends"):
        read(path)
    write(tmp_path / "in/GATC.fends", "fend|frag|chr|coord\n" + table)
    assert read(tmp_path / "in")[1] == {"1CDU.5": pixels_of(contacts)}
    write(tmp_path / "in/other/adj", "fend1|fend2|count\n0|7|1\n0|99999|1\n")
    with pytest.raises(InputError, match="line 3: fragment end 99999 is not in"):
        read(tmp_path / "in")


@pytest.mark.parametrize(
    "columns", ["pos1=1,pos2=2,chrom1=4,chrom2=where", "pos1,pos2,.,chrom1,chrom2"]
)
def test_a_column_map_reads_any_layout(tmp_path, read, columns):
    contacts = random_contacts(2)
    rows = "".join(f"{p1 + 1};{p2 + 1};x;{c1};{c2}\n" for c1, p1, c2, p2 in contacts)
    path = write(tmp_path / "a.csv", "Contacts of 2024\n\na;b;c;d;where\n" + rows)
    with pytest.raises(InputError, match=r"line 4: .* not a row of any known.*--columns"):
        read(path)
    assert read(path, columns=columns, base=1)[1] == {"a": pixels_of(contacts)}


def test_two_possible_readings_stop_and_name_the_option(tmp_path, read):
    path = write(tmp_path / "a.txt", "x1|chr1|5|chr1|9\nx2|chr1|5|chr2|9\n")
    with pytest.raises(InputError, match=r"--format lee .* or --format snapatac2"):
        read(path)
    assert list(read(path, format="lee")[1]) == ["a"]
    assert list(read(path, "t.zarr", format="snapatac2")[1]) == ["a_x1", "a_x2"]


def pixel_frame(contacts):
    ends = [sorted((genome_bin(*c[:2], STEP), genome_bin(*c[2:], STEP))) for c in contacts]
    frame = pd.DataFrame(ends, columns=["bin1_id", "bin2_id"])
    return frame.value_counts().sort_index().reset_index()


def test_containers(tmp_path, read):
    contacts, bins = random_contacts(3), cooler.binnify(pd.Series(SIZES), STEP)
    frame, folder = pixel_frame(contacts), tmp_path / "in"
    folder.mkdir()
    cooler.create_cooler(str(folder / "a.cool"), bins, frame)
    (folder / "b.cool.gz").write_bytes(gzip.compress((folder / "a.cool").read_bytes()))
    cooler.zoomify_cooler(str(folder / "a.cool"), str(folder / "c.mcool"), [STEP, 3 * STEP], 999)
    cooler.create_scool(str(folder / "many.scool"), bins, {"d": frame, "e": frame})
    writer = hictkpy.hic.FileWriter(str(folder / "f.hic"), SIZES, STEP)
    writer.add_pixels(frame)
    writer.finalize()
    table = pd.DataFrame(contacts, columns=["chrom1", "pos1", "chrom2", "pos2"])
    table.to_parquet(folder / "g.parquet")
    table.assign(cell="h", count=1.0).astype({"cell": "category"}).to_parquet(folder / "x.parquet")
    assert read(folder, genome=None, allow_copies=True)[1] == dict.fromkeys(
        "abcdefgh", pixels_of(contacts)
    )
    table.assign(weight=2).to_parquet(tmp_path / "weighted.parquet")
    with pytest.raises(InputError, match="'weight' may or may not hold counts"):
        read(tmp_path / "weighted.parquet", "t.zarr")
    with pytest.raises(InputError, match="bins of 500kb, which do not add up to 100kb"):
        read(folder / "a.cool", "t.zarr", resolution="100kb")
    for name in ("a.cool", "f.hic", "g.parquet"):
        (tmp_path / name).write_bytes((folder / name).read_bytes()[:60])
        with pytest.raises(InputError, match="cannot be read as"):
            read(tmp_path / name, "t.zarr")


@pytest.mark.parametrize(
    ("count", "message"),
    [
        (lambda n: h5py.ExternalLink("other.h5", "/x"), "is a link"),
        (lambda n: np.full(n, 0.5), "row 1: count is 0.5"),
        (lambda n: np.ones(n + 1, int), "differ in length"),
    ],
)
def test_unusable_coolers_are_refused(tmp_path, read, count, message):
    frame, path = pixel_frame(random_contacts(3)), tmp_path / "a.cool"
    cooler.create_cooler(str(path), cooler.binnify(pd.Series(SIZES), STEP), frame)
    with h5py.File(path, "r+") as file:
        del file["pixels/count"]
        file["pixels/count"] = count(len(frame))
    with pytest.raises(InputError, match=message):
        read(path)


def by_pandas(table, genome, base):
    """Pixels from the columns chrom1, pos1, chrom2, pos2 and count."""
    genome = assembly(genome)
    first = dict(zip((c.name[3:] for c in genome.chromosomes), genome.offsets(MB), strict=False))
    names = [table[i].str.replace(r"^.*chr?(?=[\dXYM])|(?<=M)T$", "", regex=True) for i in (0, 2)]
    bins = np.array(
        [names[i].map(first) + (table[2 * i + 1].astype(int) - base) // MB for i in (0, 1)]
    )
    frame = pd.DataFrame(np.sort(bins, axis=0).T).assign(n=table[4].astype(float).to_numpy())
    return frame.dropna().astype(int).groupby([0, 1]).n.sum().to_dict()


@pytest.mark.parametrize(
    ("pattern", "genome", "columns", "base"),
    [
        ("4dn.pairs.gz", "hg19", [1, 2, 3, 4], 1),
        ("juicer_short.txt", "hg19", [1, 2, 5, 6], 1),
        ("CEMBA*", "mm10", [1, 2, 5, 6], 0),
        ("gm12878*", "hg19", [0, 1, 3, 4], 1),
        ("A10_A11.pairs", "mm10", [0, 1, 2, 3], 0),
        ("K562*", "hg19", [0, 1, 2, 3], 0),
        ("new_adj", "mm9", [0, 1, 2, 3, 4], 0),
    ],
)
def test_real_files(shared_data, read, pattern, genome, columns, base):
    (path,) = (shared_data / "samples").glob(pattern)
    table = pd.read_csv(path, sep=r"[\s,]", header=None, comment="#", dtype=str, engine="python")
    table = (
        table[columns].set_axis(range(len(columns)), axis=1).reindex(columns=range(5), fill_value=1)
    )
    result, cells = read(
        path, genome=None if pattern.startswith("4dn") else genome, keep_same_fragment=True
    )
    assert (result.genome, result.rows_read) == (genome, len(table))
    assert list(cells.values()) == [by_pandas(table, genome, base)]


@pytest.mark.parametrize(("genome", "species"), [("hg19", "human"), ("mm10", "mouse")])
def test_real_sci_hic_with_its_labels(shared_data, tmp_path, read, genome, species):
    raw = pd.read_csv(shared_data / "samples/ramani_ML1.validPairs.txt.gz", sep="\t", header=None)
    raw = raw[raw[0].str.startswith(species) & raw[3].str.startswith(species)]
    table = pd.DataFrame(
        {0: raw[0], 1: (raw[1] + raw[2]) // 2, 2: raw[3], 3: (raw[4] + raw[5]) // 2, 4: 1}
    )
    groups = table.groupby("ramani_ML1_" + raw[11] + "-" + raw[12])
    result, cells = read(str(shared_data / "samples/ramani_ML1.*"), genome=genome)
    assert cells == {name: pixels for name, own in groups if (pixels := by_pandas(own, genome, 0))}
    assert (result.rows_read, result.rows_dropped["other species"]) == (1000, 1000 - len(raw))
    labels = set(Cells.of(Store.open(tmp_path / "s.zarr")).column("label"))
    assert {None} < labels <= {None, "HeLa", "HAP1", "MEF", "Patski"}


def test_real_scool(shared_data, read):
    path = shared_data / "samples/nagano_20_cells.scool"
    result, cells = read(path, genome=None)
    assert (result.genome, len(cells)) == ("mm9", 20)
    joined = cooler.Cooler(f"{path}::/cells/{result.cells[3]}").pixels(join=True)[:]
    table = joined[["chrom1", "start1", "chrom2", "start2", "count"]].astype(str)
    assert cells[result.cells[3]] == by_pandas(table.set_axis(range(5), axis=1), "mm9", 0)
