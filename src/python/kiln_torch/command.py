"""Finds the `kiln` command."""

import functools
import importlib.metadata
from pathlib import Path


@functools.cache
def find_kiln() -> str:
    """The one that pip installed with this package, or else whichever is on the PATH."""
    site = Path(__file__).parents[1]
    commands = [
        (site / file).resolve()
        for distribution in importlib.metadata.distributions(name="kiln", path=[str(site)])
        for file in distribution.files or ()
        if file.name == "kiln"
    ]
    return next((str(command) for command in commands if command.is_file()), "kiln")
