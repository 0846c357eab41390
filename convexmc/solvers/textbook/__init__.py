"""The methods that the papers name, written to be read and raced rather than to be fast.

Three modules are shared: `scaled` by the methods that take an SVD, `stacked` by the methods on
factors, and `pacing`, which says how often to ask for a proof, by all. Each other module is one
method. This one lists the methods, with what each needs of a program.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from convexmc.interface.errors import OptionError, TooLargeError
from convexmc.program.program import Program
from convexmc.solvers.protocol import Solver, first_order_option, used_shape
from convexmc.solvers.textbook import (
    accelerated,
    projected,
    sgd,
    smoothed,
    soft_impute,
    subgradient,
    svt,
)

#: The most cells in the observed rows and columns. Here one full SVD already takes seconds.
MAX_CELLS = 10_000_000


class _Need(NamedTuple):
    """Something that a method needs of a program: in words, and as a test."""

    words: str
    holds: Callable[[Program], bool]


def _has_max_norm(program: Program) -> bool:
    """Whether the weights of each side may be any probability vector."""
    return all(not side.fixed and side.high.min() == 1 for side in program.norm.sides)


def _fits_values_exactly(program: Program) -> bool:
    """Whether each entry must equal a value. With labels, an exact fit gives it a half-line."""
    low, high = program.function.domain
    return program.form.exact and np.array_equal(low[program.counted], high[program.counted])


def _has_row_prox(program: Program) -> bool:
    """Whether `stacked.prox` has a formula for the norm's term."""
    has_form = _PENALTY.holds(program) or _BALL.holds(program)
    return has_form and (program.norm.fixed or _has_max_norm(program))


_PLAIN = _Need(
    "no effects, features or bounds, and real observed cells with no structure or constraint",
    lambda program: program.plain,
)
_TRACE = _Need("a trace norm", lambda program: program.norm.fixed)
_MAX = _Need("the max norm", _has_max_norm)
_PENALTY = _Need("a Penalized problem", lambda program: program.form.lam > 0)
_BALL = _Need("a NormBall", lambda program: program.form.radius < math.inf)
_VALUES = _Need("an exact fit of real values", _fits_values_exactly)
_SMOOTH = _Need("a loss with no kink", lambda program: program.function.curvature < math.inf)
_ROW_PROX = _Need(
    "a Penalized problem or a NormBall, with a trace norm or the max norm", _has_row_prox
)


def _needs(*needs: _Need, dense: bool = False) -> Callable[[Program], None]:
    """A check that refuses a program that lacks one of these, or is too large for a `dense` SVD."""

    def require(program: Program) -> None:
        other = first_order_option(program)
        if unmet := [words for words, holds in (_PLAIN, *needs) if not holds(program)]:
            raise OptionError("this method needs {}; use {}", " and ".join(unmet), other)
        n, m = used_shape(program)
        if dense and n * m > MAX_CELLS:
            raise TooLargeError(
                "{:,} x {:,} is too large for a dense SVD at every step, whose limit is {:,} "
                "cells; use {}, which never forms the matrix",
                *(n, m, MAX_CELLS, other),
            )

    return require


TEXTBOOK: dict[str, Solver] = {
    "subgradient": Solver(subgradient.iterate, _needs(_TRACE, _PENALTY, dense=True)),
    "smoothed": Solver(smoothed.iterate, _needs(_TRACE, _PENALTY, dense=True)),
    "svt": Solver(svt.iterate, _needs(_TRACE, _VALUES, dense=True)),
    "soft-impute": Solver(soft_impute.iterate, _needs(_TRACE, _PENALTY, _SMOOTH, dense=True)),
    "accelerated": Solver(accelerated.iterate, _needs(_TRACE, _PENALTY, _SMOOTH)),
    "sgd": Solver(sgd.iterate, _needs(_ROW_PROX), caps_rank=True),
    "projected": Solver(projected.iterate, _needs(_MAX, _BALL, _SMOOTH), caps_rank=True),
    "squash": Solver(projected.iterate, _needs(_MAX, _PENALTY, _SMOOTH), caps_rank=True),
}
