"""The manual's Python runs as written. tests/test_docs.c follows the rest of its pages."""

import re
import subprocess
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize("page", ["models.md", "python.md", "pytorch_backend.md"])
def test_the_page_runs(page, tmp_path, monkeypatch, capsys):
    """A fence of kiln source shows what the Python before it prints."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    fences = re.findall(r"^```(\w+)\n(.*?)^```$", (DOCS / page).read_text(), re.M | re.S)
    assert any(language == "python" for language, _ in fences)
    names = {"__name__": "manual"}
    for language, text in fences:
        if language == "sh" and text.startswith("kiln "):
            subprocess.run(["sh", "-ec", text], check=True)
        elif language == "python":
            exec(compile(text, page, "exec"), names)
        elif language == "kiln":
            assert capsys.readouterr().out.strip() == text.strip()
