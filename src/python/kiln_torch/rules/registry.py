"""The table of rules. A rule takes the Writer and then the op's arguments, with ATen's names."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Rule:
    translate: Callable[..., Any]
    is_view: bool = False  # PyTorch's result shares its operand's memory
    is_product: bool = False


RULES: dict[str, Rule] = {}


def rule(names: str, **traits: bool) -> Callable[[Function], Function]:
    """Each name is an op, for all of its overloads, or one overload such as `max.dim`.

    An overload from outside ATen is named in full.
    """

    def register(function: Function) -> Function:
        RULES.update(dict.fromkeys(names.split(), Rule(function, **traits)))
        return function

    return register


def find_rule(target: object) -> Rule | None:
    namespace, _, overload = str(target).partition(".")
    if namespace != "aten":
        return RULES.get(str(target))
    return RULES.get(overload) or RULES.get(overload.partition(".")[0])
