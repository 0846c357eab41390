"""The trace norm, the weighted trace norm and the max norm."""

from convexmc.problem.norms.base import Norm
from convexmc.problem.norms.max_norm import MaxNorm
from convexmc.problem.norms.max_proof import MaxNormProof
from convexmc.problem.norms.named import NORMS, named_norm, takes_alpha
from convexmc.problem.norms.trace_norm import TraceNorm, WeightedTraceNorm

__all__ = [
    "NORMS",
    "MaxNorm",
    "MaxNormProof",
    "Norm",
    "TraceNorm",
    "WeightedTraceNorm",
    "named_norm",
    "takes_alpha",
]
