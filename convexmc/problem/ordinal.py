"""Ratings on an ordinal scale, with a threshold between each two levels for each row."""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp

from convexmc.interface.errors import TooLargeError
from convexmc.problem.effects import Effects
from convexmc.problem.forms import Penalized
from convexmc.problem.norms import Norm
from convexmc.problem.observations import Observations, require_observations
from convexmc.program.losses.base import Loss
from convexmc.program.losses.margin import Hinge

#: The most distinct values. Each observation becomes one for every threshold.
MAX_LEVELS = 101


def ordinal(
    data: Observations,
    norm: Norm,
    lam: float,
    loss: Loss = Hinge(),  # noqa: B008
) -> Penalized:
    """Minimise Σ_t Σ_k ℓ(X_ij − θ_ik, ±1) + lam·‖X‖, where the label says whether y_t > level k.

    This is the all-threshold loss of Rennie and Srebro (2005). The levels are the distinct values,
    and θ_ik is row i's threshold between levels k and k + 1. The result is the problem, not yet
    solved. For n rows, the fitted thresholds are `solution.effects.coefficients.reshape(n, -1)`.
    """
    require_observations(data)
    levels, (n, _) = np.unique(data.values[data.weights > 0]), data.shape
    if len(levels) > MAX_LEVELS:
        raise TooLargeError(
            f"the data have {len(levels):,} distinct values, past the limit of {MAX_LEVELS}; "
            "round them to fewer, or use Penalized"
        )
    if not (per_row := len(levels) - 1):
        raise ValueError(f"an ordinal scale needs two levels or more, but all are {levels[0]:g}")
    if not isinstance(loss, Loss) or not loss.takes_labels:
        raise ValueError(f"loss must be one for labels, such as Hinge(), got {loss!r:.60}")
    # Each pair of an observation t and a threshold k becomes one observation of ±1.
    t, k = np.divmod(np.arange(len(data) * per_row), per_row)
    signs = data.subset(t).with_values(np.where(data.values[t] > levels[k], 1.0, -1.0))
    # Its covariates are a single −1, in the column of θ_ik, so its prediction is X_ij − θ_ik.
    columns, row_starts = signs.rows * per_row + k, np.arange(len(t) + 1)
    covariates = sp.csr_array((-np.ones(len(t)), columns, row_starts), (len(t), n * per_row))
    thresholds = Effects(mean=False, rows=False, cols=False, covariates=covariates)
    return Penalized(signs, norm, lam, loss, effects=thresholds)
