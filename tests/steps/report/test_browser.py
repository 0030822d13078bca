"""The page as a reader meets it, in headless Chromium."""

import shutil
from functools import partial
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.image import imread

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
    context = browser.new_context(viewport={"width": 1200, "height": 1400}, offline=True)

    def opened(path):
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda message: faults.append(message.text))
        allowed = (path.as_uri(), "data:", "blob:")
        page.on("request", lambda asked: asked.url.startswith(allowed) or faults.append(asked.url))
        page.goto(path.as_uri())
        page.locator(".key button").first.wait_for()
        return page

    yield opened
    context.close()
    assert not faults


def point(page, across, up):
    """Move to a share of the plotting area, which leaves 26 pixels for the axes."""
    page.locator("canvas").scroll_into_view_if_needed()
    box = page.locator("canvas").bounding_box()
    x, y = 26 + across * (box["width"] - 26), (1 - up) * (box["height"] - 26)
    page.mouse.move(box["x"] + x, box["y"] + y)


def tip(page):
    return page.locator(".tip:visible div").all_text_contents()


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
