"""Figures, from arrays alone."""

import re
from base64 import b64decode
from io import BytesIO
from itertools import combinations
from xml.etree import ElementTree

import matplotlib as mpl
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.colors import to_rgb
from PIL import Image

from hiczarr.reporting import figures
from hiczarr.reporting.explorer import View
from hiczarr.reporting.palette import MAX_GROUPS, Groups, Look
from hiczarr.schema.evaluation import LearningCurves, Roc
from hiczarr.steps.classify import figures as model
from hiczarr.steps.cluster.section import influences
from hiczarr.steps.markers import section as markers
from hiczarr.steps.qc import figures as quality
from hiczarr.steps.report import figures as maps
from hiczarr.text import compact, listed, percent, shorten, shortened

AWKWARD = ["$\\frac{$", "a\\$b$", "_hidden", "<b>&amp;</b>", "细胞", "bell\x07"]

# Machado, Oliveira and Fernandes (2009), at full severity, on linear RGB.
SIGHTS = {
    "normal": np.eye(3),
    "protanopia": [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    "deuteranopia": [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    "tritanopia": [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
}


def texts_of(figure):
    root = ElementTree.fromstring(figure.svg())
    return ["".join(element.itertext()) for element in root.iterfind(".//{*}text")]


def groups_of(names, cells=120):
    return Groups("label", tuple(names), np.arange(cells) % len(names))


def seen_as(colour, sight):
    """CIELAB."""
    rgb = np.array(to_rgb(colour))
    linear = np.where(rgb < 0.04045, rgb / 12.92, ((rgb + 0.055) / 1.055) ** 2.4)
    to_xyz = np.array(
        [[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]]
    )
    x, y, z = np.cbrt(to_xyz @ np.clip(sight @ linear, 0, 1) / to_xyz.sum(axis=1))
    return np.array([116 * y - 16, 500 * (x - y), 200 * (y - z)])


@pytest.mark.parametrize("sight", SIGHTS)
def test_any_two_of_fifty_types_differ_in_shape_or_plainly_in_colour(sight):
    looks = [Look.of(code) for code in range(-1, 50)]
    for one, other in combinations(looks, 2):
        if one.shape == other.shape:
            first, second = (seen_as(x.colour, np.array(SIGHTS[sight])) for x in (one, other))
            assert np.linalg.norm(first - second) > 15, (one.colour, other.colour)


def test_groups_keep_their_looks_and_fold_the_smallest_into_others():
    rows = {"b": np.array([0]), None: np.array([1]), "c": np.array([2])}
    assert Groups.of("x", rows, 4, like=("a", "b", "c")).codes.tolist() == [1, -1, 2, -1]
    assert Groups.of("x", rows, 4, like=("b",)).names == ("b", "c")
    many = {str(n): np.array([n]) for n in range(99)} | {"big": np.array([99, 100])}
    folded = Groups.of("x", many, 101)
    assert folded.name(folded.codes[98]) == "98"
    folded = folded.folded()
    assert len(folded.names) == MAX_GROUPS
    assert (folded.name(folded.codes[100]), folded.name(folded.codes[98])) == ("big", "others")


@pytest.mark.parametrize(
    "draw",
    [
        lambda names: figures.composition(groups_of(names)),
        lambda names: quality.depth_by_group(np.arange(120) + 50, groups_of(names)),
        lambda names: figures.confusion(np.eye(len(names), dtype=int), names, names),
        lambda names: influences(dict.fromkeys(names, (0.1, 0.2))),
        lambda names: maps.mean_maps(dict.fromkeys(names, np.ones((4, 4))), "chr1", 4),
        lambda names: markers.marker_track(np.ones((6, 4)), "", names, ["1"], np.array([0, 4])),
    ],
)
def test_names_are_drawn_as_they_are_spelled_and_long_ones_whole(draw):
    assert set(texts_of(draw(AWKWARD))) >= {*AWKWARD[:-1], "bell\\x07"}
    long = [f"Excitatory neuron of layer {n} projecting within the cortex" for n in range(6)]
    drawn = " ".join(texts_of(draw(long)))
    assert all(name in drawn for name in long)


@given(st.lists(st.text("ab ", max_size=6), unique=True), st.integers(0, 40), st.integers(9, 60))
def test_shortened_names_stay_distinct(middles, padding, most):
    names = [f"{'x' * padding}{middle}{'y' * 40}" for middle in middles]
    assert len(set(shortened(names, most))) == len(names)


def test_shortened_names_keep_the_word_in_which_they_differ():
    names = [
        f"Inhibitory neuron of the cortex {kind} of the medial eminence" for kind in ("Sst", "Vip")
    ]
    first, second = shortened(names, 30)
    assert "Sst" in first
    assert "Vip" in second
    assert len(first) <= 30


def test_every_map_has_positions_along_the_bottom_and_the_left():
    figure = maps.mean_maps(dict.fromkeys("abcdefg", np.eye(4) + 1), "chr3", 198)
    texts = texts_of(figure)
    assert texts.count("chr3 (Mb)") == texts.count("100") == 4 + 2
    assert any("log scale" in text for text in texts)


def test_a_decay_curve_is_the_same_at_any_resolution():
    fine = np.append(1e6, 1 / np.arange(1, 2000))
    coarse = np.append(1e6, fine[5:1995].reshape(-1, 10).sum(axis=1))
    (x, y), (u, v) = figures.decay_curve(fine, 100_000), figures.decay_curve(coarse, 1_000_000)
    ratios = np.exp(np.interp(np.log(u), np.log(x), np.log(y)))[2:-1] / v[2:-1]
    assert ratios == pytest.approx(coarse[1:].sum() / fine[1:].sum(), rel=0.05)


def test_a_users_matplotlib_settings_neither_matter_nor_change():
    with mpl.rc_context({"text.usetex": True, "svg.fonttype": "path"}):
        before = dict(mpl.rcParams)
        assert "under_score" in texts_of(figures.composition(groups_of(["under_score", "b"])))
        assert dict(mpl.rcParams) == before


def test_the_histogram_holds_every_cell_even_an_empty_one():
    contacts = np.array([0, 1, 900, 1000, 5000, 5000, 10**7])
    every, passed = quality.depth(contacts, contacts >= 1000, 1000).axes[0].patches
    assert (every.get_data().values.sum(), passed.get_data().values.sum()) == (7, 4)


def test_barcode_ranks_follow_the_sorted_totals():
    rest, cells = quality.barcode_ranks([([900, 800, 5, 1], [1, 2, 3, 4], 3)]).axes[0].lines
    assert cells.get_xydata().tolist() == [[1, 900], [2, 800], [3, 800]]
    assert rest.get_ydata().tolist() == [800, 5, 5, 5, 1, 1, 1, 1]


def test_confusion_is_shaded_by_row_and_shows_counts():
    figure = figures.confusion(np.array([[1500, 500], [0, 3]]), ["a", "b"], ["a", "b"])
    assert figure.axes[0].collections[0].get_array().tolist() == [0.75, 0.25, 1]
    assert b"<image" not in figure.svg()
    cells = {text.get_position(): text.get_text() for text in figure.axes[0].texts}
    assert cells == {(0, 0): "1,500", (1, 0): "500", (1, 1): "3"}


def test_of_fifty_curves_the_hardest_are_named():
    rates = {"false_positive_rate": [0, 0.2, 1], "true_positive_rate": [0, 0.9, 1]}
    curves = [Roc(auc=1 - n / 100, **rates) for n in range(50)]
    figure = model.roc([f"t{n}" for n in range(50)], curves, range(50))
    named = [text.get_text() for text in figure.legends[0].get_texts()]
    assert named == [f"t{n} ({1 - n / 100:.3f})" for n in range(44, 50)]


def test_learning_curves_show_both_sets_and_the_chosen_epoch():
    curves = LearningCurves(
        loss=[3, 2],
        accuracy=[0.5, 0.9],
        validation_loss=[4, 3],
        validation_accuracy=[0.4, 0.8],
        epochs=2,
    )
    loss, accuracy = model.learning(curves).axes
    assert [list(line.get_ydata()) for line in loss.lines[:2]] == [[3, 2], [4, 3]]
    assert [list(line.get_ydata()) for line in accuracy.lines[:2]] == [[0.5, 0.9], [0.4, 0.8]]
    assert loss.lines[2].get_xdata()[0] == 2


@pytest.mark.filterwarnings("error")
def test_a_cell_without_contacts_and_an_embedding_of_one_component_can_be_drawn():
    nothing = np.zeros((5, 5))
    assert "raw" in texts_of(maps.cell_maps(nothing, nothing, nothing, "chr1", (0, 5)))
    assert "a (2)" in texts_of(
        figures.scatter(View("component", np.ones((2, 1))), groups_of(["a"], 2))
    )


def test_numbers_and_lists_in_words():
    shares = [0, 0.0001, 0.25, 0.9876, 0.99999, 1]
    assert [*map(percent, shares)] == ["0%", "<0.1%", "25%", "98.8%", "99.9%", "100%"]
    assert [*map(compact, [12, 2500, 999_999, 1_172_014])] == ["12", "2.5k", "1M", "1.17M"]
    assert [listed("a"), listed("abc"), listed("abcde", 2)] == [
        "a",
        "a, b and c",
        "a, b and 3 more",
    ]
    assert shorten("library_one_AAGCGACC", 12) == "library…GACC"


def test_a_map_in_the_page_has_the_pixels_that_matplotlib_drew():
    figure = maps.differences({"a": np.random.default_rng(0).normal(size=(30, 30))}, "chr1", 30)
    figure.savefig(plain := BytesIO(), format="svg")
    found = (re.search(rb'base64,([^"]+)', svg)[1] for svg in (plain.getvalue(), figure.svg()))
    drawn, packed = (Image.open(BytesIO(b64decode(png))) for png in found)
    assert packed.mode == "P"
    assert np.array_equal(packed.convert("RGBA"), drawn.convert("RGBA"))
