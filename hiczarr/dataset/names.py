"""Cells' names, and file names that are safe whatever a cell is called."""

import hashlib
import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

from hiczarr.errors import InputError

logger = logging.getLogger(__name__)

MAX_NAME = 500
MAX_CELLS = 500_000
_MANY_FILES = 1000
_PLAIN = re.compile(r"(?!(con|prn|aux|nul|com\d|lpt\d)(\.|$))[a-z0-9][\w.+-]{0,119}", re.A | re.I)
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


def cell_name(library: str | None, name: str, shown: str) -> str:
    """The name as stored: behind its library, with accents composed as in cell tables."""
    name = unicodedata.normalize("NFC", f"{library}_{name}" if library else name).strip()
    if not 0 < len(name) <= MAX_NAME or _UNPRINTABLE.search(name):
        raise InputError(
            f"{shown}: {name[:80]!r} cannot name a cell. A name is 1 to {MAX_NAME} characters of "
            "UTF-8 text, on one line and with no tab."
        )
    return name


def file_names(names: Sequence[str], mark: str = "") -> list[str]:
    """`<cell>.cool` where every file system keeps that apart, and otherwise one with a hash.

    A `mark` forces the hash, for names that cannot be compared with the rest of their batch.
    """
    alike = Counter(name.lower() for name in names)
    files = []
    for name in names:
        if mark or alike[name.lower()] > 1 or not _PLAIN.fullmatch(name):
            readable = re.sub(r"[^\w-]+", "_", name, flags=re.A).strip("_-")[:80] or "cell"
            name = f"{readable}={hashlib.sha256((mark + name).encode()).hexdigest()[:12]}"
        files.append(f"{name}.cool")
    return files


def announce_files(cells: int, subject: str) -> None:
    """Clusters often limit the number of a user's files, so a large job says what it needs."""
    if cells >= _MANY_FILES:
        logger.info("%s will write %s files, one for each cell.", subject, f"{cells:,}")


def require_few(cells: int, remedy: str) -> None:
    if cells > MAX_CELLS:
        raise InputError(
            f"That makes {cells:,} cells, and one ingest takes {MAX_CELLS:,}. {remedy}"
        )
