"""The linear maps A that take the matrix X to the entries that a function sees."""

from convexmc.program.operators.base import Groups, Operator, Stacked
from convexmc.program.operators.entries import Entries, renumbered
from convexmc.program.operators.features import ThroughFeatures

__all__ = [
    "Entries",
    "Groups",
    "Operator",
    "Stacked",
    "ThroughFeatures",
    "renumbered",
]
