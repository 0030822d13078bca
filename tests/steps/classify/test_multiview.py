"""The model on cells drawn from known contact rates. Nothing here measures real accuracy."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import block_diag
from scipy.stats import multivariate_t
from sklearn.linear_model import Ridge

from hiczarr.formats.assemblies import assembly
from hiczarr.numerics.pools import Contacts
from hiczarr.schema.classify import MultiviewSettings, view_scale, working_resolution
from hiczarr.steps.classify.multiview.coefficients import (
    MAX_ROWS,
    Design,
    FoldedRidge,
    Groups,
)
from hiczarr.steps.classify.multiview.discriminant import Discriminant, ViewScores, sampling_noise
from hiczarr.steps.classify.multiview.model import MultiviewModel
from hiczarr.steps.classify.multiview.pooling import Pooled
from hiczarr.steps.classify.multiview.training import TrainingCells, fit_multiview
from hiczarr.steps.classify.multiview.views import VIEWS, Views, in_bins

BINS = np.array([40, 24, 1])


def rates(kind, contrast):
    sign = np.random.default_rng(kind).choice([-1, 1], BINS.sum())
    decay = block_diag(*(1 / (1 + abs(np.subtract.outer(range(n), range(n)))) for n in BINS))
    matrix = np.triu(decay * (1 + contrast * np.outer(sign, sign)))
    return matrix / matrix.sum()


def draw(labels, depth, seed=0, contrast=0.5, protocol=1):
    """Cells by bins by bins."""
    means = np.array([rates(kind, contrast) for kind in range(max(labels) + 1)])
    means *= protocol
    means /= means.sum(axis=(1, 2), keepdims=True)
    return np.random.default_rng(seed).poisson(depth * means[labels])


def contacts(cells):
    where = np.nonzero(cells)
    return Contacts(len(cells), *np.array(where, np.int32), cells[where].astype(np.float32))


def fit(cells, labels, classes=None, **settings):
    labels = np.array(labels)
    classes, totals = classes or max(labels) + 1, cells.sum(axis=(1, 2))
    given = TrainingCells(lambda at: contacts(cells[at]), labels, classes, BINS, totals)
    return fit_multiview(given, MultiviewSettings(**settings), seed=0)


def accuracy(model, cells, labels):
    return np.mean(model.scores(contacts(cells)).logits.argmax(axis=1) == labels)


LABELS = np.arange(90) % 3


@pytest.fixture(scope="module")
def deep():
    return fit(draw(LABELS, 20_000), LABELS)


@pytest.mark.slow
def test_deep_cells_teach_about_shallow_ones(deep):
    labels = np.tile(LABELS, 10)
    assert accuracy(deep[0], draw(labels, 100, seed=1), labels) > 0.95


def test_shallow_cells_teach_about_deep_ones():
    model, validation = fit(draw(LABELS, 200), LABELS)
    cells = draw(LABELS, 50_000, seed=1)
    assert accuracy(model, cells, LABELS) == 1
    limit = np.quantile(validation.scores.novelty, 0.965)
    assert np.mean(model.scores(contacts(cells)).novelty > limit) < 0.1


def test_validation_reaches_down_to_a_few_contacts(deep):
    assert deep[1].depths.max() > 19_000
    assert np.sum(deep[1].depths <= 100) == len(LABELS)


def test_validation_finds_nothing_where_there_is_nothing():
    labels = np.arange(200) % 2
    _, validation = fit(draw(labels, 3000, contrast=0), labels)
    whole = validation.depths > 2000
    hits = validation.scores.logits[whole].argmax(axis=1) == validation.labels[whole]
    assert hits.mean() == pytest.approx(0.5, abs=0.14)


def test_a_new_type_is_novel_and_new_cells_of_old_types_are_not(deep):
    model, validation = deep
    limit = np.quantile(validation.scores.novelty[validation.depths > 10_000], 0.965)
    assert np.mean(model.scores(contacts(draw(LABELS, 20_000, seed=1))).novelty > limit) < 0.12
    assert (model.scores(contacts(draw([3] * 20, 20_000))).novelty > limit).all()


def test_a_few_sparse_training_cells_do_not_make_every_new_cell_novel():
    """Types that differ in decay, on so many pixels that a cell's own stand out in their sum."""
    bins, rng = np.array([240, 200]), np.random.default_rng(0)
    bin1, bin2 = np.nonzero(np.triu(block_diag(*(np.ones((n, n)) for n in bins))))
    labels = np.arange(75) % 3
    means = (1.0 + bin2 - bin1) ** -(1 + labels[:, None] / 8)
    counts = rng.poisson(1500 * means / means.sum(axis=1, keepdims=True))

    def read(rows):
        cell, pixel = np.nonzero(counts[rows])
        where = np.array([cell, bin1[pixel], bin2[pixel]], np.int32)
        return Contacts(len(rows), *where, counts[rows][cell, pixel].astype(np.float32))

    model, validation = fit_multiview(
        TrainingCells(read, labels[:15], 3, bins, counts[:15].sum(axis=1)),
        MultiviewSettings(),
        seed=0,
    )
    novelty = model.scores(read(np.arange(15, 75))).novelty
    assert np.mean(novelty > validation.scores.novelty.max()) < 0.1


def test_cells_without_their_diagonal_keep_their_type_and_novelty(deep):
    cells = draw(LABELS, 2000, seed=1)
    without = np.triu(cells, 1)
    assert accuracy(deep[0], without, LABELS) == 1
    whole, cut = (deep[0].scores(contacts(x)).novelty for x in (cells, without))
    np.testing.assert_allclose(cut, whole, rtol=1e-5)


def test_a_cell_scores_the_same_alone_and_from_arrays(deep):
    cells = draw(LABELS, 500, seed=1)
    again = MultiviewModel.from_arrays(deep[0].arrays(), BINS)
    together, alone = deep[0].scores(contacts(cells)), again.scores(contacts(cells[7:8]))
    np.testing.assert_allclose(together.logits[7:8], alone.logits, rtol=1e-4)
    np.testing.assert_allclose(together.novelty[7:8], alone.novelty, rtol=1e-4)


def test_renumbering_the_classes_only_moves_the_columns(deep):
    model, _ = fit(draw(LABELS, 20_000), 2 - LABELS)
    cells = contacts(draw(LABELS, 100, seed=1))
    expected = deep[0].scores(cells).logits[:, ::-1]
    np.testing.assert_allclose(model.scores(cells).logits, expected, rtol=1e-3)


def test_fifty_classes():
    labels = np.arange(300) % 50
    model, _ = fit(draw(labels, 5000), labels, inner_folds=3)
    assert accuracy(model, draw(labels[:100], 2000, seed=1), labels[:100]) > 0.95


def test_more_cells_than_rows_and_a_rare_class():
    labels = np.array([0, 1] * 700 + [2] * 4)
    model, _ = fit(draw(labels, 300), labels)
    assert accuracy(model, draw(LABELS, 1000, seed=1), LABELS) > 0.95


@pytest.mark.parametrize("labels", [[0, 0, 2, 2], [0, 0, 0, 2], [1, 1, 1, 1], [0, 1, 2, 2]])
@pytest.mark.parametrize("depth", [2, 2000])
def test_the_smallest_training_sets_give_finite_scores(labels, depth):
    model, validation = fit(draw(labels, depth), labels, classes=3)
    query = draw([0, 1, 2], 500)
    query[0] = 0
    scores = model.scores(contacts(query))
    assert (np.isfinite(scores.logits) == np.isin([0, 1, 2], labels)).all()
    assert np.isfinite(scores.novelty).all()
    assert np.isfinite(validation.scores.novelty).all()
    assert np.isfinite(validation.scores.logits.max(axis=1)).all()


@pytest.mark.parametrize("kept", [lambda m: np.triu(m, 1), lambda m: np.tril(m, 2), np.tril])
def test_training_cells_may_lack_whole_distances(kept):
    model, _ = fit(kept(draw(LABELS, 2000)), LABELS)
    assert np.isfinite(model.scores(contacts(draw(LABELS, 2000))).logits).all()


def test_each_fold_equals_a_ridge_regression_without_it():
    rng = np.random.default_rng(0)
    rows, weight = rng.normal(size=(30, 50)).astype(np.float32), rng.uniform(0.2, 3, 30)
    groups = Groups(np.arange(30) % 3, np.arange(30) % 4, weight)
    unit, kept = np.median((rows**2).sum(axis=1)), groups.fold != 1
    cells, targets = rows / np.sqrt(weight)[:, None], np.eye(3)[groups.label]
    solved = Ridge(0.7 * unit).fit(cells[kept], targets[kept], weight[kept]).coef_
    sizes = np.bincount(groups.label[kept], weight[kept])
    expected = solved * (sizes.mean() / sizes)[:, None]
    found = FoldedRidge(rows, groups, 3, 0.7).without(1) @ rows
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_the_discriminant_separates_biology_from_sampling():
    rng, labels = np.random.default_rng(0), np.arange(20_000) % 2
    biology, sampling = np.array([1.0, 0.5]), np.array([100.0, 400.0])
    noise = rng.normal(size=(3, len(labels), 2))
    values = labels[:, None] + noise[0] * biology**0.5 + noise[1] * (sampling / 200) ** 0.5
    whole = ViewScores(values, np.full(len(labels), 200))
    thin = replace(
        whole, values=values + noise[2] * (sampling / 200) ** 0.5, depths=whole.depths / 2
    )
    fitted = Discriminant.fit(whole, labels, sampling_noise(whole, thin), np.zeros(2))
    for depth in (20, 1e6):
        cells = replace(whole[:50], depths=np.full(50, depth))
        shape = np.diag(biology + sampling / depth)
        logs = [multivariate_t([k, k], shape, df=20).logpdf(cells.values) for k in (0, 1)]
        found = np.diff(fitted.logits(fitted.distances(cells)))[:, 0]
        np.testing.assert_allclose(found, logs[1] - logs[0], rtol=0.15, atol=0.1)


@given(st.lists(st.integers(1, 900), min_size=1, max_size=6), st.integers(2, 12))
def test_a_design_never_mixes_classes_or_folds_and_bounds_its_blocks(sizes, folds):
    labels = np.random.default_rng(0).permutation(np.repeat(range(len(sizes)), sizes))
    design = Design.of(labels, folds, np.full(len(labels), 300_000))
    for block in design.blocks:
        assert (design.group_label[design.group[block.cells]] == labels[block.cells]).all()
        assert (design.group_fold[design.group[block.cells]] == block.fold).all()
        assert len(block.cells) <= 3
    assert sorted(np.concatenate([b.cells for b in design.blocks])) == list(range(len(labels)))
    assert len(design.group_label) <= MAX_ROWS + len(sizes) * folds


@pytest.mark.parametrize("name", ["hg19", "hg38", "mm10"])
@pytest.mark.parametrize("finest", [1000, 25_000, 100_000, 500_000, 1_000_000])
def test_the_views_are_bounded_at_any_resolution(name, finest):
    chromosomes = assembly(name).featured
    resolution = working_resolution([c.length for c in chromosomes], finest)
    bins = np.array([c.bins(resolution) for c in chromosomes])
    assert resolution % finest == 0
    assert 750_000 < resolution * view_scale(bins.tolist()) < 1_300_000
    table = in_bins(VIEWS, bins, view_scale(bins.tolist()))
    views = Views(bins, table, np.arange(bins.max()), np.zeros((bins.sum(), 4)))
    assert sum(pools.size for pools in views.pools.values()) < 200_000


def test_validation_counts_the_contacts_that_a_band_leaves_out():
    cells = draw(LABELS, 2000)
    band, whole = np.tril(cells, 1), cells.sum(axis=(1, 2))
    given = TrainingCells(lambda at: contacts(band[at]), LABELS, 3, BINS, whole)
    _, validation = fit_multiview(given, MultiviewSettings(), seed=0)
    np.testing.assert_allclose(np.sort(validation.depths)[-len(whole) :], np.sort(whole))


DISTANCES = abs(np.subtract.outer(range(BINS.sum()), range(BINS.sum())))
WAVE = np.exp(0.25 * np.sin(np.arange(BINS.sum()) / 3))
PROTOCOLS = {
    "steeper": (1.0 + DISTANCES) ** -0.4,
    "flatter": (1.0 + DISTANCES) ** 0.4,
    "little diagonal": np.where(DISTANCES, 1, 0.2),
    "biased": np.outer(WAVE, WAVE),
}


def novelty_limit(validation, depth):
    return np.quantile(validation.scores.novelty[validation.depths > depth / 2], 0.965)


def pooled(model, cells):
    found = model.view_scores(contacts(cells))
    fitted = Pooled.fit(model.classifier, model.pooling, found)
    return fitted, fitted.scores(model.classifier, found)


@pytest.mark.parametrize("name", PROTOCOLS)
def test_another_protocol_changes_no_type_and_makes_no_cell_novel(deep, name):
    model, validation = deep
    cells = draw(LABELS, 4000, seed=1, protocol=PROTOCOLS[name])
    fitted, together = pooled(model, cells)
    assert fitted.shift is not None
    for scores in (model.scores(contacts(cells)), together):
        assert (scores.logits.argmax(axis=1) == LABELS).all()
        assert np.mean(scores.novelty > novelty_limit(validation, 4000)) < 0.12
    unseen = model.scores(contacts(draw([3] * 20, 4000, protocol=PROTOCOLS[name])))
    assert (unseen.novelty > novelty_limit(validation, 4000)).all()


@pytest.mark.parametrize("labels", [LABELS, LABELS * 0 + 2], ids=["all types", "one type"])
def test_pooling_leaves_cells_of_the_same_protocol_alone(deep, labels):
    assert pooled(deep[0], draw(labels, 300, seed=1))[0] == Pooled()


def test_shallow_cells_of_a_new_type_are_found_together_and_not_alone():
    model, validation = fit(draw(LABELS, 20_000, contrast=0.15), LABELS)
    labels = np.repeat([0, 3], [60, 240])
    cells = draw(labels, 1500, seed=1, contrast=0.15)
    alone = model.scores(contacts(cells)).novelty > novelty_limit(validation, 1500)
    together = np.isinf(pooled(model, cells)[1].novelty)
    assert alone[labels == 3].mean() < 0.3
    assert together[labels == 3].mean() > 0.75
    assert together[labels == 0].mean() < 0.1
