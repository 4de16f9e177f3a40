"""Generates and imports the modules of `kiln gen --bind`."""

import importlib.util
import subprocess


def bind(framework, directory, *arguments):
    command = ["kiln", "gen", *arguments, "--bind", framework, "-o", str(directory)]
    return subprocess.run(command, capture_output=True, text=True)


def load(path):
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
