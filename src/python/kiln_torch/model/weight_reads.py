"""Lets a model that is being traced read Python numbers out of its weights.

Tracing runs on stand-ins with no elements, where `float(self.scale)` or `if self.flag` would fail.
So each op on weights alone is noted, and is run on the real ones if its result is ever read.
"""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.fx.node import map_aggregate
from torch.overrides import TorchFunctionMode

aten = torch.ops.aten

READS = (
    Tensor.item,
    Tensor.tolist,
    Tensor.__bool__,
    Tensor.__int__,
    Tensor.__index__,
    Tensor.__float__,
)
OPEN_NUMBERS = (torch.SymInt, torch.SymFloat, torch.SymBool)
STALE = "a number was read from a weight that had been updated in place"


def assert_holds(stand_in: Tensor, elements: Any) -> None:
    """Exporting folds this away, unless an update in place has made what was noted untrue."""
    dtype = stand_in.dtype
    slack = torch.finfo(dtype).eps ** 0.5 if dtype.is_floating_point else 0
    is_same = stand_in.isclose(torch.tensor(elements, dtype=dtype), slack, 0, equal_nan=True)
    aten._assert_async.msg(is_same.all(), STALE)


class WeightReads(TorchFunctionMode):
    """Both mappings are by the weights' paths."""

    def __init__(self, stand_ins: Mapping[str, Tensor], weights: Mapping[str, Tensor]) -> None:
        super().__init__()
        self.recipes: dict[Tensor, Callable[[], Any]] = {
            stand_ins[path]: weights[path].detach for path in weights.keys() & stand_ins.keys()
        }

    def real(self, argument: Any) -> Any:
        return self.recipes[argument]() if isinstance(argument, Tensor) else argument

    def run(self, function: Any, arguments: Any, keywords: Any) -> Any:
        return function(*map_aggregate(arguments, self.real), **map_aggregate(keywords, self.real))

    def are_known(self, arguments: Any) -> bool:
        leaves: list[Any] = []
        map_aggregate(arguments, leaves.append)
        operands = [x for x in leaves if isinstance(x, (Tensor, *OPEN_NUMBERS))]
        return bool(operands) and all(isinstance(x, Tensor) and x in self.recipes for x in operands)

    def __torch_function__(
        self, function: Any, _types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if function in READS and self.are_known(args):
            # Tracing is a mode of this thread. On another, the ops really run.
            with ThreadPoolExecutor(1) as thread:
                real = thread.submit(self.real, args[0]).result()
                assert_holds(args[0], thread.submit(real.tolist).result())
                return thread.submit(function, real).result()
        result = function(*args, **kwargs)
        is_new = isinstance(result, Tensor) and result not in self.recipes
        if is_new and self.are_known((args, kwargs)):
            self.recipes[result] = partial(self.run, function, args, kwargs)
        return result
