"""The linear maps A that take the matrix X to the entries that a function sees.

| module | entries |
|---|---|
| `entries` | some cells of X |
| `features` | some cells of a @ X @ b.T, which include measurements of rank one |
| `combined` | any linear combinations of cells |
| `complex_parts` | the real and imaginary parts of any of those, for a complex X |
| `structure` | any of those for an X that must be symmetric, Hankel or Toeplitz |
"""

from convexmc.program.operators.base import Groups, Operator, Stacked
from convexmc.program.operators.combined import Combined, DenseCells
from convexmc.program.operators.complex_parts import ComplexParts
from convexmc.program.operators.entries import Entries, renumbered
from convexmc.program.operators.features import ThroughFeatures
from convexmc.program.operators.structure import Classes, Projected

__all__ = [
    "Classes",
    "Combined",
    "ComplexParts",
    "DenseCells",
    "Entries",
    "Groups",
    "Operator",
    "Projected",
    "Stacked",
    "ThroughFeatures",
    "renumbered",
]
