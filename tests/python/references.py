"""The example kernels and the catalogue's, written again in NumPy from what they are said to do.

A case is a function that draws its inputs and returns them with the outputs that it expects.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage, signal, sparse, spatial, special

CASES = {}


def case(file, name=None, label=None):
    """Registers a case of a file's kernel, or the catalogue's, by default under its own name.

    A label tells apart the cases of one name.
    """

    def register(function):
        kernel = name or function.__name__
        what = f"{file}:{kernel}" if file else kernel
        CASES[f"{kernel}_{label}" if label else kernel] = (what, function)
        return function

    return register


engine = case("kernels.kiln")
science = case("science.kiln")
catalogue = case(None)


def normal(rng, *shape, dtype=np.float32):
    return rng.standard_normal(shape).astype(dtype)


def int8(rng, *shape):
    return rng.integers(-128, 128, shape, dtype=np.int8)


def wide(x):
    return x.astype(np.float64)


def root_mean_square(x, eps):
    return np.sqrt(np.mean(wide(x) ** 2, -1, keepdims=True) + eps)


def attend(q, k, v, scale, visible=True):
    scores = np.where(visible, scale * wide(q) @ k.swapaxes(-1, -2), -np.inf)
    return special.softmax(scores, -1) @ v


def over_cache(q, k, v, length):
    heads, queries, _ = q.shape
    keys, values = (np.repeat(cache[:, :length], heads // len(k), 0) for cache in (k, v))
    y = attend(q, keys, values, 0.25, np.tri(queries, length, length - queries, dtype=bool))
    k[:, length:] = v[:, length:] = np.nan
    return {"q": q, "k": k, "v": v, "length": length, "scale": 0.25}, {"y": y}


# ---- kernels.kiln ----


@engine
def add_rms_norm(rng):
    x, residual, weight = normal(rng, 5, 77), normal(rng, 5, 77), normal(rng, 77)
    total = x + residual
    inputs = {"x": x, "residual": residual, "weight": weight}
    return inputs, {"x": total / root_mean_square(total, 1e-6) * weight, "residual": total}


@engine
def kv_store(rng):
    x, cache = normal(rng, 4, 3, 19), normal(rng, 9, 3, 19, dtype=np.float16)
    slot = np.array([7, -1, 0, 3])
    stored = cache.copy()
    stored[slot[slot >= 0]] = x[slot >= 0]
    return {"x": x, "slot": slot, "cache": cache}, {"cache": stored}


@engine
def paged_decode(rng):
    heads, group, width, page = 2, 4, 32, 8
    length = np.array([21, 0, 8], np.int32)
    table = rng.permutation(12).astype(np.int32).reshape(3, 4)
    q = normal(rng, 3, heads, group, width)
    kc, vc = np.full((2, 12, page, heads, width), np.nan, np.float32)
    y = np.zeros(q.shape)
    for b in np.flatnonzero(length):
        k, v = normal(rng, 2, length[b], heads, width)
        pages, slots = np.divmod(np.arange(length[b]), page)
        kc[table[b, pages], slots], vc[table[b, pages], slots] = k, v
        y[b] = attend(q[b], k.swapaxes(0, 1), v.swapaxes(0, 1), 0.25)
    return {"q": q, "kc": kc, "vc": vc, "table": table, "length": length, "scale": 0.25}, {"y": y}


@engine
def q8_0_dequant(rng):
    d, q = normal(rng, 11, dtype=np.float16), int8(rng, 11, 32)
    return {"d": d, "q": q}, {"y": wide(d)[:, None] * q}


@engine
def q8_0_matvec(rng):
    wd, xd = normal(rng, 7, 19, dtype=np.float16) / 64, normal(rng, 19, dtype=np.float16) / 64
    wq, xq = int8(rng, 7, 19, 32), int8(rng, 19, 32)
    y = (wide(wd)[..., None] * wq).reshape(7, -1) @ (wide(xd)[:, None] * xq).ravel()
    return {"wd": wd, "wq": wq, "xd": xd, "xq": xq}, {"y": y}


@engine
def quant_rows(rng):
    x = normal(rng, 5, 77)
    x[2] = 0
    step = np.abs(x).max(1) / np.float32(127)
    q = np.rint(x / np.where(step == 0, 1, step)[:, None]).astype(np.int8)
    return {"x": x}, {"q": q, "step": step}


@engine
def adamw(rng):
    master, m, g = normal(rng, 3, 77)
    v, lr, t = normal(rng, 77) ** 2, 0.125, 30
    new_m, new_v = 0.9 * wide(m) + 0.1 * g, 0.999 * wide(v) + 0.001 * g**2
    step = new_m / (1 - 0.9**t) / (np.sqrt(new_v / (1 - 0.999**t)) + 1e-8)
    p = master * (1 - lr * 0.01) - lr * step
    inputs = {"master": master, "m": m, "v": v, "g": g, "lr": lr, "t": t}
    return inputs, {"master": p, "m": new_m, "v": new_v, "p": p}


def philox(seed, counter):
    """The four words of Philox 4x32-10."""
    low = 0xFFFFFFFF
    a, b, c, d = counter & low, counter >> 32, 0, 0
    for turn in range(10):
        keys = (seed + turn * 0x9E3779B9) & low, ((seed >> 32) + turn * 0xBB67AE85) & low
        first, second = a * 0xD2511F53, c * 0xCD9E8D57
        a, b, c, d = (
            second >> 32 ^ b ^ keys[0],
            second & low,
            first >> 32 ^ d ^ keys[1],
            first & low,
        )
    return a, b, c, d


@engine
def dropout(rng):
    x, seed, offset = normal(rng, 77), 0x123456789A, 2**34 - 30
    words = [philox(seed, i // 4)[i % 4] for i in range(offset, offset + x.size)]
    uniform = (np.array(words) >> 8) / 2**24
    y = np.where(uniform >= 0.25, x / 0.75, 0)
    return {"x": x, "p": 0.25, "seed": seed, "offset": offset}, {"y": y}


def windows(x, size, step, pad, outside):
    padded = np.pad(x, [(0, 0), (pad, pad), (pad, pad)], constant_values=outside)
    return sliding_window_view(padded, (size, size), (1, 2))[:, ::step, ::step]


@engine
def max_pool2d(rng):
    x = normal(rng, 2, 9, 75)
    y = windows(x, 3, 2, 1, -np.inf).max((3, 4))
    return {"x": x, "size": 3, "step": 2, "pad": 1}, {"y": y}


@engine
def im2col(rng):
    x = normal(rng, 3, 7, 9, dtype=np.float16)
    y = windows(x, 3, 2, 1, 0).transpose(1, 2, 0, 3, 4)
    return {"x": x, "step": 2, "pad": 1, "OH": 4, "OW": 5, "KH": 3, "KW": 3}, {"y": y}


@engine
def concat(rng):
    a, b = normal(rng, 3, 70), normal(rng, 3, 45)
    return {"a": a, "b": b}, {"y": np.hstack([a, b])}


@engine
def heat_step(rng):
    u = normal(rng, 5, 77, dtype=np.float64)
    y = u.copy()
    y[1:-1, 1:-1] += 0.125 * ndimage.laplace(u)[1:-1, 1:-1]
    return {"u": u, "alpha": 0.125}, {"y": y}


@engine
def histogram(rng):
    x = np.append(normal(rng, 777, dtype=np.float64), [-1, 1])
    count, _ = np.histogram(x, 13, (-1, 1))
    return {"x": x, "low": -1, "high": 1, "BINS": 13}, {"count": count}


# ---- science.kiln ----


@science
def fir(rng):
    x, taps = normal(rng, 85), normal(rng, 9)
    return {"x": x, "taps": taps}, {"y": np.correlate(wide(x), taps)}


@science
def frames(rng):
    x, window = normal(rng, 100), normal(rng, 37)
    y = sliding_window_view(np.pad(x, (0, 37)), 37)[::7][:13] * window
    return {"x": x, "window": window, "hop": 7, "F": 13}, {"y": y}


@science
def overlap_add(rng):
    parts, y = normal(rng, 13, 37), np.zeros(130)
    for number, part in enumerate(parts):
        y[7 * number :][:37] += part
    return {"parts": parts, "hop": 7, "L": 130}, {"y": y}


@science
def conv2d(rng):
    x, weight = normal(rng, 3, 6, 23), normal(rng, 5, 3, 3, 3)
    y = np.concatenate([signal.correlate(wide(x), wide(taps), "valid") for taps in weight])
    return {"x": x, "weight": weight}, {"y": y}


@science
def to_planes(rng):
    image = rng.integers(0, 256, (9, 21, 3), dtype=np.uint8)
    return {"image": image}, {"y": np.moveaxis(image - image.mean((0, 1)), 2, 0) / 255}


@science
def bilinear(rng):
    texture, at = normal(rng, 5, 6), rng.uniform(-2, 7, (77, 2)).astype(np.float32)
    y = ndimage.map_coordinates(wide(texture), at.T, order=1, mode="grid-constant")
    return {"texture": texture, "at": at}, {"y": y}


@science
def gravity(rng):
    position, mass = normal(rng, 3, 37), normal(rng, 37) ** 2
    towards = wide(position)[:, None, :] - position[:, :, None]
    pull = towards / ((towards**2).sum(0) + 0.01) ** 1.5 @ mass
    return {"position": position, "mass": mass}, {"pull": pull}


@science
def csr_matvec(rng):
    dense, x = normal(rng, 11, 53) * (rng.random((11, 53)) < 0.4), normal(rng, 53)
    dense[4] = 0
    rows = sparse.csr_array(dense)
    inputs = {"start": rows.indptr, "column": rows.indices, "value": rows.data, "x": x}
    return inputs, {"y": wide(dense) @ x}


@science
def nearest(rng):
    points, centres = normal(rng, 33, 19), normal(rng, 7, 19)
    _, label = spatial.KDTree(centres).query(points)
    return {"points": points, "centres": centres}, {"label": label}


@science
def standardise(rng):
    x = normal(rng, 21, 77)
    return {"x": x}, {"y": (x - wide(x).mean(0)) / np.sqrt(wide(x).var(0) + 1e-5)}


@science
def unit_length(rng):
    x = normal(rng, 7, 77)
    return {"x": x}, {"y": x / np.linalg.norm(wide(x))}


@science
def prefix_sums(rng):
    x = normal(rng, 3, 37)
    return {"x": x}, {"y": wide(x).cumsum(1)}


@science
def dequantised_linear(rng):
    x, weight, step = normal(rng, 13, 19), int8(rng, 19, 37), normal(rng, 37) / 128
    z = wide(x) @ weight * step
    return {"x": x, "weight": weight, "step": step}, {"y": z * special.ndtr(z)}


@science
def brightest(rng):
    image = rng.integers(0, 200, (21, 77), dtype=np.uint8)
    return {"image": image}, {"y": image.argmax()}


@science
def perceptron(rng):
    x, first, second = normal(rng, 13, 19), normal(rng, 41, 19) / 4, normal(rng, 37, 41) / 4
    y = (wide(x) @ first.T).clip(0) @ second.T
    return {"x": x, "first": first, "second": second}, {"y": y}


# ---- The catalogue ----


def real_rows(rng):
    return normal(rng, 5, 77)


def rows_near_one(rng):
    return 1 + real_rows(rng) / 8


def integer_rows(rng):
    """With ties, a row of zeros and a row with none."""
    x = rng.integers(-9, 9, (5, 77), dtype=np.int32)
    x[1], x[3] = 0, x[3] | 1
    return x


def along_rows(name, draw, function):
    @case(None, name)
    def rows(rng):
        x = draw(rng)
        return {"x": x}, {"y": function(wide(x) if x.dtype.kind == "f" else x, axis=1)}


along_rows("reduce_sum", real_rows, np.sum)
along_rows("reduce_prod", rows_near_one, np.prod)
along_rows("reduce_max", real_rows, np.max)
along_rows("reduce_min", real_rows, np.min)
along_rows("reduce_mean", real_rows, np.mean)
along_rows("reduce_xor_sum", integer_rows, np.bitwise_xor.reduce)
along_rows("reduce_logsumexp", real_rows, special.logsumexp)
along_rows("reduce_any", integer_rows, np.any)
along_rows("reduce_all", integer_rows, np.all)
along_rows("reduce_argmax", integer_rows, np.argmax)
along_rows("reduce_argmin", real_rows, np.argmin)
along_rows("softmax", real_rows, special.softmax)
along_rows("log_softmax", real_rows, special.log_softmax)


@catalogue
def var_mean(rng):
    x = real_rows(rng) + 100
    return {"x": x}, {"variance": wide(x).var(1, ddof=1), "average": wide(x).mean(1)}


@catalogue
def rms_norm(rng):
    x, weight = real_rows(rng), normal(rng, 77)
    return {"x": x, "weight": weight}, {"y": x / root_mean_square(x, 1e-6) * weight}


@catalogue
def layer_norm(rng):
    x, (weight, bias) = real_rows(rng), normal(rng, 2, 77)
    centred = x - wide(x).mean(1, keepdims=True)
    y = centred / root_mean_square(centred, 1e-5) * weight + bias
    return {"x": x, "weight": weight, "bias": bias}, {"y": y}


@catalogue
def transpose(rng):
    x = normal(rng, 67, 131)
    return {"x": x}, {"y": x.T}


@catalogue
def gather_rows(rng):
    x, index = real_rows(rng), np.array([4, 0, 4, 2, -1, 5])
    return {"x": x, "index": index}, {"y": np.vstack([x[index[:4]], np.zeros((2, 77))])}


@catalogue
def scatter_rows(rng):
    x, before, index = real_rows(rng), normal(rng, 7, 77), np.array([6, 0, 3, -1, 7])
    y = before.copy()
    y[index[:3]] = x[:3]
    return {"x": x, "index": index, "y": before}, {"y": y}


@catalogue
def scatter_add_rows(rng):
    x, before, index = real_rows(rng), normal(rng, 7, 77), np.array([6, 0, 6, 6, 7])
    y = wide(before)
    np.add.at(y, index[:4], x[:4])
    return {"x": x, "index": index, "y": before}, {"y": y}


@catalogue
def rope(rng):
    x, angle = normal(rng, 3, 5, 38), normal(rng, 3, 19)
    turned = (x[..., :19] + 1j * x[..., 19:]) * np.exp(1j * wide(angle))[:, None]
    y = np.concatenate([turned.real, turned.imag], -1)
    return {"x": x, "cos": np.cos(angle), "sin": np.sin(angle)}, {"y": y}


@catalogue
def matmul(rng):
    a, b = normal(rng, 13, 19), normal(rng, 19, 37)
    return {"a": a, "b": b}, {"y": wide(a) @ b}


@catalogue
def bmm(rng):
    a, b = normal(rng, 3, 9, 11), normal(rng, 3, 11, 17)
    return {"a": a, "b": b}, {"y": wide(a) @ b}


@catalogue
def linear(rng):
    x, weight, bias = normal(rng, 13, 19), normal(rng, 37, 19), normal(rng, 37)
    return {"x": x, "weight": weight, "bias": bias}, {"y": wide(x) @ weight.T + bias}


@catalogue
def gated_linear(rng):
    x, (gate, up) = normal(rng, 13, 19), normal(rng, 2, 37, 19) / 4
    z = wide(x) @ gate.T
    return {"x": x, "gate": gate, "up": up}, {"y": z * special.expit(z) * (wide(x) @ up.T)}


@catalogue
def attention(rng):
    """In the first head, whole blocks of keys score -inf, before and after those that count."""
    q, (k, v) = normal(rng, 2, 9, 16), normal(rng, 2, 2, 300, 16)
    q[0, :, 0] = 1
    k[0, :140, 0] = k[0, 200:, 0] = -np.inf
    return {"q": q, "k": k, "v": v, "scale": 0.25}, {"y": attend(q, k, v, 0.25)}


@catalogue
def causal_attention(rng):
    q, (k, v) = normal(rng, 2, 37, 16), normal(rng, 2, 2, 71, 16)
    y = attend(q, k, v, 0.25, np.tri(37, 71, 71 - 37, dtype=bool))
    return {"q": q, "k": k, "v": v, "scale": 0.25}, {"y": y}


@catalogue
def cached_attention(rng):
    """Decodes two tokens, with five query heads to a group and NaN past the length."""
    q, (k, v) = normal(rng, 10, 2, 16), normal(rng, 2, 2, 90, 16)
    return over_cache(q, k, v, 71)


@case(None, "cached_attention", "prefill")
def cached_attention_prefill(rng):
    q, (k, v) = normal(rng, 4, 101, 16), normal(rng, 2, 2, 150, 16)
    return over_cache(q, k, v, 131)


def convolve(x, weight, stride, padding, dilation, groups):
    padded = np.pad(wide(x), [(0, 0), (padding, padding), (padding, padding), (0, 0)])
    reach = [dilation * (taps - 1) + 1 for taps in weight.shape[:2]]
    windows = sliding_window_view(padded, reach, (1, 2))
    windows = windows[:, ::stride, ::stride, :, ::dilation, ::dilation]
    parts = zip(np.split(windows, groups, 3), np.split(weight, groups, 3), strict=True)
    return np.concatenate([np.einsum("nijcuv,uvcf->nijf", a, b) for a, b in parts], -1)


def convolution_case(rng, taps, channels, filters, **options):
    x, bias = normal(rng, 2, 9, 12, channels), normal(rng, filters)
    weight = normal(rng, *taps, channels // options["groups"], filters) / 4
    y = convolve(x, weight, **options) + bias
    return {"x": x, "weight": weight, "bias": bias, **options}, {"y": y}


@case(None, "conv2d", "padded")
def padded_conv2d(rng):
    return convolution_case(rng, (3, 3), 5, 19, stride=1, padding=1, dilation=1, groups=1)


@case(None, "conv2d", "grouped")
def grouped_conv2d(rng):
    return convolution_case(rng, (3, 2), 6, 21, stride=2, padding=3, dilation=2, groups=3)


@catalogue
def depthwise_conv2d(rng):
    x, weight, bias = normal(rng, 2, 9, 12, 19), normal(rng, 3, 2, 19), normal(rng, 19)
    options = {"stride": 2, "padding": 2, "dilation": 3}
    y = convolve(x, weight[:, :, None], groups=19, **options) + bias
    return {"x": x, "weight": weight, "bias": bias, **options}, {"y": y}


def pooling_case(rng, pool, outside):
    x = normal(rng, 2, 9, 12, 19) - 2
    padded = np.pad(wide(x), [(0, 0), (1, 1), (1, 1), (0, 0)], constant_values=outside)
    y = pool(sliding_window_view(padded, (3, 3), (1, 2))[:, ::2, ::2], (-2, -1))
    return {"x": x, "size": 3, "stride": 2, "padding": 1}, {"y": y}


@case(None, "max_pool2d", "channels_last")
def max_pool2d_channels_last(rng):
    return pooling_case(rng, np.max, -np.inf)


@catalogue
def avg_pool2d(rng):
    return pooling_case(rng, np.mean, 0)


@catalogue
def cumsum(rng):
    x = int8(rng, 3, 1077)
    return {"x": x}, {"y": np.cumsum(x, -1, np.int64)}


@catalogue
def sort(rng):
    x = np.round(normal(rng, 3, 1077) * 20)
    ids = np.argsort(x, kind="stable")
    return {"x": x}, {"values": np.take_along_axis(x, ids, -1), "ids": ids}


@catalogue
def topk(rng):
    x = int8(rng, 3, 5077)
    ids = np.argsort(-wide(x), kind="stable")[:, :40]
    return {"x": x, "-DK": 40}, {"values": np.take_along_axis(x, ids, -1), "ids": ids}


def rotary_case(rng, first, second):
    x, start, base = normal(rng, 3, 5, 38), 1_000_000, 500_000
    angle = np.arange(start, start + 3)[:, None] * base ** (-np.arange(19) / 19)
    turned = (x[..., first] + 1j * x[..., second]) * np.exp(1j * angle)[:, None]
    y = np.empty(x.shape)
    y[..., first], y[..., second] = turned.real, turned.imag
    return {"x": x, "start": start, "base": base}, {"y": y}


@catalogue
def rotary(rng):
    return rotary_case(rng, np.s_[:19], np.s_[19:])


@catalogue
def rotary_interleaved(rng):
    return rotary_case(rng, np.s_[0::2], np.s_[1::2])
