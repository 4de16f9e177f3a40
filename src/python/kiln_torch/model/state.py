"""What a model's `forward` changes in its own modules: undone afterwards, and found out."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch


def modules_of(model: Any) -> list[tuple[str, torch.nn.Module]]:
    return list(model.named_modules()) if isinstance(model, torch.nn.Module) else []


def held_tensors(model: Any) -> dict[str, torch.Tensor]:
    """The buffers and the plain attributes, by their paths."""
    return {
        f"{path}.{name}".lstrip("."): x
        for path, module in modules_of(model)
        for name, x in [*module.named_buffers(recurse=False), *vars(module).items()]
        if isinstance(x, torch.Tensor)
    }


@contextlib.contextmanager
def restored(model: Any) -> Iterator[None]:
    """Tracing runs on stand-ins for parameters and buffers, but on other tensors themselves."""
    tables = [vars(module) for _, module in modules_of(model)]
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


def replaced_since(before: dict[str, torch.Tensor], model: Any) -> Iterator[str]:
    """The paths that no longer hold the values that `held_tensors` gave."""
    now = held_tensors(model)
    for path, old in before.items():
        if path not in now or not (now[path] is old or now[path].equal(old)):
            yield path
