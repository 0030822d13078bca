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

logger = logging.getLogger(__name__)

_REGION = re.compile(r'"?([^\s,;"]+)"?[\s,;]+"?([0-9]{1,15})"?[\s,;]+"?([0-9]{1,15})"?([\s,;].*)?')
_NO_REGION = re.compile(r"(#|track\b|browser\b).*|[\s,;]*")


def read_blacklist(path: Path, matcher: Matcher) -> np.ndarray:
    """The edges of the merged regions, along the genome's chromosomes laid end to end."""
    chromosomes = matcher.genome.chromosomes
    origins = list(accumulate((c.length for c in chromosomes), initial=0))
    regions, others = [], set()
    for number, line in enumerate(read_lines(path), 1):
        match = _REGION.fullmatch(line.strip())
        if _NO_REGION.fullmatch(line) or (number == 1 and not re.search(r"\b\d+\b", line)):
            continue
        if not match or int(match[2]) > int(match[3]):
            raise InputError(
                f"{path}, line {number}: expected a chromosome, a start and an end, "
                f"found {line[:80]!r}."
            )
        index, verdict = matcher.match(match[1], str(path))
        if verdict != KEPT:
            others.add(match[1])
            continue
        start, stop, length = int(match[2]), int(match[3]), chromosomes[index].length
        if start >= length:
            raise InputError(
                f"{path}, line {number}: the region starts past the end of {match[1]}, which has "
                f"{length:,} bp in {matcher.genome.name}. Is it the list of another assembly?"
            )
        regions.append((origins[index] + start, origins[index] + min(stop, length)))
    if not regions:
        named = ", ".join(sorted(others)[:5]) or "no chromosome"
        raise InputError(
            f"{path} has no region in the genome. It names {named}; "
            f"the genome has {', '.join(c.name for c in chromosomes[:5])}."
        )
    if others:
        logger.warning(
            "%s: regions on %s are not in the genome.", path, ", ".join(sorted(others)[:5])
        )
    edges: list[int] = []
    for start, stop in sorted(regions):
        if edges and start <= edges[-1]:
            edges[-1] = max(edges[-1], stop)
        else:
            edges += start, stop
    return np.array(edges, np.int64)
