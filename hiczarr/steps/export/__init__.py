"""A store's results as files for other tools."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

import numpy as np

from hiczarr.dataset.cells import Cells
from hiczarr.dataset.names import file_names
from hiczarr.dataset.subset import Selection, chosen
from hiczarr.errors import InputError
from hiczarr.execution.job import Job, Memory, Scheduler, Where, Workers
from hiczarr.formats.atomic import Command, check_folder, check_out
from hiczarr.formats.tsv import write_tsv
from hiczarr.steps.markers import MarkerParameters
from hiczarr.text import counted, listed

Target = Literal["h5ad", "cool", "scool", "pseudobulk", "markers"]

logger = logging.getLogger(__name__)

_CHOICE = {"cell", "passed_only"}
_INDEX = "index.tsv"
_OPTIONS = {
    "h5ad": {*_CHOICE, "embedding", "predictions"},
    "cool": {*_CHOICE, "imputation", "resolution", "max_distance"},
    "scool": {*_CHOICE, "resolution"},
    "pseudobulk": {*_CHOICE, "by", "predictions", "resolution", "mcool"},
    "markers": {"by", "predictions", "resolution", "max_distance", "fdr", "min_log2_fold"},
}


@dataclass(frozen=True)
class Export:
    files: tuple[Path, ...]
    contents: str
    """What they hold, in a few words."""


def export(
    store: Where,
    *,
    to: Target,
    out: str | os.PathLike[str],
    by: str | None = None,
    cell: str | Sequence[str] | None = None,
    passed_only: bool = False,
    embedding: str | None = None,
    imputation: str | None = None,
    predictions: str | None = None,
    resolution: int | str | None = None,
    max_distance: int | str | None = None,
    mcool: bool = False,
    fdr: float | None = None,
    min_log2_fold: float | None = None,
    overwrite: bool = False,
    where: Selection = None,
    dask_scheduler: Scheduler = None,
    memory: Memory = None,
    workers: Workers = None,
) -> Export:
    """Write cells, sums of cells or markers in another tool's format.

    Args:
        store: The store's path or URL.
        where: Only these cells: conditions such as `"donor=21yr"`, names, or a mask.
        to: `h5ad` for scanpy; `cool` for imputed cells; `scool` for the raw counts of all cells;
            `pseudobulk` for sums of cells; `markers` for what sets each type apart.
        out: The file or, where there are several, their folder.
        by: For pseudobulks and markers, the column that groups the cells, or `predicted`. By
            default the known types, else the predicted ones, else the clusters. An `out` that
            names one `.cool` file sums all cells.
        cell: Only the cells of these names.
        passed_only: Leave out the cells that fail quality control. Markers always do.
        embedding: The run, by id, tag or method, that becomes X. By default the newest.
        imputation: The run whose values become `.cool` files. By default the newest.
        predictions: The `classify` or `predict` run to take types from. By default the newest.
        resolution: Coarsen to this bin size.
        max_distance: Keep only pixels this near the diagonal.
        mcool: Write pseudobulks at several resolutions, for HiGlass.
        fdr: The markers' false discovery rate; 0.05 by default.
        min_log2_fold: The least effect of a marker; 0.25 by default.
        overwrite: Replace files that exist.
        dask_scheduler: Where the work runs. The files are written by this process.
        memory: The memory to stay within.
        workers: How many cores to use.
    """
    _check_options(to, locals())
    testing = MarkerParameters.given(fdr=fdr, min_log2_fold=min_log2_fold)
    with Job.start(chosen(store, where), dask_scheduler, memory, workers=workers) as job:
        cells = Cells.of(job.store).required()
        rows = _chosen(cells, [cell] if isinstance(cell, str) else cell, passed_only)
        order = _Order(job, cells, rows, Path(out).expanduser(), overwrite)
        match to:
            case "h5ad":
                return order.h5ad(embedding, predictions)
            case "cool":
                return order.imputed(imputation, resolution, max_distance)
            case "scool":
                return order.scool(resolution)
            case "pseudobulk":
                return order.pseudobulk(by, predictions, resolution, mcool)
            case "markers":
                return order.markers(by, predictions, resolution, max_distance, testing)


def _check_options(to: str, given: dict[str, object]) -> None:
    if to not in _OPTIONS:
        raise InputError(f"--to {to!r} is not one of {', '.join(get_args(Target))}.")
    for name in sorted(set().union(*_OPTIONS.values()) - _OPTIONS[to]):
        if given[name] is not None and given[name] is not False:
            takers = " and ".join(target for target in _OPTIONS if name in _OPTIONS[target])
            raise InputError(f"--{name.replace('_', '-')} applies to {takers}, not to {to}.")


def _chosen(cells: Cells, names: Sequence[str] | None, passed_only: bool) -> np.ndarray:
    rows = np.arange(len(cells)) if names is None else np.unique(cells.rows_of(names))
    if passed_only:
        rows = rows[cells.passed[rows]]
    if not len(rows):
        raise InputError("No cell is left to export. `hiczarr qc` shows which cells pass.")
    return rows


@dataclass(frozen=True)
class _Order:
    """Some cells and a destination. Each method checks all its paths before it starts work."""

    job: Job
    cells: Cells
    rows: np.ndarray
    out: Path
    overwrite: bool

    def h5ad(self, embedding: str | None, predictions: str | None) -> Export:
        path = self._file()
        from hiczarr.steps.export.h5ad import export_h5ad

        main = export_h5ad(self.job, self.cells, self.rows, path, embedding, predictions)
        return Export((path,), self._how_many + f", with {main} as X," * bool(main))

    def scool(self, resolution: int | str | None) -> Export:
        from hiczarr.steps.export.matrices import export_scool

        path = self._file()
        export_scool(self.job, self.cells, self.rows, path, resolution)
        return Export((path,), f"the raw counts of {self._how_many}")

    def imputed(
        self, name: str | None, resolution: int | str | None, max_distance: int | str | None
    ) -> Export:
        from hiczarr.steps.export.imputed import choose_imputation, export_imputed

        names = [self.cells.names[row] for row in self.rows]
        alone = self.out.suffix == ".cool"
        if alone and len(names) > 1:
            raise InputError(
                f"{self.out} can hold one cell. Choose it with --cell, or name a folder."
            )
        paths = [self._file()] if alone else self._named_files(names, ".cool")
        imputation = choose_imputation(self.job, name, resolution, max_distance)
        export_imputed(self.job, imputation, self.rows, paths)
        if not alone:
            write_tsv(self.out / _INDEX, {"cell": names, "file": [path.name for path in paths]})
        return Export(tuple(paths), f"{self._how_many} imputed by {imputation.parameters.method}")

    def pseudobulk(
        self, by: str | None, predictions: str | None, resolution: int | str | None, mcool: bool
    ) -> Export:
        from hiczarr.steps.export.matrices import export_pseudobulks

        if self.out.suffix in (".cool", ".mcool"):
            if by or predictions:
                raise InputError(
                    f"--by gives a file for each value: name a folder, not {self.out}."
                )
            if mcool and self.out.suffix != ".mcool":
                raise InputError(f"With --mcool, name the file {self.out.with_suffix('.mcool')}.")
            export_pseudobulks(self.job, self.cells, {self._file(): self.rows}, resolution)
            return Export((self.out,), f"the sum of {self._how_many}")
        by, groups = self._groups(by, predictions)
        paths = self._named_files(list(groups), ".mcool" if mcool else ".cool")
        sums = dict(zip(paths, groups.values(), strict=True))
        export_pseudobulks(self.job, self.cells, sums, resolution)
        sizes = [len(rows) for rows in groups.values()]
        index = {"group": groups, "file": [path.name for path in paths], "cells": sizes}
        write_tsv(self.out / _INDEX, index)
        held = f"{counted(len(paths), 'sum')} of {counted(sum(sizes), 'cell')} by {by!r}"
        return Export(tuple(paths), held)

    def markers(
        self,
        by: str | None,
        predictions: str | None,
        resolution: int | str | None,
        max_distance: int | str | None,
        parameters: MarkerParameters,
    ) -> Export:
        from hiczarr.formats.tsv import write_bed, write_bedpe
        from hiczarr.steps.markers import find_markers

        if self.out.suffix in (".bedpe", ".bed"):
            paths = [self._file()]
        else:
            paths = check_folder(
                self.out, ["markers.bedpe", "markers.bed"], self.overwrite, self._command
            )
        by, groups = self._groups(by, predictions)
        found = find_markers(
            self.job,
            by,
            groups=groups,
            resolution=resolution,
            max_distance=max_distance,
            parameters=parameters,
        )
        if found.contacts.empty and found.regions.empty:
            logger.info(
                "No marker stands out. Shallow cells may show some at a coarser --resolution."
            )
        held = []
        for path in paths:
            if path.suffix == ".bedpe":
                write_bedpe(path, found.contacts)
                held.append(counted(len(found.contacts), "marker contact"))
            else:
                write_bed(path, found.regions)
                held.append(counted(len(found.regions), "marker region"))
        return Export(tuple(paths), f"{' and '.join(held)} of {len(found.groups)} values of {by!r}")

    @property
    def _how_many(self) -> str:
        return counted(len(self.rows), "cell")

    @property
    def _command(self) -> Command:
        return "export", self.job.store

    def _file(self) -> Path:
        return check_out(self.out, overwrite=self.overwrite, by=self._command)

    def _named_files(self, names: Sequence[str], suffix: str) -> list[Path]:
        files = [name.removesuffix(".cool") + suffix for name in file_names(names)]
        return check_folder(self.out, [*files, _INDEX], self.overwrite, self._command)[:-1]

    def _groups(self, by: str | None, predictions: str | None) -> tuple[str, dict[str, np.ndarray]]:
        """The grouping column, and the chosen cells that have each of its values."""
        from hiczarr.dataset.labelling import chosen_labelling
        from hiczarr.dataset.naming import PREDICTED, chosen_column
        from hiczarr.steps.export.annotations import groups_by

        store, cells = self.job.store, self.cells
        if not by:
            by = (
                PREDICTED
                if predictions
                else chosen_column(store, cells, chosen_labelling(store, None))
            )
        if by is None:
            columns = listed(map(repr, cells.columns), 20) or "none"
            raise InputError(
                f"Name the column that groups the cells with --by (the cell table has {columns}), "
                "or make groups with `hiczarr cluster` or `hiczarr predict`."
            )
        wanted = np.isin(np.arange(len(self.cells)), self.rows)
        groups = {
            value: chosen
            for value, rows in groups_by(store, cells, by, predictions).items()
            if value is not None and len(chosen := rows[wanted[rows]])
        }
        if not groups:
            raise InputError(f"None of these cells has a value in the column {by!r}.")
        return by, groups
