"""A model's modules, and what its `forward` changes in them: undone afterwards, and found out."""

import contextlib
import functools
import inspect
import types
from collections.abc import Iterator
from typing import Any

import torch


def named_values(function: Any) -> dict[str, Any]:
    """What a function refers to. A method, or a partial call, refers to its model."""
    if isinstance(function, torch.nn.Module):
        return {"model": function}
    if isinstance(function, functools.partial):
        return named_values(function.func)
    if inspect.ismethod(function):
        return {"model": function.__self__}
    if not inspect.isfunction(function):
        return {}
    found = inspect.getclosurevars(function)
    return {**found.globals, **found.nonlocals}


def named_forward(function: types.FunctionType) -> types.FunctionType:
    """Tracing records the line that an op came from only in a function of this name."""
    code = function.__code__.replace(co_name="forward")
    twin = types.FunctionType(
        code, function.__globals__, None, function.__defaults__, function.__closure__
    )
    twin.__kwdefaults__ = function.__kwdefaults__
    vars(twin).update(vars(function))
    return twin


def as_module(function: Any) -> torch.nn.Module:
    """A function owns the modules that it calls, so that they keep their names and their state."""
    if isinstance(function, torch.nn.Module):
        return function
    owner = torch.nn.Module()
    owner.forward = named_forward(function) if inspect.isfunction(function) else function
    for name, value in named_values(function).items():
        if isinstance(value, torch.nn.Module) and not hasattr(owner, name):
            owner.add_module(name, value)
    owner.training = any(module.training for module in owner.children())
    return owner


def held_tensors(model: torch.nn.Module) -> dict[str, torch.Tensor]:
    """The buffers and the plain attributes, by their paths."""
    return {
        f"{path}.{name}".lstrip("."): x
        for path, module in model.named_modules()
        for name, x in [*module.named_buffers(recurse=False), *vars(module).items()]
        if isinstance(x, torch.Tensor)
    }


def weights_of(model: torch.nn.Module) -> dict[str, torch.Tensor]:
    return {**dict(model.named_parameters(remove_duplicate=False)), **held_tensors(model)}


@contextlib.contextmanager
def restored(model: torch.nn.Module) -> Iterator[None]:
    """Tracing runs on stand-ins for parameters and buffers, but on other tensors themselves."""
    tables = [vars(module) for module in model.modules()]
    held = [x for table in tables for x in table.values()]
    tables += [x for x in held if isinstance(x, dict)]  # the buffers are in one
    entries = [(table, dict(table)) for table in tables]
    tensors = [x for x in held if isinstance(x, torch.Tensor) and x.layout == torch.strided]
    contents = [(x, x.clone()) for x in tensors]
    try:
        yield
    finally:
        for table, before in entries:
            for name in table.keys() - before.keys():
                del table[name]
            for name, value in before.items():
                if name not in table or table[name] is not value:  # A frozen one is left alone.
                    table[name] = value
        for tensor, elements in contents:
            if not tensor.isclose(elements, rtol=0, atol=0, equal_nan=True).all():
                tensor.copy_(elements)


def replaced_since(before: dict[str, torch.Tensor], model: torch.nn.Module) -> Iterator[str]:
    """The paths that no longer hold the values that `held_tensors` gave."""
    now = held_tensors(model)
    for path, old in before.items():
        if path not in now or not (now[path] is old or now[path].equal(old)):
            yield path
