"""A whole function or module as one kernel."""

import inspect
import re
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import Node

from kiln_torch.assertions import assert_on_tensors, is_assertion
from kiln_torch.assumptions import requirements
from kiln_torch.decompositions import decompositions
from kiln_torch.errors import UnsupportedError
from kiln_torch.sizes import Point
from kiln_torch.translate import Translator, example_of
from kiln_torch.values import Value, constant
from kiln_torch.writer import Writer

MOST_LITERALS = 64  # a longer `torch.tensor([...])` becomes a weight


class Call(torch.nn.Module):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.function = function

    def forward(self, *inputs: Any) -> Any:
        return self.function(*inputs)


def to_source(
    function: Callable[..., Any],
    /,
    *example_inputs: Any,
    dynamic_shapes: Sequence[Any] | None = None,
) -> str:
    """The source of one kernel that computes a function or module.

    Its parameters are the tensors among the inputs, in order, and then the weights. All are dense.
    `dynamic_shapes` has an item for each input, as for `torch.export.export`.
    Raises UnsupportedError, naming the op, if there is one that cannot be translated.
    """
    is_module = isinstance(function, torch.nn.Module)
    shapes: Any = None if dynamic_shapes is None else tuple(dynamic_shapes)
    if shapes and not is_module:
        shapes = (shapes,)
    with torch.no_grad():
        module = function if is_module else Call(function)
        traced = torch.export.export(module, example_inputs, dynamic_shapes=shapes, strict=False)
        literals = literal_tensors(traced)
        program = traced.run_decompositions(decompositions())

    writer = Writer(asserts=True)
    values, names = add_inputs(
        writer, program, {} if is_module else input_names(function), literals
    )
    translator = Translator(writer, values.get)
    assert_on_tensors(program.graph)
    for node in program.graph.nodes:
        is_used = node.users and not is_assertion_part(node)
        if node.op == "call_function" and (is_used or is_assertion(node)):
            translator.value(node)
    add_outputs(writer, program, translator, names)
    # Last, because decomposing and translating may add guards.
    with torch.no_grad():
        writer.requirements = requirements(module, traced, writer.symbols())
    name = getattr(function, "__name__", type(function).__name__)
    return writer.source(re.sub(r"\W", "", name, flags=re.ASCII).strip("_") or "graph").text


def is_assertion_part(node: Node) -> bool:
    return all("assert" in str(user.target) for user in node.users)


def input_names(function: Callable[..., Any]) -> dict[str, str]:
    """The function's own names for what `Call` numbers."""
    try:
        parameters = inspect.signature(function).parameters
    except ValueError:  # A built-in function has no signature.
        return {}
    return {f"inputs_{place}": name for place, name in enumerate(parameters)}


def literal_tensors(program: ExportedProgram) -> dict[str, torch.Tensor]:
    """The small tensors that the code spells out, by their names in the program."""
    lifted = program.graph_signature.inputs_to_lifted_tensor_constants
    targets = [
        lifted[node.args[0].name]
        for node in program.graph.nodes
        if node.target is torch.ops.aten.lift_fresh_copy.default and node.args[0].name in lifted
    ]
    tensors = {target: program.constants[target] for target in targets}
    return {target: tensor for target, tensor in tensors.items() if tensor.numel() <= MOST_LITERALS}


def spelled_out(tensor: torch.Tensor) -> Value:
    numbers = [constant(number, tensor.dtype) for number in tensor.flatten().tolist()]

    def choice(point: Point) -> str:
        text = numbers[-1]
        for place in reversed(range(len(numbers) - 1)):
            text = f"where({point[0]} == {place}, {numbers[place]}, {text})"
        return text

    return Value([len(numbers)], tensor.dtype, choice).reshaped(tensor.shape)


def add_inputs(
    writer: Writer,
    program: ExportedProgram,
    own_names: dict[str, str],
    literals: dict[str, torch.Tensor],
) -> tuple[dict[Node, Value], dict[str, str]]:
    """The value of each placeholder, and each parameter's name by the program's name for it."""
    nodes = program.graph.find_nodes(op="placeholder")
    inputs = zip(nodes, program.graph_signature.input_specs, strict=True)
    values, names = {}, {}
    for node, spec in sorted(inputs, key=lambda pair: pair[1].kind != InputKind.USER_INPUT):
        known_as = spec.target or node.name
        if known_as in literals:
            values[node] = spelled_out(literals[known_as])
        elif isinstance(example_of(node), torch.Tensor):
            names[known_as] = writer.fresh(own_names.get(known_as, known_as))
            values[node] = writer.add_input(names[known_as], example_of(node), None)
    return values, names


def add_outputs(
    writer: Writer, program: ExportedProgram, translator: Translator, names: dict[str, str]
) -> None:
    results = zip(
        program.graph.output_node().args[0], program.graph_signature.output_specs, strict=True
    )
    updates = {}
    for node, spec in results:
        if node is None:
            continue
        value = translator.value(node) if isinstance(node, Node) else node
        if not isinstance(value, Value):
            raise UnsupportedError(f"the result {value}, which is not a tensor")
        if spec.kind == OutputKind.USER_OUTPUT:
            writer.add_output(writer.fresh("y"), value, example_of(node), None)
        else:
            name = names[spec.target]
            updates[name] = writer.define(value.shape, value.dtype, value.at, f"new_{name}")
    # Last, because any view above may read the old contents.
    for name, value in updates.items():
        writer.update_input(name, value)
    if not writer.written:
        raise UnsupportedError("a function that neither returns nor updates a tensor")
