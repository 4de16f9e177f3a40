"""The back end against eager PyTorch on what does not fit: numbers, indices, divisors, strides.

Whatever eager does is the right answer, be it a value or an error.
"""

import math
import subprocess

import kiln_torch
import pytest
import torch
from kiln_torch.compiler import Rebuilder
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional as F
from torch.testing import assert_close


@pytest.fixture(autouse=True)
def afresh(monkeypatch, unoptimised):
    # Most of a small kernel's time in the compiler goes to the header of the intrinsics.
    monkeypatch.setattr(kiln_torch.build, "host_section", lambda: "portable")
    torch.compiler.reset()


def compiled(function, **settings):
    report = kiln_torch.Report()
    options = {"report": report}
    return torch.compile(function, backend=kiln_torch.backend, options=options, **settings), report


def outcome(function, *inputs):
    try:
        return function(*(x.clone() if torch.is_tensor(x) else x for x in inputs))
    except (IndexError, RuntimeError, ValueError) as error:
        return error


def assert_agree(found, expected, case):
    if isinstance(expected, Exception):
        assert type(found) is type(expected), f"{case}: {found!r}, not {expected!r}"
    else:
        assert not isinstance(found, Exception), f"{case}: {found!r}"
        assert_close(found, expected, equal_nan=True, msg=lambda text: f"{case}: {text}")


def function_of(parameters, formula):
    return eval(f"lambda {parameters}: {formula}", {"torch": torch, "F": F})


# ---- Numbers that do not fit ----

WITH_A_NUMBER = """
    x + s; s - x; x * s; x // s; s // x; x % s; s % x; x.fmod(s); x / s; x ** s; s ** x
    x.div(s, rounding_mode='trunc'); x.div(s, rounding_mode='floor'); x.add(x, alpha=s)
    x << s; x >> s; x & s; x | s; x ^ s; x < s; x >= s; x == s; x != s; torch.isin(x, s)
    x.clamp(min=s); x.clamp(max=s); x.clamp_min(s); x.clamp_max(s); F.hardtanh(x, 0, s)
    F.threshold(x, s, 1); F.threshold(x, 10, s); torch.where(x > 10, x, s); x.masked_fill(x > 10, s)
    torch.full_like(x, s); x.new_full([2], s); x.clone().fill_(s); F.pad(x, (1, 0), value=s)
    x.scatter(0, x.long()[:1] * 0, s); x.index_fill(0, x.long()[:1] * 0, s)
    x[:1].index_add(0, x.long() * 0, x, alpha=s); x.addcmul(x, x, value=s)
    torch.rsub(x, x, alpha=s); x.clamp(0, s); torch.maximum(x, torch.tensor(s))
    x.addmm(x[:, None], x[None], beta=s); x // torch.tensor(s); x + torch.tensor(s)
    x.masked_fill(x > 10, torch.tensor(s)); x.index_fill(0, x.long()[:1] * 0, torch.tensor(s))
"""


def formulas(text):
    return [part.strip() for part in text.replace("\n", ";").split(";") if part.strip()]


@pytest.mark.parametrize(
    ("dtype", "number"),
    [
        (torch.uint8, 258),
        (torch.uint8, -3),
        (torch.int8, 300),
        (torch.int32, 2**32 + 2),
        (torch.float16, 70000.0),
    ],
)
def test_a_number_outside_the_type(dtype, number):
    x = torch.tensor([-60000, 9] if dtype.is_floating_point else [100, 9, 44, 2], dtype=dtype)
    cases = {text: function_of(f"x, s={number}", text) for text in formulas(WITH_A_NUMBER)}
    expected = {text: outcome(function, x) for text, function in cases.items()}
    accepted = [text for text in cases if torch.is_tensor(expected[text])]

    together = function_of(f"x, s={number}", f"[{', '.join(accepted)}]")
    function, report = compiled(together, fullgraph=True)
    for text, found in zip(accepted, function(x), strict=True):
        assert_agree(found, expected[text], text)
    assert not report.untranslated

    for text in cases.keys() - accepted:
        # Dynamo finds some of these before any back end runs, and makes a RuntimeError of each.
        found = outcome(compiled(cases[text])[0], x)
        assert isinstance(found, (type(expected[text]), RuntimeError)), text


@pytest.mark.parametrize(
    "formula",
    [
        "x // s",
        "x < s",
        "x.clamp(max=s)",
        "x.masked_fill(x > 10, s)",
        "x.addcmul(x, x, value=s)",
        "x ** s",
    ],
)
def test_a_run_time_number_outside_the_type(formula):
    x, eager = torch.tensor([100, 9], dtype=torch.uint8), function_of("x, s", formula)
    function, _ = compiled(eager, dynamic=True)
    for number in 5, 258, 256, -3, 7:
        found, expected = outcome(function, x, number), outcome(eager, x, number)
        if isinstance(expected, Exception):
            assert isinstance(found, type(expected)), number
        else:
            assert_agree(found, expected, number)


def test_to_source_names_a_number_that_pytorch_refuses():
    x = torch.ones(2, dtype=torch.int8)
    with pytest.raises(kiln_torch.UnsupportedError, match="the number 300"):
        kiln_torch.to_source(lambda x: x.addcmul(x, x, value=300), x)


@pytest.mark.parametrize("source", [torch.float32, torch.float64])
def test_floats_that_do_not_fit_an_integer(source):
    def casts(x):
        return [x.to(t) for t in (torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64)]

    values = [math.nan, math.inf, -math.inf, 1e30, -1e30, 3e9 + 1, 2.0**31, -3.5, 300.5, 7e4]
    x = torch.tensor(values, dtype=source)
    assert_close(compiled(casts)[0](x), casts(x))


# ---- Indices, divisors and masks ----

WITH_AN_INDEX = """
    x[i]; x[:, i]; x[i, i]; x[:1][i]; x[:2][i + 1]; x[i.int()]; x[i][:0]; x[(x[0, :1] + i).long()]
    x.index_select(0, i); x.index_select(1, i); x[0, 0].index_select(0, i); x.take(i * 3)
    x.gather(0, i[None]); x.scatter(0, i[None], 1.0); x.scatter_add(1, i[None], x)
    x.scatter_reduce(0, i[None], x, 'amax'); x.index_put((i,), x[0]); x.index_put((i,), x[0], True)
    x.index_add(0, i, x[:1]); x[0].index_add(0, i, x[0, :1]); x.index_copy(0, i, x[:1])
    x.index_fill(1, i, 2.0); x.index_reduce(0, i, x[:1], 'prod'); F.embedding(i, x)
    F.nll_loss(x[:1], i); F.nll_loss(x[0], i[0], x[1]); F.cross_entropy(x[:1], i, ignore_index=3)
    F.nll_loss(x[:1, :, None, None], i[:, None, None], reduction='none'); F.one_hot(i, 3)
    F.multi_margin_loss(x[:1], i); F.multilabel_margin_loss(x[:1], i.expand(1, 3))
    F.max_unpool1d(x[:2, :1], torch.stack([i, i * 0]), 3); F.embedding_bag(i[None], x)
    torch._assert_async(i) or x; F.embedding_bag(x[0].long(), x, torch.cat([i * 0, i.abs()]))
"""
WITH_A_DIVISOR = """
    x.long() // i; x.int() % i; x.long().fmod(i - 2); 7 // i; 7 % i; x.byte() // (i[0] + 256)
    x.long().div(i, rounding_mode='trunc'); x.long().div(i, rounding_mode='floor')
    x.long() // 0; x.long()[:0] // i; x // i
"""
WITH_A_MASK = """
    x.masked_scatter(x <= i, x[0]); x.masked_scatter(x[0] < i, x.flatten()[:6])
    x.index_put((x <= i,), x[0]); x.index_put((x[:, 0] <= i,), x[:2])
"""


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("formula", formulas(WITH_AN_INDEX + WITH_A_DIVISOR + WITH_A_MASK))
def test_bad_data_raises_as_in_eager(formula):
    if torch.__version__ < "2.16" and ("one_hot" in formula or "multilabel" in formula):
        pytest.skip("PyTorch's tracing departs from eager before any back end sees the graph")
    x, eager = torch.arange(9.0).view(3, 3), function_of("x, i", formula)
    function, report = compiled(eager, fullgraph=True)
    for number in 0, 2, 3, -1, -3, -4, 2**40:
        i = torch.tensor([number])
        assert_agree(outcome(function, x, i), outcome(eager, x, i), number)
    assert report.kernels and not report.untranslated


def test_an_index_computed_from_floats():
    function, _ = compiled(lambda x: x[x.long() + 5])
    with pytest.raises(IndexError, match="index 6 is out of bounds"):
        function(torch.tensor([1.0, 2.0]))


@pytest.mark.parametrize(
    "formula", ["x.take(torch.arange(n)) * n", "x.view(-1).index_select(0, torch.full([2], n))"]
)
def test_an_index_computed_from_sizes(formula):
    x, eager = torch.arange(6.0).view(2, 3), function_of("x, n", formula)
    function, _ = compiled(eager, dynamic=True)
    assert_close(function(x, 4), eager(x, 4))
    with pytest.raises(IndexError):
        function(x, 7)


def test_an_error_leaves_the_inputs_as_they_were():
    def update(x, y, i):
        y += 1
        x[i] = y

    x, y = torch.zeros(3), torch.ones(2)
    function, _ = compiled(update)
    with pytest.raises(IndexError):
        function(x, y, torch.tensor([0, 3]))
    assert (x.tolist(), y.tolist()) == ([0, 0, 0], [1, 1])
    function(x, y, torch.tensor([0, -1]))
    assert (x.tolist(), y.tolist()) == ([2, 0, 2], [2, 2])


def test_a_bad_target_raises_in_training():
    x, weight = torch.randn(4, 3, requires_grad=True), torch.rand(3)
    function, _ = compiled(lambda x, target: F.cross_entropy(x, target, weight))
    target = torch.tensor([0, 2, -100, 1])
    losses = function(x, target), F.cross_entropy(x, target, weight)
    assert_close(*(torch.autograd.grad(loss, x) for loss in losses))
    with pytest.raises(IndexError, match="Target 3"):
        function(x, torch.tensor([0, 3, -100, 1]))


def test_indices_of_pytorchs_own_making_are_not_checked():
    def moved(x):
        return F.interpolate(F.pad(x.roll(1, 2), (1, 1), "reflect"), scale_factor=2)

    report = kiln_torch.explain(moved, torch.randn(1, 2, 5))
    assert report.kernels and not any("valid" in path.read_text() for path in report.kernels)


def test_a_checked_build_of_to_source_reports_an_index_outside_a_view():
    source = kiln_torch.to_source(lambda x, i: x[:2][i], torch.ones(4), torch.tensor([0]))

    def run(index):
        command = ["kiln", "run", "-e", source, "--check", "-t", "interp", "[1,2,3,4]", index]
        return subprocess.run(command, capture_output=True, text=True)

    assert run("[-1]").stdout.strip() == "[2.0]"
    assert "index: an index is out of range" in run("[2]").stderr


# ---- Strides that overlap ----


def with_recorded_strides(function, inputs, op, strides):
    """The back end's function for a graph in which `op` claims these strides for its result."""
    graph = make_fx(function, tracing_mode="fake")(*inputs)
    for node in graph.graph.nodes:
        if node.target is op:
            example = node.meta["val"]
            node.meta["val"] = example.as_strided(example.shape, strides)
        elif getattr(node.target, "is_view", False):
            arguments = torch.fx.map_arg(node.args, lambda x: x.meta["val"])
            node.meta["val"] = node.target(*arguments)
    return Rebuilder(graph, None, kiln_torch.Report()).rebuild()


@pytest.mark.parametrize("strides", [(0, 0), (0, 1), (1, 0), (1, 1)])
def test_an_output_whose_recorded_strides_overlap(strides):
    def spliced(x, y):
        z = torch.slice_scatter(x.expand(4, 2), y, 0, 1, 3)
        return z, z.permute(1, 0)[1] * torch.ops.aten.kthvalue(z, 1, 1)[0]

    inputs = torch.tensor([5.0]), torch.tensor([[1.0, 2.0], [3.0, 4.0]])
    function = with_recorded_strides(spliced, inputs, torch.ops.aten.slice_scatter.default, strides)
    found = function(*inputs)
    assert found[0].tolist() == [[5, 5], [1, 2], [3, 4], [5, 5]]
    assert found[1].tolist() == [25, 2, 12, 25]


def test_an_op_left_to_pytorch_whose_recorded_strides_overlap():
    def doubled(x):
        return (torch.special.airy_ai(x) * 2,)

    x = torch.arange(4.0)
    function = with_recorded_strides(doubled, [x], torch.ops.aten.special_airy_ai.default, (0,))
    assert_close(function(x), doubled(x))


def test_a_view_that_only_the_recorded_strides_allow():
    def flat(x):
        return (x.expand(2, 3).t().view(-1),)

    # The graph is traced with a view, which an op that claims the same strides then replaces.
    x = torch.ones(1)
    module = make_fx(flat, tracing_mode="fake")(x)
    (node,) = module.graph.find_nodes(op="call_function", target=torch.ops.aten.expand.default)
    node.target, node.args = torch.ops.aten.repeat.default, (node.args[0], [2, 3])
    for node in module.graph.find_nodes(op="call_function", target=torch.ops.aten.t.default):
        node.target, node.args = torch.ops.aten.permute.default, (node.args[0], [1, 0])
    assert Rebuilder(module, None, kiln_torch.Report()).rebuild()(x)[0].tolist() == [1] * 6
