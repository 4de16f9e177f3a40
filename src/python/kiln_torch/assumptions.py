"""What `torch.export` assumed of the open sizes, as conditions for a kernel to require.

Tracing records a guard for each decision that it took from a size, and a range for each size. It
also takes every size to be 2 or more without recording where that mattered, so a declared range
that includes 1 is kept only if tracing again with that size gives the same graph.
"""

import itertools
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import sympy
import torch
from torch.export import Dim, ExportedProgram, ShapesCollection
from torch.fx import Node
from torch.fx.node import map_aggregate

from kiln_torch.conditions import condition_text
from kiln_torch.translate import example_of, is_number

aten = torch.ops.aten

MOST_ONES = 3  # sizes that may be 1; each doubles the number of traces
Values = Mapping[Any, Any]  # of symbols
# Where one of these keeps the shape, whether it is traced at all depends on the sizes.
OPTIONAL_VIEWS = (aten.contiguous.default, aten.slice.Tensor, aten.alias.default)


def symbolic(number: Any) -> Any:
    is_open = isinstance(number, torch.SymInt | torch.SymFloat | torch.SymBool)
    return number.node.expr if is_open else sympy.sympify(number)


def input_examples(program: ExportedProgram) -> list[Any]:
    """One for each leaf of the inputs. The weights come before them."""
    nodes = program.graph.find_nodes(op="placeholder")
    return [example_of(x) for x in nodes[len(nodes) - program.call_spec.in_spec.num_leaves :]]


def input_sizes(program: ExportedProgram) -> list[Any]:
    return [
        size
        for example in input_examples(program)
        for size in (example.shape if isinstance(example, torch.Tensor) else [example])
    ]


def shape_environment(program: ExportedProgram) -> Any:
    found = (size.node.shape_env for size in input_sizes(program) if isinstance(size, torch.SymInt))
    return next(found, None)


def traced_sizes(environment: Any) -> Values:
    """Each symbol's value in the example inputs. PyTorch has renamed this since 2.6."""
    is_renamed = hasattr(environment, "backed_var_to_val")
    return environment.backed_var_to_val if is_renamed else environment.var_to_val


def recorded(program: ExportedProgram, ones: Collection[Any] = ()) -> Iterator[Any]:
    """The ranges and the guards, where the sizes in `ones` may also be 1."""
    environment = shape_environment(program)
    if environment is None:
        return
    for symbol, span in environment.var_to_range.items():
        if span.lower.is_Integer:
            lowest = 1 if environment.replace(symbol) in ones else span.lower
            # SymPy knows a size to be positive, and would drop `n >= 1`.
            yield sympy.Ge(symbol, lowest, evaluate=False)
        if span.upper.is_Integer:
            yield symbol <= span.upper
    for guard in environment.guards:
        yield guard.expr
    for assertions in environment.deferred_runtime_asserts.values():
        yield from (assertion.expr for assertion in assertions)
    yield from itertools.starmap(sympy.Eq, environment.replacements.items())


def outline(program: ExportedProgram, values: Values) -> list[Any]:
    """The graph's ops, operands and shapes, with these values for its symbols."""
    places: dict[Node, int] = {}

    def described(item: Any) -> Any:
        if isinstance(item, Node):
            return described(example_of(item)) if is_number(item) else [places.get(item)]
        if isinstance(item, torch.Tensor):
            return [item.dtype, *map(described, item.shape)]
        if isinstance(item, torch.SymInt | torch.SymFloat):
            number = symbolic(item).xreplace(values)
            return number if number.free_symbols else float(number)
        return "nan" if item != item else item

    def is_idle(node: Node) -> bool:
        return node.target in OPTIONAL_VIEWS and described(example_of(node)) == described(
            example_of(node.args[0])
        )

    lines: list[Any] = [repr([torch.as_tensor(x).tolist() for x in program.constants.values()])]
    for node in program.graph.nodes:
        if is_idle(node):
            places[node] = places[node.args[0]]
        elif node.op == "output" or not (is_number(node) or example_of(node) is None):
            places[node] = len(lines)
            result = example_of(node) if node.op != "output" else None
            target = node.target if node.op == "call_function" else node.op
            lines.append((target, map_aggregate((node.args, node.kwargs, result), described)))
    return lines


def traced_at(module: torch.nn.Module, program: ExportedProgram, values: Values) -> ExportedProgram:
    """The module traced again, with some of the program's open sizes fixed."""
    structure, shapes = program.call_spec.in_spec, ShapesCollection()
    hints = traced_sizes(shape_environment(program))
    leaves = structure.flatten_up_to(program.example_inputs)
    for place, example in enumerate(input_examples(program)):
        if isinstance(example, torch.Tensor):
            sizes = [symbolic(size).xreplace(values) for size in example.shape]
            leaves[place] = leaves[place].new_empty([int(size.xreplace(hints)) for size in sizes])
            shapes[leaves[place]] = [Dim.AUTO if x.free_symbols else Dim.STATIC for x in sizes]
    inputs, _ = structure.unflatten(leaves)
    return torch.export.export(module, inputs, dynamic_shapes=shapes, strict=False)


def needed_at(module: torch.nn.Module, program: ExportedProgram, values: Values) -> list[Any]:
    """The conditions under which the program is also the trace for these values of its sizes."""
    try:
        other = traced_at(module, program, values)
    except Exception:  # The user's code may refuse such sizes in any way.
        return [sympy.false]
    pairs = zip(input_sizes(other), input_sizes(program), strict=True)
    names = {
        symbolic(new): symbolic(old).xreplace(values)
        for new, old in pairs
        if isinstance(new, torch.SymInt)
    }
    if outline(other, names) != outline(program, values):
        return [sympy.false]
    environment = shape_environment(other)
    return [environment.replace(condition).xreplace(names) for condition in recorded(other)]


def may_be_one(program: ExportedProgram) -> list[Any]:
    """The sizes whose declared range includes 1, and for which no guard has raised it."""
    spans = shape_environment(program).var_to_range
    declared = program.range_constraints.items()
    found = [
        size for size, span in declared if size in spans and span.lower < 2 == spans[size].lower
    ]
    return found[:MOST_ONES]


def conditions(module: torch.nn.Module, program: ExportedProgram) -> Iterator[Any]:
    ones = may_be_one(program)
    general = list(recorded(program, ones))
    yield from general
    known = {*general, *(size >= 2 for size in ones), sympy.true}
    for count in range(1, len(ones) + 1):
        for case in itertools.combinations(ones, count):
            elsewhere = [sympy.Ne(size, 1) if size in case else sympy.Eq(size, 1) for size in ones]
            needed = needed_at(module, program, dict.fromkeys(case, sympy.Integer(1)))
            yield from (sympy.Or(*elsewhere, x) for x in needed if x not in known)


def plainer(condition: Any) -> Any:
    """`n > 4` as `n >= 5`, which is how the range that it narrows has it."""
    is_strict = isinstance(condition, sympy.StrictGreaterThan | sympy.StrictLessThan)
    if not (is_strict and condition.lhs.is_integer and condition.rhs.is_Integer):
        return condition
    left, right = condition.args
    return left >= right + 1 if condition.rel_op == ">" else left <= right - 1


def is_vacuous(condition: Any) -> bool:
    """PyTorch 2.6 records that the open end of a slice, 2**63 - 1, is past the size."""
    is_bound = isinstance(condition, sympy.LessThan) and condition.rhs.is_Integer
    return bool(is_bound and condition.rhs >= 2**63 - 1)


def requirements(
    module: torch.nn.Module, program: ExportedProgram, symbols: Collection[str]
) -> list[str]:
    """For a kernel that takes these symbols. Any other number is compiled in as it was traced."""
    environment = shape_environment(program)
    if environment is None:
        return []
    hints = {x: v for x, v in traced_sizes(environment).items() if str(x) not in symbols}
    absent = {symbol: environment.replace(symbol).xreplace(hints) for symbol in hints}
    found = [plainer(condition.xreplace(absent)) for condition in conditions(module, program)]
    live = [x for x in found if x.free_symbols and {*map(str, x.free_symbols)} <= {*symbols}]
    return list(dict.fromkeys(condition_text(x) for x in live if not is_vacuous(x)))
