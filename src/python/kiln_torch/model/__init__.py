"""A whole model as C: tracing, simplifying, cutting into kernels, and the files."""
