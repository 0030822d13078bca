"""The top of a text file: its `#` lines, its column names and its first rows."""

import codecs
import csv
import re
from dataclasses import dataclass
from functools import cached_property, lru_cache
from io import BufferedIOBase

from hiczarr.errors import InputError
from hiczarr.formats.contacts.layouts import NUMBER, kinds_of
from hiczarr.formats.contacts.options import ENDS
from hiczarr.formats.contacts.streams import MAX_LINE
from hiczarr.genome import Chromosome

MAX_HEADER = 2**25
_SAMPLE = 2**13
_COMMENTS = re.compile(rb"(?:\xef\xbb\xbf)?(?:[ \t\r,;]*+(?:#.*)?\n)*+")
_FIGURE = re.compile(rf"(?:^|(?<=[\s,;\"])){NUMBER}(?:$|(?=[\s,;\"]))")
_PADDED = re.compile(r'[ \r"]')
_NOT_TEXT = {
    b"PK\x03\x04": "a zip archive or a workbook. Unpack it, or save it as text",
    b"\x28\xb5\x2f\xfd": "compressed with zstd. Pipe it through zstdcat, with - as the input",
    b"\x04\x22\x4d\x18": "compressed with lz4. Pipe it through lz4cat, with - as the input",
    b"BAM\x01": "a BAM file. Turn its alignments into contacts with pairtools",
    codecs.BOM_UTF16_LE: "UTF-16 text. Save it as UTF-8",
    codecs.BOM_UTF16_BE: "UTF-16 text. Save it as UTF-8",
}


@dataclass(frozen=True)
class Head:
    comments: str
    names: tuple[str, ...]
    lines: list[str]
    """The first rows."""
    separators: str
    skip: int
    first_line: int
    complete: bool
    """Whether those are all of its rows."""

    @cached_property
    def rows(self) -> list[list[str]]:
        """Their fields."""
        return [split(line, self.separators) for line in self.lines]


def read_head(file: BufferedIOBase, start: bytes, shown: str, most: int = 100) -> Head:
    """Read on from `start`, the file's first bytes, for up to `most` rows to judge it by."""
    _require_text(start, shown)
    data, ended = start, False
    while True:
        skip = _COMMENTS.match(data).end()  # type: ignore[union-attr]
        rows_seen = data.count(b"\n", skip)
        if ended or rows_seen > most + 8 or (rows_seen >= 8 and len(data) - skip > 400 * most):
            break
        if len(data) - data.rfind(b"\n") > MAX_LINE or skip > MAX_HEADER:
            number = data.count(b"\n") + 1
            raise InputError(
                f"{shown}, line {number:,}: a line may have {MAX_LINE:,} bytes and a header "
                f"{MAX_HEADER:,}. This is not a contact file."
            )
        more = file.read(max(_SAMPLE, len(data)))
        data, ended = data + (more or b"\n"), not more
    comments = data[:skip].decode("utf-8-sig", "replace")
    lines = data[skip:].decode(errors="replace").split("\n", most + 9)[:-1]

    above = 0 if "#columns:" in comments else _lines_to_names(lines)
    rows = [line for line in lines[above : above + most] if line.lstrip(" \t\r,;")[:1] not in "#"]
    separators = max(found := [_separators(row) for row in rows[:3]] or ["\t"], key=found.count)
    if above:
        text = lines[above - 1]
        names = tuple(split(text, _separators(text)))
    else:
        names = _commented_names(comments)
    return Head(
        comments=comments,
        names=names,
        lines=rows,
        separators=separators,
        skip=skip + sum(len(line) + 1 for line in data[skip:].split(b"\n", above)[:above]),
        first_line=comments.count("\n") + above + 1,
        complete=ended and len(lines) <= above + most,
    )


def _lines_to_names(lines: list[str]) -> int:
    """How many lines lead up to a row of column names, or 0. A title may stand above that row.

    A broken first row must not pass for names, or it would be lost without a word.
    """
    above, names, row = 0, [""], None
    for index, line in enumerate(lines[:8]):
        fields, figures = split(line, _separators(line)), len(_FIGURE.findall(line))
        if figures >= 2 and len(fields) >= 3:
            row = fields
            break
        if figures == 0 and sum(map(bool, fields)) >= 3:
            above, names = index + 1, fields
    if set(kinds_of(tuple(names))) >= {"pos1", "pos2"}:
        return above
    missing = any(name.lower() in ("na", "nan", "null", ".") for name in names)
    return above if row and len(row) == len(names) and not missing else 0


def split(line: str, separators: str) -> list[str]:
    """A line's fields, as the parser will find them."""
    if separators == "\t" and not _PADDED.search(line):
        return line.split("\t")
    line = line.replace("\r", " ")
    if separators == " \t":
        line = re.sub(r"[ \t]+", " ", line.strip(" \t"))
    line = line.replace(separators[-1], separators[0])
    if '"' not in line or len(line) > csv.field_size_limit():
        return [field.strip(" ") for field in line.split(separators[0])]
    fields = next(csv.reader([line], delimiter=separators[0], skipinitialspace=True))
    return [field.strip(" ") for field in fields]


@lru_cache(maxsize=16)
def declared_sizes(comments: str) -> tuple[Chromosome, ...]:
    """The chromosomes of a pairs header, or of hickit's."""
    found = re.findall(r"(?m)^#chrom(?:size|osome):\s*(\S+)[ \t]+([0-9]{1,18})\s*$", comments)
    return tuple(Chromosome(name, int(length)) for name, length in found)


@lru_cache(maxsize=16)
def _commented_names(comments: str) -> tuple[str, ...]:
    if match := re.search(r"(?m)^#columns:(.*)", comments):
        return tuple(match[1].split())
    last = comments.strip().rpartition("\n")[2].lstrip("# ")
    names = tuple(split(last, _separators(last)))
    return names if set(kinds_of(names)) >= ENDS else ()


def _separators(line: str) -> str:
    if line.count("\t") >= 2:
        return "\t"
    if "\t" in line.strip():
        return "\t," if line.count(",") >= 4 else " \t"  # Dip-C has commas inside each leg.
    return next((mark for mark in ";," if line.count(mark) >= 2), " \t")


def _require_text(start: bytes, shown: str) -> None:
    for magic, what in _NOT_TEXT.items():
        if start.startswith(magic):
            raise InputError(f"{shown} is {what}.")
    if start[257:262] == b"ustar":
        raise InputError(f"{shown} is a tar archive. Unpack it and ingest the folder.")
    if re.match(rb"[^\r\n]*\r+[^\s]", start):
        raise InputError(f"{shown} ends its lines with carriage returns. Convert it with mac2unix.")
    if b"\0" in start:
        raise InputError(f"{shown} is neither UTF-8 text nor a cool, hic or Parquet file.")
