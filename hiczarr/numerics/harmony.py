"""Harmony's correction of an embedding for batches (Korsunsky et al. 2019), by harmonypy."""

from collections.abc import Mapping

import numpy as np
from harmonypy import run_harmony

_CELLS_PER_CENTRE = 30
_MOST_CENTRES = 100


def harmonize(scores: np.ndarray, batches: Mapping[str, np.ndarray], seed: int) -> np.ndarray:
    """`batches` has each cell's batch, for each variable to correct for."""
    # Harmony's own rule, except that it gives no centre to a small study.
    centres = int(np.clip(round(len(scores) / _CELLS_PER_CENTRE), 2, _MOST_CENTRES))
    harmony = run_harmony(
        scores.T, batches, list(batches), nclust=centres, random_state=seed, verbose=False, ncores=1
    )
    return harmony.Z_corr
