"""What the commands print: results to standard output, and notes to standard error."""

import json
import math
import shlex
import sys
from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TextIO

import numpy as np

from convexmc.interface.errors import OptionError, as_keyword


def note(message: str) -> None:
    """Print a message on standard error."""
    print(f"convexmc: {message}", file=sys.stderr)


def explain(error: Exception, flags: Container[str]) -> None:
    """Print an error's message, with each option that is among `flags` spelled as its flag."""

    def spell(name: str, value: str) -> str:
        if name not in flags:
            return as_keyword(name, value)
        name = name.replace("_", "-")
        if value in ("", "True", "False"):
            return f"--no-{name}" if value == "False" else f"--{name}"
        value = value.removeprefix('"').removesuffix('"')
        return f"--{name}{'=' if value.startswith('-') else ' '}{shlex.quote(value)}"

    note(error.spelled(spell) if isinstance(error, OptionError) else str(error) or "out of memory")


def print_summary(lines: Mapping[str, object], file: TextIO | None = None) -> None:
    """Print names and values in two columns."""
    width = max(map(len, lines))
    for name, value in lines.items():
        print(f"{name:{width}}  {value}", file=file)


def print_json(fields: Mapping[str, object]) -> None:
    """Print one JSON object. A number that is not finite becomes null."""
    print(json.dumps(_plain(fields), allow_nan=False))


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


@contextmanager
def progress_line(
    unit: str, describe: Callable[[Any], str]
) -> Iterator[Callable[[Any], object] | None]:
    """On a terminal, a `progress` callback that counts in `unit` and describes the latest one."""
    if not sys.stderr.isatty():
        yield None
        return
    from tqdm import tqdm

    with tqdm(bar_format=unit + " {n}{postfix} [{elapsed}]", leave=False) as bar:

        def show(latest: Any) -> None:
            bar.set_postfix_str(describe(latest), refresh=False)
            bar.update()

        yield show
