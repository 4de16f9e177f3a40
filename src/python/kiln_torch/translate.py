"""Turns the nodes of a functional ATen graph into statements, by the rules."""

import inspect
import operator
from collections.abc import Callable
from typing import Any

import torch
from torch.fx import Node
from torch.fx.node import map_arg

from kiln_torch.errors import UnsupportedError
from kiln_torch.rules import find_rule
from kiln_torch.scalars import refused_number
from kiln_torch.sizes import extents
from kiln_torch.values import Value, is_integral, type_name
from kiln_torch.writer import Writer, point_over

# kiln has its other functions for real numbers only.
TAKE_COMPLEX = """
    add sub mul div neg abs reciprocal sqrt exp log eq ne isnan isinf angle complex _conj_physical
    where _to_copy clone copy lift_fresh_copy full full_like scalar_tensor sum mean mm bmm addmm cat
    flip repeat constant_pad_nd slice_scatter select_scatter index index_put index_select gather
    scatter scatter_add diagonal_scatter masked_scatter polar pow index_add index_copy index_fill
    masked_fill take
"""


def example_of(node: Node) -> Any:
    if node.op == "get_attr" and "val" not in node.meta:  # PyTorch 2.6 has none for a constant
        constant = getattr(node.graph.owning_module, node.target, None)
        return constant if isinstance(constant, torch.Tensor) else None
    return node.meta.get("val")


def is_number(node: Node) -> bool:
    return isinstance(example_of(node), int | float | torch.SymInt | torch.SymFloat | torch.SymBool)


def is_view(node: Node) -> bool:
    if node.target is operator.getitem:
        return is_view(node.args[0])
    rule = find_rule(node.target)
    return rule is not None and rule.is_view


def tensors_around(node: Node) -> list[torch.Tensor]:
    """Examples of the node's operands and results."""
    found: list[Any] = []
    for example in map(example_of, [*node.all_input_nodes, node]):
        found += example if isinstance(example, list | tuple) else [example]
    return [example for example in found if isinstance(example, torch.Tensor)]


def check_operands(node: Node, op: str) -> None:
    """Raises UnsupportedError for what no rule can handle."""
    extents([x for x in map(example_of, node.all_input_nodes) if isinstance(x, torch.SymInt)])
    for tensor in tensors_around(node):
        if tensor.layout != torch.strided:
            raise UnsupportedError(f"the layout {tensor.layout}")
        if tensor.is_complex() and not is_view(node) and op not in TAKE_COMPLEX.split():
            raise UnsupportedError("complex operands")
        type_name(tensor.dtype)
        extents(tensor.stride())
        point_over(tensor.shape)


def has_trusted_integers(node: Node) -> bool:
    """Whether the node is part of a decomposition that made its integers from sizes alone.

    `roll`, for one, becomes an `index_select` of an `arange`, which is sure to be in range.
    """
    origin = node.meta.get("original_aten", node.target)

    def is_made_here(other: Node) -> bool:
        is_here = other.meta.get("original_aten") is origin
        return is_number(other) or (is_here and all(map(is_made_here, other.all_input_nodes)))

    tensors = [x for x in node.all_input_nodes if isinstance(example_of(x), torch.Tensor)]
    integers = [x for x in tensors if is_integral(example_of(x).dtype)]
    return origin is not node.target and bool(integers) and all(map(is_made_here, integers))


def has_channels_last(arguments: Any) -> bool:
    """An op keeps the layout of its operands, so a chain of convolutions never transposes."""
    if isinstance(arguments, list | tuple):
        return any(map(has_channels_last, arguments))
    return isinstance(arguments, Value) and arguments.is_channels_last


class Translator:
    """Translates nodes as they are asked for. `outside` gives the value of a node, or None."""

    def __init__(self, writer: Writer, outside: Callable[[Node], Any]) -> None:
        self.writer = writer
        self.outside = outside
        self.values: dict[Node, Any] = {}

    def value(self, node: Node) -> Any:
        if is_number(node):
            return example_of(node)
        if node not in self.values:
            self.values[node] = self.outside(node) or self.translate(node)
        return self.values[node]

    def translate(self, node: Node) -> Any:
        arguments, keywords = map_arg((node.args, node.kwargs), self.value)
        if node.target is operator.getitem:
            return arguments[0][arguments[1]]
        try:
            return self.apply_rule(node, arguments, keywords)
        except UnsupportedError as error:
            raise UnsupportedError(f"{node.target}: {error}") from None

    def apply_rule(self, node: Node, arguments: Any, keywords: Any) -> Any:
        examples = map_arg((node.args, node.kwargs), example_of)
        if refusal := refused_number(node.target, *examples):
            raise UnsupportedError(refusal)
        rule = find_rule(node.target)
        if rule is None:
            raise UnsupportedError("kiln has no translation for this op")
        try:
            inspect.signature(rule.translate).bind(self.writer, *arguments, **keywords)
        except TypeError as error:
            raise UnsupportedError(f"this form of it ({error})") from None
        self.writer.op, self.writer.result = str(node.target).split(".")[1], example_of(node)
        self.writer.operands = examples[0]
        self.writer.is_trusted = has_trusted_integers(node)
        self.writer.is_channels_last = not rule.is_product and has_channels_last(arguments)
        check_operands(node, self.writer.op)
        return rule.translate(self.writer, *arguments, **keywords)
