"""The losses ℓ(x, y) of predicting x where y was observed. Each is convex in x, never negative."""

from convexmc.problem.losses.base import Loss
from convexmc.problem.losses.margin import Hinge, Logistic, MarginLoss
from convexmc.problem.losses.mixture import ByColumn, Mixture
from convexmc.problem.losses.names import LOSSES
from convexmc.problem.losses.poisson import Poisson
from convexmc.problem.losses.residual import Absolute, Huber, Quantile, Squared

__all__ = [
    "LOSSES",
    "Absolute",
    "ByColumn",
    "Hinge",
    "Huber",
    "Logistic",
    "Loss",
    "MarginLoss",
    "Mixture",
    "Poisson",
    "Quantile",
    "Squared",
]
