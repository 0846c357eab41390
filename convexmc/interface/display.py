"""Short forms of results: one line for a terminal, and a small table for a notebook."""

from __future__ import annotations

from collections.abc import Mapping
from html import escape
from typing import Any

import numpy as np

_MOST_SHOWN = 6  # the most numbers of one array that a one-line repr has room for


def html_table(title: str, rows: Mapping[str, object]) -> str:
    """An HTML table of names and values, for `_repr_html_`. All text is escaped.

    A value is shown by `str`, so format numbers first.
    """
    body = "".join(
        f'<tr><th style="text-align: left">{escape(name)}</th>'
        f'<td style="text-align: left">{escape(str(value))}</td></tr>'
        for name, value in rows.items()
    )
    # Jupyter and MathJax 3 typeset the text between two dollar signs, except in these classes.
    return (
        '<table class="tex2jax_ignore mathjax_ignore">'
        f"<caption>{escape(title)}</caption>{body}</table>"
    )


def brief(thing: object, *fields: str) -> str:
    """A one-line repr of these fields, which gives only the shape of an array of many numbers."""

    def shown(value: Any) -> str:
        is_large = np.size(value) > _MOST_SHOWN
        return f"<{' x '.join(map(str, value.shape))}>" if is_large else str(value)

    parts = (f"{name}={shown(getattr(thing, name))}" for name in fields)
    text = f"{type(thing).__name__}({', '.join(parts)})"
    return " ".join(text.split())  # NumPy prints a matrix on several lines
