"""Quality control: depth, barcode ranks, and the rows that were dropped."""

from collections import Counter
from collections.abc import Iterator
from functools import partial

import numpy as np

from hiczarr.dataset.cells import INGEST, Cells, group_rows
from hiczarr.dataset.quality import describe_rules, row_counts
from hiczarr.dataset.subject import Subject
from hiczarr.reporting.content import Entry, Headline, Plot, Section, Table, Value
from hiczarr.reporting.explorer import Column, Measure
from hiczarr.reporting.palette import Groups
from hiczarr.schema.ingest import Barcodes
from hiczarr.steps.qc import figures
from hiczarr.text import compact, counted, listed, percent, sentence

POSITION = 10
_MANY_FAILED = 0.2
_MANY_DROPPED = 0.25
_ROUTINE_DROPS = {
    *("unmapped", "duplicate", "unusable pair type", "other species", "mirrored", "zero count"),
    *("barcode not selected", "cell already stored"),
}
"""Reasons that say nothing of a mistake, however many rows they take."""


def sections(subject: Subject) -> Iterator[Section]:
    if not len(subject.cells):
        return
    cells, groups = subject.cells, subject.groups
    section = Section("quality", "Quality control", background=True)
    section.introduction = sentence(describe_rules(cells.rules))
    if not cells.passed.all():
        section.introduction += (
            " It is then left out of training and scoring, but still gets a prediction."
        )
    kept, dropped = row_counts(subject.store, cells)
    _cell_findings(section, subject)
    _row_findings(section, kept, dropped)
    replaced = sum(batch.size for batch in cells.batches) - len(cells)
    if replaced and not subject.subset:
        section.find(f"Corrected files have replaced {counted(replaced, 'cell')}.")

    draw = partial(figures.depth, cells.contacts, cells.passed, cells.rules.min_contacts)
    section.blocks.append(Plot("depth", "Depth", "All contacts, cis and trans.", draw))
    if len(groups.members()) > 1:
        caption = "The median, the middle half of the cells, and the middle nine tenths."
        draw = partial(figures.depth_by_group, cells.contacts, groups)
        section.blocks.append(Plot("depth-by-type", f"Depth by {groups.title}", caption, draw))
    section.blocks.append(_barcode_ranks(subject))
    if dropped:
        rows = counted(kept + dropped.total(), "row")
        caption = f"All {rows} of the input files: those kept, and why the others were dropped."
        draw = partial(figures.dropped_rows, kept, dict(dropped))
        section.blocks.append(Plot("dropped-rows", "Dropped rows", caption, draw))
    section.blocks.append(_by_group(subject, kept, dropped, beside=len(section.blocks) % 2 == 1))
    section.columns += _columns(cells)
    yield section


def _cell_findings(section: Section, subject: Subject) -> None:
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
    causes = [
        f"{broken.sum():,} "
        + (f"{rule.replace(': ', ' (', 1)})" if rule.startswith("excluded: ") else f"with {rule}")
        for rule, broken in cells.broken_rules.items()
        if broken.any()
    ]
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


def _row_findings(section: Section, kept: int, dropped: Counter[str]) -> None:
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
    libraries = [library for found in documents for library in found.libraries if library.contacts]
    curves = [(one.contacts, one.barcodes, one.cells) for one in libraries]
    caption = "Each library's barcodes, by contacts. A steep drop separates cells from background."
    if not libraries:
        contacts, having = np.unique(subject.cells.contacts, return_counts=True)
        curves = [(contacts[::-1].tolist(), having[::-1].tolist(), len(subject.cells))]
        caption = "Cells from the deepest to the shallowest. Each came in a file of its own."
    draw = partial(figures.barcode_ranks, curves)
    return Plot("barcode-ranks", "Barcode ranks", caption, draw)


def _columns(cells: Cells) -> Iterator[Column]:
    if not cells.passed.all():
        failures = group_rows(reason or None for reason in cells.failures)
        yield Groups.of("quality control", failures, len(cells), rest="passed")
    yield Measure("contacts", cells.contacts, logarithmic=True)
    yield Measure("cis share", cells.cis_share.round(3))
    yield Measure("short-range share", cells.short_range_share.round(3))
    if len(cells.batches) > 1:
        yield Groups.of(INGEST, cells.groups(INGEST), len(cells))


def _by_group(subject: Subject, kept: int, dropped: Counter[str], *, beside: bool) -> Table:
    """With `beside`, a small table fills the gap next to the last chart."""
    cells, groups = subject.cells, subject.groups
    parts = {groups.name(code): rows for code, rows in groups.members().items()}
    named = list(parts.items())
    if (groups.codes < 0).any():
        named.append((groups.rest, np.flatnonzero(groups.codes < 0)))
    if len(named) > 1:
        named.append(("all cells", np.arange(len(cells))))
    shares = cells.cis_share, cells.short_range_share
    lines: list[list[Entry]] = [
        [
            *(name, len(rows), int(cells.passed[rows].sum())),
            round(float(np.median(cells.contacts[rows]))),
            *(Value(f"{np.median(share[rows]):.1%}") for share in shares),
        ]
        for name, rows in named
    ]
    header = [groups.title, "cells", "passed", "contacts", "cis", "cis under 2 Mb"]
    lost = f"{dropped.total():,} were dropped" if dropped else "none was dropped"
    caption = (
        f"The last three columns are medians. Of the input's rows {kept:,} were kept, and {lost}."
    )
    narrow = beside and len(named) <= 8 and max(len(name) for name, _ in named) <= 14
    return Table("Quality of each group", header, lines, caption, "half" if narrow else "full")
