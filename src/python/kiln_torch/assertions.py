"""Keeps a graph's assertions about its data, as `_assert_async` of tensors.

A check of an `.item()` is traced as arithmetic on Python numbers. A kernel has no such
numbers, so the same arithmetic is done on tensors of rank 0.
"""

import operator
from typing import Any

import torch
from torch.fx import Graph, Node
from torch.fx.node import map_arg

from kiln_torch.translate import example_of, is_number

aten = torch.ops.aten

ITEM = aten._local_scalar_dense.default
ASSERTIONS = (aten._assert_async.default, aten._assert_async.msg)
TYPES = {torch.SymInt: torch.int64, torch.SymFloat: torch.float64, torch.SymBool: torch.bool}
TYPES |= {int: torch.int64, float: torch.float64, bool: torch.bool}
SAME_NAMES = ("eq", "ne", "lt", "le", "gt", "ge", "add", "sub", "mul")
ON_TENSORS: dict[Any, Any] = {
    **{getattr(operator, name): getattr(aten, name).Tensor for name in SAME_NAMES},
    operator.truediv: aten.div.Tensor,
    operator.floordiv: aten.floor_divide.default,
    operator.mod: aten.remainder.Tensor,
    operator.neg: aten.neg.default,
    operator.abs: aten.abs.default,
    operator.and_: aten.bitwise_and.Tensor,
    operator.or_: aten.bitwise_or.Tensor,
    torch.sym_not: aten.logical_not.default,
    torch.sym_ite: aten.where.self,
    torch.sym_max: aten.maximum.default,
    torch.sym_min: aten.minimum.default,
}


def is_assertion(node: Node) -> bool:
    """Of the data. Those of sizes are among the guards, which become requirements."""
    if node.target is aten._assert_scalar.default:
        return follows_from_data(node.args[0])
    return node.target in ASSERTIONS


def follows_from_data(number: Any) -> bool:
    if not isinstance(number, Node) or number.op != "call_function":
        return False
    if not is_number(number):  # The tensor that a size is taken from.
        return any(x.node.hint is None for x in example_of(number).shape if type(x) is not int)
    return number.target is ITEM or any(map(follows_from_data, number.all_input_nodes))


class Rewriter:
    """Inserts ops before an assertion. An op that it cannot rewrite raises KeyError."""

    def __init__(self, assertion: Node, made: dict[Any, Node]) -> None:
        self.assertion = assertion
        self.made = made

    def call(self, op: Any, *arguments: Any, **keywords: Any) -> Node:
        graph = self.assertion.graph
        with graph.inserting_before(self.assertion):
            node = graph.call_function(op, arguments, keywords)
        example = None if op in ASSERTIONS else op(*map_arg(arguments, example_of), **keywords)
        node.meta = {**self.assertion.meta, "val": example, "original_aten": op}
        return node

    def tensor(self, number: Node) -> Node:
        if number not in self.made:
            self.made[number] = self.computed(number)
        return self.made[number]

    def computed(self, number: Node) -> Node:
        if number.target is ITEM:
            return self.converted(self.call(aten.view.default, number.args[0], []), number)
        if number.target is torch.sym_float:
            return self.converted(self.tensor(number.args[0]), number)
        op = ON_TENSORS[number.target]
        like = next(self.tensor(x) for x in number.args if follows_from_data(x))
        operands = [self.operand(x, like) for x in number.args]
        if op is aten.div.Tensor:
            operands = [self.converted(x, number) for x in operands]
        return self.call(op, *operands)

    def operand(self, number: Any, like: Node) -> Node:
        if follows_from_data(number):
            return self.tensor(number)
        return self.call(aten.full_like.default, like, number, dtype=type_of(number))

    def converted(self, tensor: Node, number: Node) -> Node:
        return self.call(aten._to_copy.default, tensor, dtype=type_of(number))


def type_of(number: Any) -> torch.dtype:
    return TYPES[type(example_of(number) if isinstance(number, Node) else number)]


def assert_on_tensors(graph: Graph) -> None:
    """An assertion that cannot be rewritten stays, to be refused as an op with no translation."""
    made: dict[Any, Node] = {}
    for node in graph.find_nodes(op="call_function", target=aten._assert_scalar.default):
        if is_assertion(node):
            rewriter = Rewriter(node, made)
            try:
                rewriter.call(aten._assert_async.default, rewriter.tensor(node.args[0]))
            except KeyError:
                continue
            graph.erase_node(node)
