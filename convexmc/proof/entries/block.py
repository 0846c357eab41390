"""The block of X whose rows and columns have a weight in a candidate's choice for the norm.

In a max norm the other rows are seldom unique, but this block often is. Dropping them, with their
terms, raises neither f nor the norm. So the block of every optimum still meets the ceiling (2).
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from convexmc.linalg.arrays import Mask
from convexmc.program.candidate import Candidate
from convexmc.program.norm import BlockNorm
from convexmc.program.operators import Entries
from convexmc.program.program import Program, Term
from convexmc.proof.certificate import Certificate
from convexmc.proof.entries.verified import UnprovenError

_NEGLIGIBLE = 1e-9  # a smaller share of a weight, or of the largest eigenvalue of G, counts as none


def weighted_block(
    program: Program, proof: Certificate, wanted: Mask
) -> tuple[Program, Certificate, Candidate]:
    """The program on the block, which must hold the `wanted` entries, and two candidates for it.

    The first is in a certificate whose upper bound is the ceiling. It has orthogonal columns, as
    the theorem needs, and is close to the second, which is the block of the proof's own candidate.
    """
    whole, norm = proof.candidate, program.norm
    cells: Any = program.operator
    weights = norm.feasible(whole.weights)
    rows, cols = (np.flatnonzero(own > _NEGLIGIBLE * own.max()) for own in norm.split(weights))
    if not program.samples_cells or len(rows) + len(cols) == norm.size:
        raise UnprovenError("no row can be dropped")
    inside = np.isin(cells.rows, rows) & np.isin(cells.cols, cols)
    if (wanted & ~inside).any():
        raise UnprovenError("an entry is outside the block")

    kept = np.delete(np.arange(len(program.function)), np.flatnonzero(~inside))
    i, j = rows.searchsorted(cells.rows[inside]), cols.searchsorted(cells.cols[inside])
    operator = Entries(i, j, (len(rows), len(cols)))
    term = Term(program.function.subset(kept), operator, program.design.matrix[kept])
    sides = norm.sides[0].restricted(rows), norm.sides[1].restricted(cols)
    form, ceiling = program.form.with_loss_in_objective(proof.upper)
    block = Program([term], BlockNorm(*sides), form, effect_blocks=program.effect_blocks)

    p, q = norm.split(weights)
    factors = whole.left[rows], whole.right[cols]
    given = Candidate(*factors, whole.dual[inside], (p[rows], q[cols]), whole.effects)
    u, values, _ = np.linalg.svd(np.vstack(factors), full_matrices=False)
    left, right = block.norm.split((u * values)[:, values**2 > _NEGLIGIBLE * values[:1] ** 2])
    orthogonal = replace(given, left=left, right=right)
    return block, replace(proof, candidate=orthogonal, lower=0.0, upper=ceiling), given
