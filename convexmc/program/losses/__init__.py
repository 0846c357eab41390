"""The losses ℓ(x, y) of predicting x where y was observed. Each is convex in x, never negative."""

from convexmc.program.losses.base import Loss
from convexmc.program.losses.margin import Hinge, Logistic, MarginLoss
from convexmc.program.losses.mixture import Mixture
from convexmc.program.losses.poisson import Poisson
from convexmc.program.losses.residual import Absolute, Huber, Quantile, Ramp, Squared

__all__ = [
    "Absolute",
    "Hinge",
    "Huber",
    "Logistic",
    "Loss",
    "MarginLoss",
    "Mixture",
    "Poisson",
    "Quantile",
    "Ramp",
    "Squared",
]
