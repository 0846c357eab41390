"""Columns of fixed-width bytes as categories, without a Python string for every cell."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from convexmc.linalg.arrays import Indices
from convexmc.linalg.threads import cores

_MIXER = 0x9E3779B97F4A7C15  # 2⁶⁴ over the golden ratio. It is odd, so it has an inverse.
# Until glibc has freed a piece this large, it hands memory back after each block, to be faulted in
# again for the next. 32 MiB is too large to count.
_HEAP = 31 * 2**20
_RUN = 8  # runs of one label that are this long, as in a sorted file, are hashed once each
_SLOTS = 2**16  # a hash table this large has few collisions, and still fits in cache
# One thread reads the text, and cannot feed many more. Each costs the memory of a parser.
_THREADS = min(4, cores())


def gather(parse: Callable[[str], pd.DataFrame], blocks: Iterable[str]) -> pd.DataFrame:
    """Parse blocks of text in threads, and join them. Bytes, 8·k wide, become categorical text.

    Each block is packed as it comes, because touching fresh memory costs as much as parsing does.
    Raises ValueError if a cell has lost text: it fills its bytes, or a word became infinity.
    """

    def pack(block: str) -> list[Any]:
        return [_packed(column.to_numpy()) for _, column in parse(block).items()]

    bytes(_HEAP)  # freed at once, and never touched
    jobs: list[Future[list[Any]]] = []
    with ThreadPoolExecutor(_THREADS) as pool:
        for block in blocks:
            jobs.append(pool.submit(pack, block))
            if len(jobs) > _THREADS:
                jobs[-1 - _THREADS].result()  # read no further ahead than the threads need
        columns = zip(*(job.result() for job in jobs), strict=True)
        return pd.DataFrame(dict(enumerate(pool.map(_joined, columns))), copy=False)


def _packed(cells: NDArray[Any]) -> Any:
    if cells.dtype.kind == "f" and np.isinf(cells).any():
        raise ValueError("a value is not finite")
    if cells.dtype.kind != "S" or cells.itemsize == 1:
        return cells
    places, texts = _distinct(cells)
    return places.astype(np.min_scalar_type(len(texts))), texts


def _joined(pieces: tuple[Any, ...]) -> pd.Series:
    if not isinstance(pieces[0], tuple):
        return pd.Series(np.concatenate(pieces), dtype=pieces[0].dtype, copy=False)
    ranks, texts = _distinct(np.concatenate([texts for _, texts in pieces]))
    if texts[:, None].view(np.uint8)[:, -1].any():
        raise ValueError("a label may have been cut")
    # The smallest type, which is the one that pandas would copy the codes into.
    ranks = ranks.astype(np.min_scalar_type(-len(texts) - 2))
    codes, done = np.empty(sum(len(places) for places, _ in pieces), ranks.dtype), 0
    for places, local in pieces:
        codes[done : done + len(places)] = ranks.take(places)
        ranks, done = ranks[len(local) :], done + len(places)
    categories = pd.Index([text.decode() for text in texts.tolist()], dtype=object)
    return pd.Series(pd.Categorical.from_codes(codes, categories, validate=False), copy=False)


def _distinct(cells: NDArray[np.bytes_]) -> tuple[Indices, NDArray[np.bytes_]]:
    """As pandas.factorize, by hashing 8 bytes at a time as an integer."""
    first, *others = cells[:, None].view(np.uint64).T
    places, found = _distinct_words(first)
    if not (others := [*filter(np.any, others)]):
        return places, found.view("S8").astype(cells.dtype)
    for word in others:
        part, parts = _distinct_words(word)
        places, found = _distinct_words((places * len(parts) + part).view(np.uint64))
    texts = np.empty(len(found), cells.dtype)
    texts[places] = cells
    return places, texts


def _distinct_words(words: NDArray[np.uint64]) -> tuple[Indices, NDArray[np.uint64]]:
    changes = words[1:] != words[:-1]
    if _RUN * (np.count_nonzero(changes) + 1) <= len(words):
        starts = np.flatnonzero(np.r_[True, changes])
        places, found = _distinct_words(words[starts])
        return places.repeat(np.diff(starts, append=len(words))), found
    # pandas' hash table is much quicker if the bits of text are mixed first.
    places, found = pd.factorize(words * np.uint64(_MIXER), size_hint=_SLOTS)
    return places, found * np.uint64(pow(_MIXER, -1, 2**64))
