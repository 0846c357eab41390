"""`MatrixCompleter` against medians and scikit-learn's imputers, on nine real tables.

Run `python -m benchmarks imputation --data FOLDER`; without the folder, only the four tables that
come with scikit-learn are measured. The score is the root mean square error on the hidden cells, in
each column's standard deviation, and for GDP on logarithms. It is averaged over as many masks as
hide 5,000 cells in all. The other imputers have their default settings and get standardised
columns, and GDP's logarithms. `MatrixCompleter` gets the raw table.
"""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from sklearn import datasets
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.preprocessing import StandardScaler

import convexmc as cm
from convexmc.linalg.arrays import Matrix

try:
    from sklearn.impute import IterativeImputer
except ImportError:  # it is experimental before scikit-learn 1.10
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer

HIDDEN, ENOUGH = 0.2, 5_000
BUNDLED = ("wine", "diabetes", "breast_cancer", "digits")

Imputer = Callable[[Matrix], Matrix]
#: Takes a table's shape and a random generator to the cells that are hidden.
Hiding = Callable[[Any, np.random.Generator], Any]


def at_random(shape: Any, random: np.random.Generator) -> Any:
    """A fifth of the cells."""
    return random.random(shape) < HIDDEN


def late_years(shape: Any, random: np.random.Generator) -> Any:
    """The last third of a fifth of the rows."""
    return np.outer(random.random(shape[0]) < HIDDEN, np.arange(shape[1]) >= 2 * shape[1] // 3)


def outages(shape: Any, random: np.random.Generator) -> Any:
    """Runs of 48 rows, in each of which a fifth of the columns is hidden."""
    return at_random((shape[0] // 48 + 1, shape[1]), random).repeat(48, axis=0)[: shape[0]]


def late_starts(shape: Any, random: np.random.Generator) -> Any:
    """The older half of a quarter of the columns, in a table whose newest row is first."""
    return np.outer(np.arange(shape[0]) >= shape[0] // 2, random.permutation(shape[1]) % 4 == 0)


_PENGUINS = [
    *("Culmen Length (mm)", "Culmen Depth (mm)", "Flipper Length (mm)", "Body Mass (g)"),
    *("Delta 15 N (o/oo)", "Delta 13 C (o/oo)"),
]
#: Each table's file, how to read it, and how its blocks are hidden, if it has an order.
FILES: dict[str, tuple[str, dict[str, Any], Hiding | None]] = {
    "air quality": (
        "air-quality/AirQualityUCI.csv.gz",
        {"layout": "wide", "ignore": "Date,Time", "missing": -200},
        outages,
    ),
    "life expectancy": ("world-bank/life-expectancy.csv", {"encoding": "mac_roman"}, late_years),
    "GDP": ("world-bank/gdp.csv", {}, late_years),
    "Treasury": ("treasury/daily-treasury-rates.csv", {}, late_starts),
    "penguins": ("penguins/penguins_raw.csv", {"keep": _PENGUINS}, None),
}


def tables(folder: Path) -> Iterator[tuple[str, Matrix, Hiding]]:
    """Each table, without its empty rows and columns, under each way of hiding cells."""
    for name in BUNDLED:
        yield name.replace("_", " "), getattr(datasets, f"load_{name}")().data, at_random
    for name, (file, options, blocks) in FILES.items():
        if (folder / file).exists():
            data = cm.read(folder / file, **options)
            table = np.full(data.shape, np.nan)
            table[data.rows, data.cols] = data.values
            table = table[data.row_totals > 0][:, data.col_totals > 0]
            yield name, table, at_random
            if blocks:
                yield f"{name}, blocks", table, blocks


def standardised(imputer: Imputer) -> Imputer:
    """`imputer`, run on columns standardised by their visible cells."""

    def impute(table: Matrix) -> Matrix:
        scaler = StandardScaler()
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return scaler.inverse_transform(imputer(scaler.fit_transform(table)))

    return impute


def row_median(table: Matrix) -> Matrix:
    """Each hole gets the median of its row."""
    return SimpleImputer(strategy="median").fit_transform(table.T).T


OTHERS: dict[str, Imputer] = {
    "column median": SimpleImputer(strategy="median").fit_transform,
    "row median": standardised(row_median),
    "KNNImputer": standardised(KNNImputer().fit_transform),
    "IterativeImputer": standardised(IterativeImputer(random_state=0).fit_transform),
}


def masks(table: Matrix, hiding: Hiding, seed: int) -> Iterator[Any]:
    """The cells to hide, in turn. They have values, and leave one in every row."""
    random, known, count = np.random.default_rng(seed), ~np.isnan(table), 0
    while count < ENOUGH:
        hidden = hiding(table.shape, random) & known
        hidden &= (known & ~hidden).any(axis=1, keepdims=True)
        count += hidden.sum()
        yield hidden


def score(table: Matrix, hidden: Any, imputer: Imputer) -> float:
    """The error on the hidden cells of a table, leaving out its constant columns."""
    filled, spreads = imputer(np.where(hidden, np.nan, table)), np.nanstd(table, axis=0)
    rows, cols = np.nonzero(hidden & (spreads > 0))
    return float(np.sqrt(np.mean(np.square((filled - table)[rows, cols] / spreads[cols]))))


def ours(logs: bool) -> Imputer:
    """`MatrixCompleter` on the raw values, of which the table may hold the logarithms."""
    impute: Imputer = cm.MatrixCompleter().fit_transform
    return (lambda table: np.log(impute(np.exp(table)))) if logs else impute


def run(folder: Path = Path("data"), seed: int = 700, only: str = "") -> str:
    """The errors as a Markdown table, with the least of each row in bold."""
    lines = [
        f"| table | {' | '.join(OTHERS)} | MatrixCompleter |",
        "|---" * (len(OTHERS) + 2) + "|",
    ]
    for name, raw, hiding in tables(folder):
        if not re.search(only, name):
            continue
        table = np.log(raw) if (logs := name.startswith("GDP")) else raw
        errors = [
            np.mean([score(table, hidden, imputer) for hidden in masks(table, hiding, seed)])
            for imputer in (*OTHERS.values(), ours(logs))
        ]
        cells = [f"**{e:.3f}**" if e == min(errors) else f"{e:.3f}" for e in errors]
        lines.append(f"| {name} | {' | '.join(cells)} |")
    return "\n".join(lines)
