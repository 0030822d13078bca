import gzip

import openpyxl
import pandas as pd
import pytest

from hiczarr.dataset.table import join_table, read_table
from hiczarr.errors import InputError

NAMES = ["007", "NA", "é.1"]
CLEAN = {
    "label": {"007": "L2/3 IT", "NA": "Astro", "é.1": None},
    "donor": {"007": "01", "NA": "2", "é.1": "2"},
}
TSV = "cell\tlabel\tdonor\n007\tL2/3 IT\t01\nNA\tAstro\t2\né.1\t\t2\n"
CSV = TSV.replace("\t", ",")


@pytest.fixture
def load(tmp_path):
    def joined(content, name="cells.txt", names=NAMES):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return join_table(read_table(path), names).values

    return joined


SAVED = {
    "tabs": TSV,
    "commas": CSV,
    "semicolons": "sep=;\n" + TSV.replace("\t", ";"),
    "windows": "\ufeff" + CSV.replace("\n", "\r\n"),
    "old mac": TSV.replace("\n", "\r"),
    "stray spaces": CSV.replace(",", " ,\u00a0").replace("\n", " \n"),
    "empty rows": CSV.replace("\n", "\n,,\n\n"),
    "title": "Cortex cells\n\n" + TSV,
    "title with commas": "Cells, sorted, March 2024\n" + CSV,
    "padded title": "Cortex cells,,\nDate:,today,\n" + CSV,
    "title, unusual heading": "Cortex cells\n" + TSV.replace("cell\t", "well\t"),
    "commented header": "# made by a script\n#" + TSV,
    "empty columns": "".join(f",{line},,\n" for line in CSV.splitlines()),
    "pandas index": TSV.replace("cell", ""),
    "R row names": 'label donor\n"007" "L2/3 IT" "01"\n"NA" "Astro" "2"\n"é.1" "" "2"\n',
    "R row numbers": '"","cell","label","donor"\n1,007,L2/3 IT,01\n2,NA,Astro,2\n3,é.1,,2\n',
    "row numbers, names last": ",label,donor,cell_id\n0,L2/3 IT,01,007\n1,Astro,2,NA\n2,,2,é.1\n",
    "missing from R": TSV.replace("\t\t", "\tNA\t"),
    "missing from Excel": TSV.replace("\t\t", "\t#N/A\t"),
    "file names": TSV.replace("007", "007.pairs.gz").replace("NA", "C:\\data\\NA.txt"),
    "decomposed accent": TSV.replace("é", "e\u0301"),
    "joined twice": TSV + TSV,
}


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_tables_as_people_save_them(load, text):
    assert load(text) == CLEAN


def test_gzip(load):
    assert load(gzip.compress(TSV.encode()), "cells.tsv.gz") == CLEAN
    with pytest.raises(InputError, match="cut short"):
        load(gzip.compress(TSV.encode())[:-9], "cells.tsv.gz")


def test_workbook(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["See the next sheet"])
    sheet = book.create_sheet("cells")
    rows = [["007", "L2/3 IT", "01"], ["NA", "Astro ", 2], ["é.1", None, None]]
    for row in [["Cortex"], [], ["cell", "label", "donor"], *rows]:
        sheet.append(row)
    sheet.merge_cells("C5:C6")
    book.save(tmp_path / "cells.xlsx")
    assert join_table(read_table(tmp_path / "cells.xlsx"), NAMES).values == CLEAN


@pytest.mark.parametrize("indexed", [False, True])
def test_frame(indexed):
    frame = pd.DataFrame(CLEAN)
    frame = frame if indexed else frame.rename_axis("cell").reset_index()
    assert join_table(read_table(frame), NAMES).values == CLEAN


def test_row_names_are_the_cells_where_a_column_of_samples_repeats(load):
    values = load('"","sample"\n"007","s1"\n"NA","s1"\n')
    assert values == {"sample": {"007": "s1", "NA": "s1"}}


def test_a_row_far_down_does_not_pass_for_the_header(load):
    rows = "".join(f"{name},x\n" for name in NAMES)
    assert load(f"cell,label\n{rows}Cells,3\n") == {"label": dict.fromkeys(NAMES, "x")}


def test_cell_rangers_suffix_is_ignored(load):
    assert load("barcode,x\nACGTACGT-1,T\n", names=["ACGTACGT"]) == {"x": {"ACGTACGT": "T"}}


def test_two_columns_need_no_header(load):
    assert load("007\tA\nNA\tB\né.1\tA\n") == {"label": {"007": "A", "NA": "B", "é.1": "A"}}


REFUSED = [
    ("", "not a cell table"),
    ("cell\n007\nNA\n", "not a cell table"),
    (TSV + "007\tAstro\t01\n", "lines 2 and 5.*duplicate name '007'"),
    (TSV + "007.pairs\tAstro\t01\n", "lines 2 and 5 both mean"),
    (CSV + "x,Astro, reactive,2\n", "line 5: '2' is in column 4"),
    (CSV.replace("Astro", '"Astro'), "line 3.*quotes"),
    (TSV.replace("donor", "label"), "two columns are called 'label'"),
    (TSV.partition("\n")[2], "[Aa]dd a header"),
    (TSV.encode("latin-1"), "line 4.*UTF-8"),
    (TSV.encode("utf-16"), "UTF-8"),
    ("cell,label\na,x\nb,y\n", "The table has 'a' and 'b'; the cells are '007'"),
    ("cell,label\n007,A,x\nNA,A,y\n", "'x' is in column 3, which has no heading"),
    ("barcode,cell\n007,A\n", "has only 'cell'"),
]


@pytest.mark.parametrize(("text", "message"), REFUSED)
def test_what_cannot_be_read_is_named(load, text, message):
    with pytest.raises(InputError, match=message):
        load(text)


def test_leftover_rows_and_doubtful_values_are_reported(load, caplog):
    values = load("cell,label\nlib/007,A\nNA,-\nna,B\n")
    assert values == {"label": {"NA": "-"}}
    assert "match no cell and are left out: 'lib/007' and 'na'" in caplog.text
    assert "--missing '-'" in caplog.text


def percentages(*rows):
    return "".join(
        f"1\t0\t9\t0\t9\t9\t{a}\t{b}\t{c}\t{d}\t9\t0\t0\t0\t5\tNA\t{e}\n" for a, b, c, d, e in rows
    )


def test_percentages_give_true_labels_to_their_own_library(load):
    text = percentages(
        ("AC", "GT", "True", "All", "HeLa"),
        ("AC", "GT", "Randomized", "All", "MEF"),
        ("AC", "GT", "True", "Long", "HAP1"),
        ("TT", "GG", "True", "All", "Undetermined"),
    )
    names = ["ML1_AC-GT", "ML1_TT-GG", "ML3_AC-GT"]
    labels = load(text, "GSM1_ML1.percentages.txt", names)["label"]
    assert labels == {"ML1_AC-GT": "HeLa", "ML1_TT-GG": None}
    with pytest.raises(InputError, match="several libraries"):
        load(text, "percentages.txt", names)


def test_real_percentages(shared_data):
    path = shared_data / "samples" / "ramani_ML1.percentages.txt.gz"
    rows = pd.read_csv(path, sep="\t", header=None, dtype=str)
    rows = rows[(rows[8] == "True") & (rows[9] == "All")]
    labels = {f"{a}-{b}": c for a, b, c in zip(rows[6], rows[7], rows[16], strict=True)}
    expected = {name: None if c == "Undetermined" else c for name, c in labels.items()}
    assert join_table(read_table(path), list(labels)).values["label"] == expected


A, C, G = "AAACCTGAGAAACCAT", "CCCGGTCCAGCTAGGA", "GGGTTTCCAGCTAGGA"
JOINS = {
    "names in another column": (["c1", "c2"], "type,well,x\nT,c2,b\nT,c1,a", "ab"),
    "sample before barcode": (
        [f"lib_{A}", f"lib_{C}"],
        f"sample,barcode,x\nlib,{A},a\nlib,{C},b",
        "ab",
    ),
    "library in a column": (
        [f"lib1_{A}", f"lib2_{A}", f"lib2_{C}"],
        f"barcode,sample,x\n{A}-2,lib2,b\n{A}-1,lib1,a\n{C}-1,lib1,z",
        "ab-",
    ),
    "only the second library is here": (
        [f"lib2_{A}", f"lib2_{C}"],
        f"barcode,sample,x\n{A}-1,lib1,z\n{A}-2,lib2,a\n{C}-2,lib2,b",
        "ab",
    ),
    "suffixes told by their barcodes": (
        [f"p_{A}", f"q_{C}", f"q_{G}"],
        f"barcode,x\n{A}-2,a\n{C}-1,b\n{G}-1,c",
        "abc",
    ),
    "ArchR": ([f"p_{A}", f"q_{A}"], f"cell,x\nq#{A}-1,b\np#{A}-1,a", "ab"),
    "Seurat through R": ([f"p_{A}", f"q_{A}"], f"cell,x\nq_{A}.1,b\np_{A}.1,a", "ab"),
    "GEO on the cells": (
        ["GSM12_brain_A1", "GSM13_brain_A10"],
        "cell,x\nbrain_A10,b\nbrain_A1,a",
        "ab",
    ),
    "SRA on the table": (["A1", "A2"], "cell,x\nSRR1_A1.fastq,z\nSRR7_A2.pairs.gz,b", "-b"),
    "words after every name": (["A1_dedup_v2", "A2_dedup_v2"], "cell,x\nA2,b\nA1,a", "ab"),
    "scool": (["c1", "c2"], "cell,x\n/cells/c1,a\nall.scool::/cells/c2,b", "ab"),
    "R's names": (["1-a", "2-b"], "cell,x\nX1.a,a\nX2.b,b", "ab"),
    "padded wells": (["A1", "A10"], "cell,x\nA10,b\nA01,a", "ab"),
    "a label that is a library's name": (
        [f"K562_{A}", f"HeLa_{A}"],
        f"cell,label,x\nK562_{A}-1,HeLa,a",
        "a-",
    ),
    "letter case": (["A1", "A2"], "cell,x\na1,a\na2,b", "ab"),
    "a spreadsheet's numbers": (["007", "012"], "cell,x\n12,b\n7,a", "ab"),
    "row numbers beside ids": (["1", "2", "3"], ",cell_id,x\n1,3,c\n2,1,a\n3,2,b", "abc"),
}


@pytest.mark.parametrize(("names", "text", "expected"), JOINS.values(), ids=JOINS)
def test_each_row_finds_its_own_cell(load, names, text, expected):
    values = load(text, names=names)["x"]
    assert "".join(values.get(name, "-") for name in names) == expected


MISJOINS = [
    (["0", "1", "2"], ",x\n1,a\n2,b\n3,c", "number its rows"),
    (["0", "1", "2"], "cell,x\n1,a\n2,b\n3,c", "go to a neighbour"),
    (["cell_1", "cell_2"], "cell,x\n1,a\n2,b", "No name"),
    (["plate1_A1", "plate1_A2"], "cell,x\nplate2_A1,a\nplate2_A2,b", "No name"),
    (["GSM1_A1", "GSM2_A1"], "cell,x\nA1,a\nA2,b", "No name"),
    ([f"l_{A}", f"l_{C}"], f"barcode,x\n{A}-1,a\n{A}-2,b\n{C}-2,b", "holds each row's library"),
    ([f"p_{A}", f"q_{A}", f"q_{C}"], f"barcode,x\n{A},a\n{C},b", "several libraries"),
    ([f"p_{A}", f"p_{C}"], f"cell,x\nq_{A},a\nq_{G},b", "holds each row's library"),
    (
        [f"lib1_{A}{base}" for base in ("A", "C", "G", "T", "AA", "AC")],
        "cell,x" + "".join(f"\nlib2_{A}{base},a" for base in ("A", "C", "G", "T", "AA", "AC")),
        "holds each row's library",
    ),
    (["a", "p_b", "p_c"], "cell,x\na,1\nb,2\nc,3", "2 rows of .* would be lost"),
]


@pytest.mark.parametrize(("names", "text", "message"), MISJOINS)
def test_a_join_that_would_shift_or_lose_rows_is_refused(load, names, text, message):
    with pytest.raises(InputError, match=message):
        load(text, names=names)


def test_the_obs_of_an_h5ad(tmp_path):
    import anndata

    obs = pd.DataFrame(CLEAN).astype("category")
    anndata.AnnData(obs=obs).write_h5ad(tmp_path / "cells.h5ad")
    assert join_table(read_table(tmp_path / "cells.h5ad"), NAMES).values == CLEAN
    (tmp_path / "cells.h5ad").write_text(TSV)
    with pytest.raises(InputError, match="not an AnnData file"):
        read_table(tmp_path / "cells.h5ad")
