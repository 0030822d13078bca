"""The settings of the multiview model, and the scale at which it looks at a genome."""

from collections.abc import Sequence
from itertools import count
from typing import Literal

from pydantic import Field

from hiczarr.schema.base import Model

MAX_PIXELS = 2**18
"""Above the diagonal, at the scale of the views. A human genome at 1 Mb just fits."""
MAX_SCALE = 4
"""The most bins that one step of the views may span. Finer bins are coarsened."""


class MultiviewSettings(Model):
    name: Literal["multiview"] = "multiview"
    inner_folds: int = Field(10, ge=2, le=100)
    penalty: float = Field(1.0, ge=1e-3, le=1e3)
    """Of each view's ridge regression, in units of a typical cell's squared length."""
    patterns: int = Field(6, ge=1, le=32)
    """Eigenvectors of the pooled map that the compartment view weighs contacts by."""
    balance: float = Field(0.85, ge=0, le=1)
    """1 takes all types as equally likely, 0 as likely as they are common."""
    max_cells: int = Field(12_000, ge=4)
    """The training cells that are read, shared as equally among the types as their sizes allow."""


def view_scale(bins: Sequence[int]) -> int:
    """The fewest bins a step must span for chromosomes of these sizes to fit `MAX_PIXELS`."""

    def pixels(scale: int) -> int:
        return sum(n * (n - 1) // 2 for n in (-(-size // scale) for size in bins))

    return next(scale for scale in count(1) if pixels(scale) <= MAX_PIXELS)


def working_resolution(lengths: Sequence[int], finest: int) -> int:
    """The finest multiple of `finest` at which a step spans at most `MAX_SCALE` bins."""
    scale = view_scale([-(-length // finest) for length in lengths])
    return finest * -(-scale // MAX_SCALE)
