"""The image kernels in NumPy, which gives their expected results."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def shifts(x: np.ndarray, count: int, axis: int) -> np.ndarray:
    """The views that a window of `count` along the axis sees, one for each tap."""
    return np.moveaxis(sliding_window_view(x, count, axis), -1, 0)


def filtered(x: np.ndarray, down: Sequence[float], across: Sequence[float]) -> np.ndarray:
    """By a separable filter, where the whole window is inside the image."""
    for axis, taps in enumerate([down, across]):
        x = sum(tap * view for tap, view in zip(taps, shifts(x, len(taps), axis), strict=True))
    return x


def gradients(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    smooth, slope = (1, 2, 1), (-1, 0, 1)
    return filtered(x, smooth, slope), filtered(x, slope, smooth)


def unsharp(x: np.ndarray, taps: np.ndarray) -> np.ndarray:
    gray = 0.299 * x[0] + 0.587 * x[1] + 0.114 * x[2]
    return (2 - filtered(gray, taps, taps) / gray[3:-3, 3:-3]) * x[:, 3:-3, 3:-3]


def harris(g: np.ndarray) -> np.ndarray:
    ix, iy = gradients(g / 12)
    box = (1, 1, 1)
    sxx, syy, sxy = (filtered(product, box, box) for product in (ix * ix, iy * iy, ix * iy))
    return sxx * syy - sxy**2 - 0.04 * (sxx + syy) ** 2


def resampled(x: np.ndarray, length: int) -> np.ndarray:
    """Linearly, along the first of three axes."""
    exact = np.clip((np.arange(length) + 0.5) * len(x) / length - 0.5, 0, len(x) - 1)
    first = np.minimum(exact.astype(int), len(x) - 2)
    weight = (exact - first)[:, None, None]
    return (1 - weight) * x[first] + weight * x[first + 1]


def resize(x: np.ndarray, height: int, width: int) -> np.ndarray:
    return np.floor(resampled(resampled(x, height).swapaxes(0, 1), width).swapaxes(0, 1) + 0.5)


def blur(x: np.ndarray) -> np.ndarray:
    across = shifts(x.astype(np.int32), 3, 1).sum(0) // 3
    return shifts(across, 3, 0).sum(0) // 3


def sobel(x: np.ndarray) -> np.ndarray:
    gx, gy = gradients(x.astype(np.int32))
    return np.minimum(abs(gx) + abs(gy), 255)


def median(x: np.ndarray) -> np.ndarray:
    neighbours = np.stack([view for rows in shifts(x, 3, 0) for view in shifts(rows, 3, 1)], -1)
    return np.sort(neighbours, kind="stable")[..., 4]


def rgb_to_yuv(x: np.ndarray) -> np.ndarray:
    red, green, blue = np.moveaxis(x.astype(np.int32), -1, 0)
    luma = (4899 * red + 9617 * green + 1868 * blue + 8192) >> 14
    u = (((blue - luma) * 8061 + 8192) >> 14) + 128
    v = (((red - luma) * 14369 + 8192) >> 14) + 128
    return np.stack([luma, u, v], -1).clip(0, 255)
