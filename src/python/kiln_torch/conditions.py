"""PyTorch's conditions on sizes, which are SymPy expressions, as kiln text."""

from typing import Any

from kiln_torch.errors import UnsupportedError
from kiln_torch.sizes import grouped

# By the name of the expression's class. Each joins any number of operands.
OPERATORS = {
    "Mul": "*",
    "FloorDiv": "//",
    "CleanDiv": "//",
    "Mod": "%",
    "PythonMod": "%",
    "BitwiseFn_bitwise_and": "&",
    "BitwiseFn_bitwise_or": "|",
    "BitwiseFn_bitwise_xor": "^",
}
# These bind more loosely than any arithmetic.
RELATIONS = {
    "Equality": "==",
    "Unequality": "!=",
    "StrictLessThan": "<",
    "LessThan": "<=",
    "StrictGreaterThan": ">",
    "GreaterThan": ">=",
}
FORMULAS = {
    "Not": "not ({})",
    "Abs": "abs({})",
    "Identity": "({})",
    "ToFloat": "f64({})",
    "IntTrueDiv": "f64({}) / f64({})",
    "FloatTrueDiv": "f64({}) / f64({})",
    "TruncToInt": "i64({})",
    "FloorToInt": "i64(floor({}))",
    "CeilToInt": "i64(ceil({}))",
    "RoundToInt": "i64(round({}))",
    "OpaqueUnaryFn_sqrt": "sqrt(f64({}))",
}
FOLDS = {"Max": "maximum", "Min": "minimum"}


def power_text(base: str, exponent: Any) -> str | None:
    """A requirement cannot call `pow`, which has branches."""
    if exponent.is_number and float(exponent) == 0.5:
        return f"sqrt(f64({base}))"
    if exponent.is_number and float(exponent).is_integer() and exponent > 0:
        return " * ".join([grouped(base)] * int(exponent))
    return None


def compound_text(expression: Any, parts: list[str]) -> str | None:
    kind = type(expression).__name__
    if kind == "Add":
        return " + ".join(parts).replace("+ -", "- ")
    if kind in OPERATORS:
        return f" {OPERATORS[kind]} ".join(map(grouped, parts))
    if kind in RELATIONS:
        return f" {RELATIONS[kind]} ".join(parts)
    if kind in ("And", "Or"):
        return f" {kind.lower()} ".join(f"({x})" if " or " in x else x for x in parts)
    if kind in FOLDS:
        return (
            "".join(f"{FOLDS[kind]}({x}, " for x in parts[:-1]) + parts[-1] + ")" * len(parts[1:])
        )
    if kind in ("Pow", "PowByNatural", "FloatPow"):
        return power_text(parts[0], expression.args[1])
    return FORMULAS[kind].format(*parts) if kind in FORMULAS else None


def condition_text(expression: Any) -> str:
    if expression.is_Symbol or expression.is_Integer:
        return str(expression)
    if expression.is_Float or expression.is_Rational:
        return f"f64({float(expression)!r})"
    operands = expression.as_ordered_terms() if expression.is_Add else expression.args
    text = compound_text(expression, [condition_text(operand) for operand in operands])
    if text is None:
        raise UnsupportedError(f"an assumption about sizes that uses {expression}")
    return text
