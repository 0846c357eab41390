"""The papers' rates, with every hidden constant set to 1.

There are s samples from an n × m matrix with n ≥ m, the loss is 1-Lipschitz, and the class is W_r.
Theorem numbers are those of Foygel, Salakhutdinov, Shamir and Srebro; the sample sizes are from
Srebro's "A Tale of Two Norms". Arguments may be arrays.
"""

from __future__ import annotations

from typing import TypeAlias

import numpy as np

from convexmc.linalg.arrays import Vector

Numbers: TypeAlias = float | Vector


def square_root(r: Numbers, n: Numbers, s: Numbers) -> Numbers:
    """Excess error √(rn·log n/s), Theorems 1 and 3.

    It holds for true marginals that are uniform or of a product distribution, and for smoothed
    marginals of any distribution.
    """
    return np.sqrt(r * n * np.log(n) / s)


def cube_root(r: Numbers, n: Numbers, s: Numbers) -> Numbers:
    """Excess error ∛(rn·log n/s), Theorem 2: true marginals of any distribution, bounded loss."""
    return np.cbrt(r * n * np.log(n) / s)


def empirical(r: Numbers, n: Numbers, m: Numbers, s: Numbers) -> Numbers:
    """Excess error √(r·max(n, m)·log(n + m)/s), Theorem 4: smoothed empirical marginals."""
    return np.sqrt(r * np.maximum(n, m) * np.log(n + m) / s)


def transductive(r: Numbers, n: Numbers, s: Numbers, b: Numbers = 1.0) -> Numbers:
    """Excess error √(rn·√(log n)/s) + b/√s, Theorem 5: a random split, loss bounded by b."""
    return np.sqrt(r * n * np.sqrt(np.log(n)) / s) + b / np.sqrt(s)


def trace_norm_samples(tc: Numbers, n: Numbers, m: Numbers, error: Numbers) -> Numbers:
    """tc·(n + m)·log n/ε² samples give excess absolute error ε, if they are drawn uniformly."""
    return tc * (n + m) * np.log(n) / error**2


def max_norm_samples(mc: Numbers, n: Numbers, m: Numbers, error: Numbers) -> Numbers:
    """mc·(n + m)/ε² samples give excess absolute error ε, under any distribution."""
    return mc * (n + m) / error**2


def max_norm_squared_samples(
    rank: Numbers, n: Numbers, m: Numbers, error: Numbers, variance: Numbers = 0.0
) -> Numbers:
    """rank·(n + m)·log³(1/ε)/ε·(σ² + ε)/ε samples give squared error σ² + ε, for small ε."""
    return rank * (n + m) * np.log(1 / error) ** 3 / error * (variance + error) / error
