"""Answers to the lessons' exercises, found without convexmc's solvers.

Each function takes its lesson's two problems, and returns an optimum of each.
"""

import numpy as np
from scipy.linalg import hadamard


def table(problem):
    """The data, with NaN in the holes."""
    data = problem.data
    y = np.full(data.shape, np.nan)
    y[data.rows, data.cols] = data.values
    return y


def svt(y, lam):
    u, s, vt = np.linalg.svd(y, full_matrices=False)
    return u * np.maximum(s - lam, 0) @ vt


def roots(problem):
    """√(p_i·q_j), by which X is multiplied to turn a weighted trace norm into the plain one."""
    return np.sqrt(np.outer(problem.norm.p, problem.norm.q))


def lesson01(first, second):
    """For b > a, ‖[[a, b], [b, t]]‖ is least at t = a. The weights make it [[1, 4], [4, 4t]]."""
    return [[1, 2], [2, 1]], [[1, 2], [2, 1 / 4]]


def lesson02(first, second):
    """Soft-impute fills the holes from X, and thresholds."""
    y, x = table(second), np.zeros(second.shape)
    for _ in range(200):
        x = svt(np.where(np.isnan(y), x, y), second.lam)
    return svt(table(first), first.lam), x


def lesson03(first, second):
    """The trace norm lowers all values until they sum to 3. The max norm clips each at 2."""
    return np.diag([2, 1, 0]), np.diag([2, 2, 1])


def lesson04(first, second):
    """A spike of height h has norm h·p, and p is 0.1, or (0.1 + 0.5)/2 when smoothed."""
    return np.diag([10, 0]), np.diag([10 / 3, 0])


def lesson05(first, second):
    """A cell seen c times shrinks by lam·p/c. Empirical weights p = c/4 make that equal."""
    return np.diag([2 - 1 / 3, 2 - 1]), np.diag([2 - 1 / 4, 2 - 1 / 4])


def lesson06(first, second):
    """The supremum in the dual norm is attained by the top pair of singular vectors."""

    def top(z):
        u, _, vt = np.linalg.svd(z)
        return np.outer(u[:, 0], vt[0])

    return top(table(first)), top(table(second) / roots(second)) / roots(second)


def lesson07(first, second):
    """Rescaling turns the first into a prox step. The second is alternating least squares."""

    def ridge(y, other, weights):
        fitted = []
        for line, weight in zip(y, weights, strict=True):
            a, b = other[~np.isnan(line)], line[~np.isnan(line)]
            fitted.append(np.linalg.solve(a.T @ a + second.lam * weight * np.eye(3), a.T @ b))
        return np.array(fitted)

    v = np.random.default_rng(0).normal(size=(3, 3))
    for _ in range(200):
        u = ridge(table(second), v, second.norm.p)
        v = ridge(table(second).T, u, second.norm.q)
    return svt(roots(first) * table(first), first.lam) / roots(first), u @ v.T


def lesson08(first, second):
    """The length falls from 5 to 4. The largest entry falls from 4 to 3."""
    return [[3.2, 2.4]], [[3, 3]]


def lesson09(first, second):
    """Take u at 0° and 90°, and v at ±45°. A Hadamard matrix of order n has max norm √n."""
    return hadamard(2) / np.sqrt(2), hadamard(4) / 2


def lesson10(first, second):
    """The gradient of the loss is Aᵀ(AW − Y), and Lipschitz with constant ‖A‖²."""

    def descend(problem, steps):
        a, y, w = np.asarray(problem.features.rows), table(problem), np.zeros(problem.shape)
        step = np.linalg.norm(a, 2) ** -2
        for _ in range(steps):
            w = svt(w - step * a.T @ (a @ w - y), step * problem.lam)
        return w

    return descend(first, 1), descend(second, 200)


def lesson11(first, second):
    """The singular values 4 and 2 fall to 2 and 0. Each cell takes its median, cut off at √9."""
    return np.ones((2, 2)), [[2, 3]]


def lesson12(first, second):
    """The two largest entries each fall by lam/2; or to one level, by lam in all."""
    return np.diag([4, 3, 1]), np.diag([3.5, 3.5, 1])


def lesson13(first, second):
    """Signs that never disagree push a cell to its bound. Odds of 3 to 1 give log 3."""
    return [[1, -1], [1, 0]], [[np.log(3), 2]]


def lesson14(first, second):
    """The absolute loss ignores the outlier. Under the squared loss most of it stays in X."""
    return np.ones((6, 6)), svt(table(second), second.lam)


def lesson15(first, second):
    """The hole is 2 + 3 − 1. Each answer is X, and its effects."""
    y = table(second)
    rows, cols = y.mean(axis=1), y.mean(axis=0) - y.mean()
    return (
        {"candidate": np.zeros((2, 2)), "effects": {"rows": [1, 3], "cols": [0, 1]}},
        {"candidate": svt(y - rows[:, None] - cols, 1), "effects": {"rows": rows, "cols": cols}},
    )


def lesson16(first, second):
    """The first must stay semidefinite. In the second, no vector may be longer than √2."""
    return [[1, 2], [2, 4]], [[2, 1], [1, -1]]
