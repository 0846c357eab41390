"""The time of `complete`: beside myFM, on ten times the data, and on hard patterns."""

from __future__ import annotations

import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import convexmc as cm
from benchmarks import hard
from benchmarks.inputs import MOVIELENS, jester
from benchmarks.tables import Options, Row, duration, figure

_USERS = 1_380  # of Jester, who have 100,000 ratings


def times(options: Options) -> Iterator[Row]:
    """Processor times, each over that of a base, and the RMSE on every fifth line of MovieLens."""
    data = cm.read(options.data / MOVIELENS)
    held = np.arange(len(data)) % 5 == 4
    base, found = _complete(data.subset(~held))
    misses = found.predict(data.rows[held], data.cols[held]) - data.values[held]
    yield _row("ml-latest-small", base, base) | {"RMSE": f"{np.sqrt(np.mean(misses**2)):.4f}"}
    if options.myfm and options.wants("myFM"):
        seconds, rmse = _myfm(options.myfm, data, held)
        yield _row("myFM on ml-latest-small", seconds, base) | {"RMSE": f"{rmse:.4f}"}

    random = np.random.default_rng(options.first_seed)
    if options.wants("band"):
        band = hard.band(random, 4000).data
        yield _row("band, 4,000 x 4,000", _complete(band)[0], base)
    if options.wants("rated-once"):
        yield _row("rated-once", _complete(hard.book_ratings(random))[0], base)
    if options.wants("jester"):
        jokes = jester(options.data)
        rows = random.permutation(jokes.shape[0])[jokes.rows]
        parts = [
            cm.Observations(rows[kept], jokes.cols[kept], jokes.values[kept])
            for kept in (rows < _USERS, rows < 10 * _USERS)
        ]
        seconds_each = [_complete(part)[0] for part in parts]
        for part, seconds in zip(parts, seconds_each, strict=True):
            yield _row(f"jester, {len(part):,} ratings", seconds, seconds_each[0])


def _complete(data: cm.Observations) -> tuple[float, cm.Completion]:
    began = time.process_time()
    found = cm.complete(data)
    return time.process_time() - began, found


def _myfm(python: str, data: cm.Observations, held: np.ndarray) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        file, script = Path(folder) / "ratings.npz", Path(__file__).with_name("myfm_peer.py")
        np.savez(
            file, rows=data.rows, cols=data.cols, values=data.values, held=held, shape=data.shape
        )
        done = subprocess.run([python, script, file], check=True, capture_output=True, text=True)
    seconds, rmse = map(float, done.stdout.split())
    return seconds, rmse


def _row(name: str, seconds: float, base: float) -> Row:
    return {"input": name, "time": duration(seconds), "over base": f"{figure(seconds / base)}x"}
