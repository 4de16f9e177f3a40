"""One layer and direction of an RNN, LSTM or GRU, as a loop over the sequence.

PyTorch would unroll the loop, which fixes the sequence's length. `model/recurrent.py` traces this
op instead. The product of the input, which no earlier step affects, is left outside it.
"""

from collections.abc import Sequence

import torch

from kiln_torch.rules.registry import rule
from kiln_torch.sizes import extent, plus
from kiln_torch.values import Value
from kiln_torch.writer import Writer, name_of

# How each cell updates its states, h and c, in order. x0... are the input's shares of the gates,
# and g0... are the hidden state's.
CELLS = {
    "rnn_tanh": {"h": "tanh({x0} + {g0})"},
    "rnn_relu": {"h": "relu({x0} + {g0})"},
    "gru": {"h": "lerp(tanh({x2} + sigmoid({x0} + {g0}) * {g2}), {h}, sigmoid({x1} + {g1}))"},
    "lstm": {
        "c": "sigmoid({x1} + {g1}) * {c} + sigmoid({x0} + {g0}) * tanh({x2} + {g2})",
        "h": "sigmoid({x3} + {g3}) * tanh({c})",
    },
}
SCHEMA = "(Tensor x, Tensor[] states, Tensor weight, Tensor bias, str cell) -> Tensor[]"


@torch.library.custom_op("kiln_torch::recurrence", mutates_args=(), schema=SCHEMA)
def recurrence(
    x: torch.Tensor, states: list[torch.Tensor], weight: torch.Tensor, bias: torch.Tensor, cell: str
) -> list[torch.Tensor]:
    """x is [steps, batch, gates]. Gives each step's hidden state, and then the last states."""
    weights = [torch.eye(len(weight), dtype=x.dtype), weight, torch.zeros_like(bias), bias]
    first = [state[None] for state in states] if cell == "lstm" else states[0][None]
    y, *last = getattr(torch, cell)(x, first, weights, True, 1, 0.0, False, False, False)
    return [y, *(state[0].clone() for state in last)]


@recurrence.register_fake
def shapes(x: torch.Tensor, states: list[torch.Tensor], *_others: object) -> list[torch.Tensor]:
    return [
        x.new_empty(x.shape[0], *states[0].shape),
        *(x.new_empty(state.shape) for state in states),
    ]


@rule("kiln_torch.recurrence.default", is_product=True)
def loop(
    writer: Writer, x: Value, states: Sequence[Value], weight: Value, bias: Value, cell: str
) -> list[Value]:
    steps, batch, gates = map(extent, x.shape)
    width, (first, *others) = int(weight.shape[1]), states
    # Every step's hidden state is a result, so each has a row of its own, after the first state's.
    hidden = writer.copy(first.viewed([x.shape[0] + 1, *first.shape], lambda at: at[1:]), "hidden")
    cells = [writer.copy(state, "cell") for state in others]
    gate, step = writer.fresh("gate"), writer.fresh("t")

    terms = {"h": hidden.at([step, "i", "j"])}
    for place, start in enumerate(range(0, int(gates), width)):
        terms[f"x{place}"] = x.at([step, "i", plus("j", start)])
        terms[f"g{place}"] = f"{gate}[i, {plus('j', start)}]"
    point = f"i < {batch}, j < {width}"
    targets = {"h": f"{name_of(hidden)}[{step} + 1, {point}]"}
    for memory in cells:  # An LSTM's second state is updated in place.
        terms["c"], targets["c"] = memory.at(["i", "j"]), f"{name_of(memory)}[{point}]"
    total = f"sum(r < {width}: {hidden.at([step, 'i', 'r'])} * {weight.at(['j', 'r'])})"
    body = [f"{gate}[i < {batch}, j < {gates}] = {total} + {bias.at(['j'])}"]
    body += [f"{targets[state]} = {text.format(**terms)}" for state, text in CELLS[cell].items()]
    lines = [f"for {step} < {steps} {{", *(f"    {line}" for line in body), "}"]
    writer.statements.append((set(map(name_of, [hidden, *cells])), "\n    ".join(lines)))

    every = hidden.viewed(writer.result[0].shape, lambda at: [plus(at[0], 1), *at[1:]])
    return [every, hidden.viewed(first.shape, lambda at: [steps, *at]), *cells]
