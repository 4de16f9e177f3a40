"""The image kernels in Halide, scheduled by hand. Only this package imports Halide.

Halide lists dimensions innermost first. As in kiln's code, sizes are not known until the call.
"""

from in_halide import floats, integers, resize

PIPELINES = floats.PIPELINES | integers.PIPELINES | resize.PIPELINES
