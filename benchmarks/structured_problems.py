"""Seeded small problems with measurements, a structure, constraints, complex values or classes."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

import convexmc as cm

KINDS = (
    "dense",
    "sparse",
    "rank-one",
    "symmetric",
    "semidefinite",
    "hankel",
    "toeplitz",
    "constraints",
    "complex",
    "softmax",
    "features",
)
_MEASURED, _STRUCTURED = KINDS[:3], KINDS[3:7]
_SLACK = 1e-12


def structured_problem(seed: int, largest: int = 24) -> cm.Problem:
    """A problem of the kind KINDS[seed % 11], around a planted matrix of low rank.

    One in three also has a second of those kinds, where that makes sense. The norm, the loss, the
    form, the noise and the scale vary, and some have effects or bounds. The planted matrix meets
    every constraint, the radius and the budget. A problem has a slack only if it is refused
    without. The kind "features" is an exact fit through features.
    """
    random = np.random.default_rng([seed, 4])
    kinds = {KINDS[seed % len(KINDS)]}
    if "softmax" in kinds:
        return _classes(random, largest)
    if random.random() < 1 / 3:
        kinds.add(random.choice(KINDS[:9]))
    structure = next((kind for kind in _STRUCTURED if kind in kinds), None)
    is_complex, scale = "complex" in kinds, 10 ** random.uniform(-3, 3)
    n, m = random.integers(2, largest // (1 + is_complex) + 1, 2)
    m = n if structure in ("symmetric", "semidefinite") else m
    planted = scale * _planted(random, (n, m), structure, is_complex)

    options: dict[str, Any] = {"structure": structure}
    data, options["features"] = _data(random, planted, kinds)
    if "constraints" in kinds:
        options["constraints"] = _constraints(random, planted)
    form = random.choice(["penalized", "ball", "budget", "exact"])
    form = "exact" if "features" in kinds else form
    clean, size = data(None).values, float(np.abs(data(None).values).max()) or scale
    noise = 0.0 if form == "exact" else size * 10 ** random.uniform(-3, -0.5)
    data = data(clean + noise * _normal(random, len(clean), is_complex))

    loss: cm.Loss = cm.Squared()
    if not is_complex:
        loss = [loss, loss, loss, cm.Absolute(), cm.Huber(noise or size)][random.integers(5)]
        if random.random() < 0.15:
            by_cell = isinstance(data, cm.Observations)
            options["effects"] = cm.Effects(True, by_cell, by_cell)
        if random.random() < 0.15 and not options["features"]:
            room = np.ptp(planted) * 10 ** random.uniform(-3, -1) + scale * 1e-3
            options["bounds"] = planted.min() - room, planted.max() + room
    norm = _norm(random, (n, m), structure == "semidefinite")
    problem = _stated(cm.Penalized, data, norm, 1.0, loss, **options)
    p, q = norm.weights((n, m))
    if form == "penalized":
        slopes = problem.fit.gradient(np.zeros(len(problem.fit)))
        top = np.linalg.norm(sp.coo_array(problem.operator.adjoint(slopes)).toarray(), 2)
        lam = top / np.sqrt(p.mean() * q.mean()) * 10 ** random.uniform(-3, -0.3)
        return replace(problem, lam=lam or 1.0)
    if form == "ball":
        # With constraints or bounds the ball must hold the planted matrix. Otherwise it need not.
        u, values, vt = np.linalg.svd(planted, full_matrices=False)
        radius = norm.of_factors(np.abs(u) * values**0.5, np.abs(vt.T) * values**0.5)
        must_hold = "constraints" in options or "bounds" in options
        share = random.uniform(1.02, 1.5) if must_hold else random.uniform(0.2, 1.1)
        return _stated(cm.NormBall, data, norm, radius * share, loss, **options)
    budget = problem.total_loss(problem.space.parts(clean)) * random.uniform(1.05, 3)
    return _stated(cm.MinNorm, data, norm, budget * (form == "budget"), loss, **options)


def _stated(form: Any, *arguments: Any, **options: Any) -> cm.Problem:
    try:
        return form(*arguments, **options)
    except ValueError:  # rounding may even make equal cells differ
        return form(*arguments, **options, slack=_SLACK)


def _normal(random: np.random.Generator, shape: Any, is_complex: bool = False) -> Any:
    real = random.normal(size=shape)
    return real + 1j * random.normal(size=shape) if is_complex else real


def _planted(random: np.random.Generator, shape: Any, structure: Any, is_complex: bool) -> Any:
    (n, m), rank = shape, random.integers(1, 4)
    left, right = (_normal(random, (size, rank), is_complex) for size in shape)
    if structure in ("hankel", "toeplitz"):
        poles = random.uniform(0.9, 1, rank) * np.exp(1j * random.uniform(0, np.pi, rank))
        series = poles ** np.arange(n + m - 1)[:, None] @ _normal(random, rank, True)
        matrix = (series if is_complex else series.real)[np.add.outer(range(n), range(m))]
        return matrix if structure == "hankel" else matrix[::-1]
    if structure is None:
        return left @ right.T
    signs = random.choice([-1, 1], rank) if structure == "symmetric" else 1
    matrix = left * signs @ left.conj().T
    return (matrix + matrix.conj().T) / 2


def _data(random: np.random.Generator, planted: Any, kinds: set[str]) -> tuple[Any, Any]:
    """A function from values, or None for the planted ones, to the data; and any features."""
    shape, is_complex = planted.shape, np.iscomplexobj(planted)
    count = max(int(planted.size * random.uniform(0.2, 1.3)), 2)
    gain, features = 10 ** random.uniform(-2, 2), None
    if "features" not in kinds and kinds & {"dense", "sparse"}:
        operator = gain * _normal(random, (count, planted.size), is_complex)
        if "sparse" in kinds:
            kept = random.random(operator.shape) < 3 / planted.size
            kept[0, 0] = True
            operator = sp.csr_array(operator * kept)
        clean, make = operator @ planted.ravel(), lambda y: cm.Measurements(operator, y, shape)
    elif "features" not in kinds and "rank-one" in kinds:
        a, b = (gain * _normal(random, (count, size), is_complex) for size in shape)
        b = a.conj() if "semidefinite" in kinds else b
        clean, make = np.sum(a @ planted * b, axis=1), lambda y: cm.Measurements.rank_one(a, b, y)
    else:
        table = planted
        if "features" in kinds:
            a, b = (random.normal(size=(size * random.integers(1, 4), size)) for size in shape)
            table, features = a @ planted @ b.T, cm.Features(a, b)
        seen = random.random(table.shape) < random.uniform(0.2, 0.9)
        seen[0, 0] = True
        clean, make = table[seen], lambda y: cm.Observations(*np.nonzero(seen), y, table.shape)
    return (lambda y: make(clean if y is None else y)), features


def _constraints(random: np.random.Generator, planted: Any) -> cm.Constraints:
    """Row sums, the diagonal, both margins or random rows. Some real ones are inequalities."""
    n, m = planted.shape
    rows, cols = np.kron(np.eye(n), np.ones(m)), np.kron(np.ones(n), np.eye(m))
    diagonal = sp.csr_array(np.eye(n * m)[np.arange(min(n, m)) * (m + 1)])
    general = random.normal(size=(random.integers(1, 6), n * m)) * 10 ** random.uniform(-2, 2)
    operator = [rows, diagonal, np.vstack([rows, cols]), general][random.integers(4)]
    values = operator @ planted.ravel()
    if np.iscomplexobj(planted) or random.random() < 0.6:
        return cm.Constraints(operator, values, values)
    room = np.abs(values).max() * 10 ** random.uniform(-3, -1, (2, len(values)))
    return cm.Constraints(operator, values - room[0], values + room[1] if n % 2 else None)


def _norm(random: np.random.Generator, shape: Any, same_sides: bool) -> cm.Norm:
    p, q = (random.dirichlet(np.full(size, 3)) for size in shape)
    q, power = p if same_sides else q, random.uniform(0.3, 1)
    weighted, local = cm.WeightedTraceNorm(p, q), cm.LocalMaxNorm(p**power, q**power)
    return [cm.TraceNorm(), cm.TraceNorm(), weighted, cm.MaxNorm(), local][random.integers(5)]


def _classes(random: np.random.Generator, largest: int) -> cm.Problem:
    """Multi-class regression, or a table with a real column and two variables that have holes."""
    n, width, k = random.integers([4, 2, 2], [3 * largest, largest // 2 + 2, 7])
    examples = random.normal(size=(n, width))

    def chances() -> Any:
        scores = examples @ random.normal(size=(width, k)) / np.sqrt(width)
        if random.random() < 0.25:
            return np.exp(scores) / np.exp(scores).sum(axis=1, keepdims=True)
        return np.eye(k)[(scores + random.gumbel(size=(n, k))).argmax(axis=1)]

    options: dict[str, Any] = {}
    if random.random() < 0.6:
        table, shape, loss = chances(), (width, k), cm.Softmax()
        options["features"] = cm.Features(examples)
    else:
        first, second = chances(), chances()
        first[1:][random.random(n - 1) < 0.3] = np.nan
        table = np.c_[examples[:, 0], first, second]
        shape, groups = table.shape, [cm.Softmax("a")] * k + [cm.Softmax("b")] * k
        loss = cm.ByColumn([cm.Squared(), *groups])
    if random.random() < 0.4 and (np.nansum(table, axis=0) != 0).all():
        options["effects"] = cm.Effects(rows=bool(random.integers(2)), ridge=[1.0, 0.0])
    data, norm = cm.Observations.from_dense(table), _norm(random, shape, False)
    p, q = norm.weights(shape)
    unit = np.sqrt(p.mean() * q.mean())
    penalized = cm.Penalized(
        data, norm, np.sqrt(n) / unit * 10 ** random.uniform(-2, 0), loss, **options
    )
    form = random.integers(3)
    if form == 0:
        return penalized
    rough = cm.solve(penalized, tol=0.1, max_iter=20, strict=False)
    size = norm.of_factors(rough.left, rough.right)
    if form == 1:
        return cm.NormBall(data, norm, size or unit, loss, **options)
    budget = (rough.objective - penalized.lam * size) * random.uniform(1.01, 1.3)
    return cm.MinNorm(data, norm, budget, loss, **options)
