"""The test of the design: new kinds of problem need no edit to the package.

Matrix sensing is an operator, the softmax is a function, and a semidefinite X is a norm with one
side. The default solver and the SDP must certify each, and agree with cvxpy's own statement of it.
"""

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from scipy.special import entr, logsumexp, softmax

import convexmc as cm
from convexmc.program import (
    Ball,
    BlockNorm,
    Budget,
    Entries,
    Fit,
    FixedWeights,
    Function,
    Operator,
    Penalty,
    Program,
    Term,
)
from convexmc.solvers.driver import drive


class Sensing(Operator):
    """x = coefficients @ X.ravel()."""

    def __init__(self, coefficients, shape):
        self.coefficients, self.shape = coefficients, shape

    def __len__(self):
        return len(self.coefficients)

    def apply(self, left, right):
        return self.coefficients @ (left @ right.T).ravel()

    def adjoint(self, z):
        return (z @ self.coefficients).reshape(self.shape)

    def matrix(self):
        return sp.csr_array(self.coefficients)

    def with_coefficients(self, change):
        return Sensing(change(self.coefficients), self.shape)


def trace_of_semidefinite(side):
    """With one set of weights, X is the semidefinite block itself. Weights of 2 give its trace."""
    return BlockNorm(FixedWeights(np.full(side, 2.0)))


class Softmax(Function):
    """Σ logsumexp(x) − ⟨y, x⟩ over the rows of a one-hot y. Its conjugate is −entropy(y + z)."""

    curvature, dual_radius = 0.5, 1e-14

    def __init__(self, y):
        self.y, self.targets = y, y.ravel()

    def value(self, x):
        return logsumexp(x.reshape(self.y.shape), axis=1).sum() - self.targets @ x

    def gradient(self, x):
        return softmax(x.reshape(self.y.shape), axis=1).ravel() - self.targets

    def feasible_dual(self, z):
        chances = np.maximum(self.y + z.reshape(self.y.shape), 1e-300)
        return (chances / chances.sum(axis=1, keepdims=True) - self.y).ravel()

    def value_bound(self, x, error):  # no slope is steeper than 1
        return self.value(x) + error.sum() + 1e-13 * (len(x) + np.abs(x).sum())

    def conjugate_bound(self, z, radius):  # entr(d) is the most that a step of d changes entr
        return (entr(radius + 1e-14) - entr((self.targets + z).clip(0, 1))).sum()

    def expression(self, cp, x):
        rows = cp.reshape(x, self.y.shape, order="C")
        return cp.sum(cp.log_sum_exp(rows, axis=1)) - self.targets @ x, []


def trace_norm(shape):
    return BlockNorm(*(FixedWeights(np.ones(size)) for size in shape))


def squared(y):
    return Fit(cm.Squared(), y, np.ones(len(y)))


def sensing(random):
    """The term, the norm, and the same two in cvxpy."""
    shape, x = (7, 5), cp.Variable((7, 5))
    coefficients = random.normal(size=(28, 35))
    y = coefficients @ np.outer(*map(random.normal, (0, 0), (1, 1), shape)).ravel()
    y += random.normal(size=len(y))
    loss = cp.sum_squares(coefficients @ cp.vec(x, order="C") - y) / 2
    return Term(squared(y), Sensing(coefficients, shape)), trace_norm(shape), loss, cp.normNuc(x)


def semidefinite(random):
    """The matrix has negative eigenvalues too, so the constraint binds."""
    factor, x = random.normal(size=(8, 4)), cp.Variable((8, 8), PSD=True)
    rows, cols = np.nonzero(random.random((8, 8)) < 0.7)
    y = (factor * [2, 1, 1, -1] @ factor.T)[rows, cols]
    loss = cp.sum_squares(x[rows, cols] - y) / 2
    return (
        Term(squared(y), Entries(rows, cols, (8, 8))),
        trace_of_semidefinite(8),
        loss,
        cp.trace(x),
    )


def classes(random):
    examples, x = random.normal(size=(30, 5)), cp.Variable((5, 4))
    y = np.eye(4)[(examples @ random.normal(size=(5, 4)) + random.gumbel(size=(30, 4))).argmax(1)]
    operator = cm.Features(examples).through(Entries(*np.divmod(np.arange(120), 4), (30, 4)))
    loss = cp.sum(cp.log_sum_exp(examples @ x, axis=1)) - cp.sum(cp.multiply(y, examples @ x))
    return Term(Softmax(y), operator), trace_norm((5, 4)), loss, cp.normNuc(x)


def assert_certified_and_equal(lower, upper, reference):
    reference.solve(cp.CLARABEL)
    assert upper - lower <= 1e-6 * upper
    assert lower <= reference.value * (1 + 1e-7)
    assert upper >= reference.value * (1 - 1e-7)


@pytest.mark.parametrize("solver", ["auto", "sdp"])
@pytest.mark.parametrize("form", ["penalty", "ball", "budget"])
@pytest.mark.parametrize("kind", [sensing, semidefinite, classes])
@pytest.mark.parametrize("seed", range(2))
def test_a_new_kind_of_problem_is_certified_and_agrees_with_cvxpy(kind, form, solver, seed):
    term, norm, loss, size = kind(np.random.default_rng(seed))
    budget = 0.7 * term.function.value(np.zeros(len(term.function)))
    own, reference = {
        "penalty": (Penalty(1.5), cp.Problem(cp.Minimize(loss + 1.5 * size))),
        "ball": (Ball(3.0), cp.Problem(cp.Minimize(loss), [size <= 3])),
        "budget": (Budget(budget), cp.Problem(cp.Minimize(size), [loss <= budget])),
    }[form]
    proof = drive(Program([term], norm, own), solver).certificate
    assert_certified_and_equal(proof.lower, proof.upper, reference)


@pytest.mark.parametrize("solver", ["auto", "sdp"])
def test_terms_of_different_kinds_add_up(solver):
    term, norm, loss, size = sensing(np.random.default_rng(0))
    (x,) = size.variables()
    cells = Term(
        Fit(cm.Absolute(), np.ones(5), np.ones(5)), Entries(np.arange(5), np.arange(5), (7, 5))
    )
    reference = cp.Problem(cp.Minimize(loss + cp.norm1(cp.diag(x[:5]) - 1) + size))
    proof = drive(Program([term, cells], norm, Penalty(1.0)), solver).certificate
    assert_certified_and_equal(proof.lower, proof.upper, reference)


@pytest.mark.parametrize("solver", ["auto", "factored", "interior", "sdp"])
@pytest.mark.parametrize("beside", ["features", "covariates"])
@pytest.mark.parametrize("seed", range(3))
def test_bounds_work_beside_features_and_covariates(beside, solver, seed):
    random = np.random.default_rng(seed)
    rows, cols = np.nonzero(random.random((9, 7)) < 0.6)
    data = cm.Observations(rows, cols, random.integers(1, 6, len(rows)), (9, 7))
    if beside == "features":
        features, x = np.c_[np.ones(9), random.normal(size=(9, 3))], cp.Variable((4, 7))
        options, prediction, rest = {"features": cm.Features(features)}, features @ x, 0
    else:
        covariates, x = random.normal(size=(len(rows), 2)), cp.Variable((9, 7))
        options = {"effects": cm.Effects(True, False, False, covariates)}
        prediction, rest = x + cp.Variable(), covariates @ cp.Variable(2)
    loss = cp.sum_squares(prediction[rows, cols] + rest - data.values) / 2
    reference = cp.Problem(cp.Minimize(loss + cp.normNuc(x)), [prediction >= 2, prediction <= 4])
    found = cm.solve(cm.Penalized(data, cm.TraceNorm(), 1, bounds=(2, 4), **options), solver)
    assert_certified_and_equal(found.lower_bound, found.objective, reference)
