"""Where a wrong candidate's excess lies: measurements, which diagnose nothing.

Let X* be the optimum found, with slopes Z, multiplier λ of the norm, and weights p and q. For
balanced factors L and R of X, the excess of loss + λ·‖X‖ over its value at X* is

    Σ_t [w_t·ℓ(x_t) − w_t·ℓ(x*_t) − z_t·(x_t − x*_t)] + Σ_i ‖λ·p_i·L_i + (ZR)_i‖²/(2λ·p_i) + rest.

No term is negative, and each but the rest belongs to one row. The same holds for the columns. A
ridge on the row's effect a_i adds (ridge·a_i + Σ_j Z_ij)²/(2·ridge).
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from convexmc.linalg.arrays import Vector
from convexmc.linalg.blas import one_blas_thread
from convexmc.oracle.answers import Answer, own_lines
from convexmc.oracle.conditions import effect_residuals, factor_residuals, smooth
from convexmc.oracle.inquiry import Inquiry
from convexmc.oracle.verdict import Verdict
from convexmc.problem.labels import Labels
from convexmc.proof.evaluation import Evaluation

_LISTED = 5  # lines in one sentence
_LEAST_SHARE, _ABOVE_EVEN = 0.1, 3.0  # a line stands out with this share, and this many even ones
_CLEARLY = 100.0  # times smaller, a gradient is one that the solver has set to 0
_TOGETHER = 0.25  # the least share that such lines hold between them, and more than all others do


@dataclass(frozen=True, repr=False)
class Breakdown:
    """A candidate, measured against the optimum found. None of these figures is a proven bound.

    `loss` and `penalty` add up to the excess, and either may be negative. `gradient` has the
    Frobenius norm of the objective's gradient in "left", in "right" and in each kind of effect,
    where it has one. `rows` and `cols` give the share of the error that each line holds, by
    label, for the few that stand out.
    """

    loss: float
    penalty: float
    gradient: dict[str, float]
    rank: int
    optimal_rank: int
    rows: dict[Hashable, float]
    cols: dict[Hashable, float]

    def lines(self) -> dict[str, str]:
        """The lines of a report, by name."""
        lines = {
            "split": f"{self.loss:+.3g} from the loss, {self.penalty:+.3g} from the penalty",
            "gradient": ", ".join(f"{size:.2g} in {name}" for name, size in self.gradient.items()),
            "rank": f"{self.rank}, where the optimum found has {self.optimal_rank}",
        }
        for name, shares in ("worst rows", self.rows), ("worst columns", self.cols):
            lines[name] = listed([f"{_shown(k)} ({share:.0%})" for k, share in shares.items()])
        if not (self.loss and self.penalty):
            del lines["split"]
        return {name: text for name, text in lines.items() if text}

    def __repr__(self) -> str:
        return f"Breakdown({'; '.join(f'{k}: {text}' for k, text in self.lines().items())})"


@one_blas_thread()
@np.errstate(all="ignore")  # a figure that overflows is shown as it is
def break_down(case: Inquiry) -> Breakdown | None:
    """The breakdown, if the optimum can be found to a tenth of the candidate's error."""
    if not case.open or case.optimum.gap > case.finding.error.lower / 10:
        return None
    problem, own = case.problem, case.finding.evaluation
    best = case.effort.evaluate(problem, Answer.of(problem, case.optimum.candidate), case.tol)
    unit = max(own.objective.upper, case.optimum.scale) or 1.0
    penalty = problem.form.norm_multiplier.low * (own.norm.upper - best.norm.upper) / unit
    loss = 0.0 if problem.constrained == "loss" else (own.loss.upper - best.loss.upper) / unit
    labels = problem.data.row_labels, problem.data.col_labels
    rows, cols = map(_standing_out, _shares(case, best), labels) if case.is_completion else ({}, {})
    ranks = case.rank, case.best.left.shape[1]
    return Breakdown(loss, penalty, _gradient(case), *ranks, rows, cols)


def named(line: int, labels: Labels) -> str:
    """A row or column, as a sentence should name it."""
    return _shown(line if labels is None else labels[line])


def listed(names: Sequence[str]) -> str:
    """The first few names, and how many more there are."""
    more = f" and {len(names) - _LISTED:,} more" if len(names) > _LISTED else ""
    return ", ".join(names[:_LISTED]) + more


def _shown(label: Hashable) -> str:
    return repr(str(label)) if isinstance(label, str) else str(label)


def _gradient(case: Inquiry) -> dict[str, float]:
    """The gradient at balanced factors, or at the candidate's own if one is nearly 0 there.

    A half-step that is right shows as a zero only in the factors that it was taken in, and a right
    matrix in unbalanced factors shows as one only once they are balanced.
    """
    problem, given = case.problem, (case.answer.left, case.answer.right)
    if not problem.norm.fixed or not smooth(problem.program) or problem.is_complex:
        return {}
    z, weights = problem.fit.gradient(case.x), problem.program.norm.centre
    lam, size = problem.form.norm_multiplier.low, case.finding.evaluation.norm.upper
    if problem.constrained:  # at an optimum, ⟨Z, X⟩ = −λ·‖X‖
        lam = max(float(-z @ problem.operator.apply(*given)) / size, 0.0) if size else 0.0
    balanced, own = (
        [
            float(np.linalg.norm(side))
            for side in factor_residuals(problem.program, z, lam, weights, factors)
        ]
        for factors in (problem.program.norm.balanced(*given), given)
    )
    sizes = own if _CLEARLY * min(own) < min(balanced) else balanced
    by_name = problem.named(effect_residuals(problem.program, z, case.answer))._asdict().items()
    effects = zip(by_name, problem.effect_columns.sizes, strict=True)
    return dict(zip(("left", "right"), sizes, strict=True)) | {
        name: float(np.linalg.norm(part)) for (name, part), size in effects if size
    }


def _shares(case: Inquiry, best: Evaluation) -> list[Vector]:
    """Each row's share of the error, and each column's: see the formula above."""
    problem, data, own = case.problem, case.problem.data, case.finding.evaluation
    proof, x = case.optimum, case.x
    x_best = Answer.of(problem, proof.candidate).entries(problem)
    z, losses = proof.candidate.dual, data.weights * problem.fit.loss.value(x, data.values)

    def by_line(terms: Vector) -> list[Vector]:
        sides = zip((data.rows, data.cols), data.shape, strict=True)
        return [np.asarray(np.bincount(lines, terms, size), dtype=float) for lines, size in sides]

    if case.finding.verdict == Verdict.INFEASIBLE:  # the error is then the violation
        if bounds := problem.program.bounds:
            margin = -case.finding.tol * float(np.abs(x).mean())
            below, above = bounds.overshoots(*case.answer, margin)
            if (beyond := below + above).nnz:
                return [beyond.sum(axis=axis) / beyond.sum() for axis in (1, 0)]
        if problem.exact:
            return by_line(losses / losses.sum())
    tangent = z * (x - x_best)
    gains = losses - data.weights * problem.fit.loss.value(x_best, data.values)
    gains = tangent if problem.exact else gains
    total = float(tangent.sum()) if problem.exact else own.loss.upper - best.loss.upper
    ridge = np.where(problem.effect_columns.ridge > 0, problem.effect_columns.ridge, np.inf)
    effects = problem.named(
        np.square(effect_residuals(problem.program, z, case.answer)) / (2 * ridge)
    )
    shares = by_line(np.maximum(gains - tangent, 0))
    shares = [shares[0] + effects.rows, shares[1] + effects.cols]
    lam = proof.dual_norm.value if problem.constrained else problem.form.norm_multiplier.low
    if 0 < lam < math.inf:
        norm = problem.program.norm
        stacked = norm.feasible(proof.candidate.weights)
        factors, weights = norm.balanced(*case.answer[:2], stacked), norm.split(stacked)
        residuals = factor_residuals(
            *problem.program.relaxation(proof.candidate), lam, stacked, factors
        )
        for k in np.flatnonzero(own_lines(problem)):
            scale = np.where(weights[k] > 0, 2 * lam * weights[k], np.inf)
            shares[k] += np.square(residuals[k]).sum(axis=1) / scale
        total += lam * (own.norm.upper - best.norm.upper)
    return [share / max(total, share.sum()) for share in shares]


def _standing_out(shares: Vector, labels: Labels) -> dict[Hashable, float]:
    """The lines that hold far more than their part, largest first, if together they hold much."""
    lines = np.flatnonzero(shares >= max(_LEAST_SHARE, min(_ABOVE_EVEN / len(shares), 0.75)))
    if len(shares) == 1 or shares[lines].sum() < max(_TOGETHER, shares.sum() / 2):
        return {}
    order = lines[np.argsort(-shares[lines])].tolist()
    return {k if labels is None else labels[k]: float(shares[k]) for k in order}
