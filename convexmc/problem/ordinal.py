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
    and the thresholds are `solution.effects.coefficients.reshape(n, -1)`.
    """
    require_observations(data)
    levels, (n, _) = np.unique(data.values[data.weights > 0]), data.shape
    if len(levels) > MAX_LEVELS:
        raise TooLargeError(
            f"the data have {len(levels):,} distinct values, past the limit of {MAX_LEVELS}; "
            "round them to fewer, or use Penalized"
        )
    if not (count := len(levels) - 1):
        raise ValueError(f"an ordinal scale needs two levels or more, but all are {levels[0]:g}")
    if not isinstance(loss, Loss) or not loss.takes_labels:
        raise ValueError(f"loss must be one for labels, such as Hinge(), got {loss!r:.60}")
    t, k = np.divmod(np.arange(len(data) * count), count)
    labels = data.subset(t).with_values(np.where(data.values[t] > levels[k], 1.0, -1.0))
    marks = -np.ones(len(t)), labels.rows * count + k, np.arange(len(t) + 1)
    thresholds = Effects(False, False, False, sp.csr_array(marks, (len(t), n * count)))
    return Penalized(labels, norm, lam, loss, effects=thresholds)
