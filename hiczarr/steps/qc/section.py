"""Quality control: depth, barcode ranks, distance decay, and the rows that were dropped."""

from collections import Counter
from collections.abc import Iterator
from functools import partial

import numpy as np

from hiczarr.dataset.pooling import Pooled
from hiczarr.dataset.quality import describe_rules, dropped_rows
from hiczarr.dataset.subject import Subject
from hiczarr.genome import spaced_size
from hiczarr.reporting.content import Entry, Headline, Plot, Section, Table, Value
from hiczarr.schema.ingest import Barcodes
from hiczarr.steps.qc import figures
from hiczarr.text import compact, counted, listed, percent, sentence

_MANY_FAILED = 0.2
_MANY_DROPPED = 0.25
_ROUTINE_DROPS = {
    *("unmapped", "duplicate", "unusable pair type", "other species", "mirrored", "zero count"),
    *("barcode not selected", "cell already stored"),
}
"""Reasons that say nothing of a mistake, however many rows they take."""
_BANDS_PER_DOUBLING = 4


def quality(subject: Subject, pooled: Pooled | None) -> Section:
    cells, groups = subject.cells, subject.groups
    section = Section("quality", "Quality control", background=True)
    section.introduction = sentence(describe_rules(cells.rules))
    if not cells.passed.all():
        section.introduction += " One that fails is still predicted, but not fitted or scored."
    dropped = sum((dropped_rows(subject.store.read(b.run)) for b in cells.batches), Counter[str]())
    kept = sum(sum(batch.cells.rows_kept) for batch in cells.batches)
    _judge_cells(section, subject)
    _judge_rows(section, kept, dropped)

    draw = partial(figures.depth, cells.contacts, cells.passed, cells.rules.min_contacts)
    section.blocks.append(Plot("depth", "Depth", "All contacts, cis and trans.", draw))
    if len(groups.members()) > 1:
        caption = "The median, the middle half of the cells, and the middle nine tenths."
        draw = partial(figures.depth_by_group, cells.contacts, groups)
        section.blocks.append(Plot("depth-by-type", f"Depth by {groups.title}", caption, draw))
    section.blocks.append(_barcode_ranks(subject))
    if pooled:
        section.blocks += _distance_decay(subject, pooled)
    if dropped:
        caption = (
            f"All {counted(kept + dropped.total(), 'row')} of the input, by what became of it."
        )
        draw = partial(figures.dropped_rows, kept, dict(dropped))
        section.blocks.append(Plot("dropped-rows", "Dropped rows", caption, draw))
    section.blocks.append(_by_group(subject, kept, dropped))
    return section


def _judge_cells(section: Section, subject: Subject) -> None:
    cells, groups = subject.cells, subject.groups
    failed, median = int((~cells.passed).sum()), round(float(np.median(cells.contacts)))
    section.headlines += [
        Headline(f"{len(cells):,}", "cells" + f", {failed:,} failed" * bool(failed)),
        Headline(f"{median:,}" if median < 100_000 else compact(median), "median contacts"),
    ]
    text = f"The median cell has {counted(median, 'contact')}. "
    if not failed:
        rules = any(cells.rules.model_dump(exclude_none=True).values())
        section.find(
            text + ("Every cell passes quality control." if rules else "No cell is filtered out.")
        )
        return
    causes = [f"{own.sum():,} with {rule}" for rule, own in cells.broken_rules.items() if own.any()]
    tell = section.warn if failed > _MANY_FAILED * len(cells) else section.find
    share = percent(failed / len(cells))
    tell(f"{text}Quality control fails {counted(failed, 'cell')} ({share}): {listed(causes)}.")
    lost = [
        f"{groups.name(code)} ({(~cells.passed[rows]).sum():,} of {len(rows):,})"
        for code, rows in groups.members().items()
        if 2 * cells.passed[rows].sum() <= len(rows) < len(cells)
    ]
    if lost:
        section.warn(f"Quality control fails half or more of the cells of {listed(lost)}.")


def _judge_rows(section: Section, kept: int, dropped: Counter[str]) -> None:
    read = kept + dropped.total()
    odd = {why: rows / read for why, rows in dropped.most_common() if why not in _ROUTINE_DROPS}
    if sum(odd.values()) > _MANY_DROPPED:
        reasons = listed(f"{why} ({percent(share)})" for why, share in odd.items())
        section.warn(
            f"Many rows of the input were dropped: {reasons}. Check the genome and format."
        )


def _barcode_ranks(subject: Subject) -> Plot:
    readers = [subject.store.read(batch.run) for batch in subject.cells.batches]
    documents = [data.document(Barcodes) for data in readers if data.has(Barcodes.key)]
    libraries = [library for own in documents for library in own.libraries if library.contacts]
    curves = [(own.contacts, own.barcodes, own.cells) for own in libraries]
    caption = "Every barcode of each library, by its contacts. A cliff parts cells from background."
    if not libraries:
        contacts, having = np.unique(subject.cells.contacts, return_counts=True)
        curves = [(contacts[::-1].tolist(), having[::-1].tolist(), len(subject.cells))]
        caption = "Cells from the deepest down. They came one to a file, with no other barcodes."
    draw = partial(figures.barcode_ranks, curves)
    return Plot("barcode-ranks", "Barcode ranks", caption, draw)


def _distance_decay(subject: Subject, pooled: Pooled) -> Iterator[Plot]:
    """Summed over bands that widen with distance, since far contacts are few."""
    size = subject.store.resolution
    # Only the tips of the longest chromosome are farther apart than this.
    farthest = int(0.6 * max((len(own) for own in pooled.distances.values()), default=0))
    if farthest < 3:
        return
    steps = np.arange(_BANDS_PER_DOUBLING * np.log2(farthest)) / _BANDS_PER_DOUBLING
    edges = np.unique(np.rint(2**steps)).astype(np.intp)
    curves = {
        code: np.add.reduceat(own, edges)[:-1] / own.sum() / np.diff(edges)
        for code, own in pooled.distances.items()
    }
    if any(curve.any() for curve in curves.values()):
        distances = np.sqrt(edges[:-1] * (edges[1:] - 1.0)) * size
        caption = f"For each {spaced_size(size)} of distance, in {subject.sampled}."
        draw = partial(figures.distance_decay, distances, curves, subject.groups)
        yield Plot("distance-decay", "Distance decay", caption, draw)


def _by_group(subject: Subject, kept: int, dropped: Counter[str]) -> Table:
    cells, groups = subject.cells, subject.groups
    parts = {groups.name(code): rows for code, rows in groups.members().items()}
    named = list(parts.items())
    if (groups.codes < 0).any():
        named.append((groups.rest, np.flatnonzero(groups.codes < 0)))
    if len(named) > 1:
        named.append(("all cells", np.arange(len(cells))))
    shares = cells.cis_share, cells.short_range_share
    rows: list[list[Entry]] = [
        [
            *(name, len(own), int(cells.passed[own].sum())),
            round(float(np.median(cells.contacts[own]))),
            *(Value(f"{np.median(share[own]):.1%}") for share in shares),
        ]
        for name, own in named
    ]
    header = [groups.title, "cells", "passed", "contacts", "cis", "cis under 2 Mb"]
    lost = f"{dropped.total():,} were dropped" if dropped else "none was dropped"
    caption = (
        f"The last three columns are medians. Of the input's rows {kept:,} were kept, and {lost}."
    )
    return Table("Cells", header, rows, caption)
