"""Cells and their embeddings as AnnData, for scanpy."""

import re
from collections.abc import Mapping
from pathlib import Path

import anndata
import numpy as np
import pandas as pd

_MOST_CLASSES = 100


def write_h5ad(
    path: Path,
    cells: pd.DataFrame,
    embeddings: Mapping[str, np.ndarray],
    provenance: Mapping[str, object],
) -> None:
    """`cells` has a `cell` column. The first embedding is also X, where scanpy looks unasked."""
    obs = cells.set_index(pd.Index(cells["cell"], dtype=object)).drop(columns="cell")
    obs = pd.DataFrame(
        dict(zip(_keys(list(obs)), (_typed(obs[name]) for name in obs), strict=True)), obs.index
    )
    scores = next(iter(embeddings.values()), np.empty((len(obs), 0), np.float32))
    components = [f"component_{number + 1}" for number in range(scores.shape[1])]
    data = anndata.AnnData(
        scores,
        obs=obs,
        var=pd.DataFrame(index=pd.Index(components, dtype=object)),
        obsm=dict(embeddings),
        uns={"hiczarr": dict(provenance)},
    )
    data.write_h5ad(path)


def _keys(names: list[str]) -> list[str]:
    """Distinct names that HDF5 and AnnData allow."""
    keys: list[str] = []
    for name in names:
        key = re.sub(r"[/\0]", "_", name)
        while key in (*keys, "_index", ".") or (key != name and key in names):
            key += "_"
        keys.append(key)
    return keys


def _typed(column: pd.Series) -> pd.Series:
    """Text as categories, unless it is more distinct numbers than any set of labels has."""
    if pd.api.types.is_numeric_dtype(column):
        return column
    values = column.astype(object).mask(column == "")
    numbers = pd.to_numeric(values, errors="coerce")
    if _MOST_CLASSES < values.nunique() == numbers.nunique():
        return numbers
    categories = pd.Index(sorted(values.dropna().unique()), dtype=object)
    return values.astype(pd.CategoricalDtype(categories))
