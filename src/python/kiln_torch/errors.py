"""What can go wrong."""


class UnsupportedError(NotImplementedError):
    """Part of a graph has no translation."""


class BuildError(RuntimeError):
    """kiln or the C compiler is missing, or the compiler failed."""
