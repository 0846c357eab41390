"""One run of L-BFGS on the factors at a fixed rank, with multiplier steps as they fall due."""

from __future__ import annotations

import time
from typing import NamedTuple

from convexmc.linalg.arrays import Matrix, Vector
from convexmc.linalg.lbfgs import Lbfgs
from convexmc.solvers.multipliers.lagrangian import Lagrangian
from convexmc.solvers.multipliers.preconditioner import Preconditioner

#: A run ends after this many multiplier steps, so that the penalties can be adjusted.
MAX_UPDATES = 12
_DUE = 0.05  # a multiplier step is due when g·M·g is this share of its squared length
_TRANSIT = 1e-3  # the residual, relative to lam·‖X‖, that will do for a lam on the way to another
# L-BFGS pairs. They are free on a small problem; on a large one they compete with the gradient.
_MEMORY, _LARGE_MEMORY = 30, 3
_THIN = 16  # observations per factor row, below which a second pair costs more than it saves


class Descent(NamedTuple):
    """Where a run ended, and how it went."""

    factors: Matrix
    steps: int
    updates: int
    #: The squared length of the first multiplier step, and of each term's next one.
    first_movement: float
    movements: list[float]
    #: Those of the next, plus g·M·g for the gradient g. It is in units of the objective.
    residual: float
    #: Whether rounding stopped it.
    stuck: bool


def descend(
    lagrangian: Lagrangian,
    start: Matrix,
    preconditioner: Preconditioner,
    steps: int,
    target: float,
    hold: bool,
    deadline: float,
) -> Descent:
    """Take up to `steps` steps, or until the residual is `target`. `hold` keeps the multipliers."""

    def function(point: Vector) -> tuple[float, Vector]:
        value, gradient = lagrangian(point.reshape(start.shape))
        return value, gradient.ravel()

    memory = _MEMORY
    if lagrangian.large:
        plain = lagrangian.fit.direct and len(lagrangian.terms) == 1  # no multiplier moves
        memory = 1 if plain and len(lagrangian.x) < _THIN * len(start) else _LARGE_MEMORY
    optimizer = Lbfgs(function, start.ravel(), memory, preconditioner)
    step, updates, first_movement = 0, 0, 0.0
    while True:
        step, stuck = step + 1, not optimizer.step()
        movements = lagrangian.movements()
        movement, slope = sum(movements), optimizer.residual
        due = movement > 0 and not hold and (stuck or slope <= _DUE * movement)
        enough = _TRANSIT * lagrangian.size.total * lagrangian.norm if lagrangian.in_transit else 0
        if (
            step == steps
            or movement + slope <= max(target, enough)
            or (updates == MAX_UPDATES if due else stuck)
            or time.perf_counter() >= deadline
        ):
            residual, factors = movement + slope, optimizer.point.reshape(start.shape)
            return Descent(
                factors, step, updates, first_movement, movements, residual, stuck and not due
            )
        if due:
            updates, first_movement = updates + 1, first_movement or movement
            lagrangian.update()
            optimizer.refresh()
