"""What the command costs as its input grows, and how soon it refuses what is past a limit."""

import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path

from harness.costs import Cost, cost_of
from harness.model import Figure, Suite

Source = Callable[[int], str]

VECTORS = "x: T[N]) -> (y: T[N]"


def each(count: int, pattern: str, separator: str = "\n") -> str:
    """The pattern for each k, with `#` as k and `@` as k + 1."""
    return separator.join(
        pattern.replace("#", str(k)).replace("@", str(k + 1)) for k in range(count)
    )


def kernel(body: str, signature: str = VECTORS) -> str:
    return f"kernel k({signature}) {{\n{body}\n}}\n"


def total(count: int, term: str, signature: str = VECTORS) -> str:
    return kernel("y[i] = " + each(count, term, "+"), signature)


def chain(count: int, step: str) -> str:
    return kernel(f"t0[i] = x[i]\n{each(count, step)}\ny[i] = t{count}[i]")


def doubling(levels: int) -> str:
    return "fn f0(x) = x * x + 1\n" + each(levels, "fn f@(x) = f#(f#(x))") + "\n"


def copies(count: int) -> str:
    signature = f"{each(count, 'x#: T[N#]', ',')}) -> ({each(count, 'y#: T[N#]', ',')}"
    return kernel(each(count, "y#[i] = 2 * x#[i]"), signature)


# Each with the count that a usual kernel or manifest has.
AXES: dict[str, tuple[int, Source]] = {
    "statements": (10, lambda n: chain(n, "t@[i] = t#[i] * #.5 + x[i]")),
    "terms": (20, lambda n: total(n, "x[i] * #.5")),
    "parameters": (5, copies),
    "reductions": (3, lambda n: total(n, "sum(j: x[i, j] * #.5)", "x: T[N, M]) -> (y: T[N]")),
    "passes": (2, lambda n: chain(n, "t@[i] = t#[i] / sum(j: t#[j])")),
    "functions": (5, lambda n: each(n, "fn f#(x) = x * #.5 + 1") + "\n" + total(n, "f#(x[i])")),
    "exports": (5, lambda n: each(n, "export e# = rms_norm with N = 6#")),
    "unprovable subscripts": (
        10,
        lambda n: total(n, "where(i + # < M, x[i + #], 0)", "x: T[M]) -> (y: T[N]"),
    ),
}

TOO_MUCH = [
    " " * (2 << 20),
    "fn f(x) = " + "(" * 100_000,
    "fn f0(x) = x\n" + each(30_000, "fn f@(x) = f#(x)"),
    "export e = " + "batch(" * 9 + "neg" + ")" * 9,
    doubling(100),
    doubling(14) + "export e = jvp(jvp(f14))",
    "export e = " + "jvp(" * 200 + "sin" + ")" * 200,
    "export e = " + "vjp(" * 200 + "sin" + ")" * 200,
    total(200_000, "x[i]"),
    total(60_000, "x[i+#]", "x: T[M]) -> (y: T[N]"),
    chain(30_000, "t@[i]=t#[i]*3+x[i]"),
]


@cache
def generating(source: str, status: int = 0) -> Cost:
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "k.kiln")
        path.write_text(source)
        return cost_of("gen", str(path), "-t", "c,cuda,opencl", "-o", ".", status=status)


def growth(axis: str) -> list[Figure]:
    """From 10 to 100 times the usual, where starting up no longer hides it. Linear is 10."""
    usual, source = AXES[axis]

    def cost(times: int) -> Cost:
        return generating(source(times * usual))

    start, tenfold = f"{10 * usual} {axis}", f"Ten times {10 * usual} {axis}"
    return [
        Figure(f"{start}: seconds", lambda _: cost(10).seconds),
        Figure(f"{start}: MB", lambda _: cost(10).megabytes),
        Figure(
            f"{tenfold}: times as long", lambda _: cost(100).seconds / cost(10).seconds, most=15
        ),
        Figure(
            f"{tenfold}: times the memory",
            lambda _: cost(100).megabytes / cost(10).megabytes,
            most=12,
        ),
    ]


def refusals() -> list[Cost]:
    return [generating(source, status=1) for source in TOO_MUCH]


SUITE = Suite(
    figures=[
        Figure(
            "The slowest refusal: seconds", lambda _: max(c.seconds for c in refusals()), most=1
        ),
        Figure("The largest refusal: MB", lambda _: max(c.megabytes for c in refusals()), most=256),
        *(figure for axis in AXES for figure in growth(axis)),
    ]
)
