"""How far a solver was from optimal on each case, kept so that it can be held to that."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

from convexmc.oracle.report import Report
from convexmc.oracle.verdict import Effort, judge

# The same code on another processor ends a little elsewhere, and that is not getting worse.
_MARGIN = 0.1


class Level(NamedTuple):
    """Upper bounds on the excess and the violation of one case."""

    excess: float
    violation: float

    @classmethod
    def of(cls, report: Report) -> Level:
        """What a report proves."""
        return cls(report.excess.upper, report.violation.upper)

    def loosened(self, margin: float) -> Level:
        """This level, worse by a share. For the excess, that is a share of objective − optimum."""
        return Level(
            self.excess * (1 + margin) / (1 + margin * min(self.excess, 1)),
            self.violation * (1 + margin),
        )

    def __str__(self) -> str:
        text = f"excess {self.excess:.2g}"
        return f"{text}, violation {self.violation:.2g}" if self.violation else text


@dataclass(frozen=True)
class Standing:
    """A case's level `now`, beside the one that the baseline has for it, if any."""

    now: Level
    before: Level | None
    tol: float

    def _within(self, level: Level, limit: Level) -> bool:
        return all(x <= max(self.tol, most) for x, most in zip(level, limit, strict=True))

    @property
    def passes(self) -> bool:
        """Whether the case is proven optimal, or proven no worse than it was."""
        return self._within(self.now, (self.before or Level(0, 0)).loosened(_MARGIN))

    @property
    def change(self) -> str:
        """One of "new", "worse", "better" and "same"."""
        if self.before is None:
            return "new"
        if not self.passes:
            return "worse"
        return "same" if self._within(self.before, self.now.loosened(_MARGIN)) else "better"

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
