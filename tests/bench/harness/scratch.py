"""How much memory a call asks of KILN_MALLOC."""

import ctypes

from harness.build import generate, write_manifest
from harness.model import UNTUNED, Case
from harness.native import c_contender, load, repeater
from harness.problem import Problem
from harness.signature import read_parameters
from harness.tools import shared_object

COUNTER = """
#include <stdlib.h>
size_t bytes_requested;
#define KILN_MALLOC(bytes) (bytes_requested += (bytes), malloc(bytes))
#define KILN_FREE(block) free(block)
"""


def scratch_bytes(case: Case) -> int:
    """Of one untuned call, whose results are checked. Arrays on the stack are not counted."""
    directory = generate(write_manifest([case], case.symbol), "c", tuned=False)
    parameters = read_parameters((directory / f"{case.symbol}.h").read_text(), case.symbol)
    counted = COUNTER + (directory / f"{case.symbol}.c").read_text()
    sources = [counted, repeater(case.symbol, parameters)]
    library = shared_object("cc", sources, ["-O2", f"-I{directory}"])
    requested = ctypes.c_size_t.in_dll(load(library), "bytes_requested")
    requested.value = 0
    problem = Problem(case, parameters)
    problem.check(c_contender(UNTUNED, library, case.symbol, problem))
    return requested.value
