"""Values along a genome: bedGraph, BED, bigWig, bigBed and cooltools' eigenvector tables."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from xxhash import xxh3_128_hexdigest

from hiczarr.errors import InputError
from hiczarr.formats.assemblies import Matcher, disagreement, recognise
from hiczarr.formats.contacts.rows import KEPT
from hiczarr.formats.contacts.streams import opened
from hiczarr.genome import Chromosome, Genome
from hiczarr.text import listed

MAX_BYTES = 2**30
_BIG_MAGIC = (b"\x26\xfc\x8f\x88", b"\xeb\xf2\x89\x87")
_NOT_DATA = re.compile(r'["\s]*(#|track\b|browser\b|sep=).*|[\s,;"]*', re.S)
_HEADINGS = {
    "chrom": r"chr(om(osome)?)?(_?name)?|seqnames?",
    "start": r"(chrom_?)?start",
    "end": r"(chrom_?)?(end|stop)",
}
_VALUE_HEADINGS = r"e1|ev1?|pc1|eig(en)?(vec(tor)?)?1?", r"(data_?)?value|score"
_MISSING = ["", ".", "NA", "N/A", "#N/A", "NaN", "nan", "-nan", "NULL", "null", "None", "-"]
_HEAD_LINES = 200
_LENGTHS_THAT_PROVE = 3


@dataclass(frozen=True, eq=False)
class Track:
    """Intervals with a value each."""

    genome: Genome
    intervals: pd.DataFrame
    """`chrom`, `chrom_index`, `start`, `end` and `value`."""
    digest: str
    """The checksum of the content that was read."""

    @property
    def resolution(self) -> int:
        """The length of a typical interval."""
        return int(np.median(self.intervals["end"] - self.intervals["start"]))

    def binned(self, resolution: int) -> np.ndarray:
        """The mean in each genome-wide bin, weighted by overlap. NaN where there is no value."""
        offsets = np.array(self.genome.offsets(resolution))
        start, end = self.intervals["start"].to_numpy(), self.intervals["end"].to_numpy()
        spans = (end - 1) // resolution - start // resolution + 1
        rows = np.repeat(np.arange(len(start)), spans)
        bins = (start // resolution - np.cumsum(spans) + spans)[rows] + np.arange(len(rows))
        overlap = np.minimum(end[rows], (bins + 1) * resolution)
        overlap -= np.maximum(start[rows], bins * resolution)
        bins += offsets[self.intervals["chrom_index"].to_numpy()][rows]
        covered = np.bincount(bins, overlap, offsets[-1])
        sums = np.bincount(bins, overlap * self.intervals["value"].to_numpy()[rows], offsets[-1])
        return np.divide(sums, covered, out=np.full(offsets[-1], np.nan), where=covered > 0)


def read_track(path: Path, genome: Genome) -> Track:
    """Read a track of any kind, compressed or not. One of another assembly is refused."""
    shown = str(path)
    with opened(path, shown) as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise InputError(f"{shown} is over 1 GiB. Average it in bins of 1 kb or more first.")
    big = content.startswith(_BIG_MAGIC)
    frame = _read_big(content, shown, genome) if big else read_intervals(content, shown)
    frame = match_intervals(frame, genome, shown)
    frame = frame[np.isfinite(frame["value"]) & (frame["end"] > frame["start"])]
    if frame.empty:
        raise InputError(f"{shown} has no value on any chromosome of {genome.name}.")
    return Track(genome, frame.reset_index(drop=True), xxh3_128_hexdigest(content))


def is_track(path: Path) -> bool:
    """Whether a file starts as a track does, and not as a list of contacts."""
    with opened(path, str(path)) as file:
        start = file.read(2**16)
    if start.startswith(_BIG_MAGIC) or b"\0" in start:
        return start.startswith(_BIG_MAGIC)
    try:
        head = read_intervals(start[: start.rfind(b"\n") + 1] or start, str(path), values=False)
    except InputError:
        return False
    # A contact names a second chromosome, or gives two positions on one in any order.
    chromosomes, others = set(head["chrom"]), head.drop(columns=["chrom", "start", "end"])
    if others.shape[1] > 1 and others.iloc[:, 0].astype(str).isin(chromosomes).mean() >= 0.5:
        return False
    same = (head["chrom"] == head["chrom"].shift()).to_numpy()
    overlapping = (
        same & (head["start"] < head["end"].shift()) & (head["end"] > head["start"].shift())
    )
    return bool(
        others.shape[1] and (head["end"] > head["start"]).all() and overlapping.mean() < 0.5
    )


def declared_lengths(path: Path) -> list[Chromosome]:
    """The chromosomes in the header of a bigWig or bigBed. Other tracks have none."""
    import pybigtools

    with opened(path, str(path)) as file:
        if file.read(4) not in _BIG_MAGIC:
            return []
        file.seek(0)
        try:
            return [Chromosome(*pair) for pair in pybigtools.open(file).chroms().items()]
        except Exception as error:  # The reader raises several kinds, none of them documented.
            raise _damaged(str(path), error) from None


def match_intervals(frame: pd.DataFrame, genome: Genome, shown: str) -> pd.DataFrame:
    """The rows of `chrom`, `start`, `end` that are on the genome's chromosomes.

    `chrom` gets the genome's spelling and `chrom_index` its position there. Ends are cut at the
    end of their chromosome. Intervals that belong to another assembly are refused.
    """
    codes, names = pd.factorize(frame["chrom"].astype(str))
    matcher = Matcher(genome)
    matches = [matcher.match(name, shown) for name in names]
    index = np.array([i if outcome == KEPT else -1 for i, outcome in matches], np.int64)[codes]
    if not (index >= 0).any():
        raise InputError(
            f"{shown} has no chromosome of {genome.name}. It names {listed(names) or 'none'}, "
            f"and the genome has {listed(c.name for c in genome.chromosomes)}."
        )
    frame = frame[index >= 0].assign(chrom_index=index[index >= 0])
    index = frame["chrom_index"].to_numpy()
    spelled = np.array([c.name for c in genome.chromosomes], object)[index]
    lengths = np.array([c.length for c in genome.chromosomes])[index]
    _check_assembly(frame, lengths, genome, shown)
    frame = frame.assign(chrom=spelled, end=np.minimum(frame["end"], lengths))
    return frame[frame["start"] < lengths].reset_index(drop=True)


def _check_assembly(frame: pd.DataFrame, lengths: np.ndarray, genome: Genome, shown: str) -> None:
    # Some tools centre their bins, so that the last starts up to half a bin past the end.
    margin = (frame["end"] - frame["start"]).median() / 2
    featured = np.array([c in genome.featured for c in genome.chromosomes])[frame["chrom_index"]]
    beyond = featured & (frame["start"] >= lengths + margin).to_numpy()
    last = frame[featured].groupby("chrom_index")["end"].max()
    ends = [Chromosome(genome.chromosomes[i].name, int(end)) for i, end in last.items()]
    other = recognise(ends) if len(ends) >= _LENGTHS_THAT_PROVE else None
    remedy = f"Use the file's version for {genome.name}, or convert it with liftOver."
    if other and disagreement(genome, ends):
        raise InputError(f"{shown} ends where the chromosomes of {other} do. {remedy}")
    if beyond.any():
        row = frame[beyond].iloc[(frame["start"] - lengths)[beyond].argmax()]
        chromosome = genome.chromosomes[row["chrom_index"]]
        raise InputError(
            f"{shown} is for another assembly: it reaches {chromosome.name}:{row['start']:,}, but "
            f"{chromosome.name} has {chromosome.length:,} bp in {genome.name}. {remedy}"
        )


def _read_big(content: bytes, shown: str, genome: Genome) -> pd.DataFrame:
    import pybigtools

    try:
        file = pybigtools.open(io.BytesIO(content))
        sizes = file.chroms()
        parts = {name: pd.DataFrame(file.records(name)) for name in sizes}
    except Exception as error:  # The reader raises several kinds, none of them documented.
        raise _damaged(shown, error) from None
    if difference := disagreement(genome, (Chromosome(*pair) for pair in sizes.items())):
        raise InputError(f"{shown} is for another assembly: {difference}.")
    if not any(len(part) for part in parts.values()):
        raise InputError(f"{shown} is empty.")
    frame = pd.concat({name: part for name, part in parts.items() if len(part)})
    frame = frame.reset_index(level=0).reset_index(drop=True)
    frame.columns = ["chrom", "start", "end", *range(3, frame.shape[1])]
    return frame[["chrom", "start", "end"]].assign(value=_values(frame, shown))


def _damaged(shown: str, error: Exception) -> InputError:
    return InputError(f"{shown} is damaged or cut short ({error}). Copy or download it again.")


def read_intervals(content: bytes, shown: str, values: bool = True) -> pd.DataFrame:
    """The table, indexed by line. With `values`, a column `value` replaces the other columns."""
    if b"\0" in content:
        raise InputError(f"{shown} is not UTF-8 text, a bigWig or a bigBed.")
    text = io.StringIO(content.decode("utf-8-sig", "replace"), newline=None).read()
    first, separator, heading = _first_interval(text, shown)
    decimal = "," if separator != "," and re.search(r"\d,\d+(?<!,\d{3})\b", text[:9999]) else "."
    try:
        frame = pd.read_csv(
            io.StringIO(text),
            sep=separator,
            decimal=decimal,
            header=None,
            skiprows=first - 1,
            skip_blank_lines=False,
            skipinitialspace=True,
            na_values=_MISSING,
            low_memory=False,
        )
    except pd.errors.ParserError as error:
        raise InputError(f"{shown} has rows of different lengths: {error}".strip()) from None
    frame.index += first
    frame.columns = [heading[i] if i < len(heading) and heading[i] else i for i in frame.columns]
    frame = frame.loc[:, ~frame.columns.duplicated()].dropna(how="all")
    if not set(_HEADINGS) <= set(frame.columns):
        filled = frame.columns[frame.notna().any()]
        frame = frame.rename(columns=dict(zip(filled, _HEADINGS, strict=False)))
    codes, names = pd.factorize(frame["chrom"], use_na_sentinel=False)
    names = np.array([str(name).strip().removesuffix(".0") for name in names], object)
    comment = np.array([bool(_NOT_DATA.fullmatch(name)) for name in names])[codes]
    frame = frame.assign(chrom=names[codes])[~comment]
    for name in ("start", "end"):
        position = pd.to_numeric(frame[name], errors="coerce")
        _refuse(frame, name, ~position.between(0, 2**40) | (position % 1 != 0), "a position", shown)
        frame[name] = position.astype(np.int64)
    if not values:
        return frame.dropna(axis=1, how="all")
    _refuse(frame, "end", frame["end"] < frame["start"], "an end after the start", shown)
    return frame[["chrom", "start", "end"]].assign(value=_values(frame, shown))


def _first_interval(text: str, shown: str) -> tuple[int, str, list[str]]:
    """The first line with an interval, its separator, and the names of the columns, if any."""
    lines = text.split("\n", _HEAD_LINES)[:_HEAD_LINES]
    for number, line in enumerate(lines, 1):
        separator = next((mark for mark in "\t;,|" if line.count(mark) >= 2), r"\s+")
        numeric = "".join("01"[_is_position(field)] for field in _fields(line, separator))
        if "11" in numeric[1:] and not _NOT_DATA.fullmatch(line):
            above = (_fields(other.lstrip("#"), separator) for other in lines[: number - 1][::-1])
            headings = ([_standard(field) for field in fields] for fields in above)
            heading = next((names for names in headings if set(_HEADINGS) <= set(names)), [])
            # R writes no heading above its row names.
            return (
                number,
                separator,
                [""] * (bool(heading) and len(numeric) > len(heading)) + heading,
            )
    raise InputError(
        f"{shown} is not a track: none of its first lines has a chromosome, a start and an end "
        "in plain digits."
    )


def _fields(line: str, separator: str) -> list[str]:
    fields = line.split() if len(separator) > 1 else line.split(separator)
    return [field.strip(' "') for field in fields]


def _is_position(field: str) -> bool:
    return bool(re.fullmatch(r"\d+(\.0+|(\.\d+)?[eE]\+?\d+)?", field))  # R writes 1e+05.


def _standard(heading: str) -> str:
    names = (name for name, forms in _HEADINGS.items() if re.fullmatch(forms, heading, re.I))
    return next(names, heading)


def _is_value(heading: object) -> bool:
    return bool(re.fullmatch("|".join(_VALUE_HEADINGS), str(heading), re.I))


def _values(frame: pd.DataFrame, shown: str) -> pd.Series:
    """The column that holds the track, as numbers."""
    last = max(map(frame.columns.get_loc, _HEADINGS))
    after = [i > last or _is_value(name) for i, name in enumerate(frame.columns)]
    others = frame.loc[:, after].dropna(axis=1, how="all")
    numbers = others.apply(pd.to_numeric, errors="coerce")
    for name in _candidates(others, numbers, shown):
        _refuse(others, name, numbers[name].isna() & others[name].notna(), "a number", shown)
        return numbers[name].astype(float)
    for name in others:  # Compartments by name: A and B, or subcompartments such as A1 and B.2.
        letters = others[name].astype(str).str.extract(r"^([AB])[\d.]*$")[0]
        if letters.notna().sum() > others[name].notna().sum() / 2:
            return letters.map({"A": 1.0, "B": -1.0})
    raise InputError(
        f"{shown} has no column of values that vary. A track needs numbers, or the letters A and "
        "B, after each chromosome, start and end."
    )


def _candidates(text: pd.DataFrame, numbers: pd.DataFrame, shown: str) -> Iterator[str | int]:
    """The columns that may be the track, the likeliest first."""
    for forms in _VALUE_HEADINGS:
        for name in numbers:
            if re.fullmatch(forms, str(name), re.I) and numbers[name].nunique() > 1:
                yield name
    varying = [
        name
        for name, column in numbers.items()
        if column.count() > text[name].count() / 2
        and (column.nunique() > 1 or len(numbers.columns) == 1)
        and not (len(numbers.columns) > 1 and _numbers_rows(column))
    ]
    if len(named := [name for name in varying if isinstance(name, str)]) > 1:
        raise InputError(
            f"{shown} has several columns of values: {listed(named)}. Keep one, or rename the one "
            "to use to 'value'."
        )
    yield from (name for name in varying if name in numbers.columns[:2] or name in named)


def _numbers_rows(column: pd.Series) -> bool:
    return bool((column.diff().dropna() == 1).mean() > 0.9)


def _refuse(
    frame: pd.DataFrame, name: str | int, wrong: pd.Series, wanted: str, shown: str
) -> None:
    if wrong.any():
        line = wrong.idxmax()
        found = "nothing" if pd.isna(value := frame[name][line]) else repr(str(value)[:40])
        raise InputError(f"{shown}, line {line:,}: expected {wanted}, found {found}.")
