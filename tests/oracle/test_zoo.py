import re

import pytest

import convexmc as cm
from tests.oracle.zoo import ZOO, problems

PROBLEMS = problems(seed=0)


@pytest.mark.parametrize("name", ZOO)
def test_a_planted_fault_is_named_or_located_and_no_wrong_cause_is_given(name):
    fault = ZOO[name]
    problem = PROBLEMS[fault.problem]
    report = cm.check(problem, fault.solver(problem))
    assert report.verdict in ("suboptimal", "infeasible")
    assert (report.cause and report.cause.name) == fault.cause
    assert re.search(fault.words, str(report.cause))
    if fault.lines:
        shares = report.breakdown.rows | report.breakdown.cols
        worst = max(shares, key=shares.get)
        assert worst in fault.lines(problem.data)
        assert repr(worst) in str(report)
    if fault.block:
        gradient = dict(report.breakdown.gradient)
        assert gradient.pop(fault.block) > 1e4 * max(gradient.values())


def test_most_of_the_zoo_is_expected_to_be_named_or_located():
    found = [fault for fault in ZOO.values() if fault.cause or fault.lines or fault.block]
    assert len(ZOO) >= 25
    assert len(found) >= 0.8 * len(ZOO)
