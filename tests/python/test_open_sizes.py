"""A kernel from `to_source` gives eager's result at a size, or refuses that size."""

import ctypes

import kiln_torch
import pytest
import torch
from kiln_torch.build import build
from torch.export import Dim
from torch.testing import assert_close

BAD_ARGUMENT = 1
AUTO = Dim.AUTO


@pytest.fixture(autouse=True)
def quick_builds(monkeypatch):
    monkeypatch.setattr(kiln_torch.build, "host_section", lambda: "portable")


def checked(x):
    torch._check(x.shape[0] % 4 == 0)
    return x * 2


def by_rows(x):
    return x * 2 if x.shape[0] > 4 else x + 1


def alone(x):
    return x + 1 if x.shape[0] == 1 else x * 2


def one_element(x):
    return x + 1 if x.numel() == 1 else x * 2


def one_long_row(x):
    return x + 1 if x.shape[0] == 1 and x.shape[1] > 7 else x * 2


def wide(x):
    return x * 2 if x.shape[0] / x.shape[1] > 1.2 and int(x.shape[0] ** 0.5) == 2 else x


def attended(x):
    return (x @ x.mT / x.shape[0] ** 0.5).softmax(1).mT.contiguous() @ x


ANY_TWO = {0: Dim("rows"), 1: Dim("columns")}
# The function, its open dimensions, the sizes that it must take, and those that it must refuse.
CASES = {
    "branch": (by_rows, {0: AUTO}, [5, 40], [4, 2]),
    "check": (checked, {0: AUTO}, [4, 12], [6]),
    "divisible": (lambda x: x.view(-1, 4, 6).sum(1), {0: AUTO}, [8, 16], [9, 10]),
    "slice": (lambda x: x[:5] * 2, {0: AUTO}, [6, 9], [3]),
    "range": (torch.neg, {0: Dim("rows", min=4, max=16)}, [4, 16], [3, 17]),
    "zero and one": (alone, {0: AUTO}, [2], [0, 1]),
    "declared one": (attended, {0: Dim("rows", min=1)}, [1, 2, 9], [0]),
    "declared one, sliced": (lambda x: x[None, :, 1:] * 2, {0: Dim("rows", max=9)}, [1, 3], [0]),
    "declared one, cut short": (lambda x: x[:2] * 2, {0: Dim("rows")}, [2, 3], [1]),
    "declared one, by a branch": (alone, {0: Dim("rows")}, [2], [1]),
    "declared one, squeezed": (lambda x: x.squeeze(0).sum(0), {0: Dim("rows")}, [2], [1]),
    "declared one, too short": (lambda x: x[-2] * 2, {0: Dim("rows")}, [2], [1]),
    "two ones": (one_element, ANY_TWO, [(1, 3), (3, 1), (2, 2)], [(1, 1)]),
    "guard at one": (one_long_row, ANY_TWO, [(1, 7), (2, 8), (1, 1)], [(1, 8)]),
    "fractions": (wide, {0: AUTO, 1: AUTO}, [(5, 4), (8, 2)], [(5, 5), (9, 2)]),
    "unequal": (
        lambda x: x.mT * 2 if x.shape[0] != x.shape[1] else x,
        {0: AUTO, 1: AUTO},
        [(3, 4)],
        [(4, 4)],
    ),
}
if callable(Dim.DYNAMIC):  # not in PyTorch 2.6
    CASES["hinted range"] = (torch.neg, {0: Dim.DYNAMIC(min=4, max=9)}, [4, 9], [3, 10])


def call(entry, x, y, sizes):
    entry.argtypes = [ctypes.c_void_p] * 2 + [ctypes.c_int64] * len(sizes)
    return entry(x.data_ptr(), y.data_ptr(), *sizes)


@pytest.mark.parametrize("name", CASES)
def test_sizes_are_right_or_refused(name):
    function, dims, good, bad = CASES[name]
    entry, _ = build(kiln_torch.to_source(function, torch.randn(8, 6), dynamic_shapes=[dims]), None)
    for case in good + bad:
        sizes = case if isinstance(case, tuple) else (case,)
        x = torch.randn((*sizes, 6)[:2])
        if case in good:
            expected = function(x)
            y = torch.empty(expected.shape)
            assert call(entry, x, y, sizes) == 0, case
            assert_close(y, expected)
        else:
            y = torch.zeros(1000)
            assert call(entry, x, y, sizes) == BAD_ARGUMENT, case
            assert not y.any()


def test_related_sizes_are_one_size():
    half, x, z = Dim("half", max=20), torch.randn(8), torch.randn(5)
    source = kiln_torch.to_source(
        lambda x, z: x[::2] + z[1:], x, z, dynamic_shapes=[{0: 2 * half}, {0: half + 1}]
    )
    assert "x: f32[2 * N0], z: f32[N0 + 1]" in source
    assert "require N0 <= 20" in source


@pytest.mark.skipif(torch.__version__ < "2.7", reason="torch.export takes no open integers")
def test_a_run_time_integer_is_guarded_too():
    def head(x, count):
        return x[:count].sum() if count > 2 else x.sum()

    source = kiln_torch.to_source(head, torch.ones(8), 3, dynamic_shapes=[{0: AUTO}, AUTO])
    entry, _ = build(source, None)
    entry.argtypes = [ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64]
    x, y = torch.ones(6), torch.zeros(())
    statuses = [entry(count, x.data_ptr(), y.data_ptr(), 6) for count in (2, 7, 5)]
    assert statuses == [BAD_ARGUMENT, BAD_ARGUMENT, 0] and y == 5
