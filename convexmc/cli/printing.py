"""What the commands print: results to standard output, and notes to standard error."""

from __future__ import annotations

import json
import math
import re
import shlex
import sys
from collections.abc import Container, Mapping
from typing import Any, TextIO

import numpy as np

from convexmc.problem.forms import PARAMETERS
from convexmc.solvers.solution import NotCertifiedError, Solution

# A message names a keyword as name=value, as its subject, or by a name that is no English word.
_KEYWORD = re.compile(
    r"""(?<![^ (])(\w+)=("[^"]*"|[\w.+-]*\w)"""
    r"|^(\w+)(?= must| belongs)"
    r"|(?<= )(\w+_\w+|tol)(?=[ ,;]|$)"
)


def note(message: str) -> None:
    """Print a message on standard error."""
    print(f"convexmc: {message}", file=sys.stderr)


def in_flags(message: str, keywords: Container[str]) -> str:
    """A message of the library's, with flags for these keywords, and beside each form its flag."""

    def flag(match: re.Match[str]) -> str:
        name, value = match[1] or match[3] or match[4], match[2]
        if name not in keywords:
            return match[0]
        name = name.replace("_", "-")
        if value in (None, "True", "False"):
            return f"--no-{name}" if value == "False" else f"--{name}"
        value = value.strip('"')
        return f"--{name}{'=' if value.startswith('-') else ' '}{shlex.quote(value)}"

    for parameter, form in PARAMETERS.items():
        message = message.replace(f" {form.__name__} with {parameter}=", f" {parameter}=")
        message = message.replace(f" {form.__name__}", f" {form.__name__} (--{parameter})")
    return _KEYWORD.sub(flag, message)


def why_not_certified(solution: Solution) -> str:
    """The library's message, less its advice for Python."""
    message = str(NotCertifiedError(solution)).partition(", or pass strict")[0]
    return message.replace(", loosen", ", or loosen")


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
