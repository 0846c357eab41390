"""A readout as the named arrays that are stored beside its solution."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from convexmc.completion.centering import Centering
from convexmc.completion.readout import Readout
from convexmc.problem.observations import Observations

_CENTRINGS = "centering", "fallback"


def readout_arrays(readout: Readout) -> dict[str, Any]:
    """The arrays that `stored_readout` needs."""
    arrays: dict[str, Any] = {"gain": readout.gain, "signs": readout.labels}
    arrays["low"], arrays["high"] = readout.limits
    for part in _CENTRINGS:
        arrays |= {f"{part}_{name}": x for name, x in vars(getattr(readout, part)).items()}
    return arrays


def stored_readout(stored: Mapping[str, Any], data: Observations) -> Readout:
    """The readout among an archive's arrays, or the identity if it was saved without one."""
    if "gain" not in stored:
        return Readout.plain(data, Centering.fit(data, "none"))
    centering, fallback = (
        Centering(*(stored[f"{part}_{field.name}"][()] for field in fields(Centering)))
        for part in _CENTRINGS
    )
    limits, signs, gain = (stored["low"], stored["high"]), stored["signs"], stored["gain"]
    observed = Readout.plain(data, centering).observed
    return Readout(centering, fallback, observed, limits, bool(signs), float(gain))
