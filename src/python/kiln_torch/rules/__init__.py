"""How each ATen op is written in kiln. Importing a module here registers its rules."""

from kiln_torch.rules import (
    bags,
    convolution,
    indexing,
    interpolation,
    losses,
    pointwise,
    pooling,
    recurrence,
    reductions,
    sampling,
    scans,
    sorting,
    views,
)
from kiln_torch.rules.registry import find_rule

__all__ = [
    "bags",
    "convolution",
    "find_rule",
    "indexing",
    "interpolation",
    "losses",
    "pointwise",
    "pooling",
    "recurrence",
    "reductions",
    "sampling",
    "scans",
    "sorting",
    "views",
]
