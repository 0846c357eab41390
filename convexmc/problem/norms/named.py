"""The norms by name, for the command line, model selection and stored files."""

from __future__ import annotations

from convexmc.problem.norms.base import Norm
from convexmc.problem.norms.max_norm import MaxNorm
from convexmc.problem.norms.trace_norm import TraceNorm, WeightedTraceNorm
from convexmc.problem.observations import Observations

NORMS: dict[str, type[Norm]] = {"trace": TraceNorm, "weighted": WeightedTraceNorm, "max": MaxNorm}


def named_norm(name: str, data: Observations, alpha: float | None = None) -> Norm:
    """The norm of that name. The weighted one has the empirical weights, smoothed by `alpha`."""
    if NORMS[name] is WeightedTraceNorm:
        return WeightedTraceNorm.empirical(data, *[] if alpha is None else [alpha])
    return NORMS[name]()
