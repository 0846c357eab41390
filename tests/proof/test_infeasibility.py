"""Problems with no feasible answer are refused with a proof, and no other problem is."""

import pickle
from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse as sp

import convexmc as cm
from convexmc.linalg.rational import dependency
from convexmc.proof.infeasibility import System, constraints_only, leaves_cone

N, TRACE = 5, cm.TraceNorm()
RANDOM = np.random.default_rng(0)
TABLE = np.where(RANDOM.random((N, N)) < 0.7, RANDOM.normal(size=(N, N)), np.nan)
TABLE[0, 0] = 1
DATA = cm.Observations.from_dense(TABLE)
ROW_MEANS = sp.kron(sp.eye_array(N), np.full((1, N), 1 / N))
MARGINS = sp.vstack([ROW_MEANS, sp.kron(np.full((1, N), 1 / N), sp.eye_array(N))])
GAUSSIAN, PLANTED = RANDOM.normal(size=(2 * N * N, N * N)), RANDOM.normal(size=N * N)
A, B = RANDOM.normal(size=(2, N, 2))


def cell(i, j):
    return np.eye(1, N * N, i * N + j)


def penalized(norm, operator, low=None, high=None, **options):
    return cm.Penalized(DATA, norm, 1, constraints=cm.Constraints(operator, low, high), **options)


def margins(norm, excess):
    ends = np.repeat([1, 1 + max(excess, 0)], N)
    return penalized(norm, MARGINS, ends, ends, slack=1e-12)


def correlations(norm, excess):
    """Two correlations of ½ leave the third at least −½."""
    table = [[1, 0.5, 0.5], [np.nan, 1, -0.5 - excess], [np.nan, np.nan, 1]]
    return cm.MinNorm(
        cm.Observations.from_dense(table), norm, structure="semidefinite", slack=1e-12
    )


def overdetermined(norm, excess):
    values = GAUSSIAN @ PLANTED + max(excess, 0) * np.cos(np.arange(len(GAUSSIAN)))
    return cm.MinNorm(cm.Measurements(GAUSSIAN, values, (N, N)), norm, slack=1e-12)


def inductive(norm, excess):
    table = A @ B.T + max(excess, 0) * np.eye(N)
    return cm.MinNorm(cm.Observations.from_dense(table), norm, 1e-6, features=cm.Features(A, B))


#: Each is infeasible if its excess is positive, and feasible if that is negative.
PROBLEMS = {
    "one row twice": lambda norm, e: penalized(norm, GAUSSIAN[[0, 0]], [e, -np.inf], [np.inf, 0]),
    "margins": margins,
    "bounds": lambda norm, e: penalized(norm, ROW_MEANS, 1 + e, bounds=(0, 1)),
    "symmetric": lambda norm, e: penalized(norm, cell(0, 1) - cell(1, 0), e, structure="symmetric"),
    "hankel": lambda norm, e: penalized(norm, cell(0, 2) - cell(1, 1), e, structure="hankel"),
    "trace": lambda norm, e: penalized(norm, np.eye(N).ravel(), high=-e, structure="semidefinite"),
    "complex": lambda norm, e: penalized(
        norm, cell(0, 0), *[1 + 1j * max(e, 0)] * 2, structure="symmetric", slack=1e-12
    ),
    "correlations": correlations,
    "ball": lambda norm, e: cm.NormBall(
        DATA, norm, 2, constraints=cm.Constraints(cell(1, 2), 2 + e)
    ),
    "exact fit": lambda norm, e: cm.MinNorm(
        DATA, norm, constraints=cm.Constraints(cell(0, 0), 1 + e)
    ),
    "budget": lambda norm, e: cm.MinNorm(
        DATA, norm, 2, constraints=cm.Constraints(cell(0, 0), 3 + e)
    ),
    "overdetermined": overdetermined,
    "inductive": inductive,
}


@pytest.mark.parametrize("norm", [TRACE, cm.MaxNorm()], ids=["trace", "max"])
@pytest.mark.parametrize("name", PROBLEMS)
def test_an_infeasible_problem_is_refused_and_its_feasible_neighbour_is_certified(name, norm):
    with pytest.raises(cm.InfeasibleError, match="proven that there is no answer within the"):
        cm.solve(PROBLEMS[name](norm, 0.2))
    assert cm.solve(PROBLEMS[name](norm, -0.2)).certified


@pytest.mark.parametrize("name", PROBLEMS)
def test_no_vector_is_a_ray_of_a_feasible_problem(name):
    """Those that nearly cancel every unknown come closest."""
    random, duals = np.random.default_rng(1), []
    program = constraints_only(PROBLEMS[name](TRACE, -1e-9).program)
    system = System(program)
    matrix = system.terms.toarray()
    for _ in range(4):
        z = random.normal(size=len(matrix)) * program.counted
        duals += [
            z,
            z - matrix @ np.linalg.lstsq(matrix * program.counted[:, None], z)[0] * program.counted,
        ]
    for z in (sign * z for z in duals for sign in (1, -1)):
        assert not system.has_ray_near(z)
        assert not system.has_exact_ray(z)
        assert program.norm.rectangular or not leaves_cone(program, z)


def test_rows_that_cancel_only_to_rounding_are_no_ray_and_the_solve_soon_ends():
    """They are independent, so a matrix with entries near 1e16 meets them."""
    rows = GAUSSIAN[[0, 0]] * [[1], [0.1]]
    with pytest.raises(cm.NotCertifiedError, match="no answer within the constraints") as caught:
        cm.solve(penalized(TRACE, rows, [1, -np.inf], [np.inf, 0]))
    assert len(caught.value.solution.history) < 200


def test_the_error_names_what_cannot_be_met_and_a_way_out():
    with pytest.raises(cm.InfeasibleError, match="the radius and the constraints; give it more"):
        cm.solve(PROBLEMS["ball"](TRACE, 0.5))
    with pytest.raises(cm.InfeasibleError, match=r"the exact fit .* use Penalized with lam"):
        cm.solve(overdetermined(TRACE, 0.1))


def test_a_proven_infeasibility_is_a_status_too_and_survives_pickling_and_saving(tmp_path):
    with pytest.raises(cm.NotCertifiedError) as caught:
        cm.solve(PROBLEMS["bounds"](TRACE, 0.5))
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
    solution = cm.solve(PROBLEMS["bounds"](TRACE, 0.5), strict=False)
    assert (solution.status, solution.objective) == (cm.Status.INFEASIBLE, np.inf)
    cm.save(solution, tmp_path / "none.npz")
    assert not cm.load(tmp_path / "none.npz").certified


@pytest.mark.parametrize("seed", range(5))
def test_a_dependency_sums_to_exactly_zero(seed):
    matrix = np.random.default_rng(seed).normal(size=(6, 5))
    vectors = {t: dict(enumerate(map(Fraction, row))) for t, row in enumerate(matrix)}
    weights = dependency(vectors)
    assert len(weights) == 6
    assert not any(sum(weights[t] * vectors[t][k] for t in weights) for k in range(5))
    del vectors[3]
    assert dependency(vectors) == {}
