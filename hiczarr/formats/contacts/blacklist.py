"""Regions whose contacts are dropped, from a BED file."""

import logging
import re
from itertools import accumulate
from pathlib import Path

import numpy as np

from hiczarr.errors import InputError
from hiczarr.formats.contacts.ledger import KEPT
from hiczarr.formats.contacts.matching import Matcher
from hiczarr.formats.contacts.streams import read_lines
from hiczarr.text import listed

logger = logging.getLogger(__name__)

# R writes 100000 as 1e+05. In much of Europe, 5.000 is five thousand.
_POSITION = re.compile(r"[0-9]{1,15}(\.00?|(\.[0-9]{1,15})?[eE]\+?0?[0-9])?")
_NO_REGION = re.compile(r"(#|track\b|browser\b).*|[\s,;]*")


def read_blacklist(path: Path, matcher: Matcher) -> np.ndarray:
    """The edges of the merged regions, along the genome's chromosomes laid end to end."""
    chromosomes = matcher.genome.chromosomes
    origins = list(accumulate((c.length for c in chromosomes), initial=0))
    regions, others = [], set()
    for number, line in enumerate(read_lines(path), 1):
        if _NO_REGION.fullmatch(line) or (number == 1 and not re.search(r"\b\d+\b", line)):
            continue
        if not (region := _region(line)):
            raise InputError(
                f"{path}, line {number}: expected a chromosome, a start and an end in plain "
                f"digits, found {line[:80]!r}."
            )
        name, start, stop = region
        index, verdict = matcher.match(name, str(path))
        if verdict != KEPT:
            others.add(name)
            continue
        length = chromosomes[index].length
        if start >= length:
            raise InputError(
                f"{path}, line {number}: the region starts past the end of {name}, which has "
                f"{length:,} bp in {matcher.genome.name}. Is it the list of another assembly?"
            )
        regions.append((origins[index] + start, origins[index] + min(stop, length)))
    if not regions:
        named = listed(sorted(others)) or "no chromosome"
        raise InputError(
            f"{path} has no region in the genome. It names {named}; "
            f"the genome has {listed(c.name for c in chromosomes)}."
        )
    if others:
        logger.warning("%s: regions on %s are not in the genome.", path, listed(sorted(others)))
    edges: list[int] = []
    for start, stop in sorted(regions):
        if edges and start <= edges[-1]:
            edges[-1] = max(edges[-1], stop)
        else:
            edges += start, stop
    return np.array(edges, np.int64)


def _region(line: str) -> tuple[str, int, int] | None:
    """One kind of separator counts, so that `50,000` between tabs is not read as 50."""
    line = line.strip()
    separator = next((mark for mark in "\t;" if line.count(mark) >= 2), None)
    fields = line.split(separator)
    if len(fields) < 3 or "," in fields[0]:
        fields = line.split(",")
    name, *ends = (field.strip(' "') for field in fields[:3])
    if len(ends) < 2 or not all(map(_POSITION.fullmatch, ends)):
        return None
    start, stop = (round(float(end)) for end in ends)
    return (name, start, stop) if start <= stop else None
