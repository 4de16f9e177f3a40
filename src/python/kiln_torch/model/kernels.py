"""Prints a model's kiln source, with a last kernel that tests sizes and measures the arena."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from pathlib import Path

from kiln_torch.model.plan import Dense, Kernel, Plan
from kiln_torch.sizes import SYMBOL, extent, listed


@dataclass(frozen=True)
class Sizes:
    """The open sizes, by PyTorch's symbols and in the order of the model's parameters."""

    examples: Mapping[str, int]
    requirements: Sequence[str]

    @property
    def names(self) -> list[str]:
        return [f"N{place}" for place in range(len(self.examples))]

    def renamed(self, text: str) -> str:
        names = dict(zip(self.examples, self.names, strict=True))
        return SYMBOL.sub(lambda symbol: names[symbol[0]], text)

    def tuned_at(self, symbols: Sequence[str]) -> str:
        values = [f"N{place} = {self.examples[x]}" for place, x in enumerate(symbols)]
        return f" at ({listed(values)})" if values else ""


def template(name: str) -> str:
    return (Path(__file__).parent / "templates" / name).read_text()


def kernel_text(kernel: Kernel, sizes: Sizes) -> str:
    source, (first, *others) = kernel.writer.source(kernel.name), kernel.modules
    users = (first or "The model itself") + (f", and {len(others)} more" if others else "")
    packs = f" pack {listed(kernel.packed)}" if kernel.packed else ""
    tuned_at = sizes.tuned_at([*source.sizes, *source.scalars])
    return f"# {users}\n{source.text}export {kernel.name} = {kernel.name}{packs}{tuned_at}\n"


def largest(tenants: Sequence[Dense]) -> str:
    needs = dict.fromkeys(extent(math.prod(x.shape) * x.dtype.itemsize) for x in tenants)
    fixed = (
        [str(max(x for x in needs if isinstance(x, int)))]
        if any(isinstance(x, int) for x in needs)
        else []
    )
    terms = [x for x in needs if isinstance(x, str)] + fixed
    return reduce("maximum({}, {})".format, terms) if terms else "0"


def slots_text(name: str, slots: Sequence[Sequence[Dense]], sizes: Sizes) -> str:
    parameters = listed([f"{size}: i64" for size in sizes.names])
    statements = [f"require {condition}" for condition in sizes.requirements]
    statements += [f"bytes[{slot}] = {largest(tenants)}" for slot, tenants in enumerate(slots)]
    body = sizes.renamed("".join(f"    {statement}\n" for statement in statements))
    return (
        "# What the export assumed of the sizes, and the length of each slot of the arena.\n"
        f"kernel {name}_slots({parameters}) -> (bytes: i64[{len(slots)}]) {{\n{body}}}\n"
        f"export {name}_slots = {name}_slots{sizes.tuned_at(list(sizes.examples))}\n"
    )


def model_source(name: str, plan: Plan, slots: Sequence[Sequence[Dense]], sizes: Sizes) -> str:
    banner = (
        f"# The layers of {name}, from kiln_torch.export. {name}_model.c calls them in order.\n"
        f"# After an edit or `kiln tune`: kiln gen {name}.kiln --team -o .\n"
    )
    kernels = [kernel_text(kernel, sizes) for kernel in plan.kernels.values()]
    called = [template("winograd.kiln")] if any("= winograd(" in x for x in kernels) else []
    return "\n".join([banner, *called, *kernels, slots_text(name, slots, sizes)])
