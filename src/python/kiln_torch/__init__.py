"""PyTorch code as kiln source, and a torch.compile back end that runs it.

Only the names in `__all__` are public. The modules below are not.
"""

from kiln_torch.compiler import Report, backend, explain
from kiln_torch.errors import UnsupportedError
from kiln_torch.export import to_source

__all__ = ["Report", "UnsupportedError", "backend", "explain", "to_source"]
