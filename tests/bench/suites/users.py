"""Cases for kernels of docs/examples, each with the forms that a user of a peer would write."""

import jax
import numpy as np
import torch
from harness.frameworks import EAGER, allocating, eager_out, inductor, jitted, numpy_out, onednn
from harness.model import Case
from harness.native import plain_loop
from harness.problem import integers, uniform
from jax import numpy as jnp
from torch.nn import functional as F

from suites.common import ENGINE_KERNELS, PYTORCH, SCIENCE_KERNELS
from suites.products import q8_integers, q8_scales


def adamw(elements: int) -> Case:
    def step(master, m, v, g, lr, t, beta1, beta2, eps, decay):
        """In operators that PyTorch and JAX share."""
        m = beta1 * m + (1 - beta1) * g
        v = beta2 * v + (1 - beta2) * g * g
        t = t + 0 * lr
        master = master - lr * (
            m / (1 - beta1**t) / ((v / (1 - beta2**t)) ** 0.5 + eps) + decay * master
        )
        return master, m, v, master

    def in_place(master, m, v, *others):
        new_master, new_m, new_v, p = step(master, m, v, *others)
        return master.copy_(new_master), m.copy_(new_m), v.copy_(new_v), p

    def fused(master, m, v, g, lr, t, beta1, beta2, eps, decay, out):
        rates = {"lr": lr.item(), "beta1": beta1, "beta2": beta2, "weight_decay": decay, "eps": eps}
        tensors = ([master], [g], [m], [v], [], [t.float()])
        torch._fused_adamw_(*tensors, **rates, amsgrad=False, maximize=False)
        out.copy_(master)

    loop = """
        const float c1 = 1 - powf(beta1, *t), c2 = 1 - powf(beta2, *t), rate = *lr;
        for (int64_t i = 0; i < N; i++) {
            m[i] = beta1 * m[i] + (1 - beta1) * g[i];
            v[i] = beta2 * v[i] + (1 - beta2) * g[i] * g[i];
            p[i] = master[i] -= rate * (m[i] / c1 / (sqrtf(v[i] / c2) + eps) + decay * master[i]);
        }"""
    return Case(
        "adamw",
        {"N": elements},
        step,
        [eager_out(fused), inductor(in_place), jitted(step), plain_loop(loop)],
        source=ENGINE_KERNELS,
        scalars={"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "decay": 0.001},
        data={"v": uniform(0.1, 1), "lr": uniform(0.01, 0.01), "t": integers(100, 101)},
    )


def quant_rows(rows: int, n: int) -> Case:
    def formula(x):
        wide = x.float()
        step = wide.abs().amax(1) / 127
        return (wide / step[:, None]).round().to(torch.int8), step

    def in_jax(x):
        step = jnp.abs(x).max(1).astype("f4") / 127
        return jnp.round(x / step[:, None]).astype("i1"), step

    peers = [*PYTORCH, jitted(in_jax)]
    return Case("quant_rows", {"M": rows, "N": n}, formula, peers, "f16", ENGINE_KERNELS, slack=1)


def q8_0_dequant(blocks: int) -> Case:
    peers = [
        *PYTORCH,
        eager_out(lambda d, q, out: out.copy_(q).mul_(d.float()[:, None])),
        jitted(lambda d, q: d.astype("f4")[:, None] * q),
        plain_loop("""
            for (int64_t b = 0; b < NB; b++) {
                const float scale = ((const _Float16 *)d)[17 * b];
                for (int k = 0; k < 32; k++) y[32 * b + k] = scale * q[34 * b + k];
            }"""),
    ]
    return Case(
        "q8_0_dequant",
        {"NB": blocks},
        lambda d, q: d.float()[:, None] * q,
        peers,
        source=ENGINE_KERNELS,
        data={"d": q8_scales, "q": q8_integers},
    )


def max_pool2d(channels: int, side: int) -> Case:
    def in_jax(x):
        padding = [(0, 0), (1, 1), (1, 1)]
        return jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (1, 3, 3), (1, 2, 2), padding)

    in_onednn = onednn(lambda x: F.max_pool2d(x[None].to_mkldnn(), 3, 2, 1).to_dense())
    return Case(
        "max_pool2d",
        {"C": channels, "H": side, "W": side},
        lambda x: F.max_pool2d(x, 3, 2, 1),
        [*PYTORCH, jitted(in_jax), in_onednn],
        source=ENGINE_KERNELS,
        bindings={"size": 3, "step": 2, "pad": 1},
    )


def concat(rows: int, left: int, right: int) -> Case:
    peers = [
        *PYTORCH,
        eager_out(lambda a, b, out: torch.cat([a, b], 1, out=out)),
        jitted(lambda a, b: jnp.concatenate([a, b], 1)),
        numpy_out(lambda a, b, out: np.concatenate([a, b], 1, out=out)),
    ]
    sizes = {"M": rows, "A": left, "B": right}
    return Case("concat", sizes, lambda a, b: torch.cat([a, b], 1), peers, "f16", ENGINE_KERNELS)


def histogram(elements: int, bins: int) -> Case:
    peers = [
        *PYTORCH,
        jitted(lambda x, low, high: jnp.histogram(x, bins, (low, high))[0]),
        numpy_out(lambda x, low, high, out: np.copyto(out, np.histogram(x, bins, (low, high))[0])),
        plain_loop("""
            for (int64_t b = 0; b < BINS; b++) count[b] = 0;
            for (int64_t i = 0; i < N; i++)
                if (x[i] >= low && x[i] <= high) {
                    const int64_t b = (x[i] - low) / (high - low) * BINS;
                    count[b < BINS ? b : BINS - 1]++;
                }"""),
    ]
    return Case(
        "histogram",
        {"N": elements, "BINS": bins},
        lambda x, low, high: torch.histc(x, bins, low, high),
        peers,
        "f64",
        ENGINE_KERNELS,
        scalars={"low": -4.0, "high": 4.0},
    )


def fir(elements: int, length: int) -> Case:
    def shifted_sum(x, taps):
        return sum(x[k : k + elements] * taps[k] for k in range(length))

    peers = [
        allocating(EAGER, lambda x, taps: F.conv1d(x[None, None], taps[None, None])),
        inductor(shifted_sum),
        jitted(shifted_sum),
        numpy_out(lambda x, taps, out: np.copyto(out, np.correlate(x, taps))),
        plain_loop("""
            for (int64_t i = 0; i < N; i++) y[i] = 0;
            for (int64_t k = 0; k < K; k++)
                for (int64_t i = 0; i < N; i++) y[i] += x[i + k] * taps[k];"""),
    ]
    return Case("fir", {"N": elements, "K": length}, shifted_sum, peers, source=SCIENCE_KERNELS)


def conv2d(channels: int, side: int) -> Case:
    def in_onednn(x, weight):
        return torch.mkldnn_convolution(x[None], weight, None, (0, 0), (1, 1), (1, 1), 1)

    in_jax = jitted(lambda x, weight: jax.lax.conv(x[None], weight, (1, 1), "VALID"))
    sizes = {"C": channels, "O": channels, "H": side, "W": side}
    peers = [*PYTORCH, in_jax, onednn(in_onednn)]
    return Case("conv2d", sizes, F.conv2d, peers, source=SCIENCE_KERNELS)


def to_planes(height: int, width: int) -> Case:
    def formula(image):
        planes = image.permute(2, 0, 1).to(torch.float32, memory_format=torch.contiguous_format)
        return planes.sub_(planes.mean((1, 2), keepdim=True)).div_(255)

    def in_jax(image):
        planes = image.transpose(2, 0, 1).astype("f4")
        return (planes - planes.mean((1, 2), keepdims=True)) / 255

    loop = """
        int64_t totals[3] = {0};
        for (int64_t i = 0; i < H * W; i++)
            for (int c = 0; c < 3; c++) totals[c] += image[3 * i + c];
        for (int c = 0; c < 3; c++) {
            const float average = (float)totals[c] / (H * W);
            for (int64_t i = 0; i < H * W; i++)
                y[c * H * W + i] = (image[3 * i + c] - average) / 255;
        }"""
    return Case(
        "to_planes",
        {"H": height, "W": width},
        formula,
        [*PYTORCH, jitted(in_jax), plain_loop(loop)],
        dtype=None,
        source=SCIENCE_KERNELS,
        data={"image": integers(0, 256)},
    )


def gravity(bodies: int) -> Case:
    def formula(position, mass, softening):
        """In operators that PyTorch and JAX share."""
        apart = position[:, None, :] - position[:, :, None]
        distance2 = apart[0] ** 2 + apart[1] ** 2 + apart[2] ** 2 + softening
        return (mass / (distance2 * distance2**0.5) * apart).sum(2)

    loop = """
        const float *x = position, *y = x + N, *z = y + N;
        for (int64_t i = 0; i < 3 * N; i++) pull[i] = 0;
        for (int64_t j = 0; j < N; j++)
            for (int64_t i = 0; i < N; i++) {
                const float dx = x[j] - x[i], dy = y[j] - y[i], dz = z[j] - z[i];
                const float distance2 = dx * dx + dy * dy + dz * dz + softening;
                const float strength = mass[j] / (distance2 * sqrtf(distance2));
                pull[i] += strength * dx, pull[N + i] += strength * dy;
                pull[2 * N + i] += strength * dz;
            }"""
    return Case(
        "gravity",
        {"N": bodies},
        formula,
        [*PYTORCH, jitted(formula), plain_loop(loop)],
        source=SCIENCE_KERNELS,
        scalars={"softening": 0.01},
        data={"mass": uniform(0.5, 2)},
    )


def nearest(points: int, centres: int, depth: int) -> Case:
    def formula(points, centres):
        return ((points[:, None] - centres) ** 2).sum(2).argmin(1)

    def by_product(points, centres):
        return ((centres * centres).sum(1) - 2 * points @ centres.T).argmin(1)

    peers = [
        *PYTORCH,
        allocating(EAGER, by_product),
        inductor(by_product),
        jitted(formula),
        jitted(by_product),
        numpy_out(lambda points, centres, out: np.copyto(out, by_product(points, centres))),
    ]
    # Whole coordinates make every form's distances exact, so that all pick the same centre.
    data = dict.fromkeys(["points", "centres"], integers(-100, 100))
    sizes = {"N": points, "K": centres, "D": depth}
    return Case("nearest", sizes, formula, peers, source=SCIENCE_KERNELS, data=data)


def standardise(rows: int, n: int) -> Case:
    def formula(x):
        centred = x - x.mean(0)
        return centred * ((centred * centred).mean(0) + 1e-5) ** -0.5

    peers = [
        *PYTORCH,
        allocating(EAGER, lambda x: F.batch_norm(x, None, None, training=True)),
        jitted(formula),
    ]
    return Case("standardise", {"M": rows, "N": n}, formula, peers, source=SCIENCE_KERNELS)


def unit_length(rows: int, n: int) -> Case:
    def in_numpy(x, out):
        np.multiply(x, 1 / np.linalg.norm(x), out=out)

    peers = [
        *PYTORCH,
        eager_out(lambda x, out: torch.div(x, torch.linalg.vector_norm(x), out=out)),
        jitted(lambda x: x / jnp.linalg.norm(x)),
        numpy_out(in_numpy),
    ]
    sizes = {"M": rows, "N": n}
    return Case("unit_length", sizes, lambda x: x / x.norm(), peers, "f64", SCIENCE_KERNELS)


def dequantised_linear(m: int, k: int, n: int) -> Case:
    def in_jax(x, weight, step):
        return jax.nn.gelu(x @ weight.astype(x.dtype) * step, approximate=False)

    return Case(
        "dequantised_linear",
        {"M": m, "K": k, "N": n},
        lambda x, weight, step: F.gelu(x @ weight.to(x.dtype) * step),
        [*PYTORCH, jitted(in_jax)],
        source=SCIENCE_KERNELS,
        data={"step": uniform(0.0005, 0.001)},
    )
