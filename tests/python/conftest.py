"""What the Python tests share."""

import sys
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).parents[1] / "bench"))  # for its harness


@pytest.fixture(scope="session", autouse=True)
def kernel_cache(tmp_path_factory):
    """Every run starts cold, and leaves the user's cache alone."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KILN_TORCH_CACHE", str(tmp_path_factory.mktemp("kernels")))
        yield


@pytest.fixture
def unoptimised(monkeypatch):
    """Has the back end compile its kernels quickly."""
    from kiln_torch import build

    commands = build._c_commands
    monkeypatch.setattr(build, "_c_commands", lambda: [[*words, "-O0"] for words in commands()])
