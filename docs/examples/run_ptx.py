"""Launches kiln's PTX through the CUDA driver API, with nothing but the standard library.

    kiln gen silu -t ptx -o .
    python3 run_ptx.py silu_f32 N=8

Tensors must be dense f32, and start as 0, 1, 2... `launch` itself works for any entry.
"""

import ctypes
import json
import math
import sys
from pathlib import Path
from typing import Any

SCALARS: dict[str, Any] = {
    "bool": ctypes.c_uint8,
    "i32": ctypes.c_int32,
    "u32": ctypes.c_uint32,
    "i64": ctypes.c_int64,
    "u64": ctypes.c_uint64,
    "f32": ctypes.c_float,
    "f64": ctypes.c_double,
}
FORMULA_NAMES = {
    "true": True,
    "false": False,
    "minimum": min,
    "maximum": max,
    "where": lambda condition, a, b: a if condition else b,
    "i64": int,
}
MOST_BLOCKS = 2**31 - 1

Json = dict[str, Any]
driver = ctypes.CDLL("libcuda.so.1")


def call(name: str, *arguments: Any) -> None:
    if error := getattr(driver, name)(*arguments):
        sys.exit(f"{name} failed with error {error}")


def evaluate(formula: str, values: Json) -> Any:
    """Formulas are Python expressions, so trust the JSON as you would the PTX beside it."""
    return eval(formula, {"__builtins__": {}, **FORMULA_NAMES}, values)


def count_of(tensor: Json, values: Json) -> int:
    return math.prod(max(int(evaluate(dim, values)), 0) for dim in tensor["shape"])


def allocate(size: int) -> int:
    address = ctypes.c_uint64()
    call("cuMemAlloc_v2", ctypes.byref(address), ctypes.c_size_t(max(size, 1)))
    return address.value


def run(module: ctypes.c_void_p, steps: list[Json], values: Json, types: Json) -> None:
    """Each step is a launch, or a loop around more steps."""
    for step in steps:
        if "for" in step:
            for turn in range(evaluate(step["start"], values), evaluate(step["end"], values)):
                run(module, step["launches"], values | {step["for"]: turn}, types)
            continue
        programs = evaluate(step["programs"], values)
        if programs <= 0:
            continue
        kernel = ctypes.c_void_p()
        call("cuModuleGetFunction", ctypes.byref(kernel), module, step["kernel"].encode())
        arguments = [types.get(name, ctypes.c_uint64)(values[name]) for name in step["arguments"]]
        arguments.append(ctypes.c_int64(programs))
        pointers = (ctypes.c_void_p * len(arguments))(*map(ctypes.addressof, arguments))
        grid = min(programs, MOST_BLOCKS)
        call("cuLaunchKernel", kernel, grid, 1, 1, step["block"], 1, 1, 0, None, pointers, None)


def launch(module: ctypes.c_void_p, entry: Json, values: Json) -> None:
    """Runs the default variant. `values` has each scalar and size, and each tensor's address."""
    for requirement in entry["requires"]:
        if not evaluate(requirement, values):
            sys.exit(f"{entry['name']} requires {requirement}")
    plan = next(
        plan
        for plan in entry["variants"][0]["plans"]
        if evaluate(plan["when"], values) and all(values[t] % 16 == 0 for t in plan["aligned"])
    )
    scratch = {t["name"]: allocate(count_of(t, values) * t["bytes"]) for t in plan["scratch"]}
    types = {a["name"]: SCALARS[a["type"]] for a in entry["arguments"] if "shape" not in a}
    run(module, plan["launches"], values | scratch, types)

    call("cuCtxSynchronize")
    for address in scratch.values():
        call("cuMemFree_v2", ctypes.c_uint64(address))


def load(path: Path) -> ctypes.c_void_p:
    device, context, module = ctypes.c_int(), ctypes.c_void_p(), ctypes.c_void_p()
    call("cuInit", 0)
    call("cuDeviceGet", ctypes.byref(device), 0)
    call("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
    call("cuCtxSetCurrent", context)
    call("cuModuleLoadData", ctypes.byref(module), path.read_bytes())
    return module


def main(name: str, *settings: str) -> None:
    entry = json.loads(Path(f"{name}_ptx.json").read_text())["entries"][0]
    values = {key: json.loads(value) for key, value in (s.split("=") for s in settings)}
    module = load(Path(f"{name}.ptx"))

    tensors = [argument for argument in entry["arguments"] if "shape" in argument]
    arrays = {}
    for tensor in tensors:
        count = count_of(tensor, values)
        array = arrays[tensor["name"]] = (ctypes.c_float * count)(*range(count))
        address = values[tensor["name"]] = allocate(4 * count)
        call("cuMemcpyHtoD_v2", ctypes.c_uint64(address), array, ctypes.c_size_t(4 * count))

    launch(module, entry, values)

    for tensor in tensors:
        array, address = arrays[tensor["name"]], values[tensor["name"]]
        if tensor["kind"] != "input":
            size = ctypes.c_size_t(ctypes.sizeof(array))
            call("cuMemcpyDtoH_v2", array, ctypes.c_uint64(address), size)
            print(tensor["name"], "=", array[:8])


if __name__ == "__main__":
    main(*sys.argv[1:])
