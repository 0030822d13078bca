"""From what the user typed to files, and from files' names to cells' names."""

import glob
import logging
import os
import re
import shutil
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from hiczarr.errors import InputError
from hiczarr.formats.contacts.streams import read_lines
from hiczarr.text import counted, listed

logger = logging.getLogger(__name__)

MAX_FILES = 2_000_000
_PERCENTAGES = re.compile(r".*[._]percentages(\.txt)?(\.gz)?")
_FENDS = re.compile(r".*\.fends(\.gz)?")
# What lies beside contact files and is none. Anything else must be read, or refused.
_COMPANION = re.compile(
    r"(readme|licen[cs]e|md5sums?|sha\d+sums?|filelist|cells|labels|metadata)"
    r"(\.(txt|[ct]sv|rst|xls|ods))?(\.gz)?"
    r"|thumbs\.db|desktop\.ini|.*[._]assignments(\.txt)?(\.gz)?"
    r"|.*\.(px2|tbi|csi|fai|sizes|md5|md|json|ya?ml|log|stats|pickle|labeled|xlsx|pdf|png|html)",
    re.IGNORECASE,
)

_SUFFIXES = re.compile(
    r"(\.(gz|bgz|bz2|xz|txt|tsv|csv|tab|pairs|pairsam|contacts?|3C|con|(all)?validPairs|matrix"
    r"|bedpe|bg2|[ms]?cool|hic|parquet|pq)|_indexed_contacts|_allValidPairs|-reads"
    r"|_\d{4,}(?=\.matrix))+$",
    re.IGNORECASE,
)
_TRIPLES = re.compile(r"(.+)[_.](chr[0-9A-Za-z]+(?:_\w*random)?)|(.+)_(\d{1,2}|[XYM]|MT)")


@dataclass(frozen=True)
class Input:
    path: Path
    shown: str
    name: str | None = None
    """The cell's or library's name, where the user gave one."""


@dataclass(frozen=True)
class Found:
    contacts: list[Input]
    percentages: list[Path]
    """Ramani's tables of labels."""
    fends: Path | None


def find_inputs(
    given: Sequence[str], listing: Path | None, known: Sequence[Path], scratch: Path
) -> Found:
    """`known` are files that options name. What can be read only once is copied to `scratch`."""
    entries = [(text, None) for text in given] + (list(_listed(listing)) if listing else [])
    if not entries:
        raise InputError("Name at least one contact file, folder or glob, or - for standard input.")
    skipped = {_identity(path) for path in known if path.exists()}
    contacts: dict[Path, Input] = {}
    percentages, fends, companions = [], [], []
    for text, name in entries:
        for file, by_name in _expand(text, scratch):
            base = file.path.name
            if _PERCENTAGES.fullmatch(base):
                percentages.append(file.path)
            elif _FENDS.fullmatch(base):
                fends.append(file.path)
            elif not by_name and _COMPANION.fullmatch(base):
                companions.append(base)
            elif not (skipped and not by_name and _identity(file.path) in skipped):
                earlier = contacts.get(file.path, file).name
                if name and earlier not in (None, name):
                    raise InputError(
                        f"{listing} names {text} both {earlier!r} and {name!r}. Keep one line."
                    )
                contacts[file.path] = Input(file.path, file.shown, name or earlier)
            if len(contacts) > MAX_FILES:
                raise InputError(f"One ingest takes {MAX_FILES:,} files. Give them in batches.")
    if companions:
        names = listed(sorted(set(companions)))
        logger.info("Passed over %s by name: %s.", counted(len(companions), "file"), names)
    if not contacts:
        raise InputError(f"There are no contact files in {listed(t for t, _ in entries)}.")
    tables = [path for path in dict.fromkeys(percentages) if _identity(path) not in skipped]
    return Found(list(contacts.values()), tables, fends[0] if len(set(fends)) == 1 else None)


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def _listed(listing: Path) -> Iterator[tuple[str, str | None]]:
    """Each line is a path, or a name, a tab and a path. Paths may be relative to the list."""
    for number, line in enumerate(read_lines(listing), 1):
        if not line.strip() or line.startswith("#"):
            continue
        name, _, text = (part.strip().strip('"') for part in line.strip().rpartition("\t"))
        places = (listing.parent / Path(text).expanduser(), Path(text))
        found = next((path for path in places if os.path.exists(path)), None)  # noqa: PTH110
        if found is None:
            raise InputError(
                f"{listing}, line {number}: there is no file {text[:200]!r}. Each line must be a "
                "path, or a name, a tab and a path, with no header above."
            )
        yield str(found), name or None


def _expand(text: str, scratch: Path) -> Iterator[tuple[Input, bool]]:
    """Files, and whether each was named on its own."""
    path = Path(text).expanduser()
    if text == "-" or path.is_fifo() or path.is_char_device():
        yield _spooled(text, scratch), True
    elif path.is_dir():
        yield from ((file, False) for file in _walk(path, set()))
    elif path.is_file():
        yield Input(path.absolute(), text), True
    elif matches := sorted(glob.glob(str(path), recursive=True)):  # noqa: PTH207
        for match in matches:
            if Path(match).exists():
                yield from ((file, False) for file, _ in _expand(match, scratch))
            else:
                raise InputError(f"{match} is a link to a file that does not exist.")
    else:
        remedy = " Download it first." * ("://" in text)
        remedy += " Name the file alone: --resolution picks from it." * ("::" in text)
        raise InputError(f"There is no file or folder {text}.{remedy}")


def _walk(folder: Path, visited: set[tuple[int, int]]) -> Iterator[Input]:
    if _identity(folder) in visited or (folder / "zarr.json").exists():
        return
    visited.add(_identity(folder))
    absolute = folder.absolute()
    with os.scandir(folder) as listing:
        entries = sorted(listing, key=lambda entry: entry.name)
    for entry in entries:
        if entry.name.startswith((".", "__MACOSX")):
            continue
        if entry.is_dir():
            yield from _walk(Path(entry.path), visited)
        elif entry.is_file():
            yield Input(absolute / entry.name, entry.path)
        else:
            raise InputError(f"{entry.path} is a broken link, or not a plain file.")


def _spooled(text: str, scratch: Path) -> Input:
    """A run is named by its inputs' checksums, so a stream must be read twice."""
    if text == "-" and sys.stdin.isatty():
        raise InputError("Standard input is a terminal. Pipe contacts in, or name a file.")
    folder = scratch / str(len(list(scratch.iterdir())))
    folder.mkdir()
    copy = folder / ("stdin" if text == "-" else Path(text).name)
    with copy.open("wb") as target:
        if text == "-":
            shutil.copyfileobj(sys.stdin.buffer, target, 2**20)
        else:
            with Path(text).open("rb") as stream:
                shutil.copyfileobj(stream, target, 2**20)
    shown = "standard input" if text == "-" else text
    if not copy.stat().st_size:
        raise InputError(f"Nothing came from {shown}. Did the command before it fail?")
    return Input(copy, shown)


def stem(file_name: str) -> str:
    """A file's name without the suffixes of formats and compression.

    >>> stem("A10.v2.3C.contact.tsv.gz")
    'A10.v2'
    """
    return _SUFFIXES.sub("", file_name) or file_name


def split_triples_name(file_name: str) -> tuple[str, str] | None:
    """The cell and the chromosome of `<cell>_<chrom>.txt`."""
    match = _TRIPLES.fullmatch(stem(file_name))
    return (match[1] or match[3], match[2] or match[4]) if match else None
