"""Quality control: the rules in force, and what they and the ingest's ledger removed."""

from __future__ import annotations

import logging
import os
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np

from hiczarr.dataset.cells import MEASURES, Cells
from hiczarr.dataset.quality import label_column, record_rules, row_counts, with_exclusions
from hiczarr.dataset.subset import Selection, chosen, select
from hiczarr.errors import InputError
from hiczarr.execution.job import Job
from hiczarr.formats.atomic import check_out
from hiczarr.formats.tsv import write_tsv
from hiczarr.schema.cells import Preset, RuleChange, Rules
from hiczarr.schema.store import Run
from hiczarr.store.store import Store, Where

if TYPE_CHECKING:
    from pandas import DataFrame


logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class PassCounts:
    """How one group of cells fared. A cell can break several rules."""

    value: str | None
    cells: int
    passed: int
    broke: dict[str, int]
    median_contacts: float


@dataclass(frozen=True)
class Ledger:
    """The input's rows. Those read are those kept plus those dropped."""

    read: int
    kept: int
    dropped: dict[str, int]


@dataclass(frozen=True)
class QualityControl:
    run: Run | None
    """The run that set the rules; None while they are the defaults that a store starts with."""
    rules: Rules
    overall: PassCounts
    measures: dict[str, list[float]]
    """Each measure's least value, 5th, 50th and 95th percentiles, and greatest value."""
    label: str | None
    by_label: tuple[PassCounts, ...]
    ledger: Ledger
    _cells: Cells = field(repr=False)

    @property
    def table(self) -> DataFrame:
        """A row for each cell: its columns, measures, quality control and ledger."""
        return self._cells.frame().assign(**_ledger_columns(self._cells))


def qc(
    store: Where,
    *,
    preset: Preset | None = None,
    min_contacts: int | None = None,
    max_contacts: int | None = None,
    min_cis_share: float | None = None,
    min_short_range_share: float | None = None,
    max_short_range_share: float | None = None,
    max_empty_chromosomes: int | None = None,
    exclude: Selection = None,
    reason: str | None = None,
    include: Selection = None,
    label: str | None = None,
    dry_run: bool = False,
    out: str | os.PathLike[str] | None = None,
    where: Selection = None,
    overwrite: bool = False,
) -> QualityControl:
    """Count the cells that each quality rule removes, after changing any rules given.

    A failed cell is left out of fitting and scoring. It is still imputed, embedded and predicted.

    Args:
        store: The store's path or URL.
        preset: Start again from `default` (1,000 contacts), `scann` (5,000 contacts and no empty
            chromosome) or `none`. Without it, limits that are not given stay as they are.
        min_contacts: The fewest contacts that a cell may have.
        max_contacts: The most, to leave out doublets.
        min_cis_share: The least share of contacts within one chromosome.
        min_short_range_share: The least share of cis contacts under 2 Mb.
        max_short_range_share: The greatest such share.
        max_empty_chromosomes: The most chromosomes with no contact.
        exclude: Make these cells fail: conditions such as `"batch=b3"`, names, or a mask.
        reason: Why they are excluded. It is shown as their `qc_failure`.
        include: Undo the exclusion of these cells, or of `"all"`.
        label: The column to count by. By default `label` or `cell_type`, if there is one.
        dry_run: Show what the rules would do, and record nothing.
        out: Write a row for each cell to this file.
        where: Count only these cells. Rules and exclusions hold for the whole store.
        overwrite: Replace `out` even if it is not an earlier output of this command.
    """
    change = RuleChange.given(
        preset=preset,
        min_contacts=min_contacts,
        max_contacts=max_contacts,
        min_cis_share=min_cis_share,
        min_short_range_share=min_short_range_share,
        max_short_range_share=max_short_range_share,
        max_empty_chromosomes=max_empty_chromosomes,
    )
    if out is not None:
        check_out(out, overwrite=overwrite, by=("qc", store))
    with Job.start(store) as job:
        excluded = _exclusions(Cells.of(job.store).required(), exclude, reason, include)
        cells = Cells.of(chosen(job.store, where))
        reasons = with_exclusions(cells.excluded, excluded)
        cells = replace(cells, rules=change.applied_to(cells.rules), excluded=reasons)
        label = label or label_column(cells)
        groups = cells.groups(label) if label else {}
        if not dry_run:
            record_rules(job, change, excluded)
        runs = job.store.runs("qc")
    result = QualityControl(
        run=runs[-1] if runs and not dry_run else None,
        rules=cells.rules,
        overall=_pass_counts(cells, None, np.arange(len(cells))),
        measures={name: _spread(getattr(cells, name)) for name in MEASURES},
        label=label,
        by_label=tuple(_pass_counts(cells, *group) for group in groups.items()),
        ledger=_ledger(job.store, cells),
        _cells=cells,
    )
    _warn_of_losses(result)
    if out is not None:
        write_tsv(out, result.table)
    return result


def _exclusions(
    cells: Cells, exclude: Selection, reason: str | None, include: Selection
) -> dict[str, str | None]:
    if reason is not None and exclude is None:
        raise InputError("--reason says why cells are excluded: add --exclude.")
    changes: dict[str, str | None] = {}
    if isinstance(include, str | list) and include in ("all", ["all"]):
        changes, include = dict.fromkeys(cells.excluded), None
    for selection, why in ((include, None), (exclude, (reason or "").strip() or "no reason given")):
        if selection is not None:
            names = list(compress(cells.names, select(cells, selection)[0]))
            changes |= dict.fromkeys(names, why)
    return changes


def _ledger(store: Store, cells: Cells) -> Ledger:
    kept, dropped = row_counts(store, cells)
    return Ledger(kept + dropped.total(), kept, dict(dropped.most_common()))


def _ledger_columns(cells: Cells) -> dict[str, np.ndarray]:
    """Each cell's rows read, kept, and dropped for each reason."""
    columns: dict[str, np.ndarray] = {}
    for batch in cells.batches:
        own = {"rows_read": batch.cells.rows_read, "rows_kept": batch.cells.rows_kept}
        own |= {f"dropped: {reason}": rows for reason, rows in batch.cells.rows_dropped.items()}
        for name, rows in own.items():
            columns.setdefault(name, np.zeros(len(cells), np.int64))[batch.rows] = rows
    return columns


def _pass_counts(cells: Cells, value: str | None, rows: np.ndarray) -> PassCounts:
    return PassCounts(
        value=value,
        cells=len(rows),
        passed=int(cells.passed[rows].sum()),
        broke={rule: int(broken[rows].sum()) for rule, broken in cells.broken_rules.items()},
        median_contacts=_spread(cells.contacts[rows])[2],
    )


def _spread(values: np.ndarray) -> list[float]:
    """The ends, the 5th and 95th percentiles and the median. Counts stay whole numbers."""
    found = np.percentile(values, (0, 5, 50, 95, 100))
    return (np.rint(found).astype(int) if values.dtype.kind == "i" else found).tolist()


def _warn_of_losses(result: QualityControl) -> None:
    if not result.overall.passed:
        logger.warning("No cell passes, so nothing can be fitted. Loosen the rules.")
        return
    for group in result.by_label:
        if group.value is not None and 2 * group.passed <= group.cells:
            failed = group.cells - group.passed
            logger.warning("%d of the %d %r cells fail.", failed, group.cells, group.value)
