"""A block of text as rows, or a message that names the line at fault."""

from functools import lru_cache

import numpy as np

from hiczarr.errors import InputError
from hiczarr.formats.contacts import rows as field
from hiczarr.formats.contacts import tokenizer
from hiczarr.formats.contacts.rows import ROLES, Rows, Source
from hiczarr.formats.contacts.streams import MARGIN, MAX_LINE


class Parser:
    """Reads the blocks of one file, in order."""

    def __init__(self, source: Source, separators: str, first_line: int) -> None:
        self._source, self._separators, self._line = source, separators, first_line
        self._room = 128
        """How many distinct words a block may have. It grows when one has more."""

    def parse(self, text: np.ndarray) -> Rows:
        columns, separators = self._source.columns, self._separators.encode()
        stops, numbers = np.empty(len(text), np.int32), None
        fields, size, untidy = tokenizer.find_stops(text, separators[0], separators[-1], stops)
        if untidy:
            numbers = np.empty(size + 1, np.int64)
            length, self._line = tokenizer.tidy(
                text, separators[0], separators[-1], self._line, numbers
            )
            text, separators = text[:length], bytes([tokenizer.TIDY])
            fields, size, _ = tokenizer.find_stops(text, separators[0], separators[0], stops)
        if fields != size * len(columns):
            raise self._fault(text, separators.decode(), numbers, None)

        values = np.empty((field.FIELDS, size), np.int64)
        words = np.ndarray(len(text) - 7, "<u8", text.data, strides=(1,))
        while True:
            slots, known = np.zeros((3, 8 * self._room), np.int32), np.zeros(3, np.int64)
            vocabularies = np.empty((3, self._room, 4), np.int64)
            ended, row, column = tokenizer.read_columns(
                text, words, stops, _roles(columns), self._line, values, slots, vocabularies, known
            )
            if ended != tokenizer.MORE_WORDS:
                break
            self._room *= 4
        if ended != tokenizer.DONE:
            at = (row, column) if ended == tokenizer.BAD_FIELD else None
            raise self._fault(text, separators.decode(), numbers, at)
        view = text.data
        chromosomes, pair_types, cells = (
            [
                str(view[at : at + n], "utf-8", "surrogateescape")
                for at, n in own[:count, :2].tolist()
            ]
            for own, count in zip(vocabularies, known.tolist(), strict=True)
        )
        if "" in chromosomes or "" in pair_types:
            raise self._fault(text, separators.decode(), numbers, None)
        if columns.count("cell") > 1:
            hyphens = dict.fromkeys(separators, "-")
            cells = [cell.translate(hyphens) for cell in cells]
        if numbers is None:
            self._line += size
        else:
            values[field.LINE] = numbers[:size]
        return Rows(values, chromosomes, "count" in columns, pair_types, cells)

    def _fault(
        self,
        text: np.ndarray,
        separators: str,
        numbers: np.ndarray | None,
        at: tuple[int, int] | None,
    ) -> InputError:
        """Find, slowly, what is wrong. `at` is a field that is no number, if one is known."""
        lines = text[MARGIN:-MARGIN].tobytes().split(b"\n")[:-1]
        for row, line in enumerate(lines):
            fields = line.decode(errors="replace").replace(separators[-1], separators[0])
            bad = at[1] if at and at[0] == row else None
            if problem := self._problem(len(line), fields.split(separators[0]), bad):
                number = self._line + row if numbers is None else numbers[row]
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
            if not value and role not in (".", "cell"):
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
def _roles(columns: tuple[str, ...]) -> np.ndarray:
    roles = np.array([tokenizer.SKIP if role == "." else ROLES.index(role) for role in columns])
    roles[np.flatnonzero(roles == field.CELL)[:-1]] = tokenizer.CELL_PART
    return roles
