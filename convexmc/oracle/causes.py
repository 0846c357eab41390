"""Why a wrong candidate is wrong.

A cause is named only with a proof: that the candidate is optimal for the problem which a mistake
would have solved, or is optimal once the mistake is undone. A cause never affects a verdict.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable

import numpy as np

from convexmc.linalg.blas import one_blas_thread
from convexmc.oracle import altered, effects, misstated
from convexmc.oracle.inquiry import Cause, Inquiry
from convexmc.oracle.verdict import Verdict, judge

#: The most specific come first.
_TESTS = (
    altered.transposed,
    altered.empty_lines,
    misstated.ignored_condition,
    misstated.another_parameter,
    effects.another_ridge,
    altered.clipped,
    altered.shifted,
    misstated.misread_data,
    misstated.centred_data,
    misstated.per_observation,
    misstated.another_norm,
    effects.wrong_effects,
    effects.unstated_effects,
    effects.held_effects,
    altered.truncated,
    misstated.rank_capped,
)
#: Those for measurements, a structure, constraints, complex values or a softmax.
_GENERAL_TESTS = (
    misstated.raveled_by_columns,
    altered.conjugated,
    altered.transposed,
    misstated.ignored_condition,
    misstated.another_parameter,
    effects.wrong_effects,
    altered.truncated,
)


@one_blas_thread()
def proven_cause(case: Inquiry) -> Cause | None:
    """The first cause that is proven. This may take several solves."""
    return _first_proven(case, (_pasted, *_TESTS) if case.is_completion else _GENERAL_TESTS)


def _first_proven(
    case: Inquiry, tests: Iterable[Callable[[Inquiry], Cause | None]]
) -> Cause | None:
    return next(filter(None, (test(case) for test in tests if case.open)), None)


def _pasted(case: Inquiry) -> Cause | None:
    """The candidate is a fit with the data written over it. That fit is judged in its turn."""
    if not altered.repeats_the_data(case) or (table := case.matrix) is None:
        return None
    problem, data = case.problem, case.problem.data
    missing = data.cells.totals(data.weights).toarray() == 0
    pasted = "observed cells pasted back over the fit: the candidate repeats the data there"
    if not missing.any():
        return Cause("pasted", f"{pasted}, and with no cell missing, no fit is left to judge")
    behind = case.answer.with_matrix(np.where(missing, table, case.best.left @ case.best.right.T))
    how = "the optimum's values in the observed cells"
    if lowered := altered.thresholded(table, missing):
        behind = case.answer.with_factors(*lowered[1:])
        how = f"singular values lower by {lowered[0]:.4g}"
    elif not case.solves(problem, behind):
        return None
    found = judge(problem, behind, case.finding.tol, case.effort, case.optimum.candidate, True)
    text = f"{pasted}; the matrix behind it, with {how}, is {found.verdict}"
    if found.verdict in (Verdict.OPTIMAL, Verdict.UNDECIDED):
        return Cause("pasted", text)
    text += f" by {found.error.lower:.2g}"
    if (deeper := _first_proven(Inquiry(found, case.effort), _TESTS)) is None:
        return Cause("pasted", text)
    fact = deeper.explanation.replace("the candidate", "that matrix", 1)
    return Cause("pasted", f"{text}: {fact}", deeper.problem)
