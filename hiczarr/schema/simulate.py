"""What the simulator is told."""

from pydantic import Field

from hiczarr.schema.base import Parameters


class SimulateParameters(Parameters):
    """Checked like a step's parameters, though no store records them."""

    cells: int = Field(ge=1, le=1_000_000)
    contacts: int = Field(ge=1, le=10_000_000)
    types: int = Field(ge=1, le=200)
    unlabelled: float = Field(ge=0, le=1)
    depth_spread: float = Field(ge=0, le=2)
    seed: int = Field(ge=0)
