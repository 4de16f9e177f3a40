"""Writes each group as a call of a kernel, and says where every tensor lies."""

import math
import operator
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch.fx import Node
from torch.fx.node import map_arg

from kiln_torch.assertions import is_assertion
from kiln_torch.model.groups import cut, escaping, is_heavy
from kiln_torch.model.layers import LAYERS, attention
from kiln_torch.model.trace import Constant, Model, module_of
from kiln_torch.model.winograd import winograd
from kiln_torch.rules import find_rule
from kiln_torch.rules.views import reshape
from kiln_torch.sizes import Size, extents, hint
from kiln_torch.translate import Translator, example_of, is_view
from kiln_torch.values import Value
from kiln_torch.writer import Source, Writer, declaration, stored

aten = torch.ops.aten


@dataclass(eq=False)
class Dense:
    """A row-major tensor in memory."""

    shape: Sequence[Size]
    dtype: torch.dtype

    @property
    def example_bytes(self) -> int:
        return math.prod(map(hint, self.shape)) * self.dtype.itemsize


@dataclass(frozen=True)
class Place:
    """A node's elements fill `memory`, with its dimensions in this order from the outermost."""

    memory: Dense | Constant
    order: Sequence[int]


@dataclass(eq=False)
class Kernel:
    writer: Writer
    op: str
    packed: list[str]
    modules: list[str] = field(default_factory=list)  # one for each call
    name: str = ""


@dataclass(frozen=True)
class Step:
    """A call. `source` has this call's own symbols for the kernel's sizes."""

    kernel: Kernel
    source: Source
    module: str
    inputs: dict[str, Dense | Constant]
    outputs: list[Dense]


@dataclass
class Plan:
    inputs: list[Dense] = field(default_factory=list)
    results: list[Dense] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    kernels: dict[str, Kernel] = field(default_factory=dict)  # by their text


class LayerTranslator(Translator):
    def translate(self, node: Node) -> Any:
        if node.target not in LAYERS:
            return super().translate(node)
        arguments, keywords = map_arg((node.args, node.kwargs), self.value)
        self.writer.op, self.writer.result = node.target.__name__, example_of(node)
        self.writer.is_channels_last = False
        return node.target(self.writer, *arguments, **keywords)


def channels_last(rank: int) -> list[int]:
    return [0, *range(2, rank), 1]


def is_row_major(node: Node, order: Sequence[int]) -> bool:
    sizes = extents(example_of(node).shape)
    kept = [dim for dim in order if sizes[dim] != 1]
    return kept == sorted(kept)


def stored_order(node: Node, value: Value) -> list[int]:
    if node.target is attention and value.rank == 4:
        return [0, 2, 1, 3]  # The next layer reads a position's heads as one row.
    is_tiled = any(user.target is winograd and user.args[0] is node for user in node.users)
    if is_tiled or (value.is_channels_last and value.rank > 2):
        return channels_last(value.rank)
    return list(range(value.rank))


def laid_out(name: str, held: torch.Tensor, shape: Sequence[Size], order: Sequence[int]) -> Value:
    """A tensor of this shape, whose dimensions `held` has in this order."""
    value = stored(name, held.shape, held.dtype).viewed(shape, lambda at: [at[d] for d in order])
    is_channels_last = value.rank > 2 and list(order) == channels_last(value.rank)
    return replace(value, is_channels_last=is_channels_last)


def compact(constant: Constant) -> Place:
    """What a tensor only repeats is stored once."""
    tensor = constant.tensor.resolve_conj().resolve_neg()
    for dim, stride in enumerate(tensor.stride()):
        if stride == 0 and tensor.shape[dim] > 1:
            tensor = tensor.narrow(dim, 0, 1)
    order = constant.order or range(tensor.dim())
    return Place(replace(constant, tensor=tensor.permute(list(order))), order)


def op_name(node: Node) -> str:
    words = node.target.__name__.partition(".")[0].strip("_")
    return words.removeprefix("native_").removesuffix("_with_indices")


class Planner:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.plan = Plan()
        self.places: dict[Node, Place] = {}
        self.returned: dict[Node, Dense] = {}
        for node in model.inputs:
            memory = Dense(example_of(node).shape, example_of(node).dtype)
            self.places[node] = Place(memory, range(len(memory.shape)))
            self.plan.inputs.append(memory)
        self.add_results()

    def add_results(self) -> None:
        """A result is written in the caller's memory. One that no kernel computes is copied."""
        graph = self.model.graph
        for node in graph.output_node().args[0]:
            example, is_held = (
                example_of(node),
                node in self.model.constants or node in self.returned,
            )
            if is_held or node.op != "call_function" or is_view(node):
                with graph.inserting_before(graph.output_node()):
                    original, node = node, graph.call_function(aten.clone.default, (node,))
                node.meta = {**original.meta, "original_aten": node.target}
            self.returned[node] = Dense(example.shape, example.dtype)
        graph.output_node().args = (tuple(self.returned),)
        self.plan.results = list(self.returned.values())

    def place_of(self, node: Node) -> Place | None:
        """Also for a view that is only another name for the same run of memory."""
        if node in self.model.constants:
            return compact(self.model.constants[node])
        if node in self.places:
            return self.places[node]
        rule = find_rule(node.target)
        is_permute = node.target is aten.permute.default
        if not (is_permute or (rule and rule.translate is reshape)):
            return None
        base, rank = self.place_of(node.args[0]), example_of(node).dim()
        if base is None or isinstance(base.memory, Constant):
            return None
        if is_permute:
            dims = [dim % rank for dim in node.args[1]]
            return Place(base.memory, [dims.index(dim) for dim in base.order])
        return Place(base.memory, range(rank)) if is_row_major(node.args[0], base.order) else None

    def read(self, writer: Writer, node: Node, place: Place) -> tuple[str, Value]:
        example, memory, order = example_of(node), place.memory, list(place.order)
        if isinstance(memory, Constant):
            role = memory.name.rpartition(".")[2].rstrip("_0123456789")
            name, held = writer.fresh(role), memory.tensor
        else:
            name, held = writer.fresh("x"), Dense([example.shape[d] for d in order], example.dtype)
        writer.inputs[name] = declaration(name, held, None)
        return name, laid_out(name, held, example.shape, order)

    def write(self, writer: Writer, node: Node, value: Value) -> Value:
        """Gives the output, for the rest of the kernel to read in place of the value."""
        order = list(range(value.rank)) if node in self.returned else stored_order(node, value)
        name = writer.fresh("y")
        held = Dense([value.shape[dim] for dim in order], example_of(node).dtype)
        writer.add_permuted_output(name, value, held, order)
        self.places[node] = Place(self.returned.get(node, held), order)
        return laid_out(name, held, value.shape, order)

    def add_step(self, group: Sequence[Node], outputs: Sequence[Node]) -> None:
        writer = Writer()
        inputs: dict[str, Dense | Constant] = {}

        def outside(node: Node) -> Value | None:
            place = self.place_of(node)
            if place is None:
                return None
            name, value = self.read(writer, node, place)
            inputs[name] = place.memory
            return value

        translator = LayerTranslator(writer, outside)
        for node in group:
            if node.target is not operator.getitem:
                writer.formulas.clear()  # An earlier op's temporary may have readers to come.
            value = translator.value(node)
            if node in outputs:
                translator.values[node] = self.write(writer, node, value)
        writer.add_verdict()

        source = writer.source("layer")
        packed = [name for name, x in inputs.items() if isinstance(x, Constant) and x.is_packed]
        first = Kernel(writer, op_name(group[0]), packed)
        kernel = self.plan.kernels.setdefault(f"{source.text}{packed}", first)
        paths = map(module_of, group[:1] if is_heavy(group[0]) else group)
        kernel.modules.append(".".join(common_start([path.split(".") for path in paths])))
        memories = [self.places[node].memory for node in outputs]
        written = [memory for memory in memories if isinstance(memory, Dense)]
        self.plan.steps.append(Step(kernel, source, kernel.modules[-1], inputs, written))


def common_start(paths: Sequence[Sequence[str]]) -> list[str]:
    common = []
    for words in zip(*paths, strict=False):
        if len(set(words)) > 1:
            break
        common.append(words[0])
    return common


def possible_names(kernel: Kernel, prefix: str) -> list[str]:
    """From the shortest: by the modules that share it and its first op, or by its first module."""
    paths = [[x for x in path.lower().split(".") if x and x != prefix] for path in kernel.modules]
    shared = common_start([[x for x in path if not x.isdigit()] for path in paths])
    stems = [[x for x in shared[-count:] if not kernel.op.startswith(x)] for count in (2, 3)]
    return ["_".join([*stem, kernel.op]) for stem in (*stems, paths[0])]


def name_kernels(plan: Plan, prefix: str) -> None:
    """Each takes the shortest name for which it makes most of the calls."""
    names = Writer()
    choices = [(kernel, possible_names(kernel, prefix)) for kernel in plan.kernels.values()]
    calls = Counter(name for kernel, own in choices for name in [*set(own)] * len(kernel.modules))
    for kernel, own in choices:
        wanted = next((name for name in own if calls[name] < 2 * len(kernel.modules)), own[-1])
        kernel.name = f"{prefix}_{names.fresh(wanted)}"


def make_plan(model: Model, name: str) -> Plan:
    planner = Planner(model)
    for group in cut(model):
        if (outputs := escaping(group)) or any(map(is_assertion, group)):
            planner.add_step(group, outputs)
    name_kernels(planner.plan, name)
    return planner.plan
