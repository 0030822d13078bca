"""What `predict` returns: its run, read on demand."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from hiczarr.dataset.labelling import Labelling
from hiczarr.schema.evaluation import Tally
from hiczarr.schema.predict import QuerySummary, Reference


class Prediction(Labelling):
    """Types given to a store's cells by another store's model."""

    @cached_property
    def reference(self) -> Reference:
        return self.store.read(self.run).document(Reference)

    @cached_property
    def tally(self) -> Tally:
        return self.store.read(self.run).document(Tally)

    @property
    def difference(self) -> str | None:
        """How the cells differ from the reference, in a sentence."""
        return self._query.difference if self._query else None

    @property
    def notes(self) -> list[str]:
        """What the model concluded from the cells taken together."""
        return self._query.notes if self._query else []

    @property
    def decay(self) -> tuple[int, list[float], list[float] | None] | None:
        """A bin size, and the query's and the reference's share of contacts at each distance."""
        if self._query is None:
            return None
        comparable = self._query.resolution == self.card.resolution
        return self._query.resolution, self._query.decay, self.card.decay if comparable else None

    @cached_property
    def centres(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Where the reference's types lie among `arrays.coordinates`, and their spread."""
        data = self.store.read(self.run)
        found = data.has("type_centres")
        return (data.load("type_centres"), data.load("type_spread")) if found else None

    @cached_property
    def _query(self) -> QuerySummary | None:
        """None in a run of hiczarr 0.1."""
        data = self.store.read(self.run)
        return data.document(QuerySummary) if data.has(QuerySummary.key) else None
