"""The bins that rows are placed in, and the rules for dropping them."""

from dataclasses import dataclass, field

import numpy as np

from hiczarr.genome import Genome
from hiczarr.schema.ingest import Triangles


@dataclass(frozen=True, eq=False)
class Target:
    genome: Genome
    resolution: int
    species: str = ""
    triangles: Triangles = "auto"
    drop_out_of_range: bool = False
    blacklist: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
