"""The `Scale` of a problem: what its gap and its violations are relative to.

A gap is relative to the objective, unless the optimum may be 0. That can happen if effects can fit
the data, if a ball is large enough to, or if a budget allows X = 0. `convexmc.program.scale` has
the sizes that are used then, and this module says which of them a problem needs.
"""

from __future__ import annotations

import math

import numpy as np

from convexmc.program.functions import Fit
from convexmc.program.program import Program
from convexmc.program.scale import Scale, Spread


@np.errstate(all="ignore")  # a loss that only tends to 0 has its zeros at infinity
def scale_of(fit: Fit, program: Program) -> Scale:
    """The scale for a program whose first term is the loss `fit`, or an exact fit of its values."""
    form, has_effects = program.form, any(program.effect_blocks)
    # The later terms that see X are constraints on it.
    is_constrained = any(len(term.operator) for term in program.terms[1:])
    if form.lam and not (has_effects or program.bounds or is_constrained):
        return Scale()
    if form.exact:  # an exact fit takes no notice of the weights
        fit = Fit(fit.loss, fit.y, 1.0 * (fit.w > 0))
    spread = Spread(fit, program.terms[0].operator, program.norm)
    scale = _of_norm(spread, program) if form.budget < math.inf else _of_loss(spread, program)
    if is_constrained:
        scale = scale._replace(residual_norm=min(scale.residual_norm, spread.norm_of_targets()))
    return scale._replace(deviation=spread.deviation()) if program.bounds else scale


def _of_loss(spread: Spread, program: Program) -> Scale:
    """The scale of an objective that is a loss, with or without a penalty."""
    if any(program.effect_blocks):
        # Only bounds can call for a correction to X, which is charged lam times its norm.
        return spread.of_loss_beside_offset(price=program.form.lam if program.bounds else 0.0)
    return Scale() if program.form.lam else spread.of_loss()


def _of_norm(spread: Spread, program: Program) -> Scale:
    """The scale of an objective that is a norm. That of an exact fit is 0 only with effects."""
    if not program.form.exact:
        return spread.of_norm()
    scale = spread.of_norm() if any(program.effect_blocks) else Scale()
    return scale._replace(residual_norm=spread.residual_norm())
