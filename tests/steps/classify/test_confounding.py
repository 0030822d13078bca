import numpy as np
import pytest

from hiczarr.steps.classify.result import confounded_classes

LABELS = np.repeat([0, 1, 2], [300, 200, 12])


@pytest.mark.parametrize("batches", [1, 2, 10, 100, 512])
def test_batches_drawn_at_random_give_no_type_away(batches):
    drawn = np.random.default_rng(0).integers(batches, size=len(LABELS))
    assert confounded_classes(LABELS, drawn) == []


def test_a_rare_type_with_a_library_of_its_own_is_found():
    assert confounded_classes(LABELS, np.where(LABELS == 2, 3, np.arange(512) % 3)) == [2]


def test_several_batches_for_each_type_are_found():
    assert confounded_classes(LABELS, LABELS * 4 + np.arange(512) % 4) == [0, 1, 2]
