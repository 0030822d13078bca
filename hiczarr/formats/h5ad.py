"""Cells and their embeddings as AnnData, for scanpy."""

import re
from collections.abc import Mapping
from pathlib import Path

import anndata
import numpy as np
import pandas as pd


def write_h5ad(
    path: Path,
    cells: pd.DataFrame,
    embeddings: Mapping[str, np.ndarray],
    provenance: Mapping[str, object],
) -> None:
    """`cells` is indexed by name. The first embedding is also X, where scanpy looks unasked."""
    obs = cells.set_axis(_keys(list(cells)), axis=1).set_axis(cells.index.astype(object))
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
