"""The one error of kiln_torch's own."""


class UnsupportedError(NotImplementedError):
    """Part of a graph has no translation."""
