"""A wide table's columns of categories: a few words that recur, which are read as their numbers."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from convexmc.files.cells import as_text, distinct
from convexmc.files.layout import Outline, is_key
from convexmc.interface.errors import OptionError
from convexmc.linalg.arrays import Vector

#: Text with more different words than this is taken for names or remarks.
MOST_WORDS = 30
# Some marks for a hole are also words: NA is a continent, and null an allele.
_COULD_BE_WORD = re.compile(r"[\w/]+").fullmatch
_ABBREVIATION = re.compile(r"[A-Z]{1,5}").fullmatch  # such as EU or LATAM
_ONE_WORD_OR_TWO = (
    '{}: {!r} differs from {!r} only in letter case, and both recur; pass {case:"ignore"} if they '
    'are one word, or {case:"keep"} if they are two'
)


class Category(NamedTuple):
    """A column of text, in which the value k stands for words[k], and NaN for a hole.

    `marks` are the words that were taken for holes. A `question` says what is in doubt.
    """

    values: Vector
    words: list[Any]
    marks: list[str]
    question: OptionError | None


def read_categories(
    table: Outline,
    cells: NDArray[Any],
    text: list[int],
    typed: list[int],
    number_holes: Collection[str],
) -> dict[int, Category]:
    """Those of the columns `text` that join the matrix.

    Those that the options keep join it. Otherwise the categories do, if any has a hole to fill.
    Those that are `typed` as categories always do. `number_holes` are the marks that the columns
    of numbers have in their holes.
    """
    kept = table.kept
    wanted = [j for j in text if (j in kept if kept else j in typed or not is_key(table.name(j)))]
    found = {j: _category(table, j, cells[:, j], number_holes) for j in wanted}
    certain = kept or {*typed}
    found = {j: own for j, own in found.items() if j in certain or _are_categories(own.values)}
    for own in found.values():
        if own.question:
            raise own.question
    has_hole = any(np.isnan(own.values).any() for own in found.values())
    return {j: own for j, own in found.items() if has_hole or j in certain}


def holds_words(table: Outline, cells: NDArray[Any], number_holes: Collection[str]) -> bool:
    """Whether a column that has only marks for a hole may rather have a word, such as NA."""
    texts = [*{*map(as_text, cells)}]
    return len(_marks(table, texts, number_holes)[0]) < len(texts)


def _category(
    table: Outline, j: int, cells: NDArray[Any], number_holes: Collection[str]
) -> Category:
    """Column j with its words in order. Where there is doubt, no word is merged or dropped."""
    places, found = distinct(cells)
    texts, sizes = [*map(as_text, found)], np.bincount(places)
    marks, doubtful = _marks(table, texts, number_holes)
    keys = ["" if text in marks else _key(text) for text in texts]
    counts: Counter[str] = Counter()
    for key, size in zip(keys, sizes, strict=True):
        counts[key] += size

    question, where = None, f"column {table.name(j)}"
    # A spelling that occurs once is a slip. Two that recur, such as Bb and bb, may be two words.
    recurring: dict[str, str] = {}
    for key in (key for key in counts if counts[key] > 1 and table.options.case is None):
        if (twin := recurring.setdefault(key.casefold(), key)) != key:
            question = question or OptionError(_ONE_WORD_OR_TWO, where, key, twin)
    if table.options.case != "keep" and not question:
        keys = [*map(str.casefold, keys)]
    if doubtful:
        message = (
            '{0}: {1!r} could be a word or a missing value; pass {missing:"{2}{1}"} if it marks a '
            'missing value, or {missing:"{2}none"} if it is a word'
        )
        question = OptionError(message, where, doubtful[0], ",".join([*table.options.missing, ""]))

    commonest = {keys[k]: found[k] for k in np.argsort(sizes, kind="stable")}
    order = {key: k for k, key in enumerate(sorted({*keys} - {""}))}
    values = np.array([order.get(key, np.nan) for key in keys])[places]
    return Category(values, [*map(commonest.get, order)], [*filter(None, marks)], question)


def _marks(
    table: Outline, texts: list[str], number_holes: Collection[str]
) -> tuple[list[str], list[str]]:
    """The texts that mark a hole in a column of words, and those that may or may not.

    A fill must never overwrite a word. So NA is a hole only if the options say so, or if the
    file's numbers have it in their holes and it does not stand among abbreviations.
    """
    notation = table.notation
    named = {"", *map(str.casefold, notation.missing)}
    words = [text for text in texts if not notation.is_missing(text)]
    abbreviated = bool(words) and all(map(_ABBREVIATION, words))
    marks, doubtful = [], []
    for text in filter(notation.is_missing, texts):
        if text.casefold() in named:
            marks.append(text)
        elif "none" in table.options.missing or text.casefold() == "none":  # which is an answer
            continue
        elif _COULD_BE_WORD(text) and (abbreviated or text not in number_holes):
            doubtful.append(text)
        else:
            marks.append(text)
    return marks, doubtful


def _key(word: str) -> str:
    """A word apart from its Unicode form and a final full stop."""
    return unicodedata.normalize("NFKC", word).removesuffix(".")


def _are_categories(values: Vector) -> bool:
    """Whether a column has a few words that recur.

    A blank among remarks is no hole. So where most rows are blank, as under a question that few
    answered, three quarters of the words must recur.
    """
    counts = np.unique(values[~np.isnan(values)], return_counts=True)[1]
    mostly_filled = 2 * counts.sum() >= len(values)
    most_recur = 4 * np.count_nonzero(counts == 1) <= len(counts)
    few = 2 <= len(counts) <= min(MOST_WORDS, counts.sum() / 2)
    return bool(few and (mostly_filled or most_recur))
