"""PyTorch code as kiln source, and a torch.compile back end that runs it."""

from kiln_torch.compiler import Report, backend, explain
from kiln_torch.errors import BuildError, UnsupportedError
from kiln_torch.export import to_source

__all__ = ["BuildError", "Report", "UnsupportedError", "backend", "explain", "to_source"]
