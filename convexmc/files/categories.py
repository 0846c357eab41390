"""A wide table's columns of categories: a few words that recur, which are read as their numbers."""

import unicodedata
from typing import Any

import numpy as np
from numpy.typing import NDArray

from convexmc.files.cells import as_text, distinct
from convexmc.files.layout import Outline, is_key
from convexmc.files.values import Notation
from convexmc.linalg.arrays import Vector

# Text with more different words than this is taken for names or remarks.
_MOST_WORDS = 30


def read_categories(
    table: Outline, cells: NDArray[Any], text: list[int]
) -> dict[int, tuple[Vector, list[Any]]]:
    """For each of the columns `text` that joins the matrix, its values and its words.

    Those that the options keep join it. Otherwise the categories do, if any has a hole to fill.
    """
    if kept := table.kept:
        return {j: _numbered(cells[:, j], table.notation) for j in text if j in kept}
    found = {j: _numbered(cells[:, j], table.notation) for j in text if not is_key(table.name(j))}
    found = {j: column for j, column in found.items() if _are_categories(*column)}
    return found if any(np.isnan(values).any() for values, _ in found.values()) else {}


def _numbered(cells: NDArray[Any], notation: Notation) -> tuple[Vector, list[Any]]:
    """Each cell's place among the sorted words, or NaN, and their commonest spellings."""
    places, found = distinct(cells)
    keys = [_key(text) if _is_word(text := as_text(cell), notation) else "" for cell in found]
    spellings = {keys[k]: found[k] for k in np.argsort(np.bincount(places), kind="stable")}
    order = {key: k for k, key in enumerate(sorted({*keys} - {""}))}
    return np.array([order.get(key, np.nan) for key in keys])[places], [*map(spellings.get, order)]


def _key(word: str) -> str:
    """A word apart from its letter case, its Unicode form and a final full stop."""
    return unicodedata.normalize("NFKC", word).casefold().removesuffix(".")


def _is_word(text: str, notation: Notation) -> bool:
    """Among categories "none" is an answer, which a fill must not overwrite."""
    answer = text.casefold() == "none" and text not in notation.missing
    return answer or not notation.is_missing(text)


def _are_categories(values: Vector, words: list[Any]) -> bool:
    """Whether the words recur, and most rows have one. A blank among remarks is no hole."""
    count = int(np.count_nonzero(~np.isnan(values)))
    return 2 <= len(words) <= min(_MOST_WORDS, count / 2) and 2 * count >= len(values)
