"""The page as a reader meets it, in headless Chromium."""

import re
import shutil
from functools import partial
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread

import hiczarr
from hiczarr.formats.tsv import disarm
from hiczarr.reporting.content import (
    CellTable,
    Headline,
    Page,
    Passage,
    Plot,
    Section,
    Table,
    Value,
)
from hiczarr.reporting.explorer import CellData, Explorer, Measure, View
from hiczarr.reporting.figures import composition
from hiczarr.reporting.page import render
from hiczarr.reporting.palette import Groups

MARKUP = '</script><img src=x onerror="window.ran=1"><script>window.ran=1</script>{{7*7}}'
QUIET = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
OFFLINE = ["--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def browser():
    executable = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)
    if executable is None:
        pytest.skip("there is no chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=[*QUIET, *OFFLINE])


def write_page(path, names, scores, groups):
    """Every place that can hold a user's text holds markup."""
    depth = Measure("contacts", np.arange(len(names)) * 1000.0, logarithmic=True)
    draw = partial(composition, groups)
    section = Section("cells", MARKUP, MARKUP, [MARKUP], headlines=[Headline(MARKUP, MARKUP)])
    section.blocks += [
        Plot("embedding", MARKUP, MARKUP, draw, Explorer([View("component", scores)])),
        Plot("sizes", "Sizes", "", draw),
        Table(MARKUP, [MARKUP, "n"], [[MARKUP, Value(MARKUP, MARKUP)]], MARKUP),
        Passage(MARKUP, MARKUP, MARKUP, code=True),
        CellTable(MARKUP, MARKUP),
    ]
    section.find("All is well.")
    section.warn(MARKUP)
    picture = section.plots[0].picture()
    page = Page(MARKUP, MARKUP, [section], CellData(names, [groups, depth]))
    path.write_text(render(page, {"embedding": picture, "sizes": picture}), encoding="utf-8")
    return path


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """Cells at the bottom left, the centre and the top right of the first two components."""
    scores = np.array([[0, 0, 5], [1, 1, 0], [2, 2, 2.5]])
    groups = Groups(MARKUP, ("plain", MARKUP), np.array([0, 1, -1]))
    path = tmp_path_factory.mktemp("page") / "small.html"
    return write_page(path, ["first", MARKUP, "last"], scores, groups)


@pytest.fixture
def visit(browser):
    """Opens a file. Any error, refused load or request for something else fails the test."""
    faults = []
    pages = []

    def opened(path, width=1200, **device):
        page = browser.new_page(viewport={"width": width, "height": 1400}, offline=True, **device)
        pages.append(page)
        page.on("pageerror", faults.append)
        page.on("console", lambda message: faults.append(message.text))
        allowed = (path.as_uri(), "data:", "blob:")
        page.on("request", lambda asked: asked.url.startswith(allowed) or faults.append(asked.url))
        page.goto(path.as_uri())
        page.locator(".key button").first.wait_for()
        return page

    yield opened
    for page in pages:
        page.close()
    assert not faults


def canvas_box(page):
    page.locator("canvas").first.scroll_into_view_if_needed()
    return page.locator("canvas").first.bounding_box()


def point(page, across, up):
    """Move to a share of the plotting area, which leaves 26 pixels for the axes."""
    box = canvas_box(page)
    x, y = 26 + across * (box["width"] - 26), (1 - up) * (box["height"] - 26)
    page.mouse.move(box["x"] + x, box["y"] + y)


def tip(page):
    return page.locator(".tip:visible div").all_text_contents()


def table(page):
    rows = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
    return page.locator(".cell-table tbody tr").evaluate_all(rows)


def saved_table(page):
    with page.expect_download() as download:
        page.click(".cell-table [name=save]")
    return pd.read_csv(download.value.path(), sep="\t", keep_default_na=False)


def save(page, figure, kind):
    with page.expect_download() as download:
        page.click(f"#figure-{figure} [data-save={kind}]")
    assert download.value.suggested_filename == f"{figure}.{kind}"
    return download.value.path()


def test_markup_is_shown_and_never_run(visit, small):
    page = visit(small)
    point(page, 0.5, 0.5)
    assert tip(page) == [MARKUP, f"{MARKUP}: {MARKUP}", "contacts: 1,000"]
    for selector in ("h1", "td", "th", ".key button:nth-of-type(2) span", "option", "pre"):
        assert page.locator(selector).first.text_content().strip() == MARKUP
    assert page.locator(".findings span").all_text_contents() == [
        f"Warning. {MARKUP}",
        "All is well.",
    ]
    assert (page.locator("img").count(), page.locator("script").count()) == (2, 3)
    assert page.evaluate("window.ran") is None
    assert page.locator("#figure-sizes img").evaluate("image => image.naturalWidth") > 0


def test_the_policy_refuses_other_scripts_and_files(browser, small):
    (small.parent / "beside.svg").write_text('<svg xmlns="http://www.w3.org/2000/svg"/>')
    changed = small.with_name("changed.html")
    added = '<img id="added" src="beside.svg"><script>window.ran = 1</script></body>'
    changed.write_text(small.read_text("utf-8").replace("</body>", added), encoding="utf-8")
    with browser.new_page(offline=True) as page:
        page.goto(changed.as_uri())
        assert page.evaluate("window.ran") is None
        assert page.locator("#added").evaluate("image => image.naturalWidth") == 0


def test_columns_components_key_search_and_zoom(visit, small):
    page = visit(small)
    page.select_option("[name=up]", "component 3")
    point(page, 0.97, 0.5)
    assert tip(page)[:2] == ["last", f"{MARKUP}: no value"]
    page.select_option("[name=up]", "component 2")

    page.click(".key button:has-text('plain')")
    point(page, 0.5, 0.5)
    assert tip(page) == []
    page.click("[name=reset]")

    point(page, 0.4, 0.6)
    page.mouse.down()
    point(page, 0.8, 0.2)
    page.mouse.up()
    point(page, 0.25, 0.75)
    assert tip(page)[0] == MARKUP

    page.select_option("[name=colour]", "contacts")
    page.fill("[name=find]", "FIR")
    assert tip(page)[:2] == ["first", "contacts: 0"]
    assert page.locator(".key text").all_text_contents() == [
        *["2,000", "300", "44", "5.7", "0"],
        "Logarithmic scale.",
    ]


@pytest.mark.parametrize("figure", ["embedding", "sizes"])
def test_figures_save_as_svg_and_png(visit, small, figure):
    page = visit(small)
    root = ElementTree.parse(save(page, figure, "svg")).getroot()
    assert "plain" in [text.text for text in root.iterfind(".//{*}text")]
    assert not root.findall(".//{*}script")
    with save(page, figure, "png").open("rb") as file:
        pixels = np.rint(255 * imread(file)[..., :3])
    assert pixels.shape[1] > 1000
    assert (pixels == (0x00, 0x72, 0xB2)).all(axis=2).any()


def test_without_scripts_a_picture_stands_in(browser, small):
    with browser.new_page(java_script_enabled=False, offline=True) as page:
        page.goto(small.as_uri())
        assert page.locator("#figure-embedding img").is_visible()
        assert not page.locator("button:visible, canvas:visible").count()


@pytest.mark.slow
def test_a_hundred_thousand_cells_can_be_mailed_and_pointed_at(visit, tmp_path):
    rng, cells = np.random.default_rng(0), 100_000
    scores = rng.uniform(0, 1, (cells, 10))
    scores[-1, :2] = 2
    names = ["lib_" + "".join(row) for row in rng.choice(list("ACGT"), (cells, 16))]
    groups = Groups("label", tuple(f"type {n}" for n in range(50)), rng.integers(0, 50, cells))
    path = write_page(tmp_path / "large.html", names, scores, groups)
    assert path.stat().st_size < 5e6
    page = visit(path)
    point(page, 0.97, 0.97)
    assert tip(page)[:2] == [names[-1], f"label: type {groups.codes[-1]}"]
    assert page.locator("*").count() < 1000
    page.fill("[name=search]", names[70_000])
    assert [row[0] for row in table(page)] == [names[70_000]]


def test_a_saved_table_holds_no_formula(visit, tmp_path):
    names = ["=SUM(A1)", '-2+3 "x"', "-1.5"]
    groups = Groups("@label", ("+a",), np.array([0, 0, -1]))
    saved = saved_table(visit(write_page(tmp_path / "page.html", names, np.eye(3), groups)))
    assert list(saved.cell) == [*map(disarm, names)] == ["'=SUM(A1)", '\'-2+3 "x"', "-1.5"]
    assert list(saved["'@label"]) == ["'+a", "'+a", ""]


SYNC = {"dask_scheduler": "sync"}
LONG = "Excitatory neuron of layer {} projecting within the cortex"


@pytest.fixture(scope="module")
def studies(tmp_path_factory):
    """Pages of a store with twenty long-named types, and of one with only its predictions.

    The cells are `c1`, `c2` and so on, so that one name is part of others. `c1` fails.
    """
    folder = tmp_path_factory.mktemp("twenty")
    made = hiczarr.simulate(folder / "made", cells=130, types=20, contacts=5000, depth_spread=0.3)
    truth = pd.read_csv(made.cells, sep="\t").sort_values("label")
    truth["label"] = [LONG.format(number + 1) for number in pd.factorize(truth.label)[0]]
    files = [next(made.contacts.glob(f"{cell}.*")) for cell in truth.cell]
    truth["cell"] = [f"c{number + 1}" for number in range(len(truth))]
    files = [f.rename(f.with_name(f"{c}.pairs.gz")) for f, c in zip(files, truth.cell, strict=True)]
    options = {"genome": made.genome, "resolution": "2Mb", **SYNC}

    twenty, new = folder / "twenty.zarr", folder / "new.zarr"
    hiczarr.ingest(twenty, files, cells=truth, **options)
    hiczarr.qc(twenty, exclude="cell=c1", reason="a doublet")
    model = hiczarr.classify(twenty, label="label", folds=2, inner_folds=2, **SYNC)
    hiczarr.copy(f"{twenty}@{model.run.id}", folder / "atlas.zip")
    shallow = hiczarr.simulate(folder / "shallow", cells=3, contacts=30, seed=3).contacts
    hiczarr.ingest(new, [*files[:24], shallow], **options)
    hiczarr.qc(new, exclude="cell=c1", reason="a doublet")
    given = hiczarr.predict(new, reference=folder / "atlas.zip", min_probability=0.9, **SYNC)
    for store in (twenty, new):
        hiczarr.report(store, out=store.with_suffix(".html"), no_markers=True, **SYNC)
    return {
        "twenty": (folder / "twenty.html", "multiview model", model.predictions),
        "new": (folder / "new.html", "reference atlas.zip", given.predictions),
    }


@pytest.fixture(params=["twenty", "new"])
def study_page(studies, request):
    return studies[request.param]


@pytest.mark.slow
def test_a_cell_is_looked_up_and_the_table_sorted_and_saved(visit, study_page):
    path, model, predictions = study_page
    page = visit(path)
    map_ = page.locator("#figure-embedding")
    map_.locator("[name=find]").fill("c2")
    assert map_.locator("output").text_content() == "1 found"
    assert tip(page)[0] == "c2"
    map_.locator("[name=find]").fill("c1")
    assert re.match("1 found, not on this map.*a doublet", map_.locator("output").text_content())

    page.fill("[name=search]", "c1")
    (row,) = table(page)
    assert {"c1", "excluded: a doublet", predictions.predicted["c1"]} <= set(row)
    page.fill("[name=search]", "")
    for _ in range(2):
        page.click(f".cell-table th button:text-is('probability ({model})')")
    saved = saved_table(page)
    assert [row[0] for row in table(page)] == list(saved.cell[:15])
    assert saved[f"probability ({model})"].is_monotonic_decreasing
    for column in ("predicted", "best", "reason"):
        assert list(saved[f"{column} ({model})"]) == list(predictions[column][saved.cell])
    wanted = predictions.predicted.iloc[-1]
    page.fill("[name=search]", wanted)
    assert set(saved_table(page).cell) >= set(predictions.cell[predictions.predicted == wanted])
    assert 0 < len(table(page)) < 15


@pytest.mark.slow
def test_keys_name_every_type_keep_a_pick_and_state_their_scale(visit, studies):
    page = visit(studies["twenty"][0])
    names = page.locator(".key button span")
    assert names.all_text_contents() == [f"{n}. {LONG.format(n)}" for n in range(1, 21)]
    assert names.evaluate_all("all => all.every(name => name.scrollWidth <= name.clientWidth)")
    names.nth(6).click()
    assert page.input_value("[name=across]") == "UMAP 1"
    page.select_option("[name=up]", "component 3")
    assert page.input_value("[name=across]") == "component 1"
    assert page.locator(".key [aria-pressed=true] span").all_text_contents() == [
        f"7. {LONG.format(7)}"
    ]

    page.select_option("[name=colour]", "contacts")
    key = " ".join(page.locator(".key text").all_text_contents())
    assert re.fullmatch(r"≥ .* ≤ [\d,]+ Logarithmic scale. Clipped to the middle 98%.", key)
    assert "Logarithmic" in save(page, "embedding", "svg").read_text("utf-8")

    confusion = ElementTree.parse(save(page, "confusion", "svg")).getroot()
    assert not confusion.findall(".//{*}image")
    texts = [text.text for text in confusion.iterfind(".//{*}text")]
    assert all(texts.count(LONG.format(n)) == 2 for n in range(1, 21))


@pytest.mark.slow
def test_print_shows_every_table_whole_and_says_what_the_colours_are(visit, study_page):
    page = visit(study_page[0], width=703)  # A4, less its margins.
    page.emulate_media(media="print")
    beyond = """all => all.filter(element => {
        const [box, card] = [element, element.closest(".card")].map(e => e.getBoundingClientRect());
        const clipped = box.right > card.right || element.scrollWidth > box.width + 1;
        return clipped || !element.checkVisibility();
    }).map(element => element.textContent.slice(0, 60))"""
    assert page.locator("details table").count() >= 3
    assert page.locator("table, pre, .key, canvas").evaluate_all(beyond) == []
    assert page.evaluate("document.documentElement.scrollWidth") <= 703
    title = page.locator(".key strong").first
    assert title.is_visible()
    assert title.text_content() in ("label", "predicted (reference atlas.zip)")


@pytest.mark.slow
def test_a_phone_and_a_keyboard_zoom_and_no_text_is_tiny(visit, study_page):
    page = visit(study_page[0], width=390, has_touch=True, is_mobile=True)
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    scales = "all => all.map(image => image.clientWidth / image.getAttribute('width'))"
    assert min(page.locator("img:visible").evaluate_all(scales)) * 12.5 > 8.5  # Text is 12.5 px.

    canvas = page.locator("canvas").first
    whole = canvas.evaluate("canvas => canvas.toDataURL()")

    def is_whole():
        return canvas.evaluate("canvas => canvas.toDataURL()") == whole

    for key, expected in [("+", False), ("ArrowLeft", False), ("0", True)]:
        canvas.press(key)
        assert is_whole() == expected
    box, screen = canvas_box(page), page.context.new_cdp_session(page)
    for kind, spread in [("touchStart", 20), ("touchMove", 50), ("touchMove", 90), ("touchEnd", 0)]:
        fingers = [
            {"x": 200 + side * spread, "y": box["y"] + 150, "id": side + 1} for side in (-1, 1)
        ]
        screen.send(
            "Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers * bool(spread)}
        )
    assert not is_whole()
    page.locator("[name=reset]").first.tap()
    page.locator("[name=reset]").first.wait_for(state="hidden", timeout=5000)
    assert is_whole()


@pytest.mark.slow
def test_new_cells_are_shown_among_the_types_of_a_model_that_holds_no_cell(visit, studies):
    path, _, predictions = studies["new"]
    page = visit(path)
    drawn = ElementTree.parse(save(page, "reference-map", "svg")).getroot()
    rings = [
        [float(e.get(k)) for k in ("cx", "cy", "rx", "ry")] for e in drawn.iterfind(".//{*}ellipse")
    ]
    assert len(rings) == 20
    cell = predictions[predictions.predicted != "unknown"].iloc[-1]
    map_ = page.locator("#figure-reference-map")
    map_.locator("[name=find]").fill(cell.cell)
    assert f"predicted (reference atlas.zip): {cell.predicted}" in tip(page)
    x, y = map_.locator(".ring").evaluate("({ style }) => [style.left, style.top].map(parseFloat)")
    nearest = np.argmin([np.hypot((x - cx) / rx, (y - cy) / ry) for cx, cy, rx, ry in rings])
    numbers = [text.text for text in drawn.iterfind(".//{*}svg/{*}text")][::2]
    assert LONG.format(numbers[nearest]) == cell.predicted
    assert "reference atlas.zip" in save(page, "predictions-decay", "svg").read_text("utf-8")
