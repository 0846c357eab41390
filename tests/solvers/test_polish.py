import numpy as np
import pytest
from scipy.linalg import hadamard

import convexmc as cm
from convexmc.proof.certificate import certify
from convexmc.proof.entries.lifting import lift
from convexmc.proof.entries.theorem import steps_to_optima
from convexmc.proof.entries.verified import Spectra, UnprovenError
from convexmc.solvers.polish import polished, widened

U = hadamard(4) / 2


def test_a_dual_on_the_edge_is_moved_to_where_it_has_a_margin():
    """Every Z = −U·diag(1, a, b, c)·Uᵀ with |a|, |b|, |c| ≤ 1 proves that the ones are optimal."""
    program = cm.MinNorm(cm.Observations.from_dense(np.ones((4, 4))), cm.TraceNorm()).program
    dual = -((U * [1, 1 + 1e-7, 1, 0.5]) @ U.T).ravel()
    edge = certify(program, cm.Candidate(np.ones((4, 1)), np.ones((4, 1)), dual))
    with pytest.raises(UnprovenError, match="no margin"):
        steps_to_optima(*lift(program, edge), Spectra(0), True)
    wide = certify(program, widened(program, edge))
    assert steps_to_optima(*lift(program, wide), Spectra(0), True).x < 1e-11


def test_newtons_method_takes_a_rough_solution_to_full_precision_without_its_artefacts():
    data = cm.Observations.from_dense((U * [5, 2, 0.5, 0]) @ U.T)
    optimum, noise = (U * [4, 1, 0, 0]) @ U.T, 1e-4 * np.random.default_rng(0).normal(size=(4, 3))
    factor = U[:, :3] * [2, 1, 1e-2] + noise
    rough = cm.Candidate(factor, factor, (factor @ factor.T).ravel() - data.values)
    program = cm.Penalized(data, cm.TraceNorm(), 1.0).program
    found = polished(program, certify(program, rough), 1e-6)
    assert found.left.shape == (4, 2)
    assert np.abs(found.left @ found.right.T - optimum).max() < 1e-14
