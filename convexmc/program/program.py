"""A program, which is terms, a norm and a form."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from convexmc.linalg.arrays import Indices, Mask, Matrix, Shape, Vector
from convexmc.program.candidate import Candidate
from convexmc.program.cell_bounds import NoBounds
from convexmc.program.corrections import Corrector, Reach
from convexmc.program.design import Design
from convexmc.program.forms import Form
from convexmc.program.functions import Function, Ranges, Separable
from convexmc.program.minimisers import Minimisers, intersected, minimisers
from convexmc.program.norm import BlockNorm
from convexmc.program.operators import Entries, Groups, Operator
from convexmc.program.scale import Scale
from convexmc.program.sums import summed


class Term(NamedTuple):
    """The term f(A(X) + Cθ), with its `function` f, `operator` A and `design` C.

    A design of None adds no effects. In the last term, A may have fewer entries than f. Each
    further entry must then be one effect θ_j by itself, and f* must be finite for every z there.
    That is how a ridge is stated.
    """

    function: Function
    operator: Operator
    design: sp.csr_array | None = None


@dataclass(frozen=True, eq=False)
class Program:
    """The terms, the norm of X, and the form that trades the one against the other.

    Solvers and proofs see the terms stacked into one, f(x) with x = A(X) + Cθ, through `function`,
    `operator` and `design`.
    """

    terms: Sequence[Term]
    norm: BlockNorm
    form: Form
    #: Bounds on every cell of the prediction, which are too many to be terms: see `cell_bounds`.
    bounds: Any = field(default_factory=NoBounds)
    #: What the gap and the violations are relative to.
    scale: Scale = field(default_factory=Scale)
    #: The lengths of the blocks that θ comes in: see `Design.blocks`. By default θ is one block.
    effect_blocks: Sequence[int] = ()
    #: A limit on `reach`. A solver's simplified copy of a program takes that of its original.
    most_reach: Reach = Reach.ANYTHING

    def __getstate__(self) -> dict[str, Any]:
        """Only the fields are pickled. What is cached is large, or holds functions."""
        return {own.name: getattr(self, own.name) for own in fields(self)}

    @cached_property
    def function(self) -> Any:
        """f, of all the entries. It is a `Function`, and has more methods if it is `separable`."""
        return summed([term.function for term in self.terms])

    @cached_property
    def operator(self) -> Operator:
        """A. It gives the first of the entries, and any after those depend on θ alone."""
        operators = [term.operator for term in self.terms if len(term.operator)]
        return reduce(lambda first, second: first.joined(second), operators)

    @cached_property
    def design(self) -> Design:
        """C, which has a row for every entry and a column for every effect."""
        width = max(0 if term.design is None else term.design.shape[1] for term in self.terms)
        blocks = [sp.csr_array((len(f), width)) if c is None else c for f, _, c in self.terms]
        matrix = blocks[0] if len(blocks) == 1 else sp.vstack(blocks, "csr")
        return Design(matrix, len(self.operator), self.effect_blocks or [width], self.counted)

    @property
    def shape(self) -> Shape:
        """The shape of X."""
        return self.norm.shape

    @property
    def separable(self) -> bool:
        """Whether f is a sum of functions of one entry each."""
        return isinstance(self.function, Separable)

    @cached_property
    def limited(self) -> Mask:
        """Which entries have a limit, beyond which their term of f is infinite."""
        low, high = self.function.domain
        return np.isfinite(low) | np.isfinite(high)

    @cached_property
    def counted(self) -> Mask:
        """Which entries f depends on: those with a weight, and those with a limit."""
        return (self.function.weights > 0) | self.limited

    @cached_property
    def groups(self) -> Groups:
        """The entries that are equal for every X and θ."""
        if not self.shares_groups:
            return Groups.singletons(len(self.function))
        # Each entry after those of A(X) is one effect, and makes a new group by itself.
        later = Groups.singletons(len(self.function) - len(self.operator))
        return (
            Groups.joined([self.operator.groups, later])
            if later.first.size
            else self.operator.groups
        )

    @cached_property
    def shares_groups(self) -> bool:
        """Whether entries with equal A(X) also have equal Cθ. With covariates they may not."""
        (first, number), matrix = self.operator.groups, self.design.matrix
        repeats = np.flatnonzero(first[number] != np.arange(len(number)))
        originals = first[number[repeats]]
        return not (matrix.nnz and (matrix[repeats] != matrix[originals]).nnz)

    @cached_property
    def domain(self) -> Ranges:
        """For each entry, the interval on which all the terms of its group are finite."""
        return intersected(self.function.domain, self.groups)

    @cached_property
    def minimisers(self) -> Minimisers:
        """Where a separable f is least."""
        return minimisers(self.function, self.groups)

    @cached_property
    def loss_at_zero(self) -> float:
        """f(0), without any indicator."""
        with np.errstate(all="ignore"):
            return self.function.value(np.zeros(len(self.function)))

    @property
    def samples_cells(self) -> bool:
        """Whether the entries are cells of a rectangular X, each of which can be changed alone."""
        return isinstance(self.operator, Entries) and self.norm.rectangular

    @property
    def reach(self) -> Reach:
        """What a correction to X may change.

        A semidefinite X might not stay so. And if entries with equal A(X) differ in Cθ, then no
        correction can set them separately.
        """
        can_be_corrected = self.norm.rectangular and self.shares_groups
        return min(self.most_reach, self.bounds.reach) if can_be_corrected else Reach.NOTHING

    @cached_property
    def corrector(self) -> Corrector:
        """What a correction can do to the entries of A(X).

        If X cannot give all the entries any values, it may still do so for a few. So the operator
        is offered the entries that have limits, and then those that must equal a value. With no
        limits, only a budget or a ball can call for a correction, and that needs every entry.
        """
        low, high = (end[: len(self.operator)] for end in self.domain)
        limited = np.isfinite(low) | np.isfinite(high)
        choices = [limited, low == high] if limited.any() else [~limited]
        return self.operator.corrector(choices, self.norm, self.reach)

    @cached_property
    def sharply_corrected(self) -> Mask:
        """The entries that a correction can move one by one, at no more cost than it must.

        A correction that spreads over all of X has only a rough bound, so solvers do not rely on
        it.
        """
        moves = self.operator.corrector([], self.norm, self.reach).moves
        return np.pad(moves, (0, len(self.function) - len(moves)))

    @property
    def plain(self) -> bool:
        """Whether this is matrix completion and no more: one function of cells, and no effects."""
        one_term = len(self.function.parts) == 1 and self.separable and not self.bounds
        return one_term and self.samples_cells and not self.design.size

    def entries(self, left: Matrix, right: Matrix, theta: Vector) -> Vector:
        """x = A(X) + Cθ, for X = left @ right.T."""
        return self.design.added(self.operator.apply(left, right), theta)

    def zero(self) -> Candidate:
        """The candidate with X = 0, θ = 0 and z = 0."""
        left, right = (np.zeros((size, 0)) for size in self.shape)
        return Candidate(left, right, np.zeros(len(self.operator)))

    def effects_of(self, candidate: Candidate) -> Vector:
        """The candidate's θ, which is 0 if it has none."""
        return np.zeros(self.design.size) if candidate.effects is None else candidate.effects

    def multipliers_of(self, candidate: Candidate, flat: Indices) -> Vector:
        """The candidate's multipliers of the bounds at these flat positions of the prediction."""
        active, multipliers = self.bounds.unpacked(candidate.binding)
        order = np.argsort(flat)
        is_wanted = np.isin(active, flat)
        places = order[np.searchsorted(flat, active[is_wanted], sorter=order)]
        return np.bincount(places, multipliers[is_wanted], len(flat)).astype(float)

    def with_bounds_on(self, flat: Indices, ranges: Ranges | None = None) -> Program:
        """The program with the bounds of some cells listed, as a `Box` in a new first term.

        The cells are at these positions of the flattened prediction. `ranges` replace their bounds.
        """
        terms = self.bounds.terms(flat, ranges)
        return replace(self, terms=[*map(Term._make, terms), *self.terms]) if terms else self

    def relaxation(self, candidate: Candidate) -> tuple[Program, Vector]:
        """The program that lists the bounds in the candidate's `binding`, and the z for that.

        Its terms leave out the other bounds, so a lower bound for them is one for this program.
        """
        flat, multipliers = self.bounds.unpacked(candidate.binding)
        return self.with_bounds_on(flat), np.append(multipliers, candidate.dual)
