"""Another answer's distance from the optimum covers its whole prediction."""

import numpy as np

import convexmc as cm


def test_effects_that_an_exact_fit_holds_at_zero_count_towards_the_distance():
    data = cm.Observations.from_dense([[1, 2], [2, None]])
    effects = cm.Effects(mean=False, cols=False, ridge=1.0)
    problem = cm.MinNorm(data, cm.TraceNorm(), effects=effects)
    truth = cm.ground_truth(problem)
    for shift in 0, 1000:
        named = {"rows": np.full(2, shift)}
        found = cm.check(problem, (truth.left, truth.right), effects=named, reference=truth)
        assert found.distance.lower <= 2 * shift <= found.distance.upper < 2 * shift + 1e-8
