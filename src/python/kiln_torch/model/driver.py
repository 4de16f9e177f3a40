"""Fills in the templates of the C that a user calls, and of the program that checks it."""

import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from string import Template

import torch

from kiln_torch.model.kernels import Sizes, template
from kiln_torch.model.plan import Dense, Plan, Step
from kiln_torch.model.tensor_file import TensorFile, identity
from kiln_torch.model.trace import Constant, Model
from kiln_torch.sizes import extents, listed
from kiln_torch.values import type_name
from kiln_torch.writer import WIDTH, Writer

ELEMENTS = {"f32": "float", "f64": "double", "c64": "float", "c128": "double"}
# Words and types of C and C++, macros in lower case, and the names in the body of NAME_run.
RESERVED = """
    alignas alignof asm auto bool break case catch char class complex const constexpr continue
    default delete do double enum errno explicit export extern float friend goto inline int linux
    long mutable namespace new operator private protected public register restrict return short
    signed sizeof static stderr stdin stdout struct switch template this throw try typedef typeid
    typename typeof union unix unsigned using virtual void volatile while xor
    bitand bitor compl concept consteval constinit decltype noexcept nullptr requires static_assert
    thread_local int8_t int16_t int32_t int64_t uint8_t uint16_t uint32_t uint64_t
    and or not if else for true false model arguments run status i
"""
# How the check reads a result, and the error that it allows, relative to the largest element.
COMPARISONS = {
    "f32": ("read_f32", 4, 1e-4),
    "c64": ("read_f32", 4, 1e-4),
    "f64": ("read_f64", 8, 1e-9),
    "c128": ("read_f64", 8, 1e-9),
    "f16": ("read_f16", 2, 1e-2),
    "bf16": ("read_bf16", 2, 5e-2),
}


def filled(file: str, **fields: object) -> str:
    return Template(template(file)).substitute(fields)


def element_type(dtype: torch.dtype) -> str:
    kind = type_name(dtype)
    return ELEMENTS.get(kind) or f"{'' if kind[0] == 'i' else 'u'}int{8 * dtype.itemsize}_t"


def fnv1a(data: bytes) -> int:
    state = 0xCBF29CE484222325
    for byte in data:
        state = (state ^ byte) * 0x100000001B3 % 2**64
    return state


def wrapped(start: str, items: Sequence[str], end: str) -> str:
    """A list in brackets, broken only between its items."""
    text = listed([item.replace(" ", "\0") for item in items]) + end.replace(" ", "\0")
    wrapper = textwrap.TextWrapper(WIDTH, start, " " * min(len(start), WIDTH // 3))
    wrapper.break_long_words = wrapper.break_on_hyphens = False
    lines = wrapper.wrap(text)
    return "\n".join(lines).replace("\0", " ")


@dataclass(frozen=True)
class Parameter:
    name: str
    memory: Dense
    tensor: torch.Tensor  # its value for the example inputs
    is_input: bool

    @property
    def declaration(self) -> str:
        return f"{'const ' * self.is_input}{element_type(self.memory.dtype)} *{self.name}"


def parameters_of(model: Model, plan: Plan) -> list[Parameter]:
    names = Writer()
    names.names = set(RESERVED.split())
    ports = zip([*model.inputs.values(), *model.results], plan.inputs + plan.results, strict=True)
    return [
        Parameter(names.fresh(x.name), memory, x.tensor, memory in plan.inputs)
        for x, memory in ports
    ]


class Driver:
    def __init__(
        self,
        name: str,
        parameters: Sequence[Parameter],
        slots: Sequence[Sequence[Dense]],
        sizes: Sizes,
    ) -> None:
        self.name = name
        self.parameters = parameters
        self.slots = slots
        self.sizes = sizes
        self.pointers = {x: f"slot[{slot}]" for slot, tenants in enumerate(slots) for x in tenants}
        self.pointers |= {x.memory: f"a->{x.name}" for x in parameters}
        self.weights: dict[tuple[object, str], tuple[int, Constant]] = {}  # by tensor and packer
        self.checks = 0

    def declarations(self) -> list[str]:
        sizes = [f"int64_t {size}" for size in self.sizes.names]
        return [*(x.declaration for x in self.parameters), *sizes]

    def heading(self, end: str) -> str:
        parameters = [f"{self.name}_model *model", *self.declarations()]
        return wrapped(f"int {self.name}_run(", parameters, end)

    def header(self) -> str:
        width = max(len(x.name) for x in self.parameters)
        lines = [
            f"{x.name:{width}}  {'in ' if x.is_input else 'out'}  {type_name(x.memory.dtype)}"
            + self.sizes.renamed(f"[{listed(extents(x.memory.shape))}]")
            for x in self.parameters
        ]
        lines += [f"requires {self.sizes.renamed(x)}" for x in self.sizes.requirements]
        shapes = "\n".join(f" * {line}" for line in lines)
        return filled("model.h.in", name=self.name, shapes=shapes, run=self.heading(");"))

    def size_arguments(self, symbols: Sequence[str]) -> list[str]:
        return [f"a->{self.sizes.renamed(symbol)}" for symbol in symbols]

    def pointer(self, step: Step, parameter: str, memory: Dense | Constant) -> str:
        if isinstance(memory, Dense):
            return self.pointers[memory]
        packer = f"{step.kernel.name}_{parameter}" if parameter in step.kernel.packed else ""
        place, _ = self.weights.setdefault(
            (identity(memory.tensor), packer), (len(self.weights), memory)
        )
        return f"w[{place}]"

    def call(self, step: Step) -> str:
        arguments = [step.kernel.name, *self.size_arguments(step.source.scalars)]
        arguments += [self.pointer(step, *pair) for pair in step.inputs.items()]
        arguments += [self.pointers[memory] for memory in step.outputs]
        if step.source.has_checks:
            arguments.append(f"&model->valid[{self.checks}]")
            self.checks += 1
        arguments += self.size_arguments(step.source.sizes)
        comment = f"    /* {step.module} */\n" if step.module else ""
        return comment + wrapped("    CALL(", arguments, ");")

    def workspace_call(self, step: Step, kernels_header: str) -> str:
        """kiln's header says which of the kernel's sizes and scalars its workspace depends on."""
        function, symbols = (
            f"{step.kernel.name}_workspace",
            [*step.source.sizes, *step.source.scalars],
        )
        (parameters,) = re.findall(rf"^int64_t {function}\(([^)]*)\)", kernels_header, re.M)
        taken = [symbols[int(place)] for place in re.findall(r"\bN(\d+)", parameters)]
        return wrapped(f"        {function}(", [*self.size_arguments(taken), "threads"], "),")

    def weight_rows(self, file: TensorFile) -> Iterator[str]:
        for (_, packer), (place, weight) in self.weights.items():
            functions = [f"{packer}_size", f"{packer}_pack"] if packer else ["NULL", "NULL"]
            fields = [str(file.offset(weight.tensor)), str(weight.tensor.nbytes), *functions]
            yield f"    /* {place}: {weight.name} */\n" + wrapped("    {", fields, "},")

    def source(self, plan: Plan, file: TensorFile, kernels_header: str) -> str:
        calls = [self.call(step) for step in plan.steps]
        needs = dict.fromkeys(self.workspace_call(step, kernels_header) for step in plan.steps)
        names = [*(x.name for x in self.parameters), *self.sizes.names]
        return filled(
            "model.c.in",
            name=self.name,
            weight_count=len(self.weights),
            slot_count=len(self.slots),
            check_count=self.checks,
            file_bytes=file.length,
            header_bytes=len(file.header),
            header_hash=f"{fnv1a(file.header):#018x}",
            weights="".join(f"{row}\n" for row in self.weight_rows(file)),
            fields="\n".join(f"    {declaration};" for declaration in self.declarations()),
            calls="\n".join(calls),
            needs="\n".join(needs),
            sizes="".join(f"a->{size}, " for size in self.sizes.names),
            run=self.heading(")"),
            arguments=wrapped("    const Arguments arguments = {", names, "};"),
        )

    def check(self, file: TensorFile, dtypes: Iterable[torch.dtype]) -> str:
        """A result is no closer to PyTorch's than the narrowest of the model's types allows."""
        bounds = [COMPARISONS[x][2] for x in map(type_name, dtypes) if x in COMPARISONS]
        rows: list[str] = []
        arguments = ["model"]
        for x in self.parameters:
            pointer = f"stored + {file.offset(x.tensor)}" if x.is_input else f"results[{len(rows)}]"
            arguments.append(f"(void *)({pointer})" if x.is_input else pointer)
            if not x.is_input:
                read, width, bound = COMPARISONS.get(type_name(x.memory.dtype), ("NULL", 1, 0))
                bound = bound and max([bound, *bounds])
                place = f"{file.offset(x.tensor)}, {x.tensor.nbytes}"
                rows.append(f'    {{"{x.name}", {place}, {width}, {read}, {bound}}},')
        arguments += map(str, self.sizes.examples.values())
        return filled(
            "check.c.in",
            name=self.name,
            file_bytes=file.length,
            expected="\n".join(rows),
            run=wrapped(f"    status = {self.name}_run(", arguments, ");"),
        )
