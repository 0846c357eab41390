"""What the lessons share, so that each runs alone as a script or a notebook."""

from convexmc.course.experiments import LOOSE, crossing, grid, mean_and_error, until_worse
from convexmc.course.racing import race
from convexmc.course.ratings import read_ratings, rmse, split, synthetic_ratings
from convexmc.course.script import flags, log_ticks, panels, save

__all__ = [
    "LOOSE",
    "crossing",
    "flags",
    "grid",
    "log_ticks",
    "mean_and_error",
    "panels",
    "race",
    "read_ratings",
    "rmse",
    "save",
    "split",
    "synthetic_ratings",
    "until_worse",
]
