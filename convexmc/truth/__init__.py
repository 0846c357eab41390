"""Ground truth for the entries: polish a solution, and prove how far it is from every optimum."""

from convexmc.truth.ground import GroundTruth, ground_truth, proven
from convexmc.truth.ranges import entry_range

__all__ = ["GroundTruth", "entry_range", "ground_truth", "proven"]
