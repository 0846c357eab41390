"""The methods that the papers name, written to be read and raced rather than to be fast."""

from __future__ import annotations

import math
from collections.abc import Callable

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

_Need = tuple[str, Callable[[Program], bool]]  # in words, and as a test of the problem
_PLAIN: _Need = "no effects, features or bounds", lambda p: p.plain
_TRACE: _Need = "a trace norm", lambda p: p.norm.fixed
_MAX: _Need = "the max norm", lambda p: all(not s.fixed and s.high.min() == 1 for s in p.norm.sides)
_PENALTY: _Need = "a Penalized problem", lambda p: p.form.lam > 0
_BALL: _Need = "a NormBall", lambda p: p.form.radius < math.inf
_VALUES: _Need = (
    "an exact fit of real values",
    lambda p: p.form.exact and np.array_equal(*(end[p.counted] for end in p.function.domain)),
)
_SMOOTH: _Need = "a loss with no kink", lambda p: p.function.curvature < math.inf
_ROW_PROX: _Need = (
    "a Penalized problem or a NormBall, with a trace norm or the max norm",
    lambda p: (_PENALTY[1](p) or _BALL[1](p)) and (_TRACE[1](p) or _MAX[1](p)),
)


def _needs(*needs: _Need, dense: bool = False) -> Callable[[Program], None]:
    """Refuses a problem that lacks one of these, or is too large for a `dense` method."""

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
