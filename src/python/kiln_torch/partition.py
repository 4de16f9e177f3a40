"""Divides a graph into groups of nodes that become kernels, and nodes that stay in PyTorch.

Views and size arithmetic belong to neither. They are free: a kernel that reads a view applies it
to its subscripts, and PyTorch applies it again wherever PyTorch needs it, which keeps its aliasing.
"""

import operator
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from torch.fx import Graph, Node

from kiln_torch.errors import UnsupportedError
from kiln_torch.rules import find_rule
from kiln_torch.translate import Translator, example_of, is_number, is_view, tensors_around
from kiln_torch.values import Value
from kiln_torch.writer import Writer

MOST_NODES = 200  # keeps a kernel within kiln's limits


def is_size_arithmetic(node: Node) -> bool:
    """An op that reads a number out of a tensor is not: it must run once, and in its turn."""
    is_op = hasattr(node.target, "namespace")
    return is_number(node) and (not is_op or str(node.target).startswith("aten.sym_"))


def obstacle(node: Node) -> str | None:
    """Why the node cannot be in a kernel. The answer comes from translating it alone."""

    def stand_in(other: Node) -> Value | None:
        example = example_of(other)
        return None if other is node else Value(example.shape, example.dtype, lambda _: "x")

    if find_rule(node.target) is None:
        return f"{node.target}: kiln has no translation for this op"
    if any(tensor.device.type != "cpu" for tensor in tensors_around(node)):
        return f"{node.target}: a tensor that is not on the CPU"
    try:
        Translator(Writer(), stand_in).value(node)
    except UnsupportedError as error:
        return str(error)
    return None


@dataclass
class Partition:
    """`steps` are in an order that they can run in. A list is a kernel's group."""

    steps: list[Node | list[Node]] = field(default_factory=list)
    free: set[Node] = field(default_factory=set)
    obstacles: list[str] = field(default_factory=list)

    def sources(self, node: Node) -> Iterator[Node]:
        """What the node reads, looking through free nodes."""
        for operand in node.all_input_nodes:
            yield from self.sources(operand) if operand in self.free else [operand]

    def escapes(self, node: Node, group: Collection[Node]) -> bool:
        return any(
            self.escapes(user, group) if user in self.free else user not in group
            for user in node.users
        )


class Grouper:
    def __init__(self) -> None:
        self.partition = Partition()
        self.group: dict[Node, bool] = {}  # whether each node is a product, or follows from one

    def close(self) -> None:
        if self.group:
            self.partition.steps.append(list(self.group))
        self.group = {}

    def join(self, node: Node) -> None:
        """A chain of products is cut at each, so that a model's layers share their kernels."""
        rule = find_rule(node.target)
        is_product = rule is not None and rule.is_product
        follows = any(self.group.get(source) for source in self.partition.sources(node))
        if rule and ((is_product and follows) or len(self.group) >= MOST_NODES):
            self.close()
            follows = False
        self.group[node] = is_product or follows

    def leave(self, node: Node) -> None:
        if node.op == "output" or any(x in self.group for x in self.partition.sources(node)):
            self.close()
        self.partition.steps.append(node)

    def place(self, node: Node) -> None:
        free = self.partition.free
        if node.op != "call_function":
            self.leave(node)
        elif node.target is operator.getitem:
            whole = node.args[0]
            (free.add if whole in free else self.join if whole in self.group else self.leave)(node)
        elif node.users and is_size_arithmetic(node):
            free.add(node)
        elif reason := obstacle(node):
            self.partition.obstacles.append(reason)
            self.leave(node)
        elif is_view(node):
            free.add(node)
        else:
            self.join(node)


def partition(graph: Graph) -> Partition:
    grouper = Grouper()
    for node in graph.nodes:
        grouper.place(node)
    return grouper.partition
