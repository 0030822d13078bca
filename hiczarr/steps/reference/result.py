"""What `reference` returns: its run, read on demand."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Self

from hiczarr.errors import NewerError
from hiczarr.schema.classify import ModelCard
from hiczarr.schema.reference import ReferenceParameters, Sources
from hiczarr.schema.store import Run
from hiczarr.store.store import Store

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True)
class BulkReference:
    """A stored model that was made from bulk maps and tracks."""

    store: Store = field(repr=False)
    run: Run

    @classmethod
    def open(cls, store: Store, run: Run) -> Self:
        """Refuse a reference whose method this hiczarr does not know."""
        if run.recipe.is_newer:
            raise NewerError(
                f"Reference {run.id} was made by a newer hiczarr. Upgrade hiczarr to use it."
            )
        return cls(store, run)

    @cached_property
    def parameters(self) -> ReferenceParameters:
        return self.run.parameters(ReferenceParameters)

    @cached_property
    def card(self) -> ModelCard:
        """The model's types, genome and resolution."""
        return self.store.read(self.run).document(ModelCard)

    @cached_property
    def sources(self) -> Sources:
        return self.store.read(self.run).document(Sources)

    @property
    def similarity(self) -> DataFrame:
        """Types by types: the correlation of the contacts that they predict."""
        import pandas as pd

        return pd.DataFrame(self.sources.similarity, self.card.classes, self.card.classes)

    @property
    def warnings(self) -> list[str]:
        """Types that are too alike, and files that were of less use than they might be."""
        return self.sources.notes

    def __repr__(self) -> str:
        return f"BulkReference(run={self.run.id!r}, types={self.card.classes!r})"
