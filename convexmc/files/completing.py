"""`complete`: from a table of any kind to observations, and on to a fitted model."""

from dataclasses import replace
from os import PathLike
from typing import Any

import scipy.sparse as sp

from convexmc.completion.result import Completion
from convexmc.completion.search import choose_and_fit
from convexmc.problem.labels import as_pandas, is_frame
from convexmc.problem.losses import Loss, Squared
from convexmc.problem.observations import Observations


def complete(
    data: Any,
    norm: str = "weighted",
    loss: Loss = Squared(),  # noqa: B008
    *,
    lam: float | None = None,
    alpha: float | None = None,
    center: str | None = None,
    scale: bool | None = None,
    tol: float = 1e-4,
    folds: int | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
) -> Completion:
    """Choose whichever of `lam`, `alpha`, `center` and `scale` are not given, and fit all the data.

    `data` is an `Observations`, a SciPy sparse matrix, an array with NaN in its holes, or a long or
    wide DataFrame, which goes through `read`. `norm` is "weighted", "trace" or "max". The last fit
    is certified to `tol`. `folds`, `seed` and `n_jobs` are those of `cross_validate`.
    """
    data = as_pandas(data)
    observations, columns = _read_frame(data) if is_frame(data) else (_as_observations(data), [])
    choices = {"alpha": alpha, "center": center, "scale": scale}
    found = choose_and_fit(
        observations, norm, loss, lam=lam, tol=tol, folds=folds, seed=seed, n_jobs=n_jobs, **choices
    )
    return replace(found, frame=data.copy(), frame_columns=columns) if columns else found


def _as_observations(data: Any) -> Observations:
    if isinstance(data, Observations):
        return data
    if isinstance(data, str | PathLike):
        raise ValueError("data must be a table, not a file name; pass convexmc.read(name)")
    return Observations.from_sparse(data) if sp.issparse(data) else Observations.from_dense(data)


def _read_frame(frame: Any) -> tuple[Observations, list[int]]:
    """What `read` finds in a DataFrame and, if that is wide, the columns that form the matrix."""
    from convexmc.files.reader import read_table  # loads pandas, which an array does not need

    way_out = "The options are those of read: call complete(convexmc.read(frame, ...))"
    try:
        table = read_table(frame)
    except ValueError as error:
        error.args = (f"{error}. {way_out}",)
        raise
    if table.source is None:
        return table.data, []
    n, m = table.data.shape
    if len(table.data) == n * m:
        raise ValueError(
            "the DataFrame was read as the matrix itself, and has no hole to fill; if each line is "
            f'one observation, pass columns="ROW,COLUMN,VALUE". {way_out}'
        )
    return table.data, table.source.matrix_columns.tolist()
