"""Which cells are held out, so that they are as hard to predict as the holes."""

from __future__ import annotations

import math

import numpy as np

from convexmc.linalg.arrays import Indices, Matrix
from convexmc.problem.observations import Observations

_DENSE = 1 / 3  # with a smaller share of its cells, no line of a table can stand in for another
_DONORS, _RECIPIENTS = 200, 25_000  # samples of the lines, which bound the work
_BEYOND_CHANCE = 1.3  # the holes' largest singular value, over that of holes at random
# A line can stand in for another if it has this share of the other's cells, as a fold dealt at
# random would leave it, and this share of the other's holes.
_OF_CELLS, _OF_HOLES = 0.8, 0.25
_FEWEST = 20  # held-out cells that are worth scoring
_FEW_LINKS = 0.25  # the share of a held-out cell's chains with which a hole is unlike it
_DETOUR = 2  # one more row and one more column in a chain
_PROBES = 16  # rows from which distances are measured


def is_dense(data: Observations) -> bool:
    """Whether the data are a table with holes, and not a few cells of a large matrix."""
    lines = float(np.count_nonzero(data.row_totals) * np.count_nonzero(data.col_totals))
    return bool(len(data) >= _DENSE * max(lines, math.prod(data.shape) / 4))


def places(structure: str | None, rows: Indices, cols: Indices, m: int) -> Indices:
    """A number for each cell of a table with m columns. Cells that `structure` ties share one."""
    if structure in ("hankel", "toeplitz"):
        return rows + cols if structure == "hankel" else rows - cols
    if structure:
        rows, cols = np.minimum(rows, cols), np.maximum(rows, cols)
    return rows * (m + 1) + cols


def deal(data: Observations, folds: int, seed: int, structure: str | None = None) -> Indices:
    """Each observation's fold at random, or −1 if it has no weight.

    Places are dealt, not observations, so a repeated or mirrored cell is never on both sides of a
    split. They are dealt row by row, so every fold leaves each row its share of them.
    """
    counts = data.weights > 0
    rows, cols = data.rows[counts], data.cols[counts]
    _, first, place = np.unique(places(structure, rows, cols, data.shape[1]), True, True)
    order = np.argsort(rows[first] + np.random.default_rng(seed).random(len(first)) / 2)
    fold = np.full(len(data), -1)
    fold[counts] = np.argsort(order)[place] % folds
    return fold


def transplant(data: Observations, folds: int, seed: int, axis: int) -> Indices | None:
    """Folds in which the rows (axis 0) or columns (axis 1) of a dense table get others' holes.

    So blocks, runs and late years are held out as such. The result is None if the holes look
    random, or if most of them are in lines for which no other can stand in.
    """
    counts, random = data.weights > 0, np.random.default_rng(seed)
    sides = (data.rows, data.cols) if axis == 0 else (data.cols, data.rows)
    lines, spots = (np.unique(side[counts], return_inverse=True)[1] for side in sides)
    known = np.zeros((lines.max() + 1, spots.max() + 1), dtype=bool)
    known[lines, spots] = True
    donors = random.permutation(known[~known.all(axis=1)])[:_DONORS]
    share = known.mean()
    chance = math.sqrt(share * (1 - share)) * np.sqrt(donors.shape).sum()
    if not donors.size or np.linalg.norm(donors - share, 2) < _BEYOND_CHANCE * chance:
        return None

    recipients = random.permutation(len(known))[:_RECIPIENTS]
    has, holes = known[recipients].astype(np.float32), (~donors).sum(axis=1)
    suits = (has @ donors.T >= _OF_CELLS * donors.sum(axis=1)) & (
        has @ ~donors.T >= _OF_HOLES * holes
    )
    # A race of exponential clocks draws each a donor, and favours those that suit few.
    clocks = np.where(suits, random.exponential(size=suits.shape) * suits.sum(axis=0), np.inf)
    turns, able = np.full(known.shape, -1), suits.any(axis=1)
    dealt = able.cumsum()[:, None] % folds
    turns[recipients] = np.where(able[:, None] & ~donors[clocks.argmin(axis=1)], dealt, -1)
    fold = np.full(len(data), -1)
    fold[counts] = turns[lines, spots]
    covers_most = 2 * holes @ suits.any(axis=0) >= holes.sum()
    return fold if covers_most and (fold >= 0).sum() >= _FEWEST else None


def remote_share(data: Observations, training: Observations, test: Indices) -> float:
    """The share of the holes that are further from the data than the held-out cells `test`.

    A cell is predicted through the chains of observations that link its row to its column. Outside
    a band, or between two blocks, they are far longer or far fewer than for an observed cell.
    """
    rows, cols = data.rows[test], data.cols[test]
    probes = np.sort(np.random.default_rng(0).permutation(np.unique(rows))[:_PROBES])
    held = np.searchsorted(probes, rows[probed := np.isin(rows, probes)]), cols[probed]
    lengths, links = _chains(data, probes)
    held_lengths, held_links = (own[held] for own in _chains(training, probes))
    remote = lengths > np.quantile(held_lengths, 0.75, method="lower") + _DETOUR
    if (usual := np.median(held_links)) >= _DENSE:  # among few links, their number is chance
        remote |= links < _FEW_LINKS * usual
    holes = (lengths > 1) & (data.col_totals > 0)
    return float(remote[holes].mean()) if holes.any() else 0.0


def _chains(data: Observations, rows: Indices) -> tuple[Matrix, Matrix]:
    """For each cell (i, j) of these rows, the length of the shortest chain, and the share of links.

    Observed cells (i, j′) and (i′, j) are linked if (i′, j′) is observed too.
    """
    from scipy.sparse.csgraph import shortest_path  # slow to import

    cells = data.subset(data.weights > 0).cells
    lengths = shortest_path(cells.graph(), indices=rows, unweighted=True)[:, data.shape[0] :]
    seen = (cells.totals(np.ones(len(cells.rows))) > 0).astype(float)
    possible = np.outer(seen[rows].sum(axis=1), seen.sum(axis=0))
    return lengths, (seen.T @ (seen @ seen[rows].toarray().T)).T / np.maximum(possible, 1)
