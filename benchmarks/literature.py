"""Problems from the nuclear-norm literature, against cvxpy + SCS as one would usually write them.

Each case is a function of a side and a random generator. It gives two functions, which state the
problem from its arrays: one for us, and one in cvxpy. Both are timed with that statement.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.linalg
import scipy.sparse as sp

import convexmc as cm
from benchmarks.tables import TOL, Options, Row, Speedup, duration, our_time, summary
from benchmarks.timing import once, timed, with_peak_memory

Case = tuple[Callable[[], cm.Problem], Callable[[], Any]]
TRACE, SLACK, LARGE_TOL = cm.TraceNorm(), 1e-12, 1e-4
_SEMIDEFINITE: dict[str, Any] = {"structure": "semidefinite", "slack": SLACK}


def sensing(n: int, random: np.random.Generator) -> Case:
    """A matrix of rank 2 from 15n Gaussian measurements."""
    operator = random.normal(size=(15 * n, n * n))
    y = operator @ (random.normal(size=(n, 2)) @ random.normal(size=(2, n))).ravel()

    def usual() -> Any:
        x = cp.Variable((n, n))
        return cp.Problem(cp.Minimize(cp.normNuc(x)), [operator @ cp.vec(x, order="C") == y])

    return lambda: cm.MinNorm(cm.Measurements(operator, y, (n, n)), TRACE, slack=SLACK), usual


def phaselift(n: int, random: np.random.Generator) -> Case:
    """A complex signal from 8n intensities."""
    a = random.normal(size=(8 * n, 2 * n)).view(complex)
    y = np.abs(a @ random.normal(size=2 * n).view(complex).conj()) ** 2

    def usual() -> Any:
        x = cp.Variable((n, n), hermitian=True)
        intensities = cp.real(cp.sum(cp.multiply(a.conj() @ x, a), axis=1))
        return cp.Problem(cp.Minimize(cp.real(cp.trace(x))), [x >> 0, intensities == y])

    return lambda: cm.MinNorm(
        cm.Measurements.rank_one(a.conj(), a, y), TRACE, **_SEMIDEFINITE
    ), usual


def tomography(n: int, random: np.random.Generator) -> Case:
    """A state of rank 2, in the next power of two dimensions, from 12n noisy Pauli expectations."""
    qubits = (n - 1).bit_length()
    n, paulis = (
        2**qubits,
        np.array([[[1, 0], [0, 1]], [[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]]),
    )
    rows = []
    for word in random.integers(4, size=(12 * n, qubits)):
        product = sp.coo_array([[1.0]])
        for letter in word:
            product = sp.kron(product, paulis[letter].T, "coo")
        product.eliminate_zeros()
        rows.append(product.reshape(1, -1))
    operator, state = sp.vstack(rows, "csr"), random.normal(size=(n, 4)).view(complex)
    state /= np.linalg.norm(state)
    y = (operator @ (state @ state.conj().T).ravel()).real + random.normal(size=12 * n) * 0.01

    def ours() -> cm.Problem:
        data, trace = cm.Measurements(operator, y, (n, n)), cm.Constraints(np.eye(n).ravel(), 1, 1)
        return cm.NormBall(data, TRACE, 2, constraints=trace, **_SEMIDEFINITE)

    def usual() -> Any:
        x = cp.Variable((n, n), hermitian=True)
        loss = cp.sum_squares(cp.real(operator @ cp.vec(x, order="C")) - y) / 2
        return cp.Problem(cp.Minimize(loss), [x >> 0, cp.real(cp.trace(x)) == 1])

    return ours, usual


def correlation(n: int, random: np.random.Generator) -> Case:
    """The nearest correlation matrix to half of the entries of a noisy one."""
    rows, cols = np.nonzero(np.triu(random.random((n, n)) < 0.5, 1))
    y = np.corrcoef(random.normal(size=(n, 6)))[rows, cols] + 0.2 * random.normal(size=len(rows))

    def ours() -> cm.Problem:
        diagonal = cm.Constraints(sp.eye_array(n * n, format="csr")[:: n + 1], 1, 1)
        data = cm.Observations(rows, cols, y, (n, n))
        return cm.NormBall(data, TRACE, 2 * n, constraints=diagonal, **_SEMIDEFINITE)

    def usual() -> Any:
        x = cp.Variable((n, n), PSD=True)
        return cp.Problem(cp.Minimize(cp.sum_squares(x[rows, cols] - y) / 2), [cp.diag(x) == 1])

    return ours, usual


def distances(n: int, random: np.random.Generator) -> Case:
    """The Gram matrix of points in space, from a quarter of their squared distances."""
    rows, cols = np.nonzero(np.triu(random.random((n, n)) < 0.25, 1))
    differences = np.eye(n)[rows] - np.eye(n)[cols]
    y = np.square(differences @ random.normal(size=(n, 3))).sum(axis=1)

    def ours() -> cm.Problem:
        data = cm.Measurements.rank_one(*[sp.csr_array(differences)] * 2, y)
        return cm.MinNorm(data, TRACE, **_SEMIDEFINITE)

    def usual() -> Any:
        x = cp.Variable((n, n), PSD=True)
        squares = x[rows, rows] + x[cols, cols] - 2 * x[rows, cols]
        return cp.Problem(cp.Minimize(cp.trace(x)), [squares == y])

    return ours, usual


def system(n: int, random: np.random.Generator) -> Case:
    """A system of order 6, from its noisy impulse response."""
    poles = np.exp((-random.uniform(0.5, 2, 3) / n) + 1j * random.uniform(0.2, 3, 3))
    y = (poles ** np.arange(2 * n - 1)[:, None]).sum(axis=1).real + 0.1 * random.normal(
        size=2 * n - 1
    )

    def ours() -> cm.Problem:
        data = _series(np.arange(2 * n - 1), y, n)
        return cm.Penalized(data, TRACE, 0.5, structure="hankel")

    def usual() -> Any:
        series = cp.Variable(2 * n - 1)
        hankel = series[scipy.linalg.hankel(range(n), range(n - 1, 2 * n - 1))]
        return cp.Problem(cp.Minimize(cp.sum_squares(series - y) / 2 + 0.5 * cp.normNuc(hankel)))

    return ours, usual


def spectral(n: int, random: np.random.Generator) -> Case:
    """Four complex sinusoids, from a third of their samples."""
    times = np.sort(random.permutation(2 * n - 1)[: 2 * n // 3])
    y = np.exp(2j * np.pi * np.outer(times, random.random(4))).sum(axis=1)

    def usual() -> Any:
        series = cp.Variable(2 * n - 1, complex=True)
        hankel = series[scipy.linalg.hankel(range(n), range(n - 1, 2 * n - 1))]
        return cp.Problem(cp.Minimize(cp.normNuc(hankel)), [series[times] == y])

    return lambda: cm.MinNorm(_series(times, y, n), TRACE, structure="hankel"), usual


def _series(times: Any, values: Any, n: int) -> cm.Observations:
    """Each term of a series as one cell of its antidiagonal in an n × n matrix."""
    rows = np.minimum(times, n - 1)
    return cm.Observations(rows, times - rows, values, (n, n))


def representation(n: int, random: np.random.Generator) -> Case:
    """The low-rank representation of n points of dimension n/2, from four planes."""
    planes = (random.normal(size=(n // 2, 2)) @ random.normal(size=(2, n // 4)) for _ in range(4))
    y = np.hstack(list(planes))

    def usual() -> Any:
        x = cp.Variable((y.shape[1],) * 2)
        return cp.Problem(cp.Minimize(cp.normNuc(x)), [y @ x == y])

    data = cm.Observations.from_dense(y)
    return lambda: cm.MinNorm(data, TRACE, features=cm.Features(y), slack=SLACK), usual


def inductive(n: int, random: np.random.Generator) -> Case:
    """Noiseless completion of rank 2 from 10n cells, with n/5 features a side."""
    a, b = random.normal(size=(2, n, n // 5))
    table = a @ random.normal(size=(n // 5, 2)) @ random.normal(size=(2, n // 5)) @ b.T
    rows, cols = np.divmod(random.permutation(n * n)[: 10 * n], n)

    def usual() -> Any:
        x = cp.Variable((n // 5, n // 5))
        seen = cp.sum(cp.multiply(a[rows] @ x, b[cols]), axis=1)
        return cp.Problem(cp.Minimize(cp.normNuc(x)), [seen == table[rows, cols]])

    data = cm.Observations(rows, cols, table[rows, cols], (n, n))
    return lambda: cm.MinNorm(data, TRACE, features=cm.Features(a, b), slack=SLACK), usual


def reduced_rank(n: int, random: np.random.Generator) -> Case:
    """A regression of rank 3, of n responses on n predictors, from 2n examples."""
    a = random.normal(size=(2 * n, n))
    y = a @ random.normal(size=(n, 3)) @ random.normal(size=(3, n)) / 10 + random.normal(
        size=a.shape
    )

    def usual() -> Any:
        x = cp.Variable((n, n))
        return cp.Problem(cp.Minimize(cp.sum_squares(a @ x - y) / 2 + 3 * n * cp.normNuc(x)))

    data = cm.Observations.from_dense(y)
    return lambda: cm.Penalized(data, TRACE, 3 * n, features=cm.Features(a)), usual


def classes(n: int, random: np.random.Generator) -> Case:
    """A classifier of rank 3, for n features and n/5 classes, from 4n examples."""
    a, k = random.normal(size=(4 * n, n)), n // 5
    scores = a @ random.normal(size=(n, 3)) @ random.normal(size=(3, k)) / np.sqrt(n)
    y = np.eye(k)[(scores + random.gumbel(size=scores.shape)).argmax(axis=1)]

    def usual() -> Any:
        x = cp.Variable((n, k))
        loss = cp.sum(cp.log_sum_exp(a @ x, axis=1)) - cp.sum(cp.multiply(y, a @ x))
        return cp.Problem(cp.Minimize(loss + n / 2 * cp.normNuc(x)))

    data = cm.Observations.from_dense(y)
    return lambda: cm.Penalized(data, TRACE, n / 2, cm.Softmax(), features=cm.Features(a)), usual


CASES = {
    "matrix sensing": sensing,
    "PhaseLift": phaselift,
    "state tomography": tomography,
    "nearest correlation matrix": correlation,
    "distance completion": distances,
    "system identification": system,
    "spectral compressed sensing": spectral,
    "low-rank representation": representation,
    "inductive completion": inductive,
    "reduced-rank regression": reduced_rank,
    "multi-class regression": classes,
}


def against_scs(options: Options, side: int = 100) -> Iterator[Row]:
    """Our time to a proven 1e-6, and that of SCS at cvxpy's default accuracy, with no proof."""
    _by_scs(distances(8, np.random.default_rng(0))[1], 1.0)  # so that no timed run pays for imports
    speedups = []
    for name in filter(options.wants, CASES):
        ours, usual = CASES[name](side, np.random.default_rng(options.first_seed))
        seconds, solution = timed(lambda: _solved(ours, TOL, options), options.repeats)  # noqa: B023
        cap = options.cap(options.scs_cap, seconds)
        spent, found = timed(lambda: _by_scs(usual, cap), options.repeats)  # noqa: B023
        finished = found.status == cp.OPTIMAL
        speedups.append(Speedup(spent / seconds * solution.certified, finished))
        yield {
            "problem": name,
            "convexmc": our_time(seconds, solution),
            "cvxpy + SCS": "over " * (not finished) + duration(spent),
            "its error": f"{abs(found.value / solution.objective - 1):.0e}" if finished else "–",
            "speed-up": speedups[-1],
        }
    yield from summary(speedups, "problem")


def large(options: Options, side: int = 1000) -> Iterator[Row]:
    """The time to a proven 1e-4, and the peak memory of the whole process, data included."""
    for name in filter(options.wants, ("PhaseLift", "system identification")):
        (time, rank), peak = with_peak_memory(_large_case, name, side, options)
        yield {"problem": name, "time": time, "rank": rank, "peak": f"{peak / 1e9:.2f} GB"}


def _large_case(name: str, side: int, options: Options) -> tuple[str, int]:
    ours, _ = CASES[name](side, np.random.default_rng(options.first_seed))
    seconds, solution = once(lambda: _solved(ours, LARGE_TOL, options))
    return our_time(seconds, solution), solution.rank


def _solved(state: Callable[[], cm.Problem], tol: float, options: Options) -> cm.Solution:
    return cm.solve(state(), tol=tol, time_limit=options.max_seconds, strict=False)


def _by_scs(state: Callable[[], Any], cap: float) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # cvxpy warns when SCS stops at its limit
        (problem := state()).solve(cp.SCS, time_limit_secs=cap)
    return problem
