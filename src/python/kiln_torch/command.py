"""Finds the `kiln` command."""

import functools
import importlib.metadata
from pathlib import Path


@functools.cache
def find_kiln() -> str:
    """The one that pip installed with this package, or else whichever is on the PATH."""
    site = Path(__file__).parents[1]
    owners = importlib.metadata.distributions(name="kiln", path=[str(site)])
    files = [file for owner in owners for file in owner.files or () if file.name == "kiln"]
    # A wheel that carries libraries has the program beside them, and only a script in ../bin.
    commands = [(site / file).resolve() for file in sorted(files, key=lambda x: ".." in x.parts)]
    return next((str(command) for command in commands if command.is_file()), "kiln")
