"""A block of text as rows, or a message that names the line at fault."""

from functools import cache, lru_cache

import numpy as np

from hiczarr.errors import InputError
from hiczarr.formats.contacts import rows as field
from hiczarr.formats.contacts import tokenizer
from hiczarr.formats.contacts.options import PART_MARKS
from hiczarr.formats.contacts.rows import ROLES, CellReader, Columns, Part, Rows, Source, Words
from hiczarr.formats.contacts.streams import MARGIN, MAX_LINE


class Parser(Columns):
    """Reads the blocks of one file, in order."""

    def __init__(self, source: Source, separators: str, first_line: int) -> None:
        self._source, self._line, self._cells = source, first_line, CellReader(source)
        self._file_separators = separators.encode()
        self._room: dict[int, int] = {}
        """How many distinct words a column of a block may have. It grows when one has more."""

    def parse(self, text: np.ndarray) -> Rows:
        source, size = self._source, self._split(text)
        roles, required = _roles(source.columns, source.fractional)
        values = np.empty((field.FIELDS, size), np.int64)
        while True:
            room = self._room.setdefault(-1, 128)
            slots, known = np.zeros((2, 8 * room), np.int32), np.zeros(2, np.int64)
            vocabularies = np.empty((2, room, 4), np.int64)
            ended, row, column = tokenizer.read_columns(
                *(self._text, self._words, self._stops, roles, required, self._line),
                *(values, slots, vocabularies, known),
            )
            if ended != tokenizer.MORE_WORDS:
                break
            self._room[-1] *= 4
        if ended != tokenizer.DONE:
            raise self._fault((row, column) if ended == tokenizer.BAD_FIELD else None)
        chromosomes, pair_types = map(self._spelled, vocabularies, known.tolist())
        if "" in chromosomes or "" in pair_types:
            raise self._fault(None)
        if self._numbers is None:
            self._line += size
        else:
            values[field.LINE] = self._numbers[:size]
        rows = Rows(values, chromosomes, "count" in source.columns, pair_types)
        if source.fractional and rows.counted:
            self._read_fractions(rows)
        return self._cells.read(rows, self)

    def words(self, first: int, last: int, part: Part | None = None) -> Words:
        stops, width, span = self._stops, len(self._source.columns), (first, last)
        if part:
            stops = np.column_stack([stops[at::width][: self._size] for at in (first, last + 1)])
            tokenizer.find_part(self._text, stops, _part_marks(), *part)
            stops, width, span = stops.ravel(), 2, (0, 0)
        codes, known = np.empty(self._size, np.int64), -1
        while known < 0:
            room = self._room.setdefault(first, 16)
            slots, vocabulary = np.zeros(4 * room, np.int32), np.empty((room, 4), np.int64)
            known = tokenizer.read_words(
                self._words, stops, *span, width, slots, vocabulary, 0, codes
            )
            self._room[first] *= 4 if known < 0 else 1
        words, hyphens = self._spelled(vocabulary, known), dict.fromkeys(self._separators, "-")
        return codes, [word.translate(hyphens) for word in words] if first < last else words

    def _split(self, text: np.ndarray) -> int:
        """Find the fields of a block, and return its number of rows."""
        separators, stops, numbers = self._file_separators, np.empty(len(text), np.int32), None
        fields, size, untidy = tokenizer.find_stops(text, separators[0], separators[-1], stops)
        if untidy:
            numbers = np.empty(size + 1, np.int64)
            length, self._line = tokenizer.tidy(
                text, separators[0], separators[-1], self._line, numbers
            )
            text, separators = text[:length], bytes([tokenizer.TIDY])
            fields, size, _ = tokenizer.find_stops(text, separators[0], separators[0], stops)
        self._text, self._separators, self._stops = text, separators, stops
        self._size, self._numbers = size, numbers
        self._words = np.ndarray(len(text) - 7, "<u8", text.data, strides=(1,))
        if fields != size * len(self._source.columns):
            raise self._fault(None)
        return size

    def _spelled(self, vocabulary: np.ndarray, known: int) -> list[str]:
        view, spans = self._text.data, vocabulary[:known, :2].tolist()
        return [str(view[at : at + n], "utf-8", "surrogateescape") for at, n in spans]

    def _read_fractions(self, rows: Rows) -> None:
        import pyarrow as pa
        import pyarrow.compute as pc

        column, width = self._source.columns.index("count"), len(self._source.columns)
        # Arrow's strings lie end to end, so every other one is the text between two counts.
        edges = [self._stops[column + end :: width][: rows.size] + 1 - end for end in (0, 1)]
        buffers = [None, pa.py_buffer(np.column_stack(edges)), pa.py_buffer(self._text)]
        words = pa.Array.from_buffers(pa.string(), max(2 * rows.size - 1, 0), buffers)[::2]
        words = pc.if_else(pc.is_in(words, pa.array(["", "NA"])), "nan", words)
        words = pc.if_else(pc.equal(words, "."), "1", words)
        try:
            rows[field.COUNT].view(np.float64)[:] = words.cast(pa.float64())
        except pa.ArrowInvalid as error:
            raise InputError(f"{self._source.shown}, column {column + 1}: {error}.") from None

    def _fault(self, at: tuple[int, int] | None) -> InputError:
        """Find, slowly, what is wrong. `at` is a field that is no number, if one is known."""
        separators = self._separators.decode()
        for row, line in enumerate(self._text[MARGIN:-MARGIN].tobytes().split(b"\n")[:-1]):
            fields = line.decode(errors="replace").replace(separators[-1], separators[0])
            bad = at[1] if at and at[0] == row else None
            if problem := self._problem(len(line), fields.split(separators[0]), bad):
                number = self._line + row if self._numbers is None else self._numbers[row]
                return InputError(f"{self._source.where(number)}: {problem}")
        raise AssertionError("the block has no fault")

    def _problem(self, length: int, fields: list[str], bad: int | None) -> str | None:
        columns, name = self._source.columns, self._source.format
        if length >= MAX_LINE:
            return f"the line is over {MAX_LINE:,} bytes long, which no contact is."
        remedy = f"Mend the line or, if the file is not {name}, give --format or --columns."
        if len(fields) != len(columns):
            found = " ".join(fields)[:120]
            return f"expected {len(columns)} columns, found {len(fields)}: {found!r}. {remedy}"
        for index, (role, value) in enumerate(zip(columns, fields, strict=True)):
            if not value and (index == bad or role in ROLES[: field.CELL]):
                return f"column {index + 1} ({role}) is empty. {remedy}"
        if bad is None:
            return None
        if columns[bad] == "count":
            remedy = "Ingest raw counts, not normalised or imputed ones."
        return (
            f"column {bad + 1} ({columns[bad]}) is {fields[bad][:40]!r}, not a whole number from 0 "
            f"in plain digits. {remedy}"
        )


@lru_cache(maxsize=64)
def _roles(columns: tuple[str, ...], fractional: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each column's field, and whether it must be a number. Intervals are checked later."""
    read = set(ROLES) - {"cell"} - ({"count"} if fractional else set())
    required = {"count"} if "end1" in columns else {"count", "pos1", "pos2"}
    roles = [ROLES.index(role) if role in read else tokenizer.SKIP for role in columns]
    return np.array(roles), np.array([role in required for role in columns])


@cache
def _part_marks() -> np.ndarray:
    return np.isin(np.arange(256), list(PART_MARKS.encode()))
