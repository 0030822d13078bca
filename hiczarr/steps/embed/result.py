"""A stored embedding, as users and other steps read it."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from hiczarr.schema.embed import EmbedParameters, ProjectionLayout
from hiczarr.schema.store import Run
from hiczarr.steps.embed.protocol import embedder
from hiczarr.store.reader import RunData
from hiczarr.store.store import Store

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True, eq=False)
class Embedding:
    """Its rows are the cells that it was made from, in the store's order."""

    run: Run = field(repr=False)
    parameters: EmbedParameters
    _store: Store = field(repr=False)

    @classmethod
    def of(cls, store: Store, run: Run) -> Self:
        return cls(run, run.parameters(EmbedParameters), store)

    @property
    def data(self) -> RunData:
        return self._store.read(self.run)

    @cached_property
    def scores(self) -> np.ndarray:
        """Cells x components. A cell that an imported embedding lacks has NaN."""
        return self.data.load("scores")

    @cached_property
    def fitted(self) -> np.ndarray:
        """Which cells were fitted. The others were only projected."""
        if self.data.has("sample") and self.parameters.solver is None:  # The first release's too.
            return np.isin(np.arange(len(self.scores)), self.data.load("sample"))
        return self.data.load("fitted")

    @cached_property
    def names(self) -> list[str]:
        from hiczarr.dataset.cells import Cells

        return Cells.of(self._store, self.run).names

    @property
    def can_transform(self) -> bool:
        """Whether it can project the cells of another store."""
        return hasattr(embedder(self.parameters.method), "transform")

    @property
    def can_refit(self) -> bool:
        """Whether it can be fitted again without some cells, as a fold needs."""
        return hasattr(embedder(self.parameters.method), "refit")

    @property
    def holds_cells(self) -> bool:
        """Whether `transform` needs the maps of single cells, which the run then holds."""
        data = self.data
        return data.has(ProjectionLayout.key) and data.document(ProjectionLayout).form != "weights"

    def frame(self) -> DataFrame:
        """The scores, indexed by cell."""
        import pandas as pd

        headings = [f"component_{number + 1}" for number in range(self.scores.shape[1])]
        return pd.DataFrame(self.scores, pd.Index(self.names, name="cell"), headings)
