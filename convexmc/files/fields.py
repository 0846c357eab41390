"""A problem as named fields, which both a saved solution and an exported problem hold."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.sparse as sp

from convexmc.problem.constraints import Constraints
from convexmc.problem.effects import Effects
from convexmc.problem.features import Features
from convexmc.problem.forms import PARAMETERS, Problem
from convexmc.problem.losses import loss_fields, loss_from_fields
from convexmc.problem.measurements import Measurements, RankOneMeasurements
from convexmc.problem.norms import NORMS
from convexmc.problem.observations import Observations
from convexmc.problem.statement import Data

# The arrays that a norm is built from.
_NORM_ARRAYS = {"weighted": ("p", "q"), "local": ("row_caps", "col_caps")}
_EFFECTS = "mean", "rows", "cols"
_RIDGES, _FEATURES = ("row_ridge", "col_ridge"), ("row_features", "col_features")
_RANK_ONE, _SCALARS = ("measurement_left", "measurement_right"), ("structure", "slack")
_BOUNDS, _ENDS = ("lower_bounds", "upper_bounds"), ("constraint_low", "constraint_high")


def describe(problem: Problem) -> dict[str, Any]:
    """The fields of a header that name the norm, the loss, and any effects, structure and slack."""
    kind = type(problem.norm)
    if kind not in NORMS.values():
        raise ValueError(f"cannot store a {kind.__name__}, only {', '.join(NORMS)}")
    fields = {"norm": problem.norm.name, **loss_fields(problem.loss)}
    if problem.effects:
        fields["effects"] = [name for name in _EFFECTS if getattr(problem.effects, name)]
    return fields | {name: given for name in _SCALARS if (given := problem.options[name])}


def needs_version_3(problem: Problem) -> bool:
    """Whether the problem has anything that a reader of version 2 does not know."""
    is_general = isinstance(problem.data, Measurements) or problem.is_complex or problem.constraints
    return bool(is_general or problem.structure or problem.slack or problem.normalisers.count)


def data_arrays(data: Data) -> dict[str, Any]:
    """The arrays of the observations or the measurements."""
    found = {"values": data.values, "weights": data.weights}
    if isinstance(data, Observations):
        return {"rows": data.rows, "cols": data.cols} | found
    if isinstance(data, RankOneMeasurements):
        return (
            matrix_arrays(_RANK_ONE[0], data.left) | matrix_arrays(_RANK_ONE[1], data.right) | found
        )
    return matrix_arrays("operator", data.operator) | found


def stored_data(stored: Mapping[str, Any]) -> Data:
    """The data with the arrays of `data_arrays`, and the fields for their shape and labels."""
    values, shape, weights = stored["values"], tuple(stored["shape"]), stored["weights"]
    if (operator := stored_matrix("operator", stored)) is not None:
        return Measurements(operator, values, shape, weights)
    if "rows" in stored or "cols" in stored:
        labels = {name: stored[name] for name in ("row_labels", "col_labels")}
        return Observations(stored["rows"], stored["cols"], values, shape, weights, **labels)
    left, right = (stored_matrix(name, stored) for name in _RANK_ONE)
    if left is None or right is None:
        raise ValueError(f"it needs rows and cols, or an operator, or {' and '.join(_RANK_ONE)}")
    return Measurements.rank_one(left, right, values, weights)


def problem_arrays(problem: Problem) -> dict[str, Any]:
    """The arrays of the norm, the effects, the features, the constraints and the bounds."""
    norm = problem.norm
    found = {name: getattr(norm, name) for name in _NORM_ARRAYS.get(norm.name, ())}
    if isinstance(effects := problem.effects, Effects):
        found |= zip(_RIDGES, map(np.asarray, effects.ridge), strict=True)
        found |= matrix_arrays("covariates", effects.covariates)
    if problem.features:
        for name, side in zip(_FEATURES, problem.features.sides, strict=True):
            found |= matrix_arrays(name, side)
    if constraints := problem.constraints:
        found |= matrix_arrays("constraint_operator", constraints.operator)
        found |= zip(_ENDS, (constraints.low, constraints.high), strict=True)
    return found | dict(zip(_BOUNDS, problem.bounds or (), strict=False))


def matrix_arrays(name: str, matrix: Any) -> dict[str, Any]:
    """A dense matrix under its name, a sparse one as its shape and its entries, or nothing."""
    if not sp.issparse(matrix):
        return {} if matrix is None else {name: matrix}
    cells = matrix.tocoo()
    parts = {"shape": np.array(cells.shape), "rows": cells.row, "cols": cells.col}
    return {f"{name}_{part}": array for part, array in (parts | {"values": cells.data}).items()}


def stored_matrix(name: str, stored: Mapping[str, Any]) -> Any:
    """The matrix that `matrix_arrays` was given."""
    if f"{name}_shape" not in stored:
        return stored.get(name)
    shape, rows, cols, values = (stored[f"{name}_{x}"] for x in ("shape", "rows", "cols", "values"))
    try:
        return sp.coo_array((values, (rows, cols)), tuple(shape))
    except (TypeError, ValueError) as error:
        raise ValueError(f"the sparse matrix {name} is faulty: {error}") from None


def rebuild(data: Data, stored: Mapping[str, Any]) -> Problem:
    """The problem with the fields of `describe` and `problem_arrays`, and the form's parameter."""
    norm = NORMS[stored["norm"]](*(stored[name] for name in _NORM_ARRAYS.get(stored["norm"], ())))
    loss, options = loss_from_fields(stored), dict[str, Any]()
    if "effects" in stored:
        on = {name: name in stored["effects"] for name in _EFFECTS}
        ridge = [np.asarray(stored[name])[()] for name in _RIDGES]
        options["effects"] = Effects(
            **on, covariates=stored_matrix("covariates", stored), ridge=ridge, stored=True
        )
    sides = [stored_matrix(name, stored) for name in _FEATURES]
    if any(side is not None for side in sides):
        options["features"] = Features(*sides)
    if stored.keys() & _BOUNDS:
        options["bounds"] = [stored[name] for name in _BOUNDS]
    if any(name.startswith("constraint_") for name in stored):
        if (operator := stored_matrix("constraint_operator", stored)) is None:
            raise KeyError("constraint_operator")
        options["constraints"] = Constraints(operator, *(stored[name] for name in _ENDS))
    options |= {name: stored[name] for name in _SCALARS if name in stored}
    if len(stated := [name for name in PARAMETERS if name in stored]) != 1:
        raise ValueError(f"it must have exactly one of the fields {', '.join(PARAMETERS)}")
    return PARAMETERS[stated[0]](data, norm, stored[stated[0]], loss, **options)
