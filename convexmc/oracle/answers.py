"""A solver's answer, from the shape that it came in to the one that is judged."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from convexmc.interface.checks import is_complex, nan_for_na
from convexmc.interface.matrices import are_factors, as_factors
from convexmc.linalg.arrays import Matrix, Vector
from convexmc.problem.effects import FittedEffects
from convexmc.problem.features import Features
from convexmc.problem.forms import Problem
from convexmc.problem.frames import axis_labels, is_frame
from convexmc.problem.labels import Labels, in_order
from convexmc.problem.measurements import Measurements
from convexmc.problem.solution import Solution
from convexmc.program.candidate import Candidate
from convexmc.program.operators.complex_parts import as_complex, as_real

#: A candidate's effects by name: any of "mean", "rows", "cols" and "coefficients".
Named: TypeAlias = Mapping[str, Any] | FittedEffects
#: X, or a pair of factors with X = left @ right.T.
Whole: TypeAlias = ArrayLike | tuple[ArrayLike, ArrayLike]
#: What a solver may hand in.
Given: TypeAlias = Solution | Whole | tuple[Whole, Named]

_LARGEST = 1e135  # far above any problem's values, and sums of such squares do not yet overflow


class Answer(NamedTuple):
    """X = left @ right.T, and the effects θ as one vector, which is empty if there are none.

    They are in the program's terms, so a complex factor has its real parts above its imaginary
    ones. But X is exactly what was given, and need not have any structure that it should.
    """

    left: Matrix
    right: Matrix
    effects: Vector

    @classmethod
    def of(cls, problem: Problem, candidate: Candidate) -> Answer:
        """The candidate without its dual."""
        theta = (
            np.zeros_like(problem.effect_columns.ridge)
            if candidate.effects is None
            else candidate.effects
        )
        return cls(candidate.left, candidate.right, theta)

    @classmethod
    def given(cls, problem: Problem, left: Any, right: Any, theta: Vector) -> Answer:
        """The answer with these factors of X, which are in the user's terms."""
        parts = problem.space.parts
        return cls(parts(left), parts(right.conj()), theta).normalised(problem)

    def factors(self, problem: Problem) -> tuple[Any, Any]:
        """The factors of X in the user's terms."""
        return problem.space.outward(self.left, self.right)

    def real_form(self, problem: Problem) -> tuple[Matrix, Matrix]:
        """The factors of X, or of [[Re X, −Im X], [Im X, Re X]] if it is complex."""
        if not problem.is_complex:
            return self.left, self.right
        left, right = (np.hstack([own, as_real(1j * as_complex(own))]) for own in self[:2])
        return left, right

    def normalised(self, problem: Problem) -> Answer:
        """This answer with the best normalisers of any softmax, which users never give."""
        if not problem.normalisers.count:
            return self
        theta, own = self.effects.copy(), problem.effect_columns.slices[1]
        theta[own] = 0
        theta[own] = problem.normalisers.best(problem.program.entries(self.left, self.right, theta))
        return self._replace(effects=theta)

    def entries(self, problem: Problem) -> Vector:
        """The prediction for each observation."""
        return problem.normalisers.added(problem.entries(*self))

    def with_factors(self, left: Matrix, right: Matrix) -> Answer:
        """This answer with another X."""
        return Answer(left, right, self.effects)

    def plus(self, left: Matrix, right: Matrix) -> Answer:
        """This answer with left @ right.T added to X."""
        return self.with_factors(np.hstack([self.left, left]), np.hstack([self.right, right]))

    def with_matrix(self, matrix: Matrix) -> Answer:
        """This answer with another X, given whole."""
        return self.with_factors(*as_factors("matrix", matrix, (len(self.left), len(self.right))))


def read_answer(problem: Problem, candidate: Any, effects: Named | None = None) -> Answer:
    """The candidate in double precision and in the data's order, or ValueError if it is none."""
    candidate, own = _apart(on_host(candidate))
    if isinstance(candidate, Solution) and candidate.problem.effects:
        own = candidate.effects
    if own is not None and effects is not None:
        raise ValueError("the candidate brings its own effects, so leave out the argument effects")
    data, found = problem.data, _labels(candidate, problem)
    if isinstance(candidate, Solution):
        candidate = candidate.left, candidate.right
    try:
        factors = as_factors(
            "candidate", candidate, problem.shape, allow_complex=problem.is_complex
        )
    except ValueError as error:
        if not problem.features:
            raise
        raise ValueError(f"{error}; with features it is X, and not the prediction") from None
    labels = data.row_labels, data.col_labels
    left, right = map(in_order, factors, found, line_labels(problem))
    given = own if effects is None else effects
    named = on_host({} if given is None else given)
    if isinstance(named, dict):
        for name, order, wanted in zip(("rows", "cols"), found, labels, strict=True):
            if name in named:
                named[name] = _effect_in_order(named[name], order, wanted)
    theta = problem.effect_columns.joined(named)
    if diverged([(left, right), {"effects": theta}]):
        raise ValueError(
            f"the candidate holds numbers above {_LARGEST:.0e}, too large for double precision to "
            "hold its objective; the solver has probably diverged"
        )
    is_table = given is None and not are_factors(candidate) and problem.shape == data.shape
    if is_table and (problem.effects or problem.features) and not isinstance(data, Measurements):
        left, right, theta = _parted(problem, left, right)
    return Answer.given(problem, left, right, theta)


def _parted(problem: Problem, left: Matrix, right: Matrix) -> Answer:
    """The X of least norm, and the effects, that add up to the prediction left @ right.T.

    Taking weighted means out of the rows or columns projects diag(p)^½ X diag(q)^½, which raises no
    singular value, and gives one X for every choice of effects. So no other choice does better.
    """
    _, rows, cols, covariates = problem.effect_columns.sizes
    free_lines = (rows or cols) and not (covariates or problem.effect_columns.ridge.any())
    x_is_free = not (problem.features or problem.structure or problem.constraints)
    if not (x_is_free and free_lines and problem.norm.fixed):
        raise ValueError(
            "is the candidate X, or the whole prediction? This problem needs X itself; give it "
            "as two factors or with its effects, effects={} if it has none, or give the solution, "
            "which `convexmc solve -o` saves as .npz"
        )
    p, q = problem.norm.weights(problem.shape)
    effects = {}
    if cols:
        mean = np.average(left, axis=0, weights=p)
        left, effects["cols"] = left - mean, right @ mean
    if rows:
        mean = np.average(right, axis=0, weights=q)
        right, effects["rows"] = right - mean, left @ mean
    return Answer(left, right, problem.effect_columns.joined(effects))


def own_lines(problem: Problem) -> list[bool]:
    """Whether X has the data's rows, and whether it has its columns. Features take their place."""
    return [side is None for side in (problem.features or Features()).sides]


def line_labels(problem: Problem) -> list[Labels]:
    """The labels of the rows and of the columns of X."""
    labels = problem.data.row_labels, problem.data.col_labels
    return [names if own else None for names, own in zip(labels, own_lines(problem), strict=True)]


def on_host(given: Any) -> Any:
    """`given` with each torch or JAX array in it as NumPy's, which waits until it is computed."""
    if isinstance(given, FittedEffects):
        return given._asdict()
    if isinstance(given, Mapping):
        return {name: on_host(part) for name, part in given.items()}
    if isinstance(given, tuple | list):
        return [on_host(part) for part in given]
    if hasattr(given, "detach"):  # torch converts nothing that has a gradient or is on a GPU
        given = given.detach().cpu()
        given = given.double() if given.is_floating_point() else given  # NumPy has no bfloat16
    foreign = hasattr(given, "__dlpack__") and not is_frame(given)
    return np.asanyarray(given) if foreign else given


def diverged(given: Any) -> bool:
    """Whether an answer from `on_host` holds a NaN, or numbers too large to be judged."""
    candidate, effects = _apart(given)
    if isinstance(candidate, Solution):
        return False
    parts = candidate if are_factors(candidate) else [candidate]
    arrays = (nan_for_na(np.asarray(part)) for part in (*parts, *(effects or {}).values()))
    sizes = [
        float(np.abs(np.asarray(own, complex if is_complex(own) else float)).max(initial=0))
        for own in arrays
    ]
    return not all(size <= _LARGEST for size in (*sizes, math.prod(sizes[: len(parts)])))


def _apart(given: Any) -> tuple[Any, Any]:
    """The matrix, and the effects if it came in a pair with them."""
    paired = isinstance(given, list) and len(given) == 2 and isinstance(given[1], dict)
    return (given[0], given[1]) if paired else (given, None)


def _labels(candidate: Any, problem: Problem) -> tuple[Labels, Labels]:
    """The labels of the data's rows and of its columns, in the candidate's order."""
    if isinstance(candidate, Solution):
        return candidate.problem.data.row_labels, candidate.problem.data.col_labels
    axes = [(candidate[0], 0), (candidate[-1], 0)] if are_factors(candidate) else None
    rows, cols = (
        wanted and axis_labels(*axis, wanted)
        for axis, wanted in zip(
            axes or [(candidate, 0), (candidate, 1)], line_labels(problem), strict=True
        )
    )
    return rows, cols


def _effect_in_order(effect: Any, order: Labels, wanted: Labels) -> Any:
    """The effects of the rows or columns, by their own labels or else by the candidate's."""
    frame = effect.to_frame() if hasattr(effect, "to_frame") else effect
    found, values = axis_labels(frame, 0, wanted) or order, np.ravel(effect)
    return in_order(values, found, wanted) if len(values) == len(found or ()) else values
