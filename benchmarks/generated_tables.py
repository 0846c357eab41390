"""Seeded tables with holes, of the kinds that analysts bring, and the truth in those holes.

A table begins as a few hidden traits and some noise. Each of subgroups, a trend, shocks, heavy
tails and mixed units is then added by chance, and the values get one of several shapes.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from convexmc.linalg.arrays import Matrix

_CHANCE = 0.25  # of each complication

#: From standard scores, and a random generator, to a table's values.
SHAPES: dict[str, Callable[[Matrix, np.random.Generator], Matrix]] = {
    "normal": lambda z, random: 50 + 10 * z,
    "skewed": lambda z, random: np.exp(3 + random.uniform(0.3, 1) * z),
    "zeros": lambda z, random: (10 * np.maximum(z - random.uniform(-0.5, 0.6), 0) ** 1.5).round(1),
    "counts": lambda z, random: 1.0 * random.poisson(np.exp(random.uniform(1, 4) + z / 2)),
    "ties": lambda z, random: (3 + z).round().clip(1, 5),
    "running totals": lambda z, random: (20 + 6 * z).clip(0).round().cumsum(axis=1),
}
PATTERNS = ("random", "random", "random", "uneven", "late starts", "dropouts", "outages")


class Generated(NamedTuple):
    """The true table, its holes, the name of their pattern, and what else went into it."""

    truth: Matrix
    holes: Any
    pattern: str
    traits: tuple[str, ...]


def generated_table(seed: int) -> Generated:
    """A table of 60 to 600 rows and 4 to 24 columns."""
    random = np.random.default_rng(seed)
    n, m = (round(low * ratio ** random.random()) for low, ratio in ((60, 10), (4, 6)))
    names = "subgroups", "trend", "shocks", "heavy tails", "units"
    traits = [name for name in names if random.random() < _CHANCE]
    rank = random.integers(1, 2 + m // 3)
    hidden, loadings = random.normal(size=(n, rank)), random.normal(size=(rank, m))
    if "trend" in traits:
        hidden[:, 0] = 0.4 * hidden[:, 0] + np.linspace(-1.6, 1.6, n)
    z = hidden @ loadings / np.linalg.norm(loadings, axis=0)
    if "subgroups" in traits:
        z += random.normal(size=(3, m))[random.choice(3, n, p=[0.6, 0.3, 0.1])]
    noise = random.standard_t(4, (n, m)) if "heavy tails" in traits else random.normal(size=(n, m))
    z += 0.1 * 8 ** random.random() * random.uniform(0.5, 1.5, m) * noise
    if "shocks" in traits:
        z += 4 * np.outer(random.random(n) < 0.06, random.random(m) < 0.3)
    shape = str(random.choice(list(SHAPES)))
    truth = SHAPES[shape](z / z.std(), random)
    if "units" in traits:
        truth *= 10.0 ** random.integers(-2, 4, m)
    pattern = str(random.choice(PATTERNS))
    holes = _holes(pattern, n, m, random)
    holes[np.arange(n), random.integers(m, size=n)] &= ~holes.all(axis=1)  # no row is empty
    return Generated(truth, holes, pattern, (shape, *traits))


def _holes(pattern: str, n: int, m: int, random: np.random.Generator) -> Any:
    share, (i, j) = random.uniform(0.1, 0.3), np.indices((n, m))
    if pattern == "random":
        return random.random((n, m)) < share
    if pattern == "uneven":
        return random.random((n, m)) < share * np.outer(*(2 * random.random(k) for k in (n, m)))
    if pattern == "late starts":
        late = random.permutation(m) < max(m // 3, 2)
        return i < late * random.uniform(0.2, 0.6, m) * n
    if pattern == "dropouts":
        return j >= np.where(random.random(n) < 0.4, random.integers(m // 2, m, n), m)[:, None]
    return (random.random((n // 8 + 1, m)) < share)[i // 8, j]
