"""Conditions on a column, as `--where` takes them: `label=Astro,ODC` or `contacts>=5000`."""

import operator
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Self

import numpy as np

from hiczarr.errors import InputError
from hiczarr.text import listed

_FORM = re.compile(r"\s*(.+?)\s*(!=|>=|<=|==?|<|>)\s*(.*?)\s*", re.S)
_ORDER = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_THOUSANDS = re.compile(r"(?<=\d)[,_](?=\d{3}(\D|$))")


@dataclass(frozen=True)
class Condition:
    column: str
    relation: str
    value: str

    @classmethod
    def parse(cls, text: str) -> Self | None:
        match = _FORM.fullmatch(unicodedata.normalize("NFC", text))
        return cls(match[1], match[2].replace("==", "="), match[3]) if match else None

    def __str__(self) -> str:
        return f"{self.column}{self.relation}{self.value}"

    def holds(self, column: Sequence[str | None], *, numeric: bool, nested: bool) -> np.ndarray:
        """Which cells meet it. In a `nested` column of clusters, 2.1 is also in 2."""
        if self.relation in _ORDER:
            return _ORDER[self.relation](self._numbers(column), self._number(self.value))
        if numeric:
            found = np.isin(self._numbers(column), [*map(self._number, self.value.split(","))])
        else:
            wanted = self._values({value or "" for value in column}, nested)
            found = np.array([(value or "") in wanted for value in column], bool)
        return found if self.relation == "=" else ~found

    def _values(self, present: set[str], nested: bool) -> set[str]:
        """A value that no cell has is refused: after `!=`, a slip would leave every cell in."""
        asked = [self.value] if self.value in present else map(str.strip, self.value.split(","))
        wanted = set()
        for value in asked:
            parts = {part for part in present if nested and part.startswith(f"{value}.")}
            if present <= {"True", "False"}:
                value, present = value.capitalize(), {"True", "False"}
            if value and value not in present and not parts:
                folded = {known.casefold(): known for known in sorted(present) if known}
                close = get_close_matches(value.casefold(), folded, n=1)
                hint = f" Did you mean {folded[close[0]]!r}?" if close else ""
                raise InputError(
                    f"No cell has {value!r} in the column {self.column!r}, whose values are "
                    f"{listed(map(repr, folded.values()), 12) or 'all blank'}.{hint}"
                )
            wanted |= {value, *parts}
        return wanted

    def _numbers(self, column: Sequence[str | None]) -> np.ndarray:
        try:
            return np.array([float(value or "nan") for value in column])
        except ValueError as error:
            raise InputError(
                f"{str(self)!r} compares numbers, but the column {self.column!r} holds text "
                f"({str(error).partition(': ')[2]}). Choose text with = or !=."
            ) from None

    def _number(self, text: str) -> float:
        try:
            return float(_THOUSANDS.sub("", text))
        except ValueError:
            raise InputError(f"In {str(self)!r}, {text!r} is not a number.") from None
