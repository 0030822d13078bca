"""A fitted multiview model: its forward pass, and its weights to and from arrays."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from hiczarr.classifiers.multiview.discriminant import Discriminant, Evidence
from hiczarr.classifiers.multiview.views import Views, decay, depth, divisor
from hiczarr.classifiers.scores import Scores
from hiczarr.classifiers.weights import Arrays
from hiczarr.numerics.pools import Contacts


@dataclass(frozen=True)
class Template:
    """One view's weights."""

    pools: np.ndarray
    """Classes by pools."""
    strata: np.ndarray
    """Classes by strata: what the average contact at that distance scores."""


@dataclass(frozen=True)
class MultiviewModel:
    bins: np.ndarray
    """Of each chromosome."""
    loadings: np.ndarray
    templates: Mapping[str, Template]
    discriminant: Discriminant

    def scores(self, contacts: Contacts) -> Scores:
        evidence = weigh(Views(self.bins, self.loadings), self.templates, contacts)
        return Scores(*(part.astype(np.float32) for part in self.discriminant.judge(evidence)))

    def arrays(self) -> dict[str, np.ndarray]:
        parts = {**self.templates, "discriminant": self.discriminant}
        named = {
            f"{n}_{key}": array for n, part in parts.items() for key, array in vars(part).items()
        }
        return {"loadings": self.loadings, **named}

    @classmethod
    def from_arrays(cls, arrays: Arrays, bins: np.ndarray) -> Self:
        templates = {
            name: Template(arrays[f"{name}_pools"], arrays[f"{name}_strata"])
            for name in Views(bins, arrays["loadings"]).pools
        }
        joint = Discriminant(*(arrays[f"discriminant_{f.name}"] for f in fields(Discriminant)))
        return cls(bins, arrays["loadings"], templates, joint)


def weigh(views: Views, templates: Mapping[str, Template], contacts: Contacts) -> Evidence:
    """The decay curve, then each view's score for each class."""
    totals = contacts.by_distance(views.strata)
    columns = [decay(totals)]
    for name, template in templates.items():
        # One product a cell, so that its rounding cannot depend on the cells beside it.
        observed = (views.pooled(name, contacts)[:, None] @ template.pools.T)[:, 0]
        columns.append((observed - totals @ template.strata.T) / divisor(name, totals)[:, None])
    return Evidence(np.hstack(columns), depth(totals))
