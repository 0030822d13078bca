"""Why a row is set aside. Rows read are rows kept plus rows dropped for each of these."""

from enum import IntEnum

import numpy as np


class Reason(IntEnum):
    """Where several apply, the first counts."""

    UNMAPPED = 0
    DUPLICATE = 1
    UNUSABLE_PAIR_TYPE = 2
    OTHER_SPECIES = 3
    UNKNOWN_CHROMOSOME = 4
    UNPLACED_CONTIG = 5
    CHROMOSOME_LEFT_OUT = 6
    OUT_OF_RANGE = 7
    ZERO_COUNT = 8
    MIRRORED = 9
    BLACKLISTED = 10

    @property
    def words(self) -> str:
        return self.name.lower().replace("_", " ")


# A tally has a column for each reason, and then these two.
KEPT, CONTACTS = len(Reason), len(Reason) + 1


def new_tally(cells: int) -> np.ndarray:
    return np.zeros((cells, CONTACTS + 1), np.int64)


def dropped_in(tally: np.ndarray) -> dict[str, int]:
    """One line of a tally, in words."""
    counts = tally.tolist()
    return {reason.words: counts[reason] for reason in Reason if counts[reason]}


def is_pair_type(code: str) -> bool:
    """Whether pairtools could have written this."""
    return code == "." or (len(code) == 2 and set(code.upper()) <= set("URNMWDXC"))


def reason_of_pair_type(code: str) -> int:
    """pairtools keeps a duplicate's coordinates, and writes some letters in lower case."""
    code = code.upper()
    if code == "DD":
        return Reason.DUPLICATE
    if code == "." or set(code) <= set("UR"):
        return KEPT
    return Reason.UNMAPPED if "N" in code else Reason.UNUSABLE_PAIR_TYPE
