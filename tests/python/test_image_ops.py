"""Convolution, pooling, resizing, scans and sorting, on the values that OpInfo's samples lack."""

import re
import subprocess

import kiln_torch
import pytest
import torch
from test_backend import compiled, interpreted
from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close


@pytest.fixture(autouse=True)
def afresh(unoptimised):
    torch.manual_seed(0)
    torch.compiler.reset()


def awkward(*shape):
    """Many ties, both infinities, NaN, and a corner of nothing but -inf."""
    x = torch.randint(-2, 3, shape).float()
    for number in torch.nan, torch.inf, -torch.inf:
        x[torch.rand(shape) < 0.02] = number
    x[..., :2, :2] = -torch.inf
    return x


def assert_source_agrees(function, x, directory, source=None):
    found = interpreted(source or kiln_torch.to_source(function, x), [x], directory)
    expected = {f"y_{n}" if n > 1 else "y": y for n, y in enumerate(function(x), 1)}
    assert_close(found, expected, atol=1e-5, rtol=1e-4, equal_nan=True, check_stride=False)


def pooled(x):
    return [
        *F.max_pool2d(x, 3, 2, 1, ceil_mode=True, return_indices=True),
        *F.max_pool2d(x, (2, 3), (1, 2), (1, 0), (2, 1), return_indices=True),
        *F.adaptive_max_pool2d(x, (3, 4), return_indices=True),
        F.avg_pool2d(x, 3, 2, 1, ceil_mode=True),
        F.avg_pool2d(x, (2, 3), 2, 1, ceil_mode=True, count_include_pad=False),
        F.adaptive_avg_pool2d(x, (5, 4)),
    ]


def ordered(x):
    return [
        *x.sort(dim=2, stable=True),
        *x.sort(dim=1, descending=True, stable=True),
        x.topk(3, largest=False).values,
        (x > 0).argsort(stable=True),
        *x.cummax(3),
        *x.cummin(1),
        x.cumsum(2),
        x.logcumsumexp(3),
    ]


def resized(x):
    smooth = [
        F.interpolate(x, mode=mode, align_corners=aligned, **size)
        for mode in ("bilinear", "bicubic")
        for aligned, size in ((True, {"size": (1, 11)}), (False, {"scale_factor": (1.7, 0.6)}))
    ]
    nearest = [
        F.interpolate(x, mode=mode, **size)
        for mode in ("nearest", "nearest-exact")
        for size in ({"size": (21, 3)}, {"scale_factor": (2, 1.7)})
    ]
    padded = [F.pad(x, (2, 1, 0, 3), mode) for mode in ("reflect", "replicate", "circular")]
    return [*smooth, *nearest, *padded, F.interpolate(x[0], 13, mode="linear")]


@pytest.mark.parametrize("function", [pooled, ordered])
def test_ties_and_nan_follow_eager(function, tmp_path):
    x = awkward(2, 3, 7, 10)
    assert_source_agrees(function, x, tmp_path)
    built, report = compiled(function)
    assert_close(built(x), function(x), equal_nan=True)
    assert not report.untranslated


def test_sampling_inside_and_outside_an_image(tmp_path):
    def sampled(x):
        return [
            F.grid_sample(image, grid * 2, mode, padding, aligned)
            for image, grid in [(x, x[..., :2]), (x[:, None, :, :1], x[:, None, :2, :2, :3])]
            for mode in ("bilinear", "nearest")
            for padding in ("zeros", "border", "reflection")
            for aligned in (False, True)
        ]

    assert_source_agrees(sampled, torch.randn(2, 3, 4, 5), tmp_path)


def test_resizing_and_padding(tmp_path):
    assert_source_agrees(resized, torch.randn(2, 3, 7, 10), tmp_path)


@pytest.mark.skipif(torch.__version__ < "2.16", reason="tracing fixes the parity of the sizes")
def test_open_sizes(tmp_path):
    def layers(x):
        y = F.conv2d(x, x[:1, :, :3, :3].expand(4, -1, -1, -1), stride=2, padding=1)
        return [
            F.max_pool2d(y, 3, 2, 1),
            F.adaptive_avg_pool2d(y, 3),
            F.avg_pool2d(y, 3, 2, 1, count_include_pad=False),
            F.interpolate(y, scale_factor=2, mode="bilinear"),
            y.topk(2).values,
        ]

    any_size = torch.export.Dim.AUTO
    shapes = [{2: any_size, 3: any_size}]
    source = kiln_torch.to_source(layers, torch.randn(1, 2, 16, 20), dynamic_shapes=shapes)
    assert_source_agrees(layers, torch.randn(1, 2, 13, 27), tmp_path, source)


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(3, 20, 3, 2, 1)
        self.depthwise = nn.Conv2d(20, 20, 3, padding=1, groups=20)
        self.norm = nn.BatchNorm2d(20)
        self.grouped = nn.Conv2d(20, 20, 3, padding=2, dilation=2, groups=2, bias=False)

    def forward(self, x):
        x = F.max_pool2d(self.stem(x).relu(), 2)
        return self.grouped(self.norm(self.depthwise(x)).relu()) + x


def test_convolutions_are_packed_products_with_channels_last():
    source = kiln_torch.to_source(Residual().eval(), torch.randn(1, 3, 27, 33))
    images = re.findall(r"^    (?!y\[)\w+\[(\w < \d+, ){2}\w < (\d+)\] =", source, re.M)
    assert {channels for _, channels in images} == {"3", "20"}
    packed = ["--pack", "stem_weight", "--pack", "grouped_weight"]
    command = ["kiln", "show", "-e", source, "--stage", "schedule", *packed]
    assert subprocess.check_output(command, text=True).count(": product") == 2


def test_training_through_convolutions():
    layers = nn.Conv2d(3, 10, 3, 2, 1), nn.MaxPool2d(2), nn.Conv2d(10, 4, 2, dilation=2, groups=2)
    model, x = nn.Sequential(*layers), torch.randn(2, 3, 19, 23)
    function, report = compiled(model)
    results = function(x), model(x)
    assert_close(*results, atol=1e-4, rtol=1e-4)
    gradients = [torch.autograd.grad(y.square().mean(), model[0].weight) for y in results]
    assert_close(*gradients, atol=1e-4, rtol=1e-4)
    assert all("backward" in reason for reason in report.untranslated)


def test_a_transposed_convolution_spreads_nan_only_where_its_taps_land(tmp_path):
    def layers(x):
        taps = torch.arange(54.0).sin().view(3, 2, 3, 3)
        return [
            F.conv_transpose2d(x, taps[..., :2, :2], stride=2),
            F.conv_transpose2d(x, taps, taps[0, :, 0, 0], (2, 3), (1, 0), (1, 2)),
            F.conv_transpose2d(x, taps, None, (2, 1), (0, 3), 1, groups=3, dilation=2),
            F.conv_transpose1d(x[0, :, 2], taps[:, :, 0, :2], None, 3, 1, 1),
            F.conv_transpose3d(x[:, :, None], taps[:, :, :, None], stride=2),
        ]

    x = awkward(2, 3, 7, 10)
    assert_source_agrees(layers, x, tmp_path)
    built, report = compiled(layers)
    assert_close(built(x), layers(x), atol=1e-5, rtol=1e-4, equal_nan=True)
    assert not report.untranslated
