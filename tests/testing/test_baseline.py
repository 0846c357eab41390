import pytest

from convexmc.testing.baseline import Level, Standing


@pytest.mark.parametrize(
    ("before", "now", "change"),
    [
        ((1e-3, 0), (1.05e-3, 0), "same"),
        ((1e-3, 0), (1.2e-3, 0), "worse"),
        ((1e-3, 0), (5e-4, 0), "better"),
        ((1e-3, 0), (0, 1e-4), "worse"),
        ((0, 1e-3), (0, 1e-3), "same"),
        ((1e-12, 0), (9e-7, 0), "same"),
        ((1e-12, 0), (2e-6, 0), "worse"),
        ((0.95, 0), (0.999, 0), "worse"),
    ],
)
def test_a_case_is_worse_if_its_excess_or_violation_grew_past_tol_and_a_tenth(before, now, change):
    standing = Standing(Level(*now), Level(*before), 1e-6)
    assert (standing.change, standing.passes) == (change, change != "worse")


def test_a_case_that_the_baseline_lacks_must_be_optimal():
    assert [Standing(Level(x, 0), None, 1e-6).passes for x in (1e-6, 1.01e-6)] == [True, False]
