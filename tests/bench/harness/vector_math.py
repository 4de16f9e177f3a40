"""glibc's libmvec and SLEEF as peers, at the widest vectors that this processor has."""

from dataclasses import dataclass

from harness.native import in_c, load
from harness.problem import Contender, Peer, Problem
from harness.tools import device

LIBMVEC = "libmvec"
SLEEF = "SLEEF"


@dataclass(frozen=True)
class Naming:
    lanes: int
    libmvec: str  # the vector ABI's letter
    sleef: str


NAMINGS = {
    "avx512": Naming(16, "e", "avx512f"),
    "avx2": Naming(8, "d", "avx2"),
    "neon": Naming(4, "n", "advsimd"),
}


def vector_loop(name: str, library: str, symbol: str, operands: list[str], lanes: int) -> Peer:
    prelude = f"""
        typedef float Vector __attribute__((vector_size({4 * lanes}), aligned(4)));
        Vector {symbol}({", ".join("Vector" for _ in operands)});"""
    loads = ", ".join(f"*(const Vector *)({operand} + i)" for operand in operands)
    body = f"for (int64_t i = 0; i < N; i += {lanes}) *(Vector *)(y + i) = {symbol}({loads});"
    return in_c(name, body, prelude, [f"-l{library}"])


def vector_libraries(function: str) -> Peer:
    """Every form of an f32 function that they have within 4 ULP. N must be a multiple of 16."""

    def contenders(problem: Problem) -> list[Contender]:
        naming = NAMINGS.get(device("c")["isas"][0])
        if not naming:
            return []
        lanes = naming.lanes
        operands = [parameter.name for parameter in problem.parameters if parameter.is_read]
        forms = [
            (LIBMVEC, "mvec", f"_ZGV{naming.libmvec}N{lanes}{'v' * len(operands)}_{function}f"),
            (SLEEF, "sleef", f"Sleef_{function}f{lanes}_u10{naming.sleef}"),
            (SLEEF, "sleef", f"Sleef_{function}f{lanes}_u35{naming.sleef}"),
        ]
        return [
            contender
            for name, library, symbol in forms
            if exports(library, symbol)
            for contender in vector_loop(name, library, symbol, operands, lanes)(problem)
        ]

    return contenders


def exports(library: str, symbol: str) -> bool:
    try:
        return hasattr(load(f"lib{library}.so"), symbol)
    except OSError:  # glibc has no libmvec for Arm before 2.38
        return False
