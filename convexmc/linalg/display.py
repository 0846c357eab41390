"""Small tables for notebooks."""

from collections.abc import Mapping
from html import escape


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
