"""`kiln_torch.export`: runs the steps, and writes their files."""

import contextlib
import inspect
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch

from kiln_torch.assumptions import requirements, shape_environment, traced_sizes
from kiln_torch.build import run
from kiln_torch.command import find_kiln
from kiln_torch.errors import UnsupportedError
from kiln_torch.model.arena import share_slots
from kiln_torch.model.driver import Driver, parameters_of
from kiln_torch.model.kernels import Sizes, model_source
from kiln_torch.model.plan import Dense, Plan, make_plan
from kiln_torch.model.simplify import simplify
from kiln_torch.model.staging import staged
from kiln_torch.model.state import as_module, restored
from kiln_torch.model.tensor_file import TensorFile
from kiln_torch.model.trace import Constant, Model, trace
from kiln_torch.sizes import extents, listed
from kiln_torch.translate import tensors_around
from kiln_torch.writer import symbols


def export(
    model: torch.nn.Module | Callable[..., Any],
    inputs: tuple[Any, ...],
    directory: str | os.PathLike[str],
    name: str = "model",
    dynamic_shapes: Any = None,
) -> None:
    """Writes the model as kiln source, weights, and C that needs only libc and libm.

    `inputs` and `dynamic_shapes` are as for `torch.export.export`. Raises UnsupportedError, naming
    the op and the line of Python, if one cannot be translated. After any error nothing is written.
    """
    if not isinstance(inputs, tuple):
        raise TypeError(f"inputs must be a tuple, such as (x,), not a {type(inputs).__name__}")
    if not re.fullmatch(r"(?!kiln(_|$))[A-Za-z]\w*", name, re.ASCII):
        raise ValueError(f"the name {name!r} must be a C identifier, and not begin with _ or kiln_")
    module = as_module(model)
    with staged(Path(directory)) as work, torch.no_grad(), plain_transformer_layers(module):
        try:
            traced = trace(module, inputs, dynamic_shapes)
            simplify(traced)
            plan = make_plan(traced, name)
        except UnsupportedError as error:
            note = "\nnote: the model is in training mode; for inference, call its eval() first"
            raise UnsupportedError(f"{error}{note if module.training else ''}") from None
        with restored(module):  # Open sizes may need more traces.
            sizes = open_sizes(traced, plan)
        write_files(work, name, traced, plan, sizes)


def say_whether_causal(stack: torch.nn.Module, args: Any, kwargs: Any) -> Any:
    """Left to find out, a stack would branch on a mask's elements, which no trace can."""
    hint = "is_causal" if isinstance(stack, torch.nn.TransformerEncoder) else "tgt_is_causal"
    signature = inspect.signature(stack.forward)
    if hint not in signature.parameters:
        return None
    call = signature.bind(*args, **kwargs)
    call.arguments[hint] = bool(call.arguments.get(hint))
    return call.args, call.kwargs


@contextlib.contextmanager
def plain_transformer_layers(model: torch.nn.Module) -> Iterator[None]:
    """In inference, those of `torch.nn` would call one fused op."""
    with contextlib.ExitStack() as undo:
        mha = torch.backends.mha
        undo.callback(mha.set_fastpath_enabled, mha.get_fastpath_enabled())
        mha.set_fastpath_enabled(False)
        for module in model.modules():
            if isinstance(module, torch.nn.TransformerEncoder | torch.nn.TransformerDecoder):
                hook = module.register_forward_pre_hook(say_whether_causal, with_kwargs=True)
                undo.callback(hook.remove)
        yield


def open_sizes(model: Model, plan: Plan) -> Sizes:
    used = [size for x in plan.inputs + plan.results for size in extents(x.shape)]
    used += [x for step in plan.steps for x in (*step.source.sizes, *step.source.scalars)]
    found = symbols(listed(used))
    if not found:
        return Sizes({}, [])
    examples = {str(x): int(n) for x, n in traced_sizes(shape_environment(model.traced)).items()}
    return Sizes({x: examples[x] for x in found}, requirements(model.module, model.traced, found))


def generate(work: Path, name: str, plan: Plan, slots: list[list[Dense]], sizes: Sizes) -> None:
    """A weight stays plain if kiln finds it in no product, as when the other operand repeats."""
    kernels = {kernel.name: kernel for kernel in plan.kernels.values()}
    while True:
        (work / f"{name}.kiln").write_text(model_source(name, plan, slots, sizes))
        done = run([find_kiln(), "gen", f"{name}.kiln", "--team", "-o", "."], work)
        if done.returncode == 0:
            return
        refusal = re.search(r"'(\w+)' cannot pack '(\w+)'", done.stderr)
        if not refusal:
            raise UnsupportedError(f"kiln refused the model's source: {done.stderr.strip()}")
        kernels[refusal[1]].packed.remove(refusal[2])


def write_files(work: Path, name: str, model: Model, plan: Plan, sizes: Sizes) -> None:
    slots = share_slots(plan)
    generate(work, name, plan, slots, sizes)

    read = [x for step in plan.steps for x in step.inputs.values() if isinstance(x, Constant)]
    weights = TensorFile(work / f"{name}.safetensors", [(x.name, x.tensor) for x in read])
    driver = Driver(name, parameters_of(model, plan), slots, sizes)
    kernels_header = (work / f"{name}.h").read_text()
    (work / f"{name}_model.h").write_text(driver.header())
    (work / f"{name}_model.c").write_text(driver.source(plan, weights, kernels_header))

    check = work / "check"
    check.mkdir()
    examples = [(x.name, x.tensor) for x in driver.parameters]
    stored = TensorFile(check / f"{name}_check.safetensors", examples)
    dtypes = {x.dtype for node in model.graph.nodes if node.users for x in tensors_around(node)}
    (check / f"{name}_check.c").write_text(driver.check(stored, dtypes))
