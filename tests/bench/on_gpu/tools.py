"""Where the built programs are, and how to call them."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[3]
BUILD = ROOT / "build"
KILN = str(BUILD / "src/cli/kiln")
CHECK = str(BUILD / "tests/check_device")
TEST_ENVIRONMENT = os.environ | {"KILN": KILN, "KILN_SOURCE": str(ROOT)}


def kiln(*words: str) -> Any:
    return json.loads(subprocess.check_output([KILN, *words, "--json"], text=True))
