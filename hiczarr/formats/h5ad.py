"""Cells with their embeddings or scores as AnnData, for scanpy."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix

from hiczarr.formats.hdf5 import new_hdf5


def write_h5ad(
    path: Path,
    cells: pd.DataFrame,
    features: pd.DataFrame,
    blocks: Iterable[np.ndarray | csr_matrix],
    provenance: Mapping[str, object],
    embeddings: Mapping[str, np.ndarray] | None = None,
) -> None:
    """Both frames are indexed by name. X comes in `blocks` of rows, and is never held whole."""
    obs = cells.set_axis(_keys(list(cells)), axis=1).set_axis(cells.index.astype(object))
    var = features.set_axis(features.index.astype(object))
    uns = {"hiczarr": dict(provenance)}
    data = anndata.AnnData(obs=obs, var=var, obsm=dict(embeddings or {}), uns=uns)
    data.strings_to_categoricals()
    with new_hdf5(path) as (file, check):
        anndata.io.write_elem(file, "/", data)
        for name in ("X", "raw"):  # Some versions write a mark for what is absent.
            file.pop(name, None)
        first = 0
        for block in blocks:
            if isinstance(block, np.ndarray):
                _dense(file, data.shape)[first : first + len(block)] = block
            elif first:
                anndata.io.sparse_dataset(file["X"]).append(block)
            else:
                anndata.io.write_elem(file, "X", block, dataset_kwargs={"indptr_dtype": np.int64})
            first += block.shape[0]
            check()


def _dense(file: h5py.File, shape: tuple[int, int]) -> h5py.Dataset:
    if "X" not in file:
        matrix = file.create_dataset("X", shape, np.float32)
        matrix.attrs.update({"encoding-type": "array", "encoding-version": "0.2.0"})
    return file["X"]


def _keys(names: list[str]) -> list[str]:
    """Distinct names that HDF5 and AnnData allow."""
    keys: list[str] = []
    for name in names:
        key = re.sub(r"[/\0]", "_", name)
        while key in (*keys, "_index", ".") or (key != name and key in names):
            key += "_"
        keys.append(key)
    return keys
