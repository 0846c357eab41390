"""What every table is given, and how its rows are written."""

from __future__ import annotations

import re
import statistics
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import convexmc as cm
from benchmarks.timing import Finish, timed

#: The gap, or the true relative error, that counts as solved.
TOL = 1e-6

#: Cells by column heading. A table yields rows, and its first row has every heading.
Row = dict[str, object]


@dataclass(frozen=True)
class Options:
    """The flags of the command. A peer's run is capped at a multiple of our time."""

    data: Path = Path("data")
    rscript: str = "Rscript"
    myfm: str = ""
    repeats: int = 3
    only: str = ""
    cmfrec_cap: float = 12.0
    cmfrec_rescan: bool = False
    softimpute_cap: float = 36.0
    scs_cap: float = 40.0
    problems: int = 1000
    first_seed: int = 0
    sweep_seconds: float = 10.0
    max_seconds: float = 120.0

    def wants(self, row: str) -> bool:
        """Whether the row of this name is to be measured."""
        return re.search(self.only, row) is not None

    def cap(self, multiple: float, ours: float) -> float:
        """The seconds that one run of a peer may take."""
        return min(multiple * ours, self.max_seconds)

    def solve(
        self, problem: cm.Problem, solver: str = "auto", tol: float = TOL
    ) -> tuple[float, cm.Solution]:
        """Our time, from the problem to the end of the proof, and the solution."""
        return timed(
            lambda: cm.solve(problem, solver, tol, time_limit=self.max_seconds, strict=False),
            self.repeats,
        )


def markdown(rows: Iterable[Row]) -> Iterator[str]:
    """The lines of a table, each as soon as its row has been measured."""
    headings: list[str] = []
    for row in rows:
        if not headings:
            headings = list(row)
            yield _line(headings)
            yield "|" + "---|" * len(headings)
        yield _line(row.get(heading, "") for heading in headings)


def figure(value: float) -> str:
    """Three significant digits, without an exponent."""
    return f"{value:,.0f}" if value >= 999.5 else f"{value:.3g}"


def duration(seconds: float) -> str:
    """A time with its unit."""
    return f"{figure(seconds)} s" if seconds >= 0.1 else f"{figure(1000 * seconds)} ms"


def our_time(seconds: float, solution: cm.Solution) -> str:
    """A solve's time, with a remark if it ended without its certificate."""
    remark = "" if solution.certified else f", not certified (gap {solution.gap:.0e})"
    return duration(seconds) + remark


def peer_time(finish: Finish, reached: str) -> str:
    """A peer's time or, if it fell short, how long it ran and what it had `reached`."""
    spent = duration(finish.trial.seconds)
    return spent if finish.sufficient else f"over {spent} ({reached})"


@dataclass(frozen=True)
class Speedup:
    """A peer's time over ours: exactly, or at least. It is 0 if we did not finish ourselves."""

    ratio: float
    exact: bool

    @classmethod
    def of(cls, finish: Finish, ours: float, finished: bool = True) -> Speedup:
        """The speed-up over the peer that ended with `finish`."""
        return cls(finish.trial.seconds / ours, finish.sufficient) if finished else cls(0, True)

    def __str__(self) -> str:
        return f"{'' if self.exact else 'at least '}{figure(self.ratio)}x"


def summary(speedups: Sequence[Speedup], label: str) -> Iterator[Row]:
    """Rows for the median and the least speed-up, exact only if no capped run could move them."""
    for name, statistic in (("median", statistics.median), ("least", min)) if speedups else ():
        low = statistic([each.ratio for each in speedups])
        high = statistic([each.ratio if each.exact else float("inf") for each in speedups])
        yield {label: f"**{name}**", "speed-up": Speedup(low, low == high)}


def _line(cells: Iterable[object]) -> str:
    return "| " + " | ".join(map(str, cells)) + " |"
