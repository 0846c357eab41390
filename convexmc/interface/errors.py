"""The errors that bad input can raise, besides ValueError itself."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from string import Formatter
from typing import Any


def as_keyword(name: str, value: str) -> str:
    """An option as Python spells it: `time_limit`, or with a value, `solver="sdp"`."""
    return f"{name}={value}" if value else name


class OptionError(ValueError):
    """An error that names options, so that the command line can spell them as its flags.

    In `template`, `{time_limit}` is an option and `{solver:"sdp"}` is one with a value. `{}` and
    `{0}` take the `facts`, as in `str.format`. A user's text must be passed as a fact, lest its
    braces be read as fields. A fact may itself be an `OptionError`. The first semicolon separates
    the cause from the way out.
    """

    def __init__(self, template: str, *facts: Any) -> None:
        self.template, self.facts = template, facts
        super().__init__(self.spelled(as_keyword))

    def spelled(self, spell: Callable[[str, str], str]) -> str:
        """The message, with each option as `spell(name, value)` gives it."""
        facts = (f.spelled(spell) if isinstance(f, OptionError) else f for f in self.facts)
        names = (name for _, name, _, _ in Formatter().parse(self.template) if name)
        return self.template.format(*facts, **{name: _Option(name, spell) for name in names})

    @property
    def cause(self) -> str:
        """The message without its way out."""
        return str(OptionError(self.template.partition("; ")[0], *self.facts))

    def __reduce__(self) -> Any:
        """Pickle the template and the facts, since the finished message is not a template."""
        return type(self), (self.template, *self.facts)


@dataclass
class _Option:
    """An option in a template. What follows its colon arrives as the format, and is its value."""

    name: str
    spell: Callable[[str, str], str]

    def __format__(self, value: str) -> str:
        return self.spell(self.name, value)


class InfeasibleError(OptionError):
    """No matrix meets the constraints of a problem, or the loss budget of a `MinNorm`."""


class TooLargeError(OptionError):
    """The input is past a size limit. The message says what to use instead."""


def unproven(name: str, lower: float, upper: float, tol: float) -> ValueError:
    """The error for bounds on `name` that would not close to within `tol`."""
    return ValueError(
        f"{name} is between {lower:.15g} and {upper:.15g}, but the gap of {1 - lower / upper:.1e} "
        f"would not close to tol={tol:g}; ask for a larger tol"
    )
