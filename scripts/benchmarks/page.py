"""The report's page for a large study: its size, and how soon a browser shows it."""

import shutil
import time
from functools import partial

import numpy as np

from benchmarks.bench import Bench, Row, Rows, speed
from hiczarr.reporting.content import CellTable, Page, Plot, Section
from hiczarr.reporting.explorer import CellData, Column, Explorer, Measure, View
from hiczarr.reporting.figures import scatter
from hiczarr.reporting.page import render
from hiczarr.reporting.palette import Groups
from hiczarr.steps.report.figures import differences, mean_maps

_TYPES = 20
_OFFLINE = ["--disable-background-networking", "--disable-component-update", "--no-first-run"]


def _page(cells: int) -> Page:
    """Random values, which compress least, in the columns and maps of a study with two models."""
    rng, types = np.random.default_rng(0), tuple(f"type {n}" for n in range(_TYPES))
    names = ["library_" + "".join(row) for row in rng.choice(list("ACGT"), (cells, 16))]
    label = Groups("label", types, rng.integers(0, _TYPES, cells))
    columns: list[Column] = [label]
    columns += [Groups(f"groups {n}", types, rng.permutation(label.codes)) for n in range(8)]
    columns += [Measure(f"share {n}", rng.random(cells).round(3)) for n in range(4)]
    columns.append(Measure("contacts", rng.lognormal(10, 1, cells).round(), logarithmic=True))

    def view(name: str, axes: int) -> View:
        centres = rng.normal(0, 6, (_TYPES, axes))
        return View(name, centres[label.codes] + rng.normal(size=(cells, axes)))

    maps = {"embedding": [view("UMAP", 2), view("component", 10)], "reference": [view("map", 2)]}
    section = Section("cells", "Cells")
    for name, views in maps.items():
        section.blocks.append(
            Plot(name, name, "", partial(scatter, views[0], label), Explorer(views))
        )
    for draw in (mean_maps, differences):
        noise = {name: rng.lognormal(size=(125, 125)) for name in types}
        section.blocks.append(Plot(draw.__name__, "Maps", "", partial(draw, noise, "chr1", 250)))
    section.blocks.append(CellTable("Every cell"))
    return Page("A large study", "", [section], CellData(names, columns))


@speed("The report's page")
def report_page(bench: Bench) -> Rows:
    from playwright.sync_api import sync_playwright

    cells, path = bench.inputs.most_cells or 100_000, bench.scratch / "page.html"
    page = _page(cells)
    path.write_text(render(page, {plot.name: plot.picture() for plot in page.plots}), "utf-8")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=_OFFLINE
        )
        tab = browser.new_page(offline=True)
        started = time.perf_counter()
        tab.goto(path.as_uri())
        tab.locator("#figure-reference .key button").first.wait_for()
        tab.locator(".cell-table td").first.wait_for()
        seconds = time.perf_counter() - started
    work = f"opening the page of {cells:,} simulated cells and {_TYPES} types in Chromium"
    yield Row(work, f"{seconds:.1f} s; the file is {path.stat().st_size / 1e6:.1f} MB")
