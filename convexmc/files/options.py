"""What a user can say about a file. Each option is also a command-line flag of the same name."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from convexmc.interface.errors import OptionError

_CHOICES: dict[str, tuple[object, object]] = {
    "layout": ("long", "wide"),
    "header": (True, False),
    "decimal": (".", ","),
    "case": ("keep", "ignore"),
}


@dataclass
class Options:
    """The keywords of `convexmc.read`. None means that the file has to show the answer.

    `columns`, `keep`, `ignore` and `missing` become lists of text, and `codes` a dict of numbers.
    """

    layout: str | None = None
    header: bool | None = None
    columns: Any = None
    labels: str | int | None = None
    keep: Any = None
    ignore: Any = None
    missing: Any = None
    codes: Any = None
    case: str | None = None
    sep: str | None = None
    decimal: str | None = None
    skip: int | None = None
    footer: int | None = None
    sheet: str | None = None
    encoding: str = "utf-8-sig"

    def __post_init__(self) -> None:
        self.columns, self.keep, self.ignore = map(_items, (self.columns, self.keep, self.ignore))
        self.missing, self.codes = _items(self.missing), _codes(self.codes)
        try:
            "".encode(self.encoding)
        except LookupError:
            raise OptionError('{encoding:"{}"} is not a known encoding', self.encoding) from None
        for name, choices in _CHOICES.items():
            if (given := getattr(self, name)) not in (None, *choices):
                raise OptionError("{" + name + "} must be {!r} or {!r}, not {!r}", *choices, given)
        for name in "skip", "footer":
            if (given := getattr(self, name)) is not None and not (
                isinstance(given, int) and given >= 0
            ):
                raise OptionError("{" + name + "} counts lines, so it cannot be {!r}", given)
        if self.columns and not len(self.columns) == len(set(self.columns)) == 3:
            raise OptionError('name three different columns, as in {columns:"ROW,COLUMN,VALUE"}')
        if self.columns and self.wide:
            raise OptionError("{columns} is only for the long layout")
        if self.layout == "long" and self.wide:
            raise OptionError("{labels} and {keep} are only for the wide layout")

    @property
    def wide(self) -> bool:
        """Whether an option says that the table is wide."""
        return self.layout == "wide" or self.labels is not None or bool(self.keep)


def _items(given: Any) -> list[str]:
    """One item, several in a list, or several in one text with commas between them, as text."""
    if isinstance(given, str):
        given = given.split(",")
    elif not isinstance(given, Iterable):
        given = [] if given is None else [given]
    return [str(item).strip() for item in given]


def _codes(given: Any) -> dict[str, float]:
    written = (item.rsplit("=", 1) for item in _items(given))  # the word may be <=10
    pairs = given.items() if isinstance(given, Mapping) else written
    try:
        codes = {str(word).strip(): float(number) for word, number in pairs}
        if all(map(math.isfinite, codes.values())):
            return codes
    except (ValueError, TypeError):
        pass
    raise OptionError('give each word a number, as in {codes:"y=1,n=-1"}, not {!r}', given)
