"""The losses by name, as flags and files spell them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from convexmc.problem.losses.base import Loss
from convexmc.problem.losses.margin import Hinge, Logistic
from convexmc.problem.losses.mixture import ByColumn
from convexmc.problem.losses.poisson import Poisson
from convexmc.problem.losses.residual import Absolute, Huber, Quantile, Squared

#: Every loss by name. The command line and the contract tests read this table.
LOSSES: dict[str, type[Loss]] = {
    "squared": Squared,
    "absolute": Absolute,
    "huber": Huber,
    "quantile": Quantile,
    "hinge": Hinge,
    "logistic": Logistic,
    "poisson": Poisson,
}


def loss_fields(loss: Loss) -> dict[str, Any]:
    """A loss as JSON can hold it. The parameter of "bycolumn" is a list of such fields."""
    if type(loss) is ByColumn:
        parameters = {"losses": [loss_fields(each) for each in loss.losses]}
    elif type(loss) in LOSSES.values():
        parameters = asdict(loss)  # type: ignore[call-overload]
    else:
        raise ValueError(f"cannot store a {type(loss).__name__}, only {', '.join(LOSSES)}")
    return {"loss": loss.name, "loss_parameters": parameters}


def loss_from_fields(fields: Mapping[str, Any]) -> Loss:
    """The loss that `loss_fields` described."""
    name, parameters = fields["loss"], fields["loss_parameters"]
    if name == "bycolumn":
        return ByColumn(map(loss_from_fields, parameters["losses"]))
    return LOSSES[name](**parameters)
