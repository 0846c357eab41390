"""Matrix completion as a scikit-learn transformer."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from convexmc.completion.centering import Centering
from convexmc.completion.result import Completion, filled_frame, row_blocks
from convexmc.completion.search import choose_and_fit
from convexmc.linalg.arrays import Matrix, real_array
from convexmc.problem.labels import as_pandas, is_frame
from convexmc.problem.losses import Squared
from convexmc.problem.norms import WeightedTraceNorm
from convexmc.problem.observations import Observations


class MatrixCompleter(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Fills the NaN cells of a table by completion with the smoothed weighted trace norm.

    `fit` is `convexmc.complete`, and the parameters are its own: any of the first four that is None
    is chosen by cross-validation. `transform` fills each row by itself, without refitting, and
    changes no observed cell. A DataFrame comes back as a DataFrame. A masked cell, or pandas.NA,
    counts as NaN.

    Every column is data, and none is dropped. One that was empty in `fit` gets the offsets alone
    if the others share a unit. Among mixed units nothing tells its size, and its holes stay NaN.

    After `fit`, `lam_`, `alpha_` and `rank_` describe the model, and `completion_` holds its
    held-out errors and its certified solution.
    """

    def __init__(
        self,
        *,
        lam: float | None = None,
        alpha: float | None = None,
        center: str | None = None,
        scale: bool | None = None,
        tol: float = 1e-4,
        folds: int | None = None,
        seed: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.lam = lam
        self.alpha = alpha
        self.center = center
        self.scale = scale
        self.tol = tol
        self.folds = folds
        self.seed = seed
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> MatrixCompleter:
        """Choose and fit a model of the table X. `y` is ignored."""
        self.__dict__.pop("completion_", None)  # a failed fit must not leave the last model in use
        data = Observations.from_dense(self._table(X, reset=True))
        self.completion_ = choose_and_fit(data, "weighted", Squared(), **self.get_params())
        self.lam_, self.alpha_ = self.completion_.lam, self.completion_.model.alpha
        self.rank_ = self.completion_.solution.rank
        return self

    def transform(self, X: Any) -> Any:
        """A copy of X with its NaN cells filled. Its rows need not be those that were fitted."""
        check_is_fitted(self)
        table = self._table(X, reset=False, copy=True)
        holes = np.isnan(table)
        for rows in row_blocks(np.flatnonzero(holes.any(axis=1)), table.shape[1]):
            given = table[rows]
            table[rows] = np.where(holes[rows], _fold_in(self.completion_, given), given)
        if not is_frame(X):
            return table
        return filled_frame(X, range(table.shape[1]), table, np.flatnonzero(holes.any(axis=0)))

    def _table(self, X: Any, **options: bool) -> Any:
        """X as an array with NaN in its holes. scikit-learn would drop a mask, and refuse NA."""
        if is_frame(X):
            X = as_pandas(X).pipe(lambda frame: frame.where(frame.notna(), np.nan))
        elif isinstance(X, np.ma.MaskedArray | list | tuple):  # a list may hold masked rows
            X = real_array("X", X, 2)
        return validate_data(self, X, dtype=np.float64, ensure_all_finite="allow-nan", **options)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "completion_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _fold_in(completion: Completion, table: Matrix) -> Matrix:
    """Predictions for new rows, the rows of `table`, from the fitted column factors V.

    With balanced factors, ‖UVᵀ‖ = (Σ p_i·|u_i|² + Σ q_j·|v_j|²)/2. So at the optimum, row i of U is
    the ridge regression of row i's centred values on V, with ridge lam·p_i. A new row gets that
    regression, the same kind of offset, and the p_i of a fitted row with as many observations.
    A row that was fitted therefore gets its fitted values back.
    """
    data, fit, readout = completion.data, completion.solution, completion.readout
    rows, cols = np.arange(len(table))[:, None], np.arange(data.shape[1])
    known = ~np.isnan(table) & readout.observed[1]

    def with_new_rows(centering: Centering) -> Centering:
        x = np.where(known, centering.remove(data.shape[0], cols, table), 0)
        counts = (known & (centering.col_scales > 0)).sum(axis=1)
        return replace(centering, row_offsets=x.sum(axis=1) / (counts + centering.row_ridge))

    centering, fallback = with_new_rows(readout.centering), with_new_rows(readout.fallback)
    observed = known.sum(axis=1) > 0, readout.observed[1]
    readout = replace(readout, centering=centering, fallback=fallback, observed=observed)

    alpha = completion.model.alpha or 0.0
    p = alpha * known.sum(axis=1) / data.row_totals.sum() + (1 - alpha) / data.shape[0]
    right = WeightedTraceNorm(*fit.problem.norm.weights(data.shape)).balance(fit.left, fit.right)[1]
    x, used = centering.remove(rows, cols, table), known & (centering.col_scales > 0)
    left, identity = np.zeros((len(table), right.shape[1])), np.eye(right.shape[1])
    for i in np.flatnonzero(used.any(axis=1)):
        v = right[used[i]]
        left[i] = np.linalg.solve(v.T @ v + completion.lam * p[i] * identity, v.T @ x[i, used[i]])

    # A row with a value beyond the limits shows that they do not hold for it.
    low, high = (limit[:-1] for limit in readout.limits)
    within = ~((table < low) | (table > high)).any(axis=1, keepdims=True)
    predictions: Matrix = readout.restore(rows, cols, left @ right.T, clip=within)
    predictions[:, completion.unfilled_cols] = np.nan
    return predictions
