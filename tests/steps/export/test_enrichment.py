import numpy as np
import pytest
from scipy import stats

from hiczarr.genome import Chromosome, Genome
from hiczarr.steps.markers.enrichment import Features, Tally, enrichment, false_discovery_rates

STRATUM = np.arange(2000) // 100


def tally(counts):
    return Tally.of(((np.flatnonzero(row), row[row > 0] * 1.0) for row in counts), STRATUM)


def test_false_discovery_rates_equal_scipys():
    p = np.random.default_rng(0).uniform(size=500) ** 3
    np.testing.assert_allclose(false_discovery_rates(p), stats.false_discovery_control(p))


@pytest.mark.parametrize("noise", [0.01, 1.0])
@pytest.mark.parametrize("cells", [(5, 100), (100, 5), (50, 50)])
@pytest.mark.parametrize("depths", [(0.05, 0.05), (0.1, 20), (20, 0.1), (20, 20)])
def test_like_groups_differ_only_by_chance_at_any_depths(cells, depths, noise):
    rng = np.random.default_rng(1)
    profile = rng.lognormal(0, 1, len(STRATUM))
    group, rest = (
        tally(rng.poisson(depth * profile * rng.gamma(1 / noise, noise, (n, len(STRATUM)))))
        for n, depth in zip(cells, depths, strict=True)
    )
    p = enrichment(group, rest, STRATUM).p
    assert (p < 0.01).mean() < 0.025
    assert (false_discovery_rates(p) < 0.05).sum() <= 2


def test_a_shared_excess_is_found_and_one_odd_cell_is_not():
    rng = np.random.default_rng(2)
    group, rest = rng.poisson(5, (2, 40, len(STRATUM)))
    group[:, 7] = rng.poisson(20, 40)
    group[0, 900] = 600
    result = enrichment(tally(group), tally(rest), STRATUM)
    assert np.flatnonzero(false_discovery_rates(result.p) < 0.05).tolist() == [7]
    assert result.log2_fold[7] == pytest.approx(2, abs=0.25)


def test_features_are_near_cis_pixels_and_bins_without_y():
    genome = Genome("g", (Chromosome("1", 40), Chromosome("Y", 20), Chromosome("2", 20)))
    features = Features(genome, 10, reach=2)
    pixels = list(zip(*features.bins_of(np.arange(features.pixels)), strict=True))
    assert pixels == [(0, 1), (0, 2), (1, 2), (1, 3), (2, 3), (6, 7)]
    contacts = [(0, 0, 5), (0, 2, 1), (0, 3, 2), (3, 6, 9), (4, 5, 9), (6, 7, 4)]
    found = dict(zip(*features.of_cell(*np.array(contacts).T), strict=True))
    coverage = {0: 13, 2: 1, 3: 2, 6: 4, 7: 4}
    assert found == {1: 1, 5: 4} | {features.pixels + b: n for b, n in coverage.items()}
