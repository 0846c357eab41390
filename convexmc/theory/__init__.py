"""The quantities that the papers reason about, for experiments beside them."""

from convexmc.theory import rates
from convexmc.theory.baseline import Unproven, rank_constrained
from convexmc.theory.complexity import Estimate, erm, mc, rademacher, tc
from convexmc.theory.risk import best_in_class, excess
from convexmc.theory.sampling import Distribution, Truncated, random_signal, transductive_split

__all__ = [
    "Distribution",
    "Estimate",
    "Truncated",
    "Unproven",
    "best_in_class",
    "erm",
    "excess",
    "mc",
    "rademacher",
    "random_signal",
    "rank_constrained",
    "rates",
    "tc",
    "transductive_split",
]
