import numpy as np
import pytest

from hiczarr.steps.impute.band import Band
from hiczarr.steps.impute.packing import narrow, unfold, widen


def test_sixteen_bits_hold_large_and_small_values():
    drawn = 10 ** np.random.default_rng(0).uniform(-30, 0, 10**5)
    values = np.append(drawn, [0, 1, 1.00001]).astype("f4")[None]
    levels = np.empty(values.shape, np.uint16)
    narrow(values, levels)
    errors = np.abs(widen(levels) - values)
    assert (errors <= np.maximum(1e-3 * values, 1e-9)).all()
    assert (errors / values.clip(0.01)).max() < 1e-4
    assert widen(levels)[0, -3:].tolist() == [0, 1, 1]


@pytest.mark.parametrize(("bins", "reach"), [(1, None), (9, None), (9, 1), (40, 17), (5, 99)])
def test_a_band_unfolds_into_both_triangles(bins, reach):
    rng, band = np.random.default_rng(0), Band.of(bins, reach, symmetric=False)
    upper, scale = np.triu(rng.random((bins, bins), "f4")), 1 + rng.random((1, bins), "f4")
    inside = np.abs(np.subtract.outer(range(bins), range(bins))) <= (reach or bins)
    whole = (upper + np.triu(upper, 1).T) * scale.T / scale

    features = unfold(upper[np.triu(inside)][None], scale, band)
    np.testing.assert_allclose(features[0], whole[inside], rtol=1e-6)
    np.testing.assert_allclose(band.matrix(features[0]), whole * inside, rtol=1e-6)
    packed = band.pack(features > 0.5)
    assert packed.shape[1] % 8 == 0 and np.unpackbits(packed).sum() == (features > 0.5).sum()
    assert np.array_equal(band.unpack(packed), features > 0.5)
