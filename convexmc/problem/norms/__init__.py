"""The trace norm, the weighted trace norm, the max norm and the local max norm."""

from __future__ import annotations

from convexmc.interface.errors import OptionError
from convexmc.problem.norms.base import Norm as Norm
from convexmc.problem.norms.max_norm import LocalMaxNorm as LocalMaxNorm
from convexmc.problem.norms.max_norm import MaxNorm as MaxNorm
from convexmc.problem.norms.trace_norm import TraceNorm as TraceNorm
from convexmc.problem.norms.trace_norm import WeightedTraceNorm as WeightedTraceNorm
from convexmc.problem.observations import Observations

#: Every norm by name.
NORMS: dict[str, type[Norm]] = {
    kind.name: kind for kind in (TraceNorm, WeightedTraceNorm, MaxNorm, LocalMaxNorm)
}


def takes_alpha(name: str) -> bool:
    """Whether the norm of that name has empirical weights or caps, which `alpha` smooths."""
    if name not in NORMS:
        raise ValueError(f"norm must be one of {', '.join(NORMS)}, got {name!r}")
    return hasattr(NORMS[name], "empirical")


def named_norm(
    name: str, data: Observations, alpha: float | None = None, tau: float | None = None
) -> Norm:
    """The norm of that name, with its weights or caps, if it has any, estimated from the data.

    `alpha` and `tau` are those of the norm's `empirical` method. None leaves each at its default.
    """
    given = {key: value for key, value in (("alpha", alpha), ("tau", tau)) if value is not None}
    if tau is not None and name != LocalMaxNorm.name:
        raise OptionError('{tau} belongs to {norm:"local"} or to the quantile loss')
    if alpha is not None and not takes_alpha(name):
        raise OptionError('{alpha} belongs to {norm:"weighted"} or {norm:"local"}')
    return NORMS[name].empirical(data, **given) if takes_alpha(name) else NORMS[name]()  # type: ignore[attr-defined]
