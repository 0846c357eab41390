"""The trace norm, the weighted trace norm, the max norm and the local max norm."""

from convexmc.problem.norms.base import Norm as Norm
from convexmc.problem.norms.max_norm import LocalMaxNorm as LocalMaxNorm
from convexmc.problem.norms.max_norm import MaxNorm as MaxNorm
from convexmc.problem.norms.trace_norm import TraceNorm as TraceNorm
from convexmc.problem.norms.trace_norm import WeightedTraceNorm as WeightedTraceNorm
from convexmc.problem.observations import Observations

NORMS: dict[str, type[Norm]] = {"trace": TraceNorm, "weighted": WeightedTraceNorm, "max": MaxNorm}


def takes_alpha(name: str) -> bool:
    """Whether the norm of that name has empirical weights, which `alpha` smooths."""
    if name not in NORMS:
        raise ValueError(f"norm must be one of {', '.join(NORMS)}, got {name!r}")
    return NORMS[name] is WeightedTraceNorm


def named_norm(name: str, data: Observations, alpha: float | None = None) -> Norm:
    """The norm of that name. The weighted one has the empirical weights, smoothed by `alpha`."""
    if takes_alpha(name):
        return WeightedTraceNorm.empirical(data, *[] if alpha is None else [alpha])
    return NORMS[name]()
