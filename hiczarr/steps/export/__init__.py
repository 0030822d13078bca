"""A store's results as files for other tools."""

import logging
import os
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np

from hiczarr.dataset.cells import Cells
from hiczarr.dataset.names import file_names
from hiczarr.dataset.subset import Selection, chosen
from hiczarr.errors import InputError
from hiczarr.execution.job import Job, Memory, Scheduler, Where, Workers
from hiczarr.formats.atomic import Command, check_folder, check_out
from hiczarr.formats.tsv import write_tsv
from hiczarr.steps import score
from hiczarr.steps.impute import ensure_imputation
from hiczarr.steps.markers import MarkerParameters, find_markers
from hiczarr.steps.score.annotation import File
from hiczarr.text import counted, listed

Target = Literal["h5ad", "cool", "scool", "pseudobulk", "markers", "tracks"]
Size = int | str | None

logger = logging.getLogger(__name__)

_CHOICE = {"cell", "passed_only"}
_GROUPS = {"by", "predictions", "resolution"}
_OPTIONS = {
    "h5ad": {*_CHOICE, "embedding", "predictions"},
    "cool": {*_CHOICE, "imputation", "resolution", "max_distance"},
    "scool": {*_CHOICE, "resolution"},
    "pseudobulk": {*_CHOICE, *_GROUPS, "include_failed", "imputation", "max_distance", "mcool"},
    "markers": {*_GROUPS, "max_distance", "fdr", "min_log2_fold", "track", "genes", "marker_genes"},
    "tracks": {*_CHOICE, *_GROUPS, "include_failed", "track", "genes", "window"},
}
_INDEX = "index.tsv"
_COMPARTMENT_FILES = {"compartments": "bedgraph", "eigenvectors": "tsv"}
_INSULATION_FILES = {"insulation": "bedgraph", "boundaries": "bed"}


@dataclass(frozen=True)
class Export:
    files: tuple[Path, ...]
    contents: str
    """What they hold, in a few words."""
    names: dict[str, str | None] = field(default_factory=dict)
    """With lists of marker genes, each group's type, or None where no list stands out."""


def export(
    store: Where,
    *,
    to: Target,
    out: str | os.PathLike[str],
    by: str | None = None,
    cell: str | Sequence[str] | None = None,
    passed_only: bool = False,
    include_failed: bool = False,
    embedding: str | None = None,
    imputation: str | None = None,
    predictions: str | None = None,
    resolution: Size = None,
    max_distance: Size = None,
    mcool: bool = False,
    track: File = None,
    genes: File = None,
    marker_genes: File = None,
    window: Size = None,
    fdr: float | None = None,
    min_log2_fold: float | None = None,
    overwrite: bool = False,
    where: Selection = None,
    dask_scheduler: Scheduler = None,
    memory: Memory = None,
    workers: Workers = None,
) -> Export:
    """Write cells, sums of cells, tracks or markers in another tool's format.

    Args:
        store: The store's path or URL.
        to: `h5ad` for scanpy; `cool` for imputed cells; `scool` for the raw counts of all cells;
            `pseudobulk` for sums of cells; `tracks` for each group's compartments and
            insulation; `markers` for what sets each group apart.
        out: The file or, where there are several, their folder.
        by: The column that groups the cells, or `predicted`. By default the known types, else
            the predicted ones, else the clusters. An `out` that names one `.cool` file sums all.
        cell: Only the cells of these names.
        passed_only: Leave out the cells that fail quality control, as groups do anyway.
        include_failed: Put those cells in pseudobulks and tracks too.
        embedding: The run, by id, tag or method, that becomes X. By default the newest.
        imputation: The run or method whose values are written. For `cool`, by default the newest.
        predictions: The `classify` or `predict` run to take types from. By default the newest.
        resolution: Coarsen to this bin size.
        max_distance: Keep only pixels this near the diagonal.
        mcool: Write pseudobulks at several resolutions, for HiGlass.
        track: A track that is high in A, or a FASTA file. By default that of the newest scores.
        genes: A GTF, GFF3 or BED file. By default the genes of the newest scores.
        marker_genes: Lists of genes by type, from which to name the groups.
        window: The insulation window of tracks. By default 10 bins.
        fdr: The markers' false discovery rate; 0.05 by default.
        min_log2_fold: The least effect of a marker contact or region; 0.25 by default.
        overwrite: Replace files even if this command did not write them.
        where: Only these cells: conditions such as `"donor=21yr"`, names, or a mask.
        dask_scheduler: Where the work runs. The files are written by this process.
        memory: The memory to stay within.
        workers: How many cores to use.
    """
    score.check_options("to", to, _OPTIONS, locals())
    testing = MarkerParameters.given(fdr=fdr, min_log2_fold=min_log2_fold)
    with Job.start(chosen(store, where), dask_scheduler, memory, workers=workers) as job:
        cells = Cells.of(job.store).required()
        names = [cell] if isinstance(cell, str) else cell
        rows = np.arange(len(cells)) if names is None else np.unique(cells.rows_of(names))
        if passed_only or ("include_failed" in _OPTIONS[to] and not include_failed):
            rows = _passing(cells, rows, asked=passed_only)
        if not len(rows):
            raise InputError("No cell is left to export. `hiczarr qc` shows which cells pass.")
        files = _Exporter(job, cells, rows, Path(out).expanduser(), overwrite, by, predictions)
        match to:
            case "h5ad":
                return files.h5ad(embedding)
            case "cool":
                return files.imputed(imputation, resolution, max_distance)
            case "scool":
                return files.scool(resolution)
            case "pseudobulk":
                return files.pseudobulk(imputation, resolution, max_distance, mcool)
            case "tracks":
                return files.tracks(resolution, window, track, genes)
            case "markers":
                return files.markers(resolution, max_distance, testing, track, genes, marker_genes)


def _passing(cells: Cells, rows: np.ndarray, asked: bool) -> np.ndarray:
    if not asked and (failed := int(np.sum(~cells.passed[rows]))):
        logger.info(
            "Leaving out %s that failed quality control. --include-failed keeps such cells.",
            counted(failed, "cell"),
        )
    return rows[cells.passed[rows]]


@dataclass(frozen=True)
class _Exporter:
    """Some cells and a destination. Each method checks all its paths before it starts work."""

    job: Job
    cells: Cells
    rows: np.ndarray
    out: Path
    overwrite: bool
    by: str | None
    predictions: str | None

    def h5ad(self, embedding: str | None) -> Export:
        path = self._file()
        from hiczarr.steps.export.h5ad import export_h5ad

        main = export_h5ad(self.job, self.cells, self.rows, path, embedding, self.predictions)
        return Export((path,), self._how_many + f", with {main} as X," * bool(main))

    def scool(self, resolution: Size) -> Export:
        from hiczarr.steps.export.matrices import export_scool

        path = self._file()
        export_scool(self.job, self.cells, self.rows, path, resolution)
        return Export((path,), f"the raw counts of {self._how_many}")

    def imputed(self, name: str | None, resolution: Size, max_distance: Size) -> Export:
        from hiczarr.steps.export.matrices import chosen_imputation, export_imputed

        names = [self.cells.names[row] for row in self.rows]
        alone = self.out.suffix == ".cool"
        if alone and len(names) > 1:
            raise InputError(
                f"{self.out} can hold one cell. Choose it with --cell, or name a folder."
            )
        paths = [self._file()] if alone else self._named_files(names, [".cool"])
        parameters = chosen_imputation(self.job.store, name, resolution, max_distance)
        export_imputed(self.job, ensure_imputation(self.job, parameters), self.rows, paths)
        if not alone:
            write_tsv(self.out / _INDEX, {"cell": names, "file": [path.name for path in paths]})
        return Export(tuple(paths), f"{self._how_many} imputed by {parameters.method}")

    def pseudobulk(
        self, name: str | None, resolution: Size, max_distance: Size, mcool: bool
    ) -> Export:
        from hiczarr.steps.export.matrices import chosen_imputation, pseudobulks

        name = None if name == "none" else name
        if max_distance and not name:
            raise InputError("--max-distance applies only to a pseudobulk of imputed cells.")
        walk = chosen_imputation(self.job.store, name, resolution, max_distance) if name else None
        if alone := self.out.suffix in (".cool", ".mcool"):
            if self.by or self.predictions:
                raise InputError(
                    f"--by gives a file for each value: name a folder, not {self.out}."
                )
            if mcool and self.out.suffix != ".mcool":
                raise InputError(f"With --mcool, name the file {self.out.with_suffix('.mcool')}.")
            paths, groups, held = [self._file()], {"": self.rows}, f"the sum of {self._how_many}"
        else:
            by, groups = self._groups()
            paths = self._named_files(list(groups), [".mcool" if mcool else ".cool"])
            held = f"{counted(len(paths), 'sum')} of {_cells_in(groups)} by {by!r}"
        members, beside = list(groups.values()), paths[0].resolve().parent
        with closing(pseudobulks(self.job, self.cells, members, resolution, beside, walk)) as sums:
            for path, bulk in zip(paths, sums, strict=True):
                bulk.write(path)
        if not alone:
            self._write_index(groups, paths)
        return Export(tuple(paths), held + (f", imputed by {walk.method}," if walk else ""))

    def tracks(self, resolution: Size, window: Size, track: File, genes: File) -> Export:
        from hiczarr.steps.export.tracks import Tracks

        tracks = Tracks.of(self.job, resolution, window)
        by, groups = self._groups()
        kinds = _COMPARTMENT_FILES | (_INSULATION_FILES if tracks.window else {})
        paths = self._named_files(list(groups), [f".{kind}.{end}" for kind, end in kinds.items()])
        phasing = tracks.phasing(self.rows, track, genes)
        for number, (name, rows) in enumerate(groups.items()):
            files = dict(zip(kinds, paths[number * len(kinds) :], strict=False))
            tracks.write(self.cells, name, rows, files, phasing)
        self._write_index(groups, paths[:: len(kinds)])
        held = "compartments, insulation and boundaries" if tracks.window else "compartments"
        return Export(tuple(paths), f"the {held} of {counted(len(groups), 'value')} of {by!r}")

    def markers(
        self,
        resolution: Size,
        max_distance: Size,
        parameters: MarkerParameters,
        *annotation: File,
    ) -> Export:
        from hiczarr.steps.export.markers import MarkerFiles
        from hiczarr.steps.markers import tested_groups

        files = MarkerFiles(self.job, *annotation)
        if self.out.suffix not in (".bedpe", ".bed"):
            paths = check_folder(self.out, files.names, self.overwrite, self._command)
        elif files.track or files.lists:
            raise InputError(
                f"--track and --marker-genes give several files: name a folder, not {self.out}."
            )
        else:
            paths = [self._file()]
        by, groups = self._groups()
        groups = tested_groups(self.cells, by, groups)
        scores = score.compartments_for(self.job, files.track) if len(paths) > 2 else None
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
                "No contact stands out. Shallow cells may show some at a coarser --resolution."
            )
        held = [files.write_contacts(found, path) for path in paths[:2]]
        names: dict[str, str | None] = {}
        if scores:
            more, names = files.write_scores(scores, by, groups, self.out, parameters.fdr)
            held += more
        return Export(tuple(paths), f"{listed(held)} of {len(groups)} values of {by!r}", names)

    @property
    def _how_many(self) -> str:
        return counted(len(self.rows), "cell")

    @property
    def _command(self) -> Command:
        return "export", self.job.store

    def _file(self) -> Path:
        return check_out(self.out, overwrite=self.overwrite, by=self._command)

    def _named_files(self, names: Sequence[str], suffixes: Sequence[str]) -> list[Path]:
        files = [name.removesuffix(".cool") + end for name in file_names(names) for end in suffixes]
        return check_folder(self.out, [*files, _INDEX], self.overwrite, self._command)[:-1]

    def _write_index(self, groups: dict[str, np.ndarray], paths: Sequence[Path]) -> None:
        files, sizes = [path.name for path in paths], map(len, groups.values())
        write_tsv(self.out / _INDEX, {"group": groups, "file": files, "cells": sizes})

    def _groups(self) -> tuple[str, dict[str, np.ndarray]]:
        """The grouping column, and the chosen cells that have each of its values."""
        from hiczarr.dataset.exported import exported_labelling, groups_by
        from hiczarr.dataset.naming import PREDICTED, chosen_column

        store, cells = self.job.store, self.cells
        by = self.by or (PREDICTED if self.predictions else None)
        by = by or chosen_column(store, cells, exported_labelling(store, cells, None))
        if by is None:
            columns = listed(map(repr, cells.columns), 20) or "none"
            raise InputError(
                f"Name the column that groups the cells with --by (the cell table has {columns}), "
                "or make groups with `hiczarr cluster` or `hiczarr predict`."
            )
        wanted = np.isin(np.arange(len(cells)), self.rows)
        groups = {
            value: members
            for value, rows in groups_by(store, cells, by, self.predictions).items()
            if value is not None and len(members := rows[wanted[rows]])
        }
        if not groups:
            raise InputError(f"None of these cells has a value in the column {by!r}.")
        return by, groups


def _cells_in(groups: dict[str, np.ndarray]) -> str:
    return counted(sum(map(len, groups.values())), "cell")
