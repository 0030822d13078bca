import csv
import os
import threading

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hiczarr.errors import InputError
from hiczarr.formats.tsv import check_out, disarm, rearm, write_tsv


def read(path, delimiter="\t"):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file, delimiter=delimiter))


def test_no_field_is_a_formula_and_numbers_stay_numbers(tmp_path):
    labels = ["=1+1", "@SUM(A1)", "+cmd", "-x", " =A1", "-1.5", "a=b"]
    write_tsv(tmp_path / "t.tsv", {"=head": labels, "n": np.arange(-3, 4) / 2})
    header, *rows = read(tmp_path / "t.tsv")
    assert header == ["'=head", "n"]
    assert [r[0] for r in rows] == ["'=1+1", "'@SUM(A1)", "'+cmd", "'-x", "' =A1", "-1.5", "a=b"]
    assert [float(r[1]) for r in rows] == list(np.arange(-3, 4) / 2)


@given(st.text("'=+-@ 1.ae", max_size=5))
def test_disarming_can_be_undone(text):
    assert rearm(disarm(text)) == text


def test_awkward_text_and_blanks_keep_their_rows(tmp_path):
    frame = pd.DataFrame({"cell": ["a\tb", 'c"d', "e\rf", None], "p": [0.5, np.nan, 1e-9, 2.0]})
    write_tsv(tmp_path / "t.tsv", frame)
    assert read(tmp_path / "t.tsv")[1:] == [
        ["a\tb", "0.5"],
        ['c"d', ""],
        ["e\nf", "1e-09"],
        ["", "2"],
    ]


def test_the_name_chooses_commas_and_compression(tmp_path):
    write_tsv(tmp_path / "t.csv.gz", {"cell": ["a,b"], "n": [10**7 + 1]})
    assert pd.read_csv(tmp_path / "t.csv.gz").to_dict("list") == {"cell": ["a,b"], "n": [10**7 + 1]}


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "t.tsv"
    path.write_text("old")
    with pytest.raises(ValueError, match="shorter"):
        write_tsv(path, {"a": [1, 2], "b": [1]})
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    path, received = tmp_path / "pipe", []
    os.mkfifo(path)
    reader = threading.Thread(target=lambda: received.append(path.read_text()), daemon=True)
    reader.start()
    write_tsv(path, {"a": [1]})
    reader.join()
    assert received == ["a\n1\n"]
    assert path.is_fifo()


def test_bad_paths_are_refused(tmp_path):
    with pytest.raises(InputError, match="is a folder"):
        check_out(tmp_path)
    with pytest.raises(InputError, match="no folder"):
        check_out(tmp_path / "absent" / "t.tsv")
