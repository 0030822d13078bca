"""Which barcodes are cells."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, Self

import numpy as np

from hiczarr.errors import InputError
from hiczarr.formats.contacts.rows import CONTACTS, KEPT, Reason
from hiczarr.formats.contacts.streams import read_lines
from hiczarr.schema.ingest import IngestParameters
from hiczarr.schema.store import digest_of
from hiczarr.text import listed

if TYPE_CHECKING:
    from hiczarr.formats.contacts.grouping import Tallies

# Past either of these, taking every barcode as a cell would fill the store with empty droplets.
_MANY_BARCODES = 200_000
_MANY_SHALLOW, _SHALLOW = 5_000, 100
_OTHER_LIBRARY = re.compile(r"[ACGTN]{6,}-\d+")


class Barcodes(Protocol):
    def __getitem__(self, number: int, /) -> str: ...
    def __len__(self) -> int: ...


@dataclass(frozen=True)
class Selection:
    allowed: frozenset[str] | None
    min_contacts: int | None
    min_purity: float | None

    @classmethod
    def of(cls, allow_list: Path | None, parameters: IngestParameters) -> Self:
        allowed = _read_allow_list(allow_list) if allow_list else None
        return cls(allowed, parameters.min_barcode_contacts, parameters.min_purity)

    @cached_property
    def digest(self) -> str:
        return digest_of([sorted(self.allowed or ()), self.min_contacts, self.min_purity])

    def require_choice(self, barcodes: int, shallow: int, shown: str) -> None:
        undecided = self.allowed is None and self.min_contacts is None
        if undecided and (barcodes > _MANY_BARCODES or shallow > _MANY_SHALLOW):
            found = f"{shallow:,} barcodes with under {_SHALLOW} contacts"
            raise InputError(
                f"{shown} has {found if shallow else f'over {_MANY_BARCODES:,} barcodes'}, so many "
                "are likely to be empty droplets. Choose the cells with --min-barcode-contacts "
                "1000, or list them with --barcodes FILE."
            )

    def choose(
        self, library: str, barcodes: Barcodes, first: int, tallies: "Tallies", shown: str
    ) -> list[int]:
        """The numbers of the barcodes that become cells. Those below `first` are no barcodes."""
        contacts, numbers = tallies.line(CONTACTS), range(first, len(barcodes))
        self.require_choice(0, int(((contacts > 0) & (contacts < _SHALLOW)).sum()), shown)
        if not numbers:
            raise InputError(f"No row of {shown} has a barcode. Check --barcode-column.")
        chosen = np.ones(len(barcodes), bool)
        chosen[:first] = False
        if (allowed := self.allowed) is not None:
            self._require_one_library(allowed, barcodes[first], shown)
            chosen[first:] = np.fromiter(
                (
                    _bare(barcode) in allowed or _bare(f"{library}_{barcode}") in allowed
                    for barcode in map(barcodes.__getitem__, numbers)
                ),
                bool,
            )
            if not chosen.any():
                raise InputError(
                    f"No barcode of {shown} is in --barcodes. The file has "
                    f"{', '.join(barcodes[number] for number in numbers[:3])}; the list's first "
                    f"column has {listed(sorted(allowed), 3)}."
                )
        passing = np.flatnonzero(chosen & (contacts >= (self.min_contacts or 1)))
        kept, foreign = (tallies.line(line)[passing] for line in (KEPT, Reason.OTHER_SPECIES))
        passing = passing[kept >= (self.min_purity or 0) * (kept + foreign)]
        if not len(passing):
            raise InputError(
                f"None of the {int(chosen.sum()):,} barcodes of {shown} makes a cell; the deepest "
                f"has {contacts[chosen].max(initial=0):,} contacts. Lower --min-barcode-contacts "
                "or --min-purity."
            )
        return passing.tolist()

    @staticmethod
    def _require_one_library(allowed: frozenset[str], barcode: str, shown: str) -> None:
        other = min(filter(_OTHER_LIBRARY.fullmatch, allowed), default=None)
        if other and not re.search(r"-\d+$", barcode):
            raise InputError(
                f"--barcodes lists several libraries, by suffixes as in {other!r}, and those of "
                f"{shown} have none. Give a list of this library's barcodes, without suffixes."
            )


def _bare(barcode: str) -> str:
    """Without the suffix that Cell Ranger adds in its lists but not in the reads."""
    return barcode.removesuffix("-1")


def _read_allow_list(path: Path) -> frozenset[str]:
    """The first field of each line. A barcode may itself hold a comma, so both readings count."""
    firsts = {line.strip().partition("\t")[0] for line in read_lines(path)}
    fields = {
        field.strip(' "') for first in firsts for field in (first, re.split("[,; ]", first)[0])
    }
    if not (allowed := frozenset(map(_bare, fields)) - {""}):
        raise InputError(f"{path} lists no barcodes.")
    return allowed
