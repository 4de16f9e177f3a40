"""PyTorch's own sample inputs for the covered ops, through the back end and against eager.

Each op gets one seeded sample. KILN_SEED picks others, KILN_SAMPLES=N takes N for each op, and
KILN_FULL=1 takes every one in every type. KILN_TEST='pattern*' keeps the samples so named.
`pytest -s` shows the counts.
"""

import collections
import copy
import fnmatch
import os
import random
from dataclasses import dataclass

import kiln_torch
import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_flatten, tree_map, tree_unflatten

OPS = """
    abs acos acosh add addcdiv addcmul angle asin asinh atan atan2 atanh bitwise_and
    bitwise_left_shift bitwise_not bitwise_or bitwise_right_shift bitwise_xor ceil clamp clamp_max
    clamp_min complex copysign cos cosh digamma div eq erf erfc erfinv exp exp2 expm1 floor
    floor_divide fmod frac frexp ge gt hypot i0 igamma igammac isfinite isinf isnan ldexp le lerp
    lgamma log log10 log1p log2 logical_and logical_not logical_or logical_xor lt masked_fill
    maximum minimum mul nan_to_num ne neg nextafter polygamma pow reciprocal remainder round rsqrt
    rsub sigmoid sign signbit sin sinh sqrt square sub tan tanh trunc where xlogy
    conj fmax fmin imag polar real

    bessel_j0 bessel_j1 spherical_bessel_j0 i0e i1 i1e modified_bessel_i0 modified_bessel_i1 ndtri
    xlog1py zeta chebyshev_polynomial_t chebyshev_polynomial_u hermite_polynomial_h
    hermite_polynomial_he laguerre_polynomial_l legendre_polynomial_p chebyshev_polynomial_v
    chebyshev_polynomial_w shifted_chebyshev_polynomial_t shifted_chebyshev_polynomial_u
    shifted_chebyshev_polynomial_v shifted_chebyshev_polynomial_w

    elu gelu hardsigmoid hardswish hardtanh leaky_relu mish prelu relu selu silu softplus

    bfloat16 bool byte double float half int long arange full full_like ones_like zeros_like

    cat chunk clone constant_pad_nd diagonal expand flatten flip movedim narrow permute repeat
    reshape roll select select_scatter slice slice_scatter split squeeze stack t transpose tril triu
    unbind unfold unsqueeze view diagonal_scatter pad view_as_complex view_as_real

    embedding gather index_add index_put index_select scatter scatter_add scatter_reduce
    index_reduce masked_scatter __getitem__ embedding_bag

    all amax amin any argmax argmin cumsum logsumexp max mean min prod std sum var var_mean
    softmax log_softmax layer_norm rms_norm group_norm batch_norm instance_norm cumprod
    cummax cummin logcumsumexp sort argsort topk

    conv1d conv2d conv3d max_pool1d max_pool2d max_pool3d avg_pool1d avg_pool2d avg_pool3d
    adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d adaptive_max_pool1d
    adaptive_max_pool2d adaptive_max_pool3d interpolate conv_transpose1d conv_transpose2d
    conv_transpose3d

    addmm bmm linear matmul mm scaled_dot_product_attention
"""
# The only reasons for which part of a sample may stay in PyTorch.
LEFT_TO_PYTORCH = (
    "aten.embedding_renorm",
    *(
        f"aten._upsample_{way}"
        for way in ("bilinear2d_aa", "bicubic2d_aa", "lanczos", "inter_area")
    ),
)
TYPES = (torch.float32, torch.int64, torch.bfloat16, torch.uint8, torch.bool)
OF_COMPLEX_NUMBERS = "abs add angle conj div eq exp imag log mul ne neg real sqrt sub view_as_real"
TOLERANCES = {torch.float32: 1e-4, torch.float16: 2e-3, torch.bfloat16: 3e-2}
BATCH = 80


@dataclass
class Sample:
    name: str
    op: object
    arguments: tuple

    def __post_init__(self):
        self.leaves, self.structure = tree_flatten(self.arguments)
        self.tensors = [leaf for leaf in self.leaves if torch.is_tensor(leaf)]

    def call(self, tensors):
        """Takes its tensors from an iterator. The clone makes a kernel do the work of a view."""
        leaves = [next(tensors) if torch.is_tensor(leaf) else leaf for leaf in self.leaves]
        first, others, keywords = tree_unflatten(leaves, self.structure)
        results = tree_flatten(self.op(first, *others, **keywords))[0]
        if self.name.startswith("topk"):  # PyTorch leaves open which of equal values it picks
            results[1] = first.gather(others[1] if len(others) > 1 else -1, results[1])
        return [result.clone() for result in results]


def own_copy(leaf):
    """Samples share tensors, which some ops update. This copy keeps the strides."""
    return copy.deepcopy(leaf.detach()) if torch.is_tensor(leaf) else leaf


def is_comparable(info, given):
    """Dropout is random, and torch.compile gives no back end a read through a mask."""
    kinds = [getattr(leaf, "dtype", None) for leaf in tree_flatten(given.args)[0]]
    reads_by_mask = info.name == "__getitem__" and torch.bool in kinds
    # Tracing replaces eager's fixed-point filters of bytes by ones that round differently.
    is_filter = info.variant_test_name in ("bilinear", "bicubic")
    filters_bytes = is_filter and given.input.dtype == torch.uint8
    # Eager rounds after each tap.
    sums_in_bf16 = "conv_transpose" in info.name and given.input.dtype == torch.bfloat16
    return not (given.kwargs.get("dropout_p") or reads_by_mask or filters_bytes or sums_in_bf16)


def samples_of(info, dtype):
    for place, given in enumerate(info.sample_inputs("cpu", dtype)):
        arguments = tree_map(own_copy, (given.input, given.args, given.kwargs))
        name = f"{info.full_name} {dtype} #{place}"
        if fnmatch.fnmatch(name, os.environ.get("KILN_TEST", "*")) and is_comparable(info, given):
            yield Sample(name, info.op, arguments)


def chosen_samples():
    names = set(OPS.split())
    chance = random.Random(int(os.environ.get("KILN_SEED", "0")))
    for info in op_db:
        if info.name.removeprefix("special.").removeprefix("nn.functional.") not in names:
            continue
        wanted = [*TYPES, torch.complex64] if info.name in OF_COMPLEX_NUMBERS.split() else TYPES
        types = [dtype for dtype in wanted if dtype in info.supported_dtypes("cpu")]
        samples = [sample for dtype in types for sample in samples_of(info, dtype)]
        count = len(samples) if os.environ.get("KILN_FULL") else os.environ.get("KILN_SAMPLES", 1)
        yield from chance.sample(samples, min(int(count), len(samples)))


def is_inexact(tensor):
    return tensor.is_floating_point() or tensor.is_complex()


def mismatch(found, expected):
    try:
        for a, b in zip(found, expected, strict=True):
            tolerance = TOLERANCES.get(b.dtype.to_real(), 1e-9) if is_inexact(b) else 0
            torch.testing.assert_close(a, b, rtol=tolerance, atol=tolerance, equal_nan=True)
    except AssertionError as error:
        return " ".join(str(error).split())
    return None


def faults_in(batch, left):
    """The batch is one graph, and so usually one kernel and one run of the compiler."""

    def together(*tensors):
        supply = iter(tensors)
        return [result for sample in batch for result in sample.call(supply)]

    tensors = [tensor for sample in batch for tensor in sample.tensors]
    report = kiln_torch.Report()
    graph = make_fx(together, _error_on_data_dependent_ops=False)(*tensors)
    # `narrow` may read its start from a tensor. Tracing keeps the number, and the read is dead.
    graph.graph.eliminate_dead_code()
    graph.recompile()
    results = iter(kiln_torch.backend(graph, tensors, options={"report": report})(*tensors))
    left.update(report.untranslated)
    for sample in batch:
        expected = sample.call(iter(sample.tensors))
        if fault := mismatch([next(results) for _ in expected], expected):
            yield f"{sample.name}: {fault}"


def located_faults(batch, left):
    """Halves a batch that raises, to name the sample."""
    try:
        return list(faults_in(batch, left))
    except Exception as error:
        if len(batch) == 1:
            return [f"{batch[0].name}: {error!r}"]
    middle = len(batch) // 2
    return located_faults(batch[:middle], left) + located_faults(batch[middle:], left)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_samples_agree_with_eager(unoptimised):
    samples = list(chosen_samples())
    faults, left = [], collections.Counter()
    for start in range(0, len(samples), BATCH):
        faults += located_faults(samples[start : start + BATCH], left)
    print(f"{len(samples) - len(faults)} of {len(samples)} samples agree", *faults, sep="\n")
    for reason, count in left.items():
        print(f"{count} left to PyTorch: {reason}")
    assert samples and not faults
    assert all(reason.startswith(LEFT_TO_PYTORCH) for reason in left)
