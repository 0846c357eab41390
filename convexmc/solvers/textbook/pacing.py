"""How a textbook method spares the driver a proof at every step."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import wraps
from typing import ParamSpec

from convexmc.program.candidate import Candidate
from convexmc.solvers.protocol import Iterate

P = ParamSpec("P")


def proven_every(
    steps: int,
) -> Callable[[Callable[P, Iterator[Candidate]]], Callable[P, Iterator[Iterate]]]:
    """Make each candidate of a method one iteration, and ask for a proof once in so many `steps`.

    The request is an estimate of NaN, since the driver proves any iterate that has no estimate of
    its gap. The others get an infinite one, which tells it not to try. It still proves the last.
    """

    def paced(method: Callable[P, Iterator[Candidate]]) -> Callable[P, Iterator[Iterate]]:
        @wraps(method)
        def iterate(*args: P.args, **kwargs: P.kwargs) -> Iterator[Iterate]:
            for k, candidate in enumerate(method(*args, **kwargs), 1):
                yield Iterate(candidate, math.inf if k % steps else math.nan)

        return iterate

    return paced
