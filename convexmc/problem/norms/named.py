"""The norms by name, for the command line, model selection and stored files."""

from __future__ import annotations

from convexmc.problem.norms.base import Norm
from convexmc.problem.norms.max_norm import MaxNorm
from convexmc.problem.norms.trace_norm import TraceNorm, WeightedTraceNorm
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
