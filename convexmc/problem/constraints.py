"""Linear constraints on X, and the slack that lets rounded numbers meet an equality."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from convexmc.interface.checks import finite_numbers, is_complex, real_array
from convexmc.interface.errors import InfeasibleError, OptionError
from convexmc.interface.matrices import checked_coefficients, require_column_per_cell
from convexmc.linalg.arrays import Vector, as_dense
from convexmc.problem.space import Space
from convexmc.program.functions import Box
from convexmc.program.program import Term


class Constraints:
    """low ≤ operator @ X.ravel() ≤ high, with a row of the operator for each constraint.

    `operator` is dense or sparse, and `ravel` goes by rows. `low` and `high` are each a number, a
    vector, or None for no limit. Where they are equal, the constraint is an equality. If any of the
    three is complex then so is X, and a complex X takes only equalities.
    """

    def __init__(self, operator: Any, low: Any = None, high: Any = None) -> None:
        is_one_row = not sp.issparse(operator) and np.ndim(operator) == 1
        self.operator = checked_coefficients("operator", [operator] if is_one_row else operator)
        self.low = self._end("low", low, -np.inf)
        self.high = self._end("high", high, np.inf)
        self.is_complex = any(map(is_complex, (self.operator, self.low, self.high)))
        low, high = self.low.real, self.high.real
        for t in np.flatnonzero(~((low <= high) & (low < np.inf) & (high > -np.inf)))[:1]:
            kind = ValueError if np.isnan(low[t] + 1j * high[t]) else InfeasibleError
            raise kind(f"constraint {t} must have low <= high, but has {low[t]} and {high[t]}")

    def term(self, space: Space, slack: float, largest_value: float) -> Term:
        """The constraints as a `Box`, in which each is widened by the share `slack` of its scale.

        That scale is the largest of its finite ends and its coefficients times the `largest_value`
        of the data. Real and imaginary parts count as numbers of their own.
        """
        require_column_per_cell("the constraints' operator", self.operator, space.shape)
        if space.is_complex and (unequal := np.flatnonzero(self.low != self.high)).size:
            raise OptionError(
                "complex numbers have no order, so {constraints} on a complex X must be "
                "equalities, but constraint {} is not; give the same low and high",
                unequal[0],
            )
        parts = self.operator.real, self.operator.imag
        sizes = [as_dense(abs(part).max(axis=1)).ravel() * largest_value for part in parts]
        for end in self.low, self.high:
            sizes += [np.where(np.isinf(part), 0, np.abs(part)) for part in (end.real, end.imag)]
        box = Box.between(space.parts(self.low), space.parts(self.high))
        margins = space.for_each_part(slack * np.max(sizes, axis=0))
        return Term(widened(box, margins), space.structured(space.combinations(self.operator)))

    @property
    def allow_zero(self) -> bool:
        """Whether X = 0 meets the constraints."""
        low, high = self.low, self.high
        return bool(((low.real <= 0) & (high.real >= 0) & (low.imag == 0) & (high.imag == 0)).all())

    def tangent_cone(self) -> Constraints | None:
        """The constraints on a small move from X = 0. Only the ends that are 0 can stop it."""
        if not (active := np.flatnonzero((self.low == 0) | (self.high == 0))).size:
            return None
        low, high = (
            np.where(end[active] == 0, 0, far)
            for end, far in ((self.low, -np.inf), (self.high, np.inf))
        )
        return Constraints(self.operator[active], low, high)

    def __len__(self) -> int:
        return int(self.operator.shape[0])

    def __repr__(self) -> str:
        return f"Constraints({len(self):,} on {self.operator.shape[1]:,} cells)"

    def _end(self, name: str, given: Any, none: float) -> Any:
        given = np.atleast_1d(none if given is None else given)
        end = finite_numbers(name, given, 1) if is_complex(given) else real_array(name, given, 1)
        if len(end) not in (1, len(self)):
            raise ValueError(f"{name} has {len(end):,} values for {len(self):,} constraints")
        return np.broadcast_to(end, len(self))


def widened(box: Box, margins: Vector | float) -> Box:
    """The box with each end moved out by its margin. The rounded results are the new ends."""
    return replace(box, low=box.low - margins, high=box.high + margins)
