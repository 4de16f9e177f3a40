"""The benchmark refuses wrong answers, and takes its ratios against the fastest peer."""

import pytest
import torch
from harness.build import build
from harness.frameworks import eager_out
from harness.model import TUNED, UNTUNED, Case, Row
from harness.native import c_contender, plain_loop
from harness.problem import Problem

CASE = Case("sub", {"N": 1003}, torch.sub)


@pytest.fixture(scope="module")
def library():
    return build([CASE], CASE.symbol, tuned=False)


@pytest.fixture
def problem(library):
    return Problem(CASE, library.parameters[CASE.symbol])


def test_generated_code_is_called_with_the_problems_data(library, problem):
    contender = c_contender(UNTUNED, library.path, CASE.symbol, problem)
    problem.check(contender)
    a, b = problem.inputs(problem.arguments())
    assert torch.equal(contender.results()[0], a - b)


@pytest.mark.parametrize(
    "peer",
    [eager_out(torch.add), plain_loop("for (int64_t i = 1; i < N; i++) y[i] = a[i] - b[i];")],
    ids=["another formula", "an element left out"],
)
def test_a_wrong_peer_is_refused(problem, peer):
    (contender,) = peer(problem)
    with pytest.raises(ValueError, match=r"is wrong in \d+ elements of y"):
        problem.check(contender)


def test_the_ratio_is_of_the_fastest_peer_to_the_tuned_file():
    row = Row(CASE, {UNTUNED: 1, TUNED: 4, "quick": 2, "slow": 8})
    assert (row.rival, row.ratio, row.misses) == ("quick", 0.5, ["1x"])
