"""`complete`: from a table of any kind to observations, and on to a fitted model."""

from collections.abc import Callable
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np
import scipy.sparse as sp

from convexmc.completion.curves import Trial
from convexmc.completion.fitting import choose_and_fit
from convexmc.completion.result import Completion
from convexmc.files.table import Table
from convexmc.interface.errors import OptionError
from convexmc.problem.frames import as_pandas, is_frame
from convexmc.problem.measurements import Measurements
from convexmc.problem.observations import Observations, require_observations
from convexmc.problem.space import Space
from convexmc.program.losses.base import Loss


def complete(
    data: Any,
    norm: str = "weighted",
    loss: Loss | None = None,
    *,
    lam: float | None = None,
    alpha: float | None = None,
    center: str | None = None,
    scale: bool | None = None,
    log: bool | None = None,
    features: str | None = None,
    structure: str | None = None,
    kinds: Any = None,
    bounds: Any = None,
    screen: bool = True,
    tol: float = 1e-4,
    folds: int | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
    time_limit: float | None = None,
    progress: Callable[[Trial], object] | None = None,
    **reading: Any,
) -> Completion:
    """Choose by held-out error whatever part of the model is not given, and fit all the data.

    `data` is an `Observations`, a SciPy sparse matrix, an array with NaN in its holes, a `Table`,
    or a long or wide DataFrame. That is read with the options `reading`, such as `keep` and
    `ignore`. `norm` is "weighted", "trace" or "max".

    `structure` is that of a problem, such as "symmetric". A table with the same labels on both
    sides and one triangle filled needs it, or else "none".

    `kinds` is "number", "count" or "category", and `bounds` is (low, high), to which the fills are
    clipped. Either may be a dict by column. With `screen`, suspected typos are left out of the fit
    if that clearly predicts the held-out cells better.

    The last fit is certified to `tol`, unless `time_limit`, in seconds, runs out first. `progress`
    is called with each `Trial`. `folds`, `seed` and `n_jobs` are those of `cross_validate`.
    """
    table = _as_table(data := as_pandas(data), loss is None, reading)
    structure = _checked_structure(table, structure)
    columns = table.source.matrix_columns.tolist() if table.source and is_frame(data) else []
    typed = [j for j, k in enumerate(columns) if not loss and data.dtypes.iloc[k] == "category"]
    found = choose_and_fit(
        table.data,
        norm,
        loss,
        lam=lam,
        alpha=alpha,
        center=center,
        scale=scale,
        log=log,
        features=features,
        structure=structure,
        kinds=kinds,
        categories=[*table.words, *typed],
        bounds=bounds,
        screen=screen,
        tol=tol,
        folds=folds,
        seed=seed,
        n_jobs=n_jobs,
        time_limit=time_limit,
        progress=progress,
    )
    frame = data.iloc[: table.data.shape[0]].copy() if columns else None
    return replace(found, frame=frame, frame_columns=columns, words={**table.codes, **table.words})


def _checked_structure(table: Table, structure: str | None) -> str | None:
    """The structure, if the labels allow it. A triangle could be meant either way."""
    data = table.data
    require_observations(data)
    if structure is None and data.row_labels and len({*map(tuple, table.labels())}) == 1:
        sides = np.unique(np.sign(data.rows - data.cols))
        if np.count_nonzero(sides) == 1:
            raise OptionError(
                "the rows and the columns have the same names, and only one triangle has values; "
                'pass {structure:"symmetric"} if the other mirrors it, as distances do, or '
                '{structure:"none"} if it does not, as with cohorts'
            )
    if structure is None or structure == "none":
        return None
    Space(data.shape, structure)  # which refuses an unknown one
    table.require_order(structure)
    return structure


def _as_table(data: Any, categories: bool, reading: dict[str, Any]) -> Table:
    if is_frame(data):
        return _read_frame(data, categories, reading)
    if reading:
        name = next(iter(reading))
        raise TypeError(f"complete has no keyword {name}; only a DataFrame takes those of read")
    if isinstance(data, Table):
        return data
    if isinstance(data, str | PathLike):
        raise ValueError("data must be a table, not a file name; pass convexmc.read(name)")
    if not isinstance(data, Observations | Measurements):
        data = (
            Observations.from_sparse(data) if sp.issparse(data) else Observations.from_dense(data)
        )
    return Table(data, "array", "")


def _read_frame(frame: Any, categories: bool, reading: dict[str, Any]) -> Table:
    from pandas.api.types import infer_dtype  # an array does not need pandas

    from convexmc.files.reader import read_table

    table = read_table(frame, categories=categories, **reading)
    if table.source is not None and len(table.data) == np.prod(table.data.shape):
        raise ValueError(
            "the DataFrame was read as the matrix itself, and has no hole to fill; if 0 marks one, "
            'pass missing=0, and if each line is one observation, pass columns="ROW,COLUMN,VALUE"'
        )
    places: Any = [] if table.source is None else table.source.matrix_columns
    answers = [j for j, k in enumerate(places) if infer_dtype(frame.iloc[:, k]) == "boolean"]
    if categories and not table.options.codes:
        return replace(table, words=table.words | {j: [False, True] for j in answers})
    return table
