"""The lifted program has the entries of the original, and takes no more memory than they need."""

import tracemalloc

import numpy as np

import convexmc as cm
from convexmc.proof.entries.lifting import lift


def test_features_on_one_side_are_lifted_in_proportion_to_their_coefficients():
    random = np.random.default_rng(0)
    features, left, right = (random.normal(size=shape) for shape in ((50, 10), (10, 2), (100, 2)))
    prediction = features @ left @ right.T
    data = cm.Observations.from_dense(prediction)
    problem = cm.Penalized(data, cm.TraceNorm(), 1.0, features=cm.Features(rows=features))
    proof = cm.certify(problem, cm.Candidate(left, right, np.zeros(len(data))))
    tracemalloc.start()
    lifted, point = lift(problem.program, proof)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 500 * 10 * len(data)  # bytes for each coefficient
    x = lifted.entries(point).midpoint * lifted.units.x
    assert np.abs(x[:-1] - prediction.ravel()).max() < 1e-12
