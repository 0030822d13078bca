"""Regions whose contacts are dropped, from a BED file; or pairs of regions, from a BEDPE file."""

import logging
import re
from collections.abc import Iterable
from itertools import accumulate
from pathlib import Path

from hiczarr.errors import InputError
from hiczarr.formats.assemblies import WHOLE_NUMBER, Matcher
from hiczarr.formats.contacts.rows import KEPT
from hiczarr.formats.contacts.streams import read_lines
from hiczarr.text import listed

logger = logging.getLogger(__name__)

_POSITION = re.compile(WHOLE_NUMBER)
_NO_REGION = re.compile(r"(#|track\b|browser\b).*|[\s,;]*")

Region = tuple[str, int, int]


def read_blacklists(paths: Iterable[Path], matcher: Matcher) -> tuple[list[int], list[int]]:
    """The edges of the merged regions, and four edges for each pair of regions.

    All are positions along the genome's chromosomes, laid end to end.
    """
    found = [entry for path in paths for entry in _read(path, matcher)]
    edges: list[int] = []
    for start, stop in sorted(entry[0] for entry in found if len(entry) == 1):
        if edges and start <= edges[-1]:
            edges[-1] = max(edges[-1], stop)
        else:
            edges += start, stop
    pairs = sorted({tuple(sorted(entry)) for entry in found if len(entry) == 2})
    return edges, [edge for pair in pairs for region in pair for edge in region]


def _read(path: Path, matcher: Matcher) -> list[list[tuple[int, int]]]:
    """The one or two regions of each line."""
    chromosomes, shown = matcher.genome.chromosomes, str(path)
    origins = list(accumulate((c.length for c in chromosomes), initial=0))
    lines = {
        number: (line, _regions(line))
        for number, line in enumerate(read_lines(path), 1)
        if not _NO_REGION.fullmatch(line) and (number > 1 or re.search(r"\b\d+\b", line))
    }
    # A BED file's own further columns may be a name and two numbers, but no chromosome.
    seconds = [regions[1][0] for _, regions in lines.values() if len(regions) == 2]
    named = sum(matcher.match(name, shown)[1] == KEPT for name in seconds)
    width = 2 if 2 * named > len(lines) or ".bedpe" in path.name.lower() else 1
    entries, others = [], set()
    for number, (line, regions) in lines.items():
        if len(regions) < width:
            raise InputError(
                f"{path}, line {number}: expected a chromosome, a start and an end"
                f"{', twice,' * (width == 2)} in plain digits, found {line[:80]!r}."
            )
        entry = []
        for name, start, stop in regions[:width]:
            index, outcome = matcher.match(name, shown)
            length = chromosomes[index].length
            if outcome != KEPT:
                others.add(name)
            elif start >= length:
                raise InputError(
                    f"{path}, line {number}: the region starts past the end of {name}, which has "
                    f"{length:,} bp in {matcher.genome.name}. Is it the list of another assembly?"
                )
            else:
                entry.append((origins[index] + start, origins[index] + min(stop, length)))
        if len(entry) == width:
            entries.append(entry)
    if not entries:
        raise InputError(
            f"{path} has no region in the genome. It names "
            f"{listed(sorted(others)) or 'no chromosome'}; the genome has "
            f"{listed(c.name for c in chromosomes)}."
        )
    if others:
        logger.warning("%s: regions on %s are not in the genome.", path, listed(sorted(others)))
    return entries


def _regions(line: str) -> list[Region]:
    """One kind of separator counts, so that `50,000` between tabs is not read as 50."""
    line = line.strip()
    separator = next((mark for mark in "\t;" if line.count(mark) >= 2), None)
    fields = line.split(separator)
    if len(fields) < 3 or "," in fields[0]:
        fields = line.split(",")
    regions = []
    for first in range(0, min(len(fields), 6), 3):
        name, *ends = (field.strip(' "') for field in fields[first : first + 3])
        if len(ends) < 2 or not all(map(_POSITION.fullmatch, ends)):
            break
        start, stop = (round(float(end)) for end in ends)
        if start > stop:
            break
        regions.append((name, start, stop))
    return regions
