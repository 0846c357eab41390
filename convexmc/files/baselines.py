"""The baseline file, which the pytest plugin and `convexmc check` share: JSON, a case to a line."""

import json
import math
from collections.abc import Mapping
from pathlib import Path

from convexmc.files.atomic import FilePath, atomic_write
from convexmc.files.storage import decoded
from convexmc.testing.baseline import Level

FORMAT, VERSION = "convexmc baseline", 2


def read_baseline(path: FilePath) -> dict[str, Level]:
    """Each case's level, by name."""
    with decoded(path, Path(path).read_bytes(), FORMAT, VERSION) as header:
        levels = {name: Level(**level) for name, level in dict(header["cases"]).items()}
        for name, level in levels.items():
            if not all(0 <= x < math.inf for x in (*level[:2], level.difference or 0)):
                raise ValueError(f"the figures of {name} must be finite, and not negative")
        return levels


def update_baseline(path: FilePath, levels: Mapping[str, Level]) -> None:
    """Write these cases into the file, and keep its others.

    A case with no finite level is taken out, since no run could be worse than that.
    """
    merged = (read_baseline(path) if Path(path).exists() else {}) | dict(levels)
    lines = (
        f"  {json.dumps(name)}: {json.dumps(_figures(level))}"
        for name, level in sorted(merged.items())
        if math.isfinite(level.excess + level.violation)
    )
    head = f'{{"format": "{FORMAT}", "version": {VERSION}, "cases": {{\n'
    with atomic_write(path) as file:
        file.write((head + ",\n".join(lines) + "\n}}\n").encode())


def _figures(level: Level) -> dict[str, float]:
    """The figures that a level has, to three digits, so that noise leaves the file as it is."""
    return {name: float(f"{x:.3g}") for name, x in level._asdict().items() if x is not None}


def entry_for(levels: Mapping[str, Level], name: str) -> str:
    """The key of a problem: its name, or else the id of the one test that has it as parameter."""
    tests = [key for key in levels if key.endswith(f"[{name}]")]
    if name in levels or not tests:
        return name
    if len(tests) > 1:
        raise ValueError(
            f"the baseline has {name} as both {tests[0]} and {tests[1]}; give each solver's "
            "answers a baseline file of their own"
        )
    return tests[0]
