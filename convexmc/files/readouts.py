"""A readout as the named arrays that are stored beside its solution."""

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

import numpy as np

from convexmc.completion.centering import Centering
from convexmc.completion.coding import Coding
from convexmc.completion.readout import Calibration, Readout
from convexmc.problem.observations import Observations

_PARTS: dict[str, Any] = {"centering": Centering, "fallback": Centering, "coding": Coding}


def readout_arrays(readout: Readout) -> dict[str, Any]:
    """The arrays that `stored_readout` needs."""
    arrays = {
        name: getattr(readout, name)
        for name in ("gain", "rates", "carries", "falls_back", "abstains")
    }
    arrays["whole"] = ~np.isnan(readout.carries)
    arrays |= {f"calibration_{name}": x for name, x in readout.calibration._asdict().items()}
    arrays["low"], arrays["high"] = readout.limits
    arrays["deduced_places"], arrays["deduced_values"] = readout.deduced
    for part in _PARTS:
        arrays |= {f"{part}_{name}": x for name, x in vars(getattr(readout, part)).items()}
    return arrays


def is_beyond_version_2(readout: Readout) -> bool:
    """Whether a reader of version 2, which knows no carries or links, would predict otherwise."""
    slopes, intercepts = readout.coding.links
    return bool((abs(readout.carries - 0.5) > 0).any() or (slopes != 1).any() or intercepts.any())


def stored_readout(stored: Mapping[str, Any], data: Observations) -> Readout:
    """The readout among an archive's arrays, or the identity if it was saved without one."""

    def part(name: str) -> Any:
        return _PARTS[name](*(stored[f"{name}_{own.name}"][()] for own in fields(_PARTS[name])))

    if "gain" not in stored:
        return Readout.plain(data, Centering.fit(data, "none"))
    readout = replace(
        Readout.plain(data, part("centering")),
        fallback=part("fallback"),
        limits=(stored["low"], stored["high"]),
        gain=float(stored["gain"]),
        falls_back=bool(stored.get("falls_back", True)),
    )
    if "signs" in stored:  # format 1, whose only coding was of labels ±1, which had no limits
        m = data.shape[1]
        labels = Coding.of(m, dict.fromkeys(range(m + 1), np.array([-1.0, 1.0])))
        signs = replace(
            readout, coding=labels, limits=Readout.plain(data, readout.centering).limits
        )
        return signs if stored["signs"] else readout
    if "carries" in stored:
        calibration = Calibration(*(stored[f"calibration_{name}"] for name in Calibration._fields))
        readout = replace(readout, calibration=calibration).under(stored.get("structure"))
    unlinked = np.outer([1.0, 0.0], np.ones(len(stored["coding_levels"])))
    stored = {"coding_links": unlinked, **stored}
    return replace(
        readout,
        coding=part("coding"),
        rates=stored["rates"],
        carries=stored.get("carries", np.where(stored["whole"], 0.5, np.nan)),
        abstains=bool(stored["abstains"]),
        deduced=(stored["deduced_places"], stored["deduced_values"]),
    )
