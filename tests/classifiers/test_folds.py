import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from hiczarr.classifiers.folds import inner_folds, stratified_folds

label_lists = st.lists(st.integers(0, 6), min_size=2, max_size=60).map(np.array)


@settings(derandomize=True, deadline=None)
@given(label_lists, st.integers(2, 8))
def test_folds_share_every_class_evenly_whatever_it_is_called(labels, folds):
    fold = stratified_folds(labels, folds, seed=1)
    for chosen in [labels >= 0, *(labels == label for label in set(labels))]:
        assert np.ptp(np.bincount(fold[chosen], minlength=folds)) <= 1
    assert (fold == stratified_folds(6 - labels, folds, seed=1)).all()


@settings(derandomize=True, deadline=None)
@given(label_lists, st.integers(2, 8))
def test_inner_folds_test_each_cell_once_and_train_on_every_class(labels, folds):
    splits = inner_folds(labels, folds, seed=0)
    assert sorted(np.concatenate([test for _, test in splits])) == list(range(len(labels)))
    assert all(set(labels[train]) == set(labels) for train, _ in splits)
