"""What `predict` returns: its run, read on demand."""

from __future__ import annotations

from functools import cached_property

from hiczarr.dataset.labelling import Labelling
from hiczarr.schema.evaluation import Tally
from hiczarr.schema.predict import Reference


class Prediction(Labelling):
    """Types given to a store's cells by another store's model."""

    @cached_property
    def reference(self) -> Reference:
        return self.store.read(self.run).document(Reference)

    @cached_property
    def tally(self) -> Tally:
        return self.store.read(self.run).document(Tally)
