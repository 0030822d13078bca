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
    ("type,well\nx,007\ny,NA\n", "column 'well' holds"),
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
