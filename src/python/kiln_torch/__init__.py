"""PyTorch code as kiln source, a whole model as C, and a torch.compile back end.

Only the names in `__all__` are public. The modules below are not.
"""

from kiln_torch.compiler import Report, backend, explain
from kiln_torch.errors import UnsupportedError
from kiln_torch.model.export import export
from kiln_torch.source import to_source

__all__ = ["Report", "UnsupportedError", "backend", "explain", "export", "to_source"]
