"""A fitted multiview model: its forward pass, and its weights to and from arrays."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hiczarr.classifiers.predictions import Scores
from hiczarr.classifiers.weights import Arrays
from hiczarr.numerics.pools import Contacts
from hiczarr.steps.classify.multiview.coefficients import Template, Templates, weigh
from hiczarr.steps.classify.multiview.discriminant import Verdict
from hiczarr.steps.classify.multiview.views import Views


@dataclass(frozen=True)
class MultiviewModel:
    views: Views
    templates: Templates
    verdict: Verdict

    def scores(self, contacts: Contacts) -> Scores:
        scores = self.verdict.scores(weigh(self.views, self.templates, contacts))
        return Scores(scores.logits.astype(np.float32), scores.novelty.astype(np.float32))

    def arrays(self) -> dict[str, np.ndarray]:
        templates = self.templates.items()
        named = {f"{n}_{key}": array for n, own in templates for key, array in vars(own).items()}
        return {"loadings": self.views.loadings, **named, **self.verdict.arrays()}

    @classmethod
    def from_arrays(cls, arrays: Arrays, bins: np.ndarray) -> Self:
        """`bins` are those of each chromosome."""
        views = Views(bins, arrays["loadings"])
        templates = {n: Template(arrays[f"{n}_pools"], arrays[f"{n}_strata"]) for n in views.pools}
        return cls(views, templates, Verdict.from_arrays(arrays))
