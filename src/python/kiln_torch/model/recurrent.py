"""Traces PyTorch's recurrent layers as products and loops, where it would unroll them."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from kiln_torch.rules.recurrence import CELLS, recurrence

FUNCTIONS = {getattr(torch, cell): cell for cell in CELLS}


def sweep(
    cell: str, x: Tensor, states: list[Tensor], weights: Sequence[Tensor], is_backward: bool
) -> list[Tensor]:
    """One layer in one direction. The biases come after the two matrices, if there are any."""
    of_input, of_state, *biases = weights
    early, late = biases or (None, of_state.new_zeros(len(of_state)))
    gates = F.linear(x, of_input, early)
    y, *last = recurrence(gates.flip(0) if is_backward else gates, states, of_state, late, cell)
    return [y.flip(0) if is_backward else y, *last]


def stacked(
    cell: str,
    x: Tensor,
    states: Sequence[Tensor],
    weights: Sequence[Tensor],
    is_bidirectional: bool,
    is_batch_first: bool,
) -> tuple[Tensor, ...]:
    """The states and the weights are by layer, and then by direction."""
    sweeps, directions = states[0].shape[0], 2 if is_bidirectional else 1
    each, done = len(weights) // sweeps, []
    x = x.transpose(0, 1) if is_batch_first else x
    for n in range(sweeps):
        own = weights[n * each : (n + 1) * each]
        done.append(sweep(cell, x, [state[n] for state in states], own, n % directions == 1))
        if (n + 1) % directions == 0:
            x = torch.cat([y for y, *_ in done[-directions:]], -1)
    _, *last = zip(*done, strict=True)
    return (x.transpose(0, 1) if is_batch_first else x, *map(torch.stack, last))


class RecurrentLayers(TorchFunctionMode):
    """Packed sequences, projections and dropout are left to PyTorch."""

    def __torch_function__(
        self, function: Any, _types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function in FUNCTIONS and not kwargs and isinstance(args[3], bool):
            x, state, weights, _, _, dropout, is_training, *layout = args
            states = [state] if isinstance(state, Tensor) else state
            if states[0].shape[2] == states[-1].shape[2] and not (dropout and is_training):
                return stacked(FUNCTIONS[function], x, states, weights, *layout)
        return function(*args, **(kwargs or {}))
