"""Stratified folds that take classes of any size."""

import numpy as np


def stratified_folds(labels: np.ndarray, folds: int, seed: int) -> np.ndarray:
    """Each cell's fold. Classes are shuffled and dealt like cards, one after another.

    Folds differ in size by at most one cell, as do their shares of any class. The deal follows the
    order of the cells, not of the class numbers, so renaming a class changes nothing.
    """
    _, first, codes = np.unique(labels, return_index=True, return_inverse=True)
    order = np.lexsort((np.random.default_rng(seed).random(len(labels)), first[codes]))
    fold = np.empty(len(labels), dtype=np.intp)
    fold[order] = np.arange(len(labels)) % folds
    return fold


def inner_folds(labels: np.ndarray, folds: int, seed: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """Training and test rows for tuning. A class of one cell stays in every training set."""
    fold = stratified_folds(labels, folds, seed)
    alone = np.bincount(labels)[labels] == 1
    return [
        (np.flatnonzero((fold != k) | alone), np.flatnonzero(fold == k)) for k in np.unique(fold)
    ]
