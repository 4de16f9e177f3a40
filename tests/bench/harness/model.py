"""What a suite is made of, and what measuring it gives."""

import os
import re
import statistics
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from harness.problem import Fill, Peer

ALL_CORES = len(os.sched_getaffinity(0))
UNTUNED = "kiln untuned"
TUNED = "kiln tuned"


@dataclass(frozen=True)
class Yardstick:
    """A limit that is raced like a peer. Its contenders have its name."""

    name: str
    contenders: "Peer"


@dataclass(frozen=True, eq=False)
class Case:
    """One kernel at one size.

    `formula` is the kernel on PyTorch's tensors. It takes the inputs in the order of the C
    signature and returns the tensors written, in that order too. Run in f64, it gives the expected
    results.
    """

    kernel: str  # as an export names it: "gelu", "vjp(rms_norm)"
    sizes: Mapping[str, int]
    formula: Callable[..., Any]
    peers: Sequence["Peer"] = ()
    dtype: str | None = "f32"  # T, if the kernel has one
    source: str = ""  # that defines a user's kernel
    bindings: Mapping[str, object] = field(default_factory=dict)  # the export's others
    scalars: Mapping[str, float] = field(default_factory=dict)
    data: Mapping[str, "Fill"] = field(default_factory=dict)  # by default, standard normal
    tuning_data: Sequence[str] = ()  # inputs that decide the work, which `kiln tune` must be given
    slack: float = 0  # an absolute error to allow, where a result can round either way
    shows_error: bool = False  # whether to report how far each contender is from the formula
    packed: str | None = None  # an input that is packed ahead of the call
    is_cold: bool = False  # whether the packed input comes from memory, and not from a cache
    target: str = "c"
    threads: int = 1
    tuned: bool = True
    effort: float = 1  # times the run's tuning budget, for a kernel with many or slow variants
    race_length: float = 1  # times the usual, to resolve a difference of a few percent
    has_limit: bool = True  # whether to measure the device's limits beside it
    yardstick: Yardstick | None = None  # stands in for those limits
    against: Collection[str] | None = None  # the peers that its ratio counts; by default, all
    least_ratio: float | None = 1
    least_share: float | None = None

    @property
    def name(self) -> str:
        shown = {key: value for key, value in self.bindings.items() if "[" not in str(value)}
        sizes = " ".join(f"{key}={value}" for key, value in {**self.sizes, **shown}.items())
        place = f"{self.threads} threads" if self.threads > 1 else ""
        parts = [self.kernel, self.dtype, sizes, place if self.target == "c" else self.target]
        return " ".join(part for part in parts if part)

    @property
    def symbol(self) -> str:
        return "bench_" + re.sub(r"\W+", "_", self.name)


@dataclass(frozen=True)
class Limit:
    """The shortest time that the device's bandwidth or arithmetic allows a case."""

    kind: str
    nanoseconds: float


@dataclass(frozen=True)
class Row:
    """A measured case: the median nanoseconds of each contender, or why there are none."""

    case: Case
    times: Mapping[str, float] = field(default_factory=dict)
    limit: Limit | None = None
    allocates: bool = False
    failure: str | None = None
    errors: Mapping[str, float] = field(default_factory=dict)  # relative, by root mean square

    @property
    def error(self) -> float:
        return self.errors.get(TUNED, self.errors[UNTUNED])

    @property
    def time(self) -> float:
        """Of kiln as shipped: tuned, if it was."""
        return self.times.get(TUNED, self.times[UNTUNED])

    @property
    def share(self) -> float | None:
        return self.limit.nanoseconds / self.time if self.limit else None

    @property
    def rival(self) -> str | None:
        peers = self.times.keys() - {UNTUNED, TUNED}
        counted = peers if self.case.against is None else peers & set(self.case.against)
        return min(counted, key=self.times.__getitem__, default=None)

    @property
    def ratio(self) -> float | None:
        return self.times[self.rival] / self.time if self.rival else None

    @property
    def misses(self) -> list[str]:
        """The case's own targets that it falls short of."""
        ratio, share = self.case.least_ratio, self.case.least_share
        missed = []
        if ratio and self.ratio and self.ratio < ratio:
            missed.append(f"{ratio:g}x")
        if share and self.share and self.share < share:
            missed.append(f"{share:.0%}")
        return missed


@dataclass(frozen=True)
class Figure:
    """A number with a target. `measure` gets the rows of `cases`, which may be none."""

    name: str
    measure: Callable[[Sequence[Row]], float]
    cases: Sequence[Case] = ()
    least: float | None = None
    most: float | None = None
    needs_tuning: bool = False


@dataclass(frozen=True)
class Reading:
    """A measured figure: its value, or why there is none."""

    figure: Figure
    value: float | None = None
    failure: str | None = None

    @property
    def is_met(self) -> bool:
        if self.value is None:
            return False
        least, most = self.figure.least, self.figure.most
        return (least is None or self.value >= least) and (most is None or self.value <= most)


@dataclass(frozen=True)
class Suite:
    cases: Sequence[Case] = ()
    figures: Sequence[Figure] = ()
    one_file: bool = False  # whether its untuned cases are generated together


def tuning_gain(rows: Sequence[Row]) -> float:
    return statistics.geometric_mean(row.times[UNTUNED] / row.time for row in rows)


def lowest_ratio(rows: Sequence[Row]) -> float:
    return min(row.ratio for row in rows if row.ratio)


def mean_ratio(rows: Sequence[Row]) -> float:
    return statistics.geometric_mean(row.ratio for row in rows if row.ratio)
