"""How far a solver was from optimal on each case, kept so that it can be held to that."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

from convexmc.oracle.report import Report
from convexmc.oracle.verdict import Effort, judge

# The same code on another processor ends a little elsewhere, and that is not getting worse.
_MARGIN = 0.1
# Three digits show any excess from here up as 1, which says nothing of how bad the answer was.
_SATURATED = 0.9995


class Level(NamedTuple):
    """Upper bounds on the excess and the violation of one case, and on objective − optimum.

    The excess tends to 1 as an answer gets worse, and only the `difference` keeps growing. Files of
    version 1 do not have it.
    """

    excess: float
    violation: float
    difference: float | None = None

    @classmethod
    def of(cls, report: Report) -> Level:
        """What a report proves."""
        difference = max(report.objective.upper - report.optimum.lower, 0.0)
        return cls(*map(float, (report.excess.upper, report.violation.upper, difference)))

    def is_no_worse_than(self, other: Level, tol: float) -> bool:
        """Whether each figure is within `tol`, or exceeds that of `other` by at most the margin."""
        most = 1 + _MARGIN
        if self.difference is None or other.difference is None:
            known = min(other.excess, _SATURATED)
            close = self.excess <= known * most / (1 + _MARGIN * known)  # the margin's excess
        else:
            close = (
                self.excess <= most * other.excess and self.difference <= most * other.difference
            )
        return (close or self.excess <= tol) and self.violation <= max(tol, most * other.violation)

    def __str__(self) -> str:
        text = f"excess {self.excess:.2g}"
        if self.excess > 0.5:  # from where it hides most of the growth in the difference
            unknown = " (no difference from the optimum is stored: update the baseline)"
            text += unknown if self.difference is None else f" (difference {self.difference:.3g})"
        return f"{text}, violation {self.violation:.2g}" if self.violation else text


@dataclass(frozen=True)
class Standing:
    """A case's level `now`, beside the one that the baseline has for it, if any."""

    now: Level
    before: Level | None
    tol: float

    @property
    def passes(self) -> bool:
        """Whether the case is proven optimal, or proven no worse than it was."""
        return self.now.is_no_worse_than(self.before or Level(0, 0), self.tol)

    @property
    def change(self) -> str:
        """One of "new", "worse", "better" and "same"."""
        if self.before is None:
            return "new"
        if not self.passes:
            return "worse"
        return "same" if self.before.is_no_worse_than(self.now, self.tol) else "better"

    def __str__(self) -> str:
        if self.before is None:
            return f"{self.now}, and not in the baseline"
        return f"{self.change}: {self.now}, where the baseline has {self.before}"


def sharpened(report: Report) -> Report:
    """The report with its excess known to a hundredth, as far as the time limit allows."""
    if report or math.isclose(*report.excess, rel_tol=_MARGIN / 10):
        return report
    effort, known = Effort(report.seconds_left), report.certificate.candidate
    found = judge(report.problem, report.answer, report.tol, effort, known, sharp=True)
    return replace(report, **vars(found))
