"""From what the user typed to files, and from files' names to cells' names."""

import glob
import logging
import os
import re
import shutil
import sys
from collections import defaultdict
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
_BINS = re.compile(r".*_(abs|ord)\.bed(\.gz)?")
_MATRIX = re.compile(r"(.+)_([1-9]\d{2,8})(_iced)?\.matrix(\.gz)?")
# What lies beside contact files and is none. Anything else must be read, or refused.
_COMPANION = re.compile(
    r"(readme|licen[cs]e|md5sums?|sha\d+sums?|filelist|cells|labels|metadata)"
    r"(\.(txt|[ct]sv|rst|xls|ods))?(\.gz)?"
    r"|thumbs\.db|desktop\.ini|.*[._]assignments(\.txt)?(\.gz)?"
    r"|.*\.(px2|tbi|csi|fai|sizes|md5|md|json|ya?ml|log|stats|pickle|labeled|xlsx|pdf|png|html"
    r"|\w*stat|stats\.\w+|[bs]am|bai|biases|(f(ast)?q|3dg|seg)(\.gz)?)",
    re.IGNORECASE,
)

_SUFFIXES = re.compile(
    r"(\.(gz|bgz|bz2|xz|txt|tsv|csv|tab|pairs|pairsam|contacts?|3C|con|(all)?validPairs|matrix"
    r"|bedpe|ncc|bg2|[ms]?cool|hic|parquet|pq)|_indexed_contacts|_allValidPairs|-reads"
    r"|_\d{4,}(?=\.matrix))+$",
    re.IGNORECASE,
)
_CHROMOSOME = re.compile(r"(.+)[_.](chr[0-9A-Za-z]+(?:_\w*random)?)|(.+)_(\d{1,2}|[XYM]|MT)")
_PIECE = re.compile(
    r"(.+)[._-](chr(?:\d+[LR]?|[XYMZW]|[IVX]+)|L00\d(?:_001)?|(?:lane|part|chunk)[._-]?\d+"
    r"|cis|trans|intra|inter)"
)

# What pipelines leave beside their result. HiC-Pro's and Juicer's have fixed names.
_REJECTED_PAIRS = re.compile(r".*\.(DE|Dump|Filt|RE|SC|Single)Pairs(\.gz)?")
_BESIDE = {
    re.compile(r".*allValidPairs(\.txt)?(\.gz)?"): re.compile(r".*bwt2pairs.*\.validPairs(\.gz)?"),
    re.compile(r"merged_nodups\.txt(\.gz)?"): re.compile(
        r"(merged(_sort|\d+)|(opt_|stats_)?dups|inter|collisions|abnormal|unmapped|header)([._].*)?"
    ),
}
# Others tag the stages of one file. The later in this list is the more finished.
_STAGES = (
    "dups?|duplicates|unmapped|rejected|discarded|ambig(uous)?|imputed?\\d*",
    "(?<!_)(raw|sorted|parsed)",  # After an underscore, such a word may describe the sample.
    "contacts|",
    "dedup(ed)?|(no|rm)[._]?dups?",
    "(?<!_)clean",
)
_STAGE = re.compile(
    "(.*?)(?:^|[._]|$)(?:" + "|".join(f"(?P<s{i}>{s})" for i, s in enumerate(_STAGES)) + ")"
)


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
    given: Sequence[str],
    listing: Path | None,
    known: Sequence[Path],
    scratch: Path,
    resolution: int,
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
            elif _BINS.fullmatch(base) or (not by_name and _COMPANION.fullmatch(base)):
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
    files = list(contacts.values())
    if by_products := _by_products([file for file in files if not file.name], resolution):
        files = [file for file in files if file.path not in by_products]
        logger.info(
            "Passed over %s that a pipeline left beside its result: %s.",
            counted(len(by_products), "file"),
            listed(sorted({path.name for path in by_products})),
        )
    if companions:
        names = listed(sorted(set(companions)))
        logger.info("Passed over %s by name: %s.", counted(len(companions), "file"), names)
    if not contacts:
        raise InputError(f"There are no contact files in {listed(t for t, _ in entries)}.")
    tables = [path for path in dict.fromkeys(percentages) if _identity(path) not in skipped]
    return Found(files, tables, fends[0] if len(set(fends)) == 1 else None)


def _by_products(files: list[Input], resolution: int) -> set[Path]:
    """Rejected pairs, earlier stages and other resolutions of cells that another file holds."""
    found: set[Path] = set()
    folders, matrices, samples = defaultdict(list), defaultdict(list), set()
    for path in (file.path for file in files):
        folders[os.path.dirname(path)].append(path)  # noqa: PTH120
        if "allValidPairs" in path.name:
            samples.add(stem(path.name))
        elif (match := _MATRIX.fullmatch(path.name)) and (match[3] or bins_beside(path)):
            size = int(match[2])
            matrices[match[1]].append(((not match[3], resolution % size == 0, size), path))
    for sample, ranked in matrices.items():
        best = max(ranked)[0]
        found.update(path for rank, path in ranked if sample in samples or rank != best)
    for paths in folders.values():
        names = "\n".join(path.name for path in paths)
        others = [_REJECTED_PAIRS] if "Pairs" in names else []
        if "allValidPairs" in names or "merged_nodups" in names:
            others += [
                beside
                for main, beside in _BESIDE.items()
                if any(map(main.fullmatch, names.split()))
            ]
        found.update(path for other in others for path in paths if other.fullmatch(path.name))
        if re.search("|".join(_STAGES[:2] + _STAGES[3:]), names):
            found.update(_earlier_stages([path for path in paths if path not in found]))
    return found if len(found) < len(files) else set()


def _earlier_stages(paths: list[Path]) -> Iterator[Path]:
    stages = defaultdict(list)
    for path in paths:
        match = _STAGE.fullmatch(stem(path.name))
        assert match
        stage = next(i for i in range(len(_STAGES)) if match[f"s{i}"] is not None)
        stages[match[1]].append((stage, path))
    for ranked in stages.values():
        yield from (path for stage, path in ranked if stage < max(ranked)[0])


def is_matrix(path: Path) -> bool:
    """Whether a file is named as HiC-Pro names its matrices."""
    return ".matrix" in path.name and bool(_MATRIX.fullmatch(path.name) or bins_beside(path))


def bins_beside(path: Path) -> Path | None:
    """The BED file that numbers the bins of one of HiC-Pro's matrices."""
    base = path.name.partition(".matrix")[0]
    endings = ("_abs.bed", "_abs.bed.gz", "_ord.bed")
    return next((bed for end in endings if (bed := path.with_name(base + end)).is_file()), None)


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


def split_chromosome(file_name: str) -> tuple[str, str] | None:
    """The cell and the chromosome of `<cell>_<chrom>.txt`."""
    match = _CHROMOSOME.fullmatch(stem(file_name))
    return (match[1] or match[3], match[2] or match[4]) if match else None


def split_piece(name: str, *, library: bool = False) -> tuple[str, str] | None:
    """The cell and the piece of it, where a name ends in a chromosome, a lane or the like.

    >>> split_piece("A10_L002"), split_piece("A10.cis"), split_piece("A10_2")
    (('A10', 'L002'), ('A10', 'cis'), None)
    """
    match = _PIECE.fullmatch(name)
    # The lanes of a droplet chip are libraries of their own, unlike a sequencer's.
    if not match or (library and match[2].startswith(("lane", "part"))):
        return None
    return match[1], match[2]
