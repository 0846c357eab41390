"""The preconditioner for correlated features, against the Hessian written out in full."""

import numpy as np
import scipy.sparse as sp

from convexmc.solvers.lowrank.correlation import Correlation


def test_it_nearly_inverts_a_hessian_that_the_diagonal_leaves_ill_conditioned():
    random, size, multiple = np.random.default_rng(0), 60, 2.0
    features = np.eye(size) + random.normal(size=(size, 3)) @ random.normal(size=(3, size)) / 8
    counts, rest = random.integers(5, 10, size), np.ones(size)
    fit = multiple * features.T @ (counts[:, None] * features)
    hessian = fit + np.diag(rest)
    inverse = Correlation(sp.csr_array(features), counts).inverse(fit.diagonal()[:, None], rest)
    matrix = np.hstack([inverse(unit[:, None]) for unit in np.eye(size)])

    def condition(preconditioner):
        values = np.linalg.eigvals(preconditioner @ hessian).real
        assert values.min() > 0
        return values.max() / values.min()

    np.testing.assert_allclose(matrix, matrix.T, atol=1e-12)
    assert condition(matrix) < condition(np.diag(1 / hessian.diagonal())) / 4
