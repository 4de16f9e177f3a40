"""The torch.compile back end: rebuilds a graph with a call in place of each group of nodes."""

import logging
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from functorch.compile import aot_module_simplified, make_boxed_func
from torch.fx import Graph, GraphModule, Node

from kiln_torch.assertions import is_assertion
from kiln_torch.build import ENTRY, build, find_database
from kiln_torch.decompositions import decompositions
from kiln_torch.errors import UnsupportedError
from kiln_torch.launch import Launch, launcher
from kiln_torch.layout import may_overlap, output_strides
from kiln_torch.partition import partition
from kiln_torch.translate import Translator, example_of, is_number
from kiln_torch.values import Value
from kiln_torch.writer import Source, Writer

log = logging.getLogger("kiln_torch")

OPTIONS = ("database", "report")


@dataclass(kw_only=True)
class Report:
    """What the back end did with the graphs that it was given."""

    kernels: list[Path] = field(default_factory=list)  # the source file of each kernel called
    untranslated: list[str] = field(default_factory=list)  # each op left to PyTorch, and why


class Rebuilder:
    def __init__(self, module: GraphModule, database: Path | None, report: Report) -> None:
        self.module = module
        self.database = database
        self.report = report
        self.parts = partition(module.graph)
        self.graph = Graph()
        self.copies: dict[Node, Node] = {}
        self.predictable: set[Node] = set()  # the nodes whose strides are sure to be as traced
        self.built: dict[str, tuple[Any, Path]] = {}

    def rebuild(self) -> Callable[..., Any]:
        for reason in self.parts.obstacles:
            self.note_untranslated(reason, logging.INFO)
        for step in self.parts.steps:
            if isinstance(step, list):
                self.add_group(step)
            else:
                self.copy(step)
        return GraphModule(self.module, self.graph).forward

    def note_untranslated(self, reason: str, level: int) -> None:
        log.log(level, "left to PyTorch: %s", reason)
        self.report.untranslated.append(reason)

    def copy(self, node: Node) -> Node:
        if node not in self.copies:
            self.copies[node] = self.copy_into(self.graph, node, self.copy)
        return self.copies[node]

    def copy_into(self, graph: Graph, node: Node, operand: Callable[[Node], Node]) -> Node:
        copy = graph.node_copy(node, operand)
        if node.target is torch.ops.aten.view.default:
            # Strides that overlap allow views that the real tensor's may not.
            bases = map(example_of, self.parts.sources(node))
            if any(isinstance(base, torch.Tensor) and may_overlap(base) for base in bases):
                copy.target = torch.ops.aten.reshape.default
        return copy

    def add_group(self, group: Sequence[Node]) -> None:
        members = set(group)
        outputs = [node for node in group if self.parts.escapes(node, members)]
        try:
            if outputs or any(map(is_assertion, group)):
                self.add_call(group, outputs)
        except UnsupportedError as error:
            self.add_refused(group, error)

    def add_refused(self, group: Sequence[Node], error: UnsupportedError) -> None:
        """Halves the group, which may only be too large, until a single op is to blame."""
        cuts = [place for place, node in enumerate(group) if node.target is not operator.getitem]
        if len(cuts) > 1:
            middle = cuts[len(cuts) // 2]
            self.add_group(group[:middle])
            self.add_group(group[middle:])
            return
        self.note_untranslated(f"{group[0].target}: {error}", logging.WARNING)
        for node in group:
            self.copy(node)

    def write(self, group: Sequence[Node], outputs: Sequence[Node]) -> tuple[Source, list[Node]]:
        writer, inputs, members = Writer(), [], set(group)

        def is_input(node: Node) -> bool:
            if node not in self.parts.free:
                return node not in members
            # PyTorch reshapes a stored tensor for nothing, where a kernel might have to divide.
            is_reshape = node.target is torch.ops.aten.view.default
            return is_reshape and members.isdisjoint(self.parts.sources(node))

        def outside(node: Node) -> Value | None:
            if not is_input(node):
                return None
            inputs.append(node)
            return writer.add_input(writer.fresh("x"), example_of(node), example_of(node).stride())

        translator = Translator(writer, outside)
        for node in group:
            translator.value(node)
        for node in outputs:
            example = example_of(node)
            strides = output_strides(example)
            writer.add_output(writer.fresh("y"), translator.value(node), example, strides)
        writer.add_verdict()
        return writer.source(ENTRY), inputs

    def fallback(
        self, group: Sequence[Node], inputs: Sequence[Node], outputs: Sequence[Node]
    ) -> tuple[Callable[..., Any], list[Node]]:
        """The group as PyTorch runs it, and what that takes after the kernel's inputs."""
        graph, others = Graph(), []
        copies = {node: graph.placeholder(node.name) for node in inputs}

        def copy(node: Node) -> Node:
            if node not in copies and (node in self.parts.free or node in group):
                copies[node] = self.copy_into(graph, node, copy)
            elif node not in copies:
                others.append(node)
                copies[node] = graph.placeholder(node.name)
            return copies[node]

        for node in group:
            copy(node)
        graph.output([copies[node] for node in outputs])
        return GraphModule(self.module, graph).forward, others

    def add_call(self, group: Sequence[Node], outputs: Sequence[Node]) -> None:
        source, inputs = self.write(group, outputs)
        read, written = [example_of(x) for x in inputs], [example_of(y) for y in outputs]
        unchecked = [place for place, node in enumerate(inputs) if node not in self.predictable]
        launch = Launch(source, read, written, unchecked)
        sizes = [self.find_symbol(symbol) for symbol in launch.symbols]
        if source.text not in self.built:
            self.built[source.text] = build(source.text, self.database)
        entry, path = self.built[source.text]
        needs_fallback = launch.needs_fallback
        fallback, others = self.fallback(group, inputs, outputs) if needs_fallback else (None, [])
        function = launcher(entry, launch, fallback)
        self.report.kernels.append(path)
        arguments = (*map(self.copy, inputs), *sizes, *map(self.copy, others))
        call = self.graph.call_function(function, arguments)
        for place, node in enumerate(outputs):
            self.copies[node] = self.graph.call_function(operator.getitem, (call, place))
        self.predictable.update(y for y in outputs if not may_overlap(example_of(y)))

    def find_symbol(self, symbol: str) -> Node:
        """A node that gives the symbol's value when the graph runs."""
        for node, copy in self.copies.items():
            example = example_of(node)
            if is_number(node) and str(example) == symbol:
                return copy
            for method in ("size", "stride") if isinstance(example, torch.Tensor) else ():
                found = [str(size) for size in getattr(example, method)()]
                if symbol in found:
                    return self.graph.call_method(method, (copy, found.index(symbol)))
        raise UnsupportedError(f"the size {symbol}, which no input gives")


def backend(
    graph: GraphModule,
    example_inputs: Sequence[Any],
    /,
    *,
    options: Mapping[str, Any] | None = None,
) -> Callable[..., Any]:
    """For `torch.compile`. The options are `database`, a path, and `report`, a Report to fill."""
    options = options or {}
    if unknown := options.keys() - OPTIONS:
        raise ValueError(f"unknown option {min(unknown)!r}: kiln takes {' and '.join(OPTIONS)}")
    database = find_database(options.get("database"))
    report = options.get("report") or Report()

    def compile_graph(module: GraphModule, _inputs: Sequence[Any]) -> Callable[..., Any]:
        return make_boxed_func(Rebuilder(module, database, report).rebuild())

    # backward() may be called from compiled code, where Dynamo would trace all of this.
    @torch.compiler.disable
    def compile_backward(module: GraphModule, _inputs: Sequence[Any]) -> Callable[..., Any]:
        function = Rebuilder(module, database, report).rebuild()
        return make_boxed_func(torch.compiler.disable(function))

    return aot_module_simplified(
        graph,
        example_inputs,
        fw_compiler=compile_graph,
        bw_compiler=compile_backward,
        decompositions=decompositions(),
    )


def explain(function: Callable[..., Any], /, *example_inputs: Any) -> Report:
    """Calls the function once under the back end, and says what became of it."""
    report = Report()

    def reporting(graph: GraphModule, inputs: Sequence[Any]) -> Callable[..., Any]:
        return backend(graph, inputs, options={"report": report})

    torch.compile(function, backend=reporting)(*example_inputs)
    return report
