"""Matrix completion as a scikit-learn transformer."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from convexmc.completion.fitting import choose_and_fit
from convexmc.completion.fold_in import fold_in
from convexmc.completion.frames import filled_frame
from convexmc.completion.scales import row_blocks
from convexmc.interface.checks import nan_for_na, real_array
from convexmc.problem.frames import as_pandas, is_frame
from convexmc.problem.measurements import Measurements
from convexmc.problem.observations import Observations


class MatrixCompleter(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Fills the NaN cells of a table by completion with the smoothed weighted trace norm.

    `fit` is `convexmc.complete`, and the parameters are its own: any of the first five that is None
    is chosen by cross-validation. `transform` fills each row by itself, without refitting, and
    changes no observed cell. A DataFrame comes back as a DataFrame, and its columns of text, of
    booleans or of categorical type are categories. A masked cell, or pandas.NA, counts as NaN.

    Every column is data, and none is dropped. One that was empty in `fit` stays NaN unless the
    table's scale tells its level. A row with no value gets each column's centre, since the next
    step needs numbers.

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
        log: bool | None = None,
        kinds: Any = None,
        bounds: Any = None,
        screen: bool = True,
        tol: float = 1e-4,
        folds: int | None = None,
        seed: int = 0,
        n_jobs: int | None = None,
        time_limit: float | None = None,
    ) -> None:
        self.lam = lam
        self.alpha = alpha
        self.center = center
        self.scale = scale
        self.log = log
        self.kinds = kinds
        self.bounds = bounds
        self.screen = screen
        self.tol = tol
        self.folds = folds
        self.seed = seed
        self.n_jobs = n_jobs
        self.time_limit = time_limit

    def fit(self, X: Any, y: Any = None) -> MatrixCompleter:
        """Choose and fit a model of the table X. `y` is ignored."""
        self.__dict__.pop("completion_", None)  # a failed fit must not leave the last model in use
        self._words = _words(as_pandas(X)) if is_frame(X) else {}
        table = self._table(X, reset=True)
        rows, cols = np.nonzero(~np.isnan(table))
        labels = list(X.columns) if is_frame(X) else None
        data = Observations(rows, cols, table[rows, cols], table.shape, col_labels=labels)
        options = self.get_params() | {"categories": self._words}
        self.completion_ = choose_and_fit(
            data, "weighted", None, offered=["column-order"], **options
        )
        self.lam_, self.alpha_ = self.completion_.lam, self.completion_.model.alpha
        self.rank_ = self.completion_.solution.rank
        typos, screened = self.completion_.typos, table.copy()
        screened[rows[typos], cols[typos]] = np.nan
        self._screened = [(table[i].copy(), screened[i].copy()) for i in rows[typos]]
        return self

    def transform(self, X: Any) -> Any:
        """A copy of X with its NaN cells filled. Its rows need not be those that were fitted."""
        check_is_fitted(self)
        table = self._table(X, reset=False, copy=True)
        holes = as_pandas(X).isna().to_numpy() if is_frame(X) else np.isnan(table)
        size = self.completion_.solution.right.size + table.shape[1]
        for rows in row_blocks(np.flatnonzero(holes.any(axis=1)), size):
            given = table[rows]
            for fitted, screened in self._screened:  # a fitted row is read as it was fitted
                given[np.isclose(given, fitted, 0, 0, equal_nan=True).all(axis=1)] = screened
            table[rows] = np.where(holes[rows], fold_in(self.completion_, given), table[rows])
        if not is_frame(X):
            return table
        return filled_frame(X, range(table.shape[1]), table, holes, self._words)

    def _table(self, X: Any, **options: bool) -> Any:
        """X as an array with NaN in its holes, and for any word that `fit` did not see.

        scikit-learn would drop a mask, and refuse NA.
        """
        if isinstance(X, Observations | Measurements):
            raise ValueError(f"X must be an array or a DataFrame, got {type(X).__name__}")
        if is_frame(X):
            X = as_pandas(X).copy()
            for j in self._words.keys() & range(X.shape[1]):
                places = {word: k for k, word in enumerate(self._words[j])}
                X.isetitem(j, [places.get(cell, np.nan) for cell in X.iloc[:, j]])
            if times := list(X.select_dtypes(["datetime", "datetimetz", "timedelta"])):
                raise ValueError(f"column {times[0]!r} holds times; make it the index, or numbers")
            X = X.where(X.notna(), np.nan)
        elif isinstance(X, np.ma.MaskedArray | list | tuple):  # a list may hold masked rows
            X = real_array("X", X, 2)
        X = nan_for_na(X)
        return validate_data(self, X, dtype=np.float64, ensure_all_finite="allow-nan", **options)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "completion_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _words(frame: Any) -> dict[int, list[Any]]:
    """The values, in order, of each column of words, of booleans or of a categorical type."""
    import pandas as pd

    def is_category(column: Any) -> bool:
        kind = pd.api.types.infer_dtype(column)
        text = kind == "string" and pd.to_numeric(column.dropna(), errors="coerce").hasnans
        return text or kind in ("boolean", "categorical")

    columns = enumerate(column for _, column in frame.items())
    return {j: sorted(own.dropna().unique(), key=str) for j, own in columns if is_category(own)}
