"""Cuts a model's graph into kernels: each product or pooling, with the lighter ops that follow it.

Views belong to no group. Whichever kernel reads one applies it to its subscripts.
"""

import operator
from collections.abc import Iterator, Sequence

from torch.fx import Node

from kiln_torch.model.layers import LAYERS
from kiln_torch.model.trace import Model, module_of
from kiln_torch.partition import MOST_NODES
from kiln_torch.rules import find_rule
from kiln_torch.translate import is_number, is_view


def is_heavy(node: Node) -> bool:
    rule = find_rule(node.target)
    is_product = node.target in LAYERS or (rule is not None and rule.is_product)
    return is_product or "pool" in str(node.target)


def sources(node: Node) -> Iterator[Node]:
    for operand in node.all_input_nodes:
        if not is_number(operand):
            yield from sources(operand) if is_view(operand) else [operand]


def readers(node: Node) -> Iterator[Node]:
    for user in node.users:
        if not is_number(user):
            yield from readers(user) if is_view(user) else [user]


def escaping(group: Sequence[Node]) -> list[Node]:
    members = set(group)
    return [node for node in group if not members.issuperset(readers(node))]


def is_computed(model: Model, node: Node) -> bool:
    is_op = node.op == "call_function" and node not in model.constants
    return is_op and not is_number(node) and not is_view(node)


def belongs_with(node: Node, first: Node) -> bool:
    """Whether an op that reads from no group joins the one that begins with `first`."""
    parents = {module_of(x).rpartition(".")[0] for x in (node, first)}
    return not is_heavy(first) and len(parents) == 1


def cut(model: Model) -> list[list[Node]]:
    """In an order that they can run in. A light op joins the last group that it reads from."""
    groups: list[list[Node]] = []
    homes: dict[Node, int] = {}
    for node in (x for x in model.graph.nodes if is_computed(model, x)):
        fallback = len(groups) - 1 if groups and belongs_with(node, groups[-1][0]) else None
        home = max((homes[x] for x in sources(node) if x in homes), default=fallback)
        is_part = node.target is operator.getitem
        if home is None or is_heavy(node) or (len(groups[home]) >= MOST_NODES and not is_part):
            home = len(groups)
            groups.append([])
        groups[home].append(node)
        homes[node] = home
    return groups
