"""Rewrites a model's graph for inference, doing now all that the weights alone decide."""

import operator
from collections.abc import Callable
from typing import Any

import torch
from torch.fx import Node
from torch.fx.node import map_arg

from kiln_torch.assertions import assert_on_tensors, is_assertion
from kiln_torch.model.layers import attention, linear
from kiln_torch.model.trace import Constant, Model, located
from kiln_torch.model.weight_reads import STALE
from kiln_torch.model.winograd import suits_winograd, transformed, winograd
from kiln_torch.partition import is_size_arithmetic, obstacle
from kiln_torch.sizes import Index, extents
from kiln_torch.translate import example_of, is_number, is_view

aten = torch.ops.aten

RESHAPES = (aten.view.default, aten._unsafe_view.default)
FEWEST_PACKED = 8  # columns; packing pads them to 64


def drop_unused(model: Model) -> None:
    """Assertions stay if they are about the inputs' data. Those about sizes become requirements."""
    for node in reversed(model.graph.nodes):
        is_check = is_assertion(node) and node not in model.constants
        if node.op == "call_function" and not node.users and not is_check:
            model.constants.pop(node, None)
            model.graph.erase_node(node)


def is_repeatable(node: Node) -> bool:
    tags = getattr(node.target, "tags", None)
    is_op = tags is not None and torch.Tag.nondeterministic_seeded not in tags
    return node.op == "call_function" and (is_op or node.target is operator.getitem)


def fold_constants(model: Model) -> None:
    known = model.constants
    for node in model.graph.nodes:
        operands = node.all_input_nodes
        if not is_repeatable(node) or is_number(node) or not all(x in known for x in operands):
            continue
        arguments, keywords = map_arg((node.args, node.kwargs), lambda x: known[x].tensor)
        result = node.target(*arguments, **keywords)
        if str(node.target).startswith("aten.empty"):
            result.zero_()
        known[node] = Constant(known[operands[0]].name if operands else "table", result)


def reason_against(node: Node) -> str | None:
    if node.target is aten.scaled_dot_product_attention.default:
        drops = len(node.args) > 4 and node.args[4]
        return f"{node.target}: dropout, which is random" if drops else None
    if node.target is aten._assert_async.msg and node.args[1] == STALE:
        return STALE
    return None if node.target is operator.getitem or is_size_arithmetic(node) else obstacle(node)


def refuse_obstacles(model: Model) -> None:
    """Raises UnsupportedError at the first op that cannot be translated."""
    for node in model.graph.nodes:
        is_left = node.op == "call_function" and node not in model.constants
        if is_left and (reason := reason_against(node)):
            origin = node.meta.get("original_aten") or node.target
            raise located(node, reason if origin is node.target else f"{origin}, through {reason}")


def add_constant(model: Model, constant: Constant) -> Node:
    with model.graph.inserting_before(next(iter(model.graph.nodes))):
        node = model.graph.placeholder("constant")
    node.meta["val"] = constant.tensor
    model.constants[node] = constant
    return node


def is_worth_packing(weight: torch.Tensor, columns: int) -> bool:
    return weight.is_floating_point() and FEWEST_PACKED <= columns < weight.numel()


def fold_batch_norm(model: Model, norm: Node) -> None:
    """Into the weights of the convolution before it."""
    convolution, *statistics, _, eps = norm.args
    if convolution.target is not aten.convolution.default or len(convolution.users) > 1:
        return
    x, weight, bias, *settings = convolution.args
    operands = [weight, bias, *statistics]
    is_known = all(node is None or node in model.constants for node in operands)
    if not is_known or any(user.args[1] != 0 for user in norm.users):
        return
    old = model.constants[weight]
    taps, offset, gain, shift, mean, variance = (
        torch.tensor(default).double() if node is None else model.constants[node].tensor.double()
        for node, default in zip(operands, [1, 0, 1, 0, 0, 1], strict=True)
    )
    scale, dtype = gain / (variance + eps) ** 0.5, old.tensor.dtype
    is_transposed, _, groups = settings[3:]
    # A transposed convolution's filters are by group, then by input channel, then by feature.
    factors = scale.view(groups, 1, -1, 1) if is_transposed else scale.view(-1, 1, 1, 1)
    scaled = taps.reshape(len(factors), -1, *taps.flatten(2).shape[1:]) * factors
    new_weight = Constant(old.name, scaled.view(taps.shape).to(dtype))
    new_bias = Constant(
        old.name.removesuffix("weight") + "bias", ((offset - mean) * scale + shift).to(dtype)
    )
    convolution.args = (
        x,
        add_constant(model, new_weight),
        add_constant(model, new_bias),
        *settings,
    )
    for user in list(norm.users):
        user.replace_all_uses_with(convolution)


def use_winograd(model: Model, convolution: Node) -> None:
    x, weight, bias, _, padding, *_ = convolution.args
    old = model.constants.get(weight)
    if old and suits_winograd(convolution, old.tensor):
        filters = add_constant(model, Constant(old.name, transformed(old.tensor), is_packed=True))
        convolution.target, convolution.args = winograd, (x, filters, bias, padding)


def lay_out_filters(model: Model, convolution: Node) -> None:
    """With the result's channels innermost, as the convolution's lanes read them."""
    if old := model.constants.get(convolution.args[1]):
        filters, (is_transposed, _, groups) = old.tensor, convolution.args[-3:]
        taps = range(2, filters.dim())
        order = [0, *taps, 1] if is_transposed else [*taps, 1, 0]
        is_packed = groups == 1 and is_worth_packing(filters, filters.shape[order[-1]])
        convolution.update_arg(
            1, add_constant(model, Constant(old.name, filters, order, is_packed))
        )


def shape_of(node: Node) -> list[Index]:
    return extents(example_of(node).shape)


def unflattened(x: Node, product: Node) -> tuple[Node, Node]:
    """PyTorch makes a matrix of a layer's input, and gives the result its shape back."""
    user, *others = product.users
    if others or x.target not in RESHAPES or user.target not in RESHAPES:
        return x, product
    whole = x.args[0]
    has_same_row = shape_of(whole)[-1:] == shape_of(x)[-1:]
    is_restored = shape_of(user) == shape_of(whole)[:-1] + shape_of(product)[-1:]
    return (whole, user) if has_same_row and is_restored else (x, product)


def find_linear(model: Model, product: Node) -> None:
    """A product by a constant matrix."""
    *_, x, right = product.args
    bias = product.args[0] if product.target is aten.addmm.default else None
    old = model.constants.get(right)
    is_empty = 0 in shape_of(x) + shape_of(right)
    if not old or product.kwargs or is_empty or not old.tensor.is_floating_point():
        return
    is_shared = old.tensor.dim() == 2 or len(old.tensor) == 1 or old.tensor.stride(0) == 0
    if not is_shared or (bias and example_of(bias).dim() > 1):
        return
    matrix = old.tensor if old.tensor.dim() == 2 else old.tensor[0]
    is_packed = is_worth_packing(matrix, matrix.shape[1])
    # As it lies in memory, so that the file holds a tied weight once.
    order = [0, 1] if matrix.is_contiguous() else [1, 0]
    weight = add_constant(model, Constant(old.name, matrix, order, is_packed))
    x, result = unflattened(x, product)
    with model.graph.inserting_after(product):
        layer = model.graph.call_function(linear, (x, weight, bias))
    layer.meta = {**product.meta, "val": example_of(result)}
    result.replace_all_uses_with(layer)


def keep_attention(model: Model, node: Node) -> None:
    mask = node.args[3] if len(node.args) > 3 else None
    if mask in model.constants:
        given = model.constants[mask].tensor
        if not (given if given.is_floating_point() else ~given).any():
            node.update_arg(3, None)
    node.target = attention


def skip_idle_view(model: Model, node: Node) -> None:
    if shape_of(node) == shape_of(node.args[0]):
        node.replace_all_uses_with(node.args[0])


def skip_idle_padding(model: Model, node: Node) -> None:
    if all(isinstance(width, int) and width == 0 for width in node.args[1]):
        node.replace_all_uses_with(node.args[0])


def skip_copy(model: Model, node: Node) -> None:
    """Dropout leaves one behind. That of a view stays, since it gathers what is read next."""
    if not is_view(node.args[0]):
        node.replace_all_uses_with(node.args[0])


def skip_empty_parts(model: Model, node: Node) -> None:
    """A decoder joins its keys to those in its cache, which starts empty."""
    parts = [x for x in node.args[0] if 0 not in shape_of(x)]
    if len(parts) == 1 and example_of(parts[0]).dtype == example_of(node).dtype:
        node.replace_all_uses_with(parts[0])


REWRITES: list[tuple[list[Any], Callable[[Model, Node], None]]] = [
    ([*RESHAPES, aten.alias.default, aten.expand.default, aten.slice.Tensor], skip_idle_view),
    ([aten._native_batch_norm_legit_no_training.default], fold_batch_norm),
    ([aten.convolution.default], use_winograd),
    ([aten.convolution.default], lay_out_filters),
    ([aten.mm.default, aten.addmm.default, aten.bmm.default], find_linear),
    ([aten.scaled_dot_product_attention.default], keep_attention),
    ([aten.constant_pad_nd.default], skip_idle_padding),
    ([aten.clone.default], skip_copy),
    ([aten.cat.default], skip_empty_parts),
]


def simplify(model: Model) -> None:
    assert_on_tensors(model.graph)
    drop_unused(model)
    fold_constants(model)
    refuse_obstacles(model)
    for targets, rewrite in REWRITES:
        for node in list(model.graph.nodes):
            if node.target in targets and node not in model.constants:
                rewrite(model, node)
        drop_unused(model)
