"""A loss for each column of a table, and the losses by name, as flags and files spell them."""

from __future__ import annotations

import reprlib
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from convexmc.problem.observations import Observations
from convexmc.program.losses.base import Loss, Subset
from convexmc.program.losses.margin import Hinge, Logistic
from convexmc.program.losses.mixture import Mixture
from convexmc.program.losses.poisson import Poisson
from convexmc.program.losses.residual import Absolute, Huber, Quantile, Squared
from convexmc.program.losses.softmax import Softmax


class ByColumn(Mixture):
    """A loss for each column, for a table that mixes real values, labels and counts."""

    needs_cells = True

    def __init__(self, losses: Iterable[Loss]) -> None:
        self.losses = tuple(losses) if isinstance(losses, Iterable) else ()
        # An argument that is empty or not iterable is itself what the message quotes.
        for given in self.losses or [losses]:
            if not isinstance(given, Loss) or isinstance(given, Mixture) or not self.losses:
                raise ValueError(
                    "ByColumn needs a list with a loss for each column, such as "
                    f"[Squared(), Logistic()], got {given!r:.60}"
                )
        super().__init__(self.losses, np.arange(len(self.losses)))

    def __repr__(self) -> str:
        return f"ByColumn({reprlib.repr(list(self.losses))})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ByColumn) and self.losses == other.losses

    def __hash__(self) -> int:
        return hash(self.losses)

    @property
    def parts(self) -> list[tuple[Loss, Subset]]:
        raise ValueError(
            "ByColumn needs the column of each value, so it works only as the loss of a problem"
        )

    def tied_to(self, data: Observations) -> Loss:
        """The loss of each observation, after each column's loss has checked its values."""
        if len(self.losses) != data.shape[1]:
            raise ValueError(
                f"ByColumn has {len(self.losses)} losses, but the data have {data.shape[1]} "
                "columns; give one for each"
            )
        sorted_by_column = data.values[np.argsort(data.cols, kind="stable")]
        column_ends = np.bincount(data.cols).cumsum()[:-1]
        for j, y in enumerate(np.split(sorted_by_column, column_ends)):
            try:
                if y.size:
                    self.losses[j].validate(y)
            except ValueError as error:
                name = data.col_labels[j] if data.col_labels else j + data.first_number
                raise ValueError(f"in column {name!r}, {error}") from None
        return self.subset(data.cols)


#: Every loss of single values by name. The command line offers these.
LOSSES: dict[str, type[Loss]] = {
    "squared": Squared,
    "absolute": Absolute,
    "huber": Huber,
    "quantile": Quantile,
    "hinge": Hinge,
    "logistic": Logistic,
    "poisson": Poisson,
}
_STORED = LOSSES | {"softmax": Softmax}


def loss_fields(loss: Loss) -> dict[str, Any]:
    """A loss as JSON can hold it. The parameter of "bycolumn" is a list of such fields."""
    if type(loss) is ByColumn:
        parameters = {"losses": [loss_fields(each) for each in loss.losses]}
    elif type(loss) in _STORED.values():
        parameters = asdict(loss)  # type: ignore[call-overload]
    else:
        raise ValueError(f"cannot store a {type(loss).__name__}, only {', '.join(_STORED)}")
    return {"loss": loss.name, "loss_parameters": parameters}


def loss_from_fields(fields: Mapping[str, Any]) -> Loss:
    """The loss that `loss_fields` described."""
    name, parameters = fields["loss"], fields["loss_parameters"]
    if name == "bycolumn":
        return ByColumn(map(loss_from_fields, parameters["losses"]))
    return _STORED[name](**parameters)
