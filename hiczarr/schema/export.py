"""What an export is told. Checked like a step's parameters, though no store records them."""

from typing import Literal

from pydantic import Field

from hiczarr.schema.base import Parameters

Target = Literal["h5ad", "cool", "scool", "pseudobulk", "markers"]


class MarkerParameters(Parameters):
    fdr: float = Field(0.05, gt=0, le=1)
    min_log2_fold: float = Field(0.25, ge=0)
