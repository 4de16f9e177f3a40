"""From a module and its example inputs to a graph whose weights are known."""

import copy
import dataclasses
import inspect
import re
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch.export import ExportedProgram, ShapesCollection
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import Graph, Node

from kiln_torch.assumptions import shape_environment, traced_sizes
from kiln_torch.decompositions import decompositions
from kiln_torch.errors import UnsupportedError
from kiln_torch.model.recurrent import RecurrentLayers
from kiln_torch.model.state import held_tensors, replaced_since, restored, weights_of
from kiln_torch.model.weight_reads import WeightReads
from kiln_torch.source import Call
from kiln_torch.translate import example_of

FRAME = re.compile(r'File "(.*)", line (\d+), in .*(?:\n +(?!File ")(.*))?')
LIBRARIES = [Path(torch.__file__).parent, Path(__file__).parents[1]]


@dataclass(frozen=True)
class Constant:
    """A weight, or what follows from weights alone. `order` has its outermost dimension first."""

    name: str
    tensor: torch.Tensor
    order: Sequence[int] | None = None
    is_packed: bool = False


@dataclass(frozen=True)
class Port:
    """An input or a result of the model, with its value for the example inputs."""

    name: str
    tensor: torch.Tensor


@dataclass
class Model:
    module: torch.nn.Module
    traced: ExportedProgram  # before decomposition
    graph: Graph
    constants: dict[Node, Constant]
    inputs: dict[Node, Port]
    results: list[Port]


def named_tensors(result: Any, name: str = "y") -> Iterator[tuple[str, torch.Tensor]]:
    """Anything else in a result, such as a decoder's cache object, is left out."""
    if isinstance(result, torch.Tensor):
        yield name, result
    elif isinstance(result, Mapping):
        for key, part in result.items():
            yield from named_tensors(part, str(key))
    elif isinstance(result, list | tuple):
        for part in result:
            yield from named_tensors(part, name)
    elif dataclasses.is_dataclass(result):
        yield from named_tensors(vars(result))


class TensorsOf(Call):
    function: torch.nn.Module

    def __init__(self, function: torch.nn.Module) -> None:
        super().__init__(function)
        # In a closure, since tracing would replace tensors that an attribute holds.
        weights = weights_of(function)
        self.weights: Callable[[], dict[str, torch.Tensor]] = lambda: weights

    def forward(self, *inputs: Any) -> Any:
        with WeightReads(weights_of(self.function), self.weights()), RecurrentLayers():
            results = named_tensors(self.function(*inputs))
        # Tracing would compare a view's sizes with its base's, and assume what it finds.
        return tuple(tensor.clone(memory_format=torch.contiguous_format) for _, tensor in results)


def own_path(path: str) -> str:
    """Of a module or a weight, as the user's model has it, and fit for a comment."""
    return re.sub(r"[^\w.]", "_", re.sub(r"^function(\.|$)", "", path), flags=re.ASCII)


def module_of(node: Node) -> str:
    stack = list(node.meta.get("nn_module_stack", {}).values())
    return own_path(stack[-1][0]) if stack else ""


def located(node: Node, reason: str) -> UnsupportedError:
    """With the innermost line of Python that led to the node and is not PyTorch's own."""
    frames = FRAME.findall(node.meta.get("stack_trace") or "")
    own = [x for x in frames if not any(map(Path(x[0]).is_relative_to, LIBRARIES))]
    lines = [reason]
    lines += [f"  at {file}:{line}: {text}" for file, line, text in (own or frames)[-1:]]
    lines += [f"  in the module {module_of(node)}"] if module_of(node) else []
    return UnsupportedError("\n".join(lines))


def parameter_names(function: Any, count: int) -> list[str]:
    try:
        parameters = inspect.signature(function.forward).parameters.values()
    except ValueError:  # A built-in function has no signature.
        return ["x"] * count
    names = [x.name for x in parameters if x.kind <= x.POSITIONAL_OR_KEYWORD]
    return (names + ["x"] * count)[:count]


def shapes_in_order(function: Any, inputs: tuple[Any, ...], shapes: Any) -> Any:
    """Any form of `dynamic_shapes`, as `Call` needs it."""
    if isinstance(shapes, ShapesCollection):
        shapes = shapes.dynamic_shapes(function, inputs, {})
    if isinstance(shapes, Mapping):
        names = parameter_names(function, len(inputs))
        if unknown := shapes.keys() - names:
            raise ValueError(f"dynamic_shapes names {min(unknown)!r}, which is not an input")
        shapes = [shapes.get(name) for name in names]
    return (tuple(shapes),) if shapes else None


def decomposed(traced: ExportedProgram) -> ExportedProgram:
    """Attention stays whole, to become one kernel."""
    whole = torch.ops.aten.scaled_dot_product_attention.default
    return traced.run_decompositions({op: f for op, f in decompositions().items() if op != whole})


def refuse_updates(program: ExportedProgram) -> None:
    results = program.graph.output_node().args[0]
    for node, spec in zip(results, program.graph_signature.output_specs, strict=True):
        if spec.kind != OutputKind.USER_OUTPUT:
            raise located(node, f"an update in place of {own_path(str(spec.target))}")
    if not results:
        raise UnsupportedError("a model that returns no tensor")


def warn_of_fixed_sizes(traced: ExportedProgram) -> None:
    """Decomposing may compare two sizes that are equal by chance, after PyTorch's own check."""
    environment = shape_environment(traced)
    for symbol in traced.range_constraints if environment else ():
        if symbol in traced_sizes(environment) and (size := environment.replace(symbol)).is_Integer:
            message = f"tracing fixed an open size at {size}; try examples whose sizes all differ"
            warnings.warn(message, stacklevel=4)


def input_ports(function: Any, examples: tuple[Any, ...]) -> Iterator[Port]:
    """A tensor in a dictionary is named by its key."""
    for name, example in zip(parameter_names(function, len(examples)), examples, strict=True):
        yield from (Port(*pair) for pair in named_tensors(example, name))


def separated(example: Any) -> Any:
    """With a copy of each tensor: tracing would take two that are one to be always so."""
    if isinstance(example, torch.Tensor):
        return example.detach().contiguous().clone()
    if isinstance(
        example, Mapping
    ):  # Tracing takes no other kind than a dict, as a tokenizer's is.
        parts = copy.copy(example) if isinstance(example, dict) else {}
        for key, part in example.items():
            parts[key] = separated(part)
        return parts
    if isinstance(example, list | tuple):
        return getattr(example, "_make", type(example))(map(separated, example))
    if dataclasses.is_dataclass(example) and not isinstance(example, type):
        return dataclasses.replace(example, **separated(vars(example)))
    return example


def weights_read(program: ExportedProgram) -> set[int]:
    """By `id`, since a tensor that only shares their memory may be replaced freely."""
    weights = {**program.state_dict, **program.constants}
    nodes = program.graph.find_nodes(op="placeholder")
    specs = zip(nodes, program.graph_signature.input_specs, strict=True)
    return {id(weights[x.target]) for node, x in specs if node.users and x.target in weights}


def result_ports(function: Any, examples: tuple[Any, ...], read: set[int]) -> list[Port]:
    """Tracing overlooks `self.state = ...`, which matters if the graph reads the old tensor."""
    before = {path: x for path, x in held_tensors(function).items() if id(x) in read}
    with restored(function):
        results = [Port(*pair) for pair in named_tensors(function(*examples))]
        for path in replaced_since(before, function):
            raise UnsupportedError(f"an assignment to {path}, which the next call would read")
    return results


def trace(function: Any, examples: tuple[Any, ...], dynamic_shapes: Any) -> Model:
    shapes, module = shapes_in_order(function, examples, dynamic_shapes), TensorsOf(function)
    examples = separated(examples)
    with restored(function):
        traced = torch.export.export(module, examples, dynamic_shapes=shapes, strict=False)
        program = decomposed(traced)
    refuse_updates(program)
    warn_of_fixed_sizes(traced)

    weights, constants, given = {**program.state_dict, **program.constants}, {}, []
    nodes = program.graph.find_nodes(op="placeholder")
    for node, spec in zip(nodes, program.graph_signature.input_specs, strict=True):
        if not isinstance(example_of(node), torch.Tensor):
            continue
        if spec.kind == InputKind.USER_INPUT:
            given.append(node)
        else:
            constants[node] = Constant(own_path(spec.target), weights[spec.target].detach())
    ports = list(input_ports(function, examples))
    if len(ports) != len(given):
        raise UnsupportedError("an input that is no tensor, tuple, list, dictionary or dataclass")
    inputs = dict(zip(given, ports, strict=True))
    results = result_ports(function, examples, weights_read(traced))
    return Model(module, traced, program.graph, constants, inputs, results)
