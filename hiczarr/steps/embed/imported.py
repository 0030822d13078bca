"""An embedding made elsewhere, joined to the cells by name. It can neither refit nor project."""

from __future__ import annotations

import math
import os
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from xxhash import xxh3_128_hexdigest

from hiczarr.dataset.cells import Cells
from hiczarr.dataset.table import bare_barcodes
from hiczarr.errors import InputError
from hiczarr.execution.job import Job
from hiczarr.formats.cell_matching import match_names
from hiczarr.formats.cell_table import CellTable
from hiczarr.formats.tables import Row, frame_rows, read_rows
from hiczarr.schema.embed import IMPORTED, EmbedParameters
from hiczarr.schema.store import Recipe, Summary
from hiczarr.steps.embed.result import Embedding
from hiczarr.store.draft import Draft

if TYPE_CHECKING:
    from pandas import DataFrame


_MISSING = {"", "na", "nan", "null"}
_LARGEST = 1e18
"""Its square still fits float32."""


def import_embedding(job: Job, source: str | os.PathLike[str] | DataFrame) -> Embedding:
    cells, table = Cells.of(job.store).required(), _read(source)
    rows = match_names(table, cells.names, bare_barcodes(job, cells.names))
    scores = np.full((len(cells), len(table.headings)), np.nan, np.float32)
    for number, name in enumerate(cells.names):
        if name in rows and not all(field.casefold() in _MISSING for field in rows[name].fields):
            scores[number] = _numbers(table, rows[name])
    present = ~np.isnan(scores[:, 0])
    if not present.any():
        raise InputError(f"{table.source} has no numbers for any cell of {job.store.location}.")

    def build(draft: Draft) -> Summary:
        draft.write_array("scores", scores)
        draft.write_array("fitted", present)
        return {"cells": int(present.sum()), "components": scores.shape[1]}

    parameters = EmbedParameters.given(
        method=IMPORTED, components=scores.shape[1], resolution=job.store.resolution
    )
    digests = {"scores": xxh3_128_hexdigest(scores.tobytes())}
    recipe = Recipe.of(parameters, uses=cells.uses(qc=False), digests=digests)
    return Embedding.of(job.store, job.make(recipe, build))


def _read(source: str | os.PathLike[str] | DataFrame) -> CellTable:
    if isinstance(source, str | os.PathLike):
        rows, name = read_rows(Path(source).expanduser()), str(source)
    elif hasattr(source, "itertuples"):
        rows, name = frame_rows(source), "The frame"
    else:
        raise InputError(
            "Scores are joined to cells by name, and these have none. Give a table's path, or "
            "`pandas.DataFrame(scores, index=names)`."
        )
    # Columns are often just numbered, and a 0 or a 1 further down would make that look like data.
    if rows and (headings := rows[0].fields[1:]) in (_counted(headings, 0), _counted(headings, 1)):
        rows[0] = Row(rows[0].line, [rows[0].fields[0], *(f"component {h}" for h in headings)])
    return CellTable.parse(rows, name)


def _counted(headings: list[str], start: int) -> list[str]:
    return [str(number) for number, _ in enumerate(headings, start)]


def _numbers(table: CellTable, row: Row) -> list[float]:
    numbers = []
    for heading, field in zip(table.headings, row.fields, strict=True):
        try:
            number = float(field)
        except ValueError:
            number = math.nan
        if not abs(number) < _LARGEST:
            raise InputError(
                f"{table.source}, line {row.line}: {field!r} in column {heading!r} is no usable "
                "number. An embedding's table has the cells' names, and then only numbers with "
                "decimal points."
            )
        numbers.append(number)
    return numbers
