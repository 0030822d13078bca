"""`report`: a store's results as one HTML file, and as figures."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING

from hiczarr.dataset.cells import Cells
from hiczarr.dataset.subset import Selection, chosen
from hiczarr.execution.job import Job, Memory, Scheduler, Where, Workers
from hiczarr.formats.atomic import Command, check_folder, check_out, replacing
from hiczarr.reporting.content import Finding, Page, Picture, Plot

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FORMATS = ("svg", "png")


class Figures(Mapping[str, "Figure"]):
    """A report's matplotlib figures by name. Each is drawn when it is first asked for."""

    def __init__(self, plots: list[Plot]) -> None:
        self._plots = {plot.name: plot for plot in plots}
        self._drawn: dict[str, Figure] = {}

    def __getitem__(self, name: str) -> Figure:
        if name not in self._drawn:
            self._drawn[name] = self._plots[name].draw()
        return self._drawn[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._plots)

    def __len__(self) -> int:
        return len(self._plots)

    def __repr__(self) -> str:
        return f"<Figures: {', '.join(self)}>"

    def save(
        self, folder: str | os.PathLike[str], *, overwrite: bool = False, by: Command | None = None
    ) -> list[Path]:
        """Write every figure to a folder, as SVG and as PNG."""
        folder = Path(folder).expanduser()
        names = [f"{name}.{suffix}" for name in self for suffix in _FORMATS]
        paths = check_folder(folder, names, overwrite, by)
        folder.mkdir(exist_ok=True)
        for path in paths:
            with replacing(path) as temporary:
                self[path.stem].savefig(temporary, format=path.suffix[1:])
        return paths


@dataclass(frozen=True, eq=False)
class Report:
    """A notebook shows it as the page."""

    _page: Page
    _pictures: dict[str, Picture]
    """Those that have been drawn already."""

    @property
    def findings(self) -> list[Finding]:
        """In plain words, warnings first."""
        return self._page.findings

    @cached_property
    def figures(self) -> Figures:
        return Figures(self._page.plots)

    @cached_property
    def html(self) -> str:
        from hiczarr.reporting.page import render

        pictures = self._pictures or {plot.name: plot.picture() for plot in self._page.plots}
        return render(self._page, pictures)

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> Path:
        """Write the page."""
        path, html = check_out(path, overwrite=overwrite), self.html
        with replacing(path) as temporary:
            temporary.write_text(html, encoding="utf-8")
        return path

    def __repr__(self) -> str:
        return f"<Report on {self._page.title}: {len(self.findings)} findings, {self.figures!r}>"

    def _repr_html_(self) -> str:
        return (
            '<iframe sandbox="allow-scripts allow-downloads" width="100%" height="800" '
            f'style="border: 0" srcdoc="{escape(self.html)}"></iframe>'
        )


def report(
    store: Where,
    *,
    out: str | os.PathLike[str] | None = None,
    label: str | None = None,
    model: str | None = None,
    embedding: str | None = None,
    cell: str | None = None,
    chromosome: str | None = None,
    include: Sequence[str] = (),
    no_markers: bool = False,
    title: str | None = None,
    figures: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    where: Selection = None,
    dask_scheduler: Scheduler = None,
    memory: Memory = None,
    workers: Workers = None,
) -> Report:
    """Show what a store holds: findings, figures and provenance. The store is only read.

    Args:
        store: The store's path or URL.
        where: Only these cells: conditions such as `"donor=21yr"`, names, or a mask.
        out: Write the page to this file.
        label: The column whose values are compared, or `predicted`. By default the model's label,
            else a column such as `cell_type`, else the predicted types, else the clusters.
        model: The `classify` or `predict` run to show, by id or tag. By default the newest of each.
        embedding: The embedding to show, by id, tag or method. By default the newest.
        cell: The cell whose maps are shown. By default one of median depth.
        chromosome: The chromosome of the maps. By default the first that most cells cover.
        include: Columns of the cell table to put in the page. By default it has only those that
            its results used.
        no_markers: Leave out the search for markers.
        title: The page's heading. By default the store's name.
        figures: Also write each figure to this folder, as SVG and as PNG.
        overwrite: Replace files that exist.
    """
    if out is not None:
        check_out(out, overwrite=overwrite, by=("report", store))
    if figures is not None:
        check_folder(Path(figures).expanduser(), (), overwrite)
    with Job.start(chosen(store, where), dask_scheduler, memory, workers=workers) as job:
        from hiczarr.dataset.subject import Choices, Subject
        from hiczarr.steps.report.assembly import assemble

        named = (include,) if isinstance(include, str) else tuple(include)
        choices = Choices(label, model, embedding, cell, chromosome, not no_markers, named)
        subject = Subject(job, Cells.of(job.store), choices)
        result = Report(*assemble(subject, title, draw=out is not None))
    if figures is not None:
        result.figures.save(figures, overwrite=overwrite, by=("report", store))
    if out is not None:
        result.save(out, overwrite=True)
    return result
