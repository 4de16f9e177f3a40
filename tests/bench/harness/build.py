"""From cases to shared objects: tunes, generates and compiles."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from harness.model import Case, Limit
from harness.native import repeater
from harness.problem import invent
from harness.signature import Parameter, read_parameters
from harness.tools import WORK, native_section, digest, kiln, run, shared_object

RECORDS = WORK / "tuning"
DATABASE = RECORDS / "kiln.db"


@dataclass(frozen=True)
class Library:
    path: Path
    parameters: dict[str, list[Parameter]]  # by symbol
    symbols: dict[str, str]  # by the name of a case

    @property
    def allocates(self) -> bool:
        return " malloc" in run("nm", "--dynamic", "--undefined-only", self.path)


def exported(case: Case) -> str:
    bindings = {"T": case.dtype, **case.bindings} if case.dtype else case.bindings
    listed = ", ".join(f"{name} = {value}" for name, value in bindings.items())
    clauses = [f"with {listed}" if listed else "", f"pack {case.packed}" if case.packed else ""]
    return " ".join(filter(None, [case.kernel, *clauses]))


def export_line(case: Case) -> str:
    return f"export {case.symbol} = {exported(case)}"


def write_manifest(cases: Sequence[Case], name: str) -> Path:
    """A file of the cases' kernels, whose only exports are theirs."""
    sources = "\n".join(dict.fromkeys(case.source for case in cases))
    definitions = [line for line in sources.splitlines() if not line.startswith("export ")]
    manifest = WORK / "sources" / name / f"{name}.kiln"
    manifest.parent.mkdir(parents=True, exist_ok=True)
    manifest.write_text("\n".join([*definitions, *map(export_line, cases), ""]))
    return manifest


def generate(manifest: Path, target: str, tuned: bool) -> Path:
    """Gives the directory. Sections that this processor would not run only lengthen the build."""
    directory = manifest.with_name("tuned" if tuned else "untuned")
    options = ["-t", "c" if target == "c" else f"c,{target}", "--isa", native_section()]
    records = ["--db", DATABASE, "--strict"] if tuned else []
    kiln("gen", manifest, "--name", manifest.stem, *options, *records, "-o", directory)
    return directory


def build(cases: Sequence[Case], name: str, tuned: bool) -> Library:
    """The cases agree on their target and threads. Those that differ only in size share code."""
    target = cases[0].target
    firsts: dict[str, Case] = {}
    symbols = {case.name: firsts.setdefault(exported(case), case).symbol for case in cases}
    cases = list(firsts.values())
    directory = generate(write_manifest(cases, name), target, tuned)
    header = (directory / f"{name}.h").read_text()
    parameters = {case.symbol: read_parameters(header, case.symbol) for case in cases}
    if target == "opencl":
        path = shared_object("cc", [directory / f"{name}_cl.c"], ["-O2", "-lOpenCL"])
    else:
        repeaters = "".join(repeater(*entry) for entry in parameters.items())
        flags = ["-O2", "-fopenmp"] if cases[0].threads > 1 else ["-O2"]
        path = shared_object("cc", [directory / f"{name}.c", repeaters], flags)
    return Library(path, parameters, symbols)


def save_tuning_data(case: Case, manifest: Path) -> list[str]:
    """Gives the arguments that name the files."""
    if not case.tuning_data:
        return []
    header = generate(manifest, case.target, tuned=False) / f"{case.symbol}.h"
    parameters = {p.source_name: p for p in read_parameters(header.read_text(), case.symbol)}
    files = {name: manifest.with_name(f"{name}.npy") for name in case.tuning_data}
    for name, file in files.items():
        np.save(file, invent(case, parameters[name]).numpy())
    return [f"{name}={file}" for name, file in files.items()]


def call_options(case: Case) -> list[str | Path]:
    """What `kiln tune` and `kiln bench` need to make the case's call."""
    sizes = ",".join(f"{name}={size}" for name, size in case.sizes.items())
    scalars = [f"{name}={value}" for name, value in case.scalars.items()]
    threads = ["--threads", str(case.threads)] if case.target == "c" else []
    manifest = write_manifest([case], case.symbol)
    data = save_tuning_data(case, manifest)
    return [manifest, *scalars, *data, "--size", sizes, "-t", case.target, *threads]


def tune(case: Case, budget: float) -> None:
    """Does nothing if the same code has had this budget, and its records are not stale."""
    manifest = write_manifest([case], case.symbol)
    untuned = sorted(generate(manifest, case.target, tuned=False).iterdir())
    receipt = RECORDS / f"{digest([file.read_text() for file in untuned], budget)}.done"
    RECORDS.mkdir(exist_ok=True)
    if receipt.exists() and has_current_records(manifest, case.target):
        return
    kiln("tune", *call_options(case), "--budget", str(budget), "--db", DATABASE)
    receipt.touch()


def has_current_records(manifest: Path, target: str) -> bool:
    try:
        generate(manifest, target, tuned=True)
    except RuntimeError:
        return False
    return True


def measure_limit(case: Case) -> Limit | None:
    (result,) = kiln("bench", *call_options(case))
    if not result["limit"]:
        return None
    return Limit(result["limit"], result["share_of_limit"] * result["median_ns"])
