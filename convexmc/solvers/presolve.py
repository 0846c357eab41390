"""Presolve: a program with the same optima that solvers find easier, and the way there and back.

No proof rests on it. Every candidate is taken back to the given program before it is judged.

Throughout, `presolved` takes something from the given program to the presolved one, and
`postsolved` takes it back. A *unit* is what 1 in the presolved program stands for in the given.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from convexmc.linalg.arrays import Vector, power_of_two
from convexmc.program.candidate import Candidate
from convexmc.program.cell_bounds import NoBounds
from convexmc.program.functions import Separable
from convexmc.program.program import Program, Term
from convexmc.solvers import tuning
from convexmc.solvers.layout import Layout, layout_of
from convexmc.solvers.protocol import Iterate, Settings, Solver


class _RescaledTerm(NamedTuple):
    """The presolved f and C. The given θ is `shift` plus `unit` times the presolved θ."""

    function: Any
    design: sp.csr_array
    shift: Vector
    #: The unit of the entries x, and that of the value of f.
    unit: float = 1.0
    loss_unit: float = 1.0


class Presolve:
    """`program` is the given one, rearranged and rescaled.

    `theta` is a guess at the effects. Where the loss allows, its unpenalised part is subtracted
    from the targets, which removes a large offset. The targets, weights and features are then
    scaled to a size of about 1. The module `layout` says how the program is rearranged.

    The given program's `bounds` on every cell are dropped. `working_set` deals with those.
    """

    #: How often a solver can expect to be started.
    expected_starts = 1

    def __init__(self, given: Program, theta: Any = 0.0) -> None:
        self._given, self._layout = given, layout_of(given)
        self._term = term = _rescaled_term(given, self._layout, theta)
        norm, weight_units = self._layout.norm.in_units()

        matrix_unit = term.unit / self._layout.operator_unit
        row_unit, col_unit = math.sqrt(weight_units[0]), math.sqrt(weight_units[-1])
        norm_unit = matrix_unit * row_unit * col_unit
        objective_unit = term.loss_unit if given.form.budget == math.inf else norm_unit
        # The unit of X is split between its factors so that both keep equal shares of the norm.
        balance = col_unit / row_unit
        self._factor_units = math.sqrt(matrix_unit * balance), math.sqrt(matrix_unit / balance)
        self._dual_unit = term.loss_unit / term.unit * self._layout.scales

        rescaled = replace(
            given,
            terms=[Term(term.function, self._layout.operator, term.design)],
            norm=norm,
            form=given.form.rescaled(term.loss_unit, norm_unit),
            bounds=NoBounds(),
            scale=given.scale.rescaled(objective_unit, term.unit, norm_unit),
        )
        self.program = _capped(rescaled)

    def iterates(self, solver: Solver, start: Candidate, settings: Settings) -> Iterator[Iterate]:
        """The solver's iterates, still to be `postsolved`, from a start for the given program."""
        return solver.iterate(self.program, self.presolved(start), settings)

    def presolved(self, candidate: Candidate) -> Candidate:
        """A candidate for the given program, as one for the presolved program."""
        layout, (left_unit, right_unit) = self._layout, self._factor_units
        left, right = layout.presolved((candidate.left, candidate.right))
        return Candidate(
            left / left_unit,
            right / right_unit,
            candidate.dual[layout.order] / self._dual_unit,
            candidate.weights and layout.presolved_weights(candidate.weights),
            (self._given.effects_of(candidate) - self._term.shift) / self._term.unit,
        )

    def postsolved(self, candidate: Candidate) -> Candidate:
        """A candidate for the presolved program, as one for the given program."""
        given, layout, (left_unit, right_unit) = self._given, self._layout, self._factor_units
        dual = np.zeros(len(given.operator))
        dual[layout.order] = np.multiply(candidate.dual, self._dual_unit, dtype=float)
        left = np.multiply(candidate.left, left_unit, dtype=float)
        right = np.multiply(candidate.right, right_unit, dtype=float)
        weights = given.norm.chosen_weights(candidate.weights)
        theta = self._term.shift + self._term.unit * given.effects_of(candidate).astype(float)
        theta = given.design.centred(theta, has_bounds=bool(given.bounds))
        return Candidate(
            *layout.postsolved((left, right)),
            dual,
            weights and layout.postsolved_weights(weights),
            theta,
        )


def _rescaled_term(given: Program, layout: Layout, theta: Vector | float) -> _RescaledTerm:
    """f and C with the entries of A(X) in this layout, shifted by the free part of θ, and rescaled.

    Only a separable f can be changed in those ways. Any other stays as it is.
    """
    function, design, no_shift = given.function, given.design, np.zeros(given.design.size)
    if not given.separable:
        return _RescaledTerm(function, design.matrix, no_shift)
    # The entries after those of A(X), which state a ridge, stay last and in their order.
    whole_order = np.append(layout.order, np.arange(design.observed, len(function)))
    function, matrix = function.subset(whole_order), design.matrix[whole_order]
    if np.ndim(layout.scales):
        scales = np.append(layout.scales, np.ones(len(design.held)))
        function, matrix = function.stretched(scales), sp.diags_array(scales, format="csr") @ matrix
    shift = np.where(design.is_free, theta, 0.0)
    shifted = function.shifted(matrix @ shift)
    if shifted is None:
        shifted, shift = function, no_shift
    function, unit, loss_unit = _normalised(shifted, len(layout.order))
    return _RescaledTerm(function.collapsed(tuning.THIN_BOX), matrix, shift, unit, loss_unit)


def _normalised(function: Separable, observed: int) -> tuple[Separable, float, float]:
    """The rescaled f, the unit of its entries x, and the unit of its value.

    Its targets and weights have a size of about 1 on the first `observed` entries. A loss that
    cannot be rescaled in x keeps its targets, and a unit of 1 for x.
    """
    weights = function.weights[:observed]
    targets = function.targets[:observed][weights > 0]
    unit = power_of_two(math.sqrt(targets @ targets / len(targets)))
    rescaled = function.rescaled(unit)
    function, loss_unit = rescaled or (function, 1.0)
    weight_unit = power_of_two(float(function.weights[:observed].sum()) / len(targets))
    if weight_unit != 1:
        function = function.times(1 / weight_unit)
    return function, unit if rescaled else 1.0, loss_unit * weight_unit


def _capped(program: Program) -> Program:
    """The program with its lam, radius or budget cut down, if that is needlessly large.

    Beyond some size, lam and the budget make X = 0 optimal, and a ball holds a best fit.
    """
    if not program.plain:
        return program
    function, norm = program.function, program.norm
    slopes = function.gradient(np.zeros(len(function)))
    # X = 0 is optimal once lam reaches the dual norm of the gradient there, which this lam exceeds.
    least_weight = math.prod(math.sqrt(side.centre.min()) for side in norm.sides)
    lam = 2 * float(np.abs(slopes).sum()) / least_weight or 1.0
    radius = math.inf
    if program.form.radius < math.inf:
        norm_of_targets = program.operator.move_size(np.abs(function.targets), norm).upper
        radius = tuning.AMPLE_RADIUS * norm_of_targets or 1.0
    budget = 2 * program.loss_at_zero or 1.0
    return replace(program, form=program.form.at_most(lam, radius, budget))
