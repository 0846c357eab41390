"""`MatrixCompleter` against scikit-learn's imputers, on four of the tables that come with it.

Run `python -m benchmarks.imputation`. A fifth of the cells is hidden at random, and the score is
the root mean square error on them, in each column's standard deviation. It is averaged over as many
masks as hide 10,000 cells in all, since on a small table it varies by several percent between them.
The other imputers have their default settings and get standardised columns, which they need.
`MatrixCompleter` gets the raw table.
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable

import numpy as np
from sklearn import datasets
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.preprocessing import StandardScaler

from convexmc.completion.estimator import MatrixCompleter
from convexmc.linalg.arrays import Matrix

try:
    from sklearn.impute import IterativeImputer
except ImportError:  # it is experimental before scikit-learn 1.10
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer

HIDDEN = 0.2
ENOUGH = 10_000
TABLES = ("wine", "diabetes", "breast_cancer", "digits")

Imputer = Callable[[Matrix], Matrix]


def standardised(imputer: Imputer) -> Imputer:
    """`imputer`, run on columns standardised by their visible cells."""

    def impute(table: Matrix) -> Matrix:
        scaler = StandardScaler()
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return scaler.inverse_transform(imputer(scaler.fit_transform(table)))

    return impute


IMPUTERS: dict[str, Imputer] = {
    "column mean": SimpleImputer().fit_transform,
    "KNNImputer": standardised(KNNImputer().fit_transform),
    "IterativeImputer": standardised(IterativeImputer(random_state=0).fit_transform),
    "MatrixCompleter": MatrixCompleter().fit_transform,
}


def score(table: Matrix, imputer: Imputer, seed: int) -> float:
    """The error on the hidden cells of a table, leaving out its constant columns."""
    hidden = np.random.default_rng(seed).random(table.shape) < HIDDEN
    filled = imputer(np.where(hidden, np.nan, table))
    spreads = table.std(axis=0)
    rows, cols = np.nonzero(hidden & (spreads > 0))
    return float(np.sqrt(np.mean(np.square((filled - table)[rows, cols] / spreads[cols]))))


def run() -> str:
    """The errors as a Markdown table, with the least of each row in bold."""
    lines = [f"| table | {' | '.join(IMPUTERS)} |", "|---" * (len(IMPUTERS) + 1) + "|"]
    for name in TABLES:
        table = getattr(datasets, f"load_{name}")().data
        seeds = range(math.ceil(ENOUGH / (HIDDEN * table.size)))
        errors = [np.mean([score(table, f, seed) for seed in seeds]) for f in IMPUTERS.values()]
        cells = [f"**{e:.3f}**" if e == min(errors) else f"{e:.3f}" for e in errors]
        lines.append(f"| {name.replace('_', ' ')} | {' | '.join(cells)} |")
    return "\n".join(lines)
