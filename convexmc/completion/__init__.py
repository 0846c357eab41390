"""Choosing a model: centring, the path over lam, cross-validation, and the search over them."""

from convexmc.completion.centering import CENTERS, Centering
from convexmc.completion.model import Model, Readout
from convexmc.completion.result import Completion
from convexmc.completion.validation import Curve, Validation, cross_validate

__all__ = [
    "CENTERS",
    "Centering",
    "Completion",
    "Curve",
    "Model",
    "Readout",
    "Validation",
    "cross_validate",
]
