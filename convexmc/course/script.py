"""A lesson's flags and figures."""

from __future__ import annotations

import argparse
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.figure import Figure

_HELP = {
    "format": "of the figures; svg and pdf are vectors",
    "jobs": "processes, or -1 for one on each core",
    "n": "the side of the matrix",
    "out": "the folder for figures",
    "panel": "a file of state, year, outcome and treated; made-up data if left out",
    "ranks": "caps on the rank",
    "ratings": "a file of ratings; made-up ones if left out",
    "repeats": "independent draws to average",
    "sizes": "sides of the matrix",
    "steps": "the most iterations of a solve",
}


def flags(
    doc: str | None, full: Mapping[str, Any] | None = None, **defaults: Any
) -> argparse.Namespace:
    """Read a flag for each default, and `--jobs`, `--out` and `--format`, from the command line.

    A list takes several values, a tuple lists the choices with the default first, and None stands
    for a path. `full` holds the defaults at the paper's size, which `--full` selects.
    """
    parser = argparse.ArgumentParser(
        description=doc, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    shared = {"jobs": -1, "out": Path("figures"), "format": ("png", "svg", "pdf")}
    for name, value in (defaults | shared).items():
        first = value[0] if isinstance(value, list | tuple) else value
        kind = Path if first is None else type(first)
        parser.add_argument(
            f"--{name.replace('_', '-')}",
            type=_count if kind is int and name != "jobs" else kind,
            choices=value if isinstance(value, tuple) else None,
            nargs="+" if isinstance(value, list) else None,
            default=value if isinstance(value, list) else first,
            help=f"{_HELP.get(name, '')} (default: %(default)s)".lstrip(),
        )
    if full:
        parser.add_argument("--full", action="store_true", help=f"the paper's size: {full}")
        if parser.parse_args().full:
            parser.set_defaults(**full)
    return parser.parse_args()


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be a whole number from 1 up, got {text}")
    return int(text)


def panels(count: int, **options: Any) -> tuple[Figure, Any]:
    """A figure and its row of axes. `options` go to `pyplot.subplots`."""
    size = max(3.6 * count, 6), 3.8
    return pyplot.subplots(1, count, figsize=size, layout="constrained", **options)


def log_ticks(
    axes: Axes, x: Sequence[float] | None = None, y: Sequence[float] | None = None
) -> None:
    """Make an axis logarithmic, with plain numbers at the given ticks only."""
    for name, axis, ticks in (("xscale", axes.xaxis, x), ("yscale", axes.yaxis, y)):
        if ticks is not None:
            axes.update({name: "log"})
            axis.set_ticks(ticks, [f"{tick:g}" for tick in ticks])
            axis.set_ticks([], minor=True)


def save(figure: Figure, args: argparse.Namespace, name: str) -> None:
    """Write the figure where `--out` and `--format` say."""
    args.out.mkdir(parents=True, exist_ok=True)
    figure.savefig(path := args.out / f"{name}.{args.format}", dpi=100)
    print(f"figure: {path}")
