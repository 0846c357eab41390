"""The convex functions f of a program's entries: what one offers, the losses' total, and a box."""

from convexmc.program.functions.base import Breakpoints, Function, Ranges, Separable
from convexmc.program.functions.box import Box
from convexmc.program.functions.fit import BISECTIONS, FAR, Fit

__all__ = ["BISECTIONS", "FAR", "Box", "Breakpoints", "Fit", "Function", "Ranges", "Separable"]
