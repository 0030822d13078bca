"""Rows of text from a table as people save it: delimited text, a workbook or AnnData."""

from __future__ import annotations

import csv
import io
import logging
import re
from collections import Counter
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from hiczarr.errors import InputError
from hiczarr.formats.contacts.streams import opened
from hiczarr.formats.tsv import rearm

if TYPE_CHECKING:
    from pandas import DataFrame
    from python_calamine import CalamineSheet

logger = logging.getLogger(__name__)

MAX_BYTES = 1 << 30
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
_DELIMITERS = "\t;,| "
_SAMPLED_LINES = 200
_INVISIBLE = re.compile("[\0\u200b\u2060\ufeff]")


class Row(NamedTuple):
    line: int
    fields: list[str]


def read_rows(path: Path) -> list[Row]:
    """The rows that hold anything, with their fields trimmed. Every value stays text."""
    if path.suffix.lower() == ".h5ad":
        return _obs(path)
    with opened(path, str(path)) as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise InputError(f"{path} is over 1 GiB, which is too large for a table of cells.")
    if path.suffix.lower() in _WORKBOOKS:
        return _workbook(path, content)
    return _delimited(path, content)


def frame_rows(frame: DataFrame) -> list[Row]:
    """A frame as rows under a header. An index that is not row numbers is the first column."""
    index = frame.index
    repeated = "cell" in frame and index.tolist() == frame["cell"].to_numpy().tolist()
    if not repeated and (index.name is not None or index.dtype.kind != "i"):
        heading = index.name or ("" if "cell" in frame else "cell")
        frame = frame.rename_axis(heading).reset_index(allow_duplicates=True)
    values = frame.astype(object).where(frame.notna(), "").itertuples(index=False)
    return _filled(enumerate([frame.columns, *values], start=1))


def _obs(path: Path) -> list[Row]:
    """The cells' annotations in an AnnData file. Its matrices are not read."""
    import h5py
    from anndata.io import read_elem

    try:
        with path.open("rb") as stream, h5py.File(stream) as file:
            obs = read_elem(file["obs"])
        numbered = obs.index.name is None and obs.index.str.isdecimal().all()
        return frame_rows(obs.rename_axis("row") if numbered else obs)
    except FileNotFoundError:
        raise InputError(f"There is no file {path}.") from None
    except (OSError, KeyError, AttributeError) as error:
        raise InputError(f"{path} is not an AnnData file with a table `obs`: {error}") from None


def _delimited(path: Path, content: bytes) -> list[Row]:
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{path}, line {line}: this is not UTF-8 text. Save the table as 'CSV UTF-8' or .xlsx."
        ) from None
    sample = [
        line for line in islice(io.StringIO(text, newline=""), _SAMPLED_LINES) if line.strip()
    ]
    delimiter = _delimiter(sample)
    if delimiter != "\t":
        text = re.sub(f'" +(?=[{delimiter.strip()}\r\n])', '"', text)  # Padding after a quote.
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    rows: list[tuple[int, list[str]]] = []
    line = 1
    try:
        for fields in reader:
            rows.append((line, fields))
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: {error}. Check the quotes in this row.") from None
    return _filled(rows)


def _delimiter(lines: list[str]) -> str:
    """The delimiter that cuts the most lines into one same number of fields."""
    bare = [re.sub(r'"[^"]*"', "_", line).strip("\r\n ") for line in lines]

    def agreement(delimiter: str) -> int:
        cuts = Counter(line.count(delimiter) for line in bare if delimiter in line)
        # Tabs are rare inside values, so they count even where rows stop short.
        return cuts.total() if delimiter == "\t" else max(cuts.values(), default=0)

    best = max(_DELIMITERS[:-1], key=agreement)
    return best if agreement(best) > 1 or agreement(best) >= agreement(" ") else " "


def _workbook(path: Path, content: bytes) -> list[Row]:
    from python_calamine import CalamineError, CalamineWorkbook

    merges = path.suffix.lower() != ".ods"  # The reader gives none for those.
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheets = {
            name: _sheet(book.get_sheet_by_name(name, load_merged_cells=merges), merges)
            for name in book.sheet_names
        }
    except CalamineError as error:
        raise InputError(f"{path} is not a workbook that can be read: {error}.") from None
    name = max(sheets, key=lambda name: len(sheets[name]))
    if sum(map(bool, sheets.values())) > 1:
        logger.warning("%s has several sheets; reading the longest, %r.", path, name)
    return sheets[name]


def _sheet(sheet: CalamineSheet, merges: bool) -> list[Row]:
    """A value merged down several rows belongs to each of them."""
    rows = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges if merges else ():
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    return _filled(enumerate(rows, start=1))


def _filled(rows: Iterable[tuple[int, Iterable[object]]]) -> list[Row]:
    trimmed = (Row(line, [_text(field) for field in fields]) for line, fields in rows)
    return [row for row in trimmed if any(row.fields)]


def _text(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)  # A workbook holds every number as a float.
    return rearm(_INVISIBLE.sub("", str(value)).strip())
