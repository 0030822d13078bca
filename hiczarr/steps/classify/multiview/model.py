"""A fitted multiview model, and its arrays. They hold every number that its forward pass uses."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from hiczarr.classifiers.predictions import Scores
from hiczarr.classifiers.weights import Arrays
from hiczarr.numerics.pools import Contacts
from hiczarr.schema.classify import view_scale
from hiczarr.steps.classify.multiview.coefficients import Coefficients, score_columns, view_scores
from hiczarr.steps.classify.multiview.discriminant import (
    Classifier,
    Discriminant,
    Limits,
    ViewScores,
)
from hiczarr.steps.classify.multiview.pooling import Rules
from hiczarr.steps.classify.multiview.views import Kind, View, Views, distance_strata, in_bins

_VIEW_ARRAYS = ("strata", "loadings", "steps", "decay", "decay_limits")
_CLASSIFIER_ARRAYS = ("diagonal_share", "variances", "small")
_DISCRIMINANTS = ("joint", "without_decay", "portable")


@dataclass(frozen=True)
class MultiviewModel:
    views: Views
    coefficients: Mapping[str, Coefficients]
    classifier: Classifier
    pooling: Rules | None
    """None for a model that judges each cell alone."""

    def view_scores(self, contacts: Contacts) -> ViewScores:
        return view_scores(self.views, self.coefficients, contacts)

    def scores(self, contacts: Contacts) -> Scores:
        return self.classifier.scores(self.view_scores(contacts))

    def arrays(self) -> dict[str, np.ndarray]:
        views, classifier = self.views, self.classifier
        arrays = {
            **{name: getattr(views, name) for name in _VIEW_ARRAYS},
            **_view_arrays(views.table),
            **{name: getattr(classifier, name) for name in _CLASSIFIER_ARRAYS},
            "limits": np.array(classifier.limits),
            "pooling": None if self.pooling is None else np.array(self.pooling),
        }
        for name in _DISCRIMINANTS:
            arrays |= _named(name, getattr(classifier, name))
        for name, coefficients in self.coefficients.items():
            arrays |= _named(name, coefficients)
        return {name: array for name, array in arrays.items() if array is not None}

    @classmethod
    def from_arrays(cls, arrays: Arrays, bins: np.ndarray) -> Self:
        """`bins` are those of each chromosome."""
        rows = {
            n.removesuffix("_view"): a.tolist() for n, a in arrays.items() if n.endswith("_view")
        }
        table = {name: View(*rows[name][1:]) for name in sorted(rows, key=rows.__getitem__)}
        views = Views(
            bins, table, **{name: arrays[name] for name in _VIEW_ARRAYS if name in arrays}
        )
        joint, *others = (Discriminant(**_part(arrays, n, Discriminant)) for n in _DISCRIMINANTS)
        columns, limits = score_columns(views, len(joint.means)), Limits(*arrays["limits"])
        share, variances, small = (arrays[name] for name in _CLASSIFIER_ARRAYS)
        return cls(
            views,
            {name: Coefficients(**_part(arrays, name, Coefficients)) for name in table},
            Classifier(joint, others[0], others[1], columns, share, variances, small, limits),
            Rules(*arrays["pooling"]) if "pooling" in arrays else None,
        )


def _view_arrays(table: Mapping[str, View]) -> dict[str, np.ndarray]:
    """Each view's position among the scores, then its kind and sizes."""
    return {f"{name}_view": np.array([n, *view]) for n, (name, view) in enumerate(table.items())}


def _named(prefix: str, part: Any) -> dict[str, np.ndarray]:
    return {f"{prefix}_{field.name}": getattr(part, field.name) for field in fields(part)}


def _part(arrays: Arrays, prefix: str, kind: Any) -> dict[str, np.ndarray]:
    keys = {field.name: f"{prefix}_{field.name}" for field in fields(kind)}
    return {name: arrays[key] for name, key in keys.items() if key in arrays}


def from_version_2(arrays: Arrays, bins: np.ndarray) -> dict[str, np.ndarray]:
    """Add to the arrays of a model of version 2 the constants that were then in the code."""
    views = {
        "diagonal": View(Kind.DIAGONAL, 0),
        "broad_diagonal": View(Kind.DIAGONAL, 8),
        "coverage": View(Kind.COVERAGE, 3),
        "compartments": View(Kind.COMPARTMENTS, 2, near=2),
        "fine_pixels": View(Kind.TILES, 0, far=1),
        "pixels": View(Kind.TILES, 1, near=1, far=8),
        "small_tiles": View(Kind.TILES, 2, near=4, far=32),
        "tiles": View(Kind.TILES, 4, near=2),
        "large_tiles": View(Kind.TILES, 12, near=4),
    }
    scale, edges = (
        view_scale(bins.tolist(), 2**18),
        (1, 2, 3, 4, 6, 8, 11, 16, 23, 32, 45, 64, 91, 128),
    )
    limits = Limits(4, np.inf, np.inf, strength=np.inf, weakness=0, overshoot=np.inf)
    return {
        **{
            name.replace("off_diagonal", new): array
            for new in ("without_decay", "portable")
            for name, array in arrays.items()
        },
        **_view_arrays(in_bins(views, bins, scale)),
        **dict.fromkeys((f"{name}_freedom" for name in _DISCRIMINANTS), np.array([20])),
        "strata": distance_strata(bins, scale, edges),
        "variances": np.empty((2, 0)),
        "small": np.zeros(len(arrays["joint_means"]), bool),
        "limits": np.array(limits),
    }
