"""What the fixture of the pytest plugin does. Its hooks are in `pytest_convexmc`."""

from __future__ import annotations

import base64
import hashlib
import io
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from convexmc.oracle.answers import Given
from convexmc.oracle.report import Report, check, fits
from convexmc.problem.forms import Problem
from convexmc.program.candidate import Candidate
from convexmc.testing.baseline import Level, Standing, sharpened


@dataclass
class Assertion:
    """`assert_optimal` for one test, whose second call is the case "`test` #2", and so on.

    A case passes if it is optimal, or no worse than in `baseline`, or if that is being `updated`.
    `cache` is pytest's, if it has one. It keeps the proof of each case for the next run, which
    verifies it like any reference, so a stale one costs time and cannot change a verdict.
    """

    test: str
    baseline: Mapping[str, Level]
    updated: bool
    cache: Any
    record: Callable[[dict[str, Any]], None]
    calls: int = 0

    def __call__(
        self, problem: Problem, candidate: Given, tol: float = 1e-6, **options: Any
    ) -> Report:
        __tracebackhide__ = True  # pytest then points at the caller's line
        self.calls += 1
        name = self.test if self.calls == 1 else f"{self.test} #{self.calls}"
        key = f"convexmc/{hashlib.sha256(name.encode()).hexdigest()[:32]}"
        cached = self.cache is not None and options.get("reference") is None
        stored = self.cache.get(key, None) if cached else None
        if (known := _unpacked(stored)) is not None and fits(problem, known):
            options["reference"] = known
        report = sharpened(check(problem, candidate, tol, **options))
        if cached and (proof := _packed(report.certificate.candidate)) != stored:
            self.cache.set(key, proof)

        standing = Standing(Level.of(report), self.baseline.get(name), report.tol)
        notable = not report or standing.change == "better"
        self.record(
            {"name": name, "verdict": str(report.verdict), "now": list(standing.now)}
            | {"change": standing.change, "notable": notable}
        )
        if not (standing.passes or self.updated):
            raise AssertionError(f"{standing}\n{report}" if standing.before else str(report))
        return report


def _packed(candidate: Candidate) -> str:
    """A candidate as text, which is what the cache holds. The same one gives the same text."""
    arrays = {name: array for name, array in vars(candidate).items() if array is not None}
    if weights := arrays.pop("weights", None):
        arrays["p"], arrays["q"] = weights
    if (binding := arrays.pop("binding", None)) is not None:
        arrays |= {"binding": binding.data, "cells": binding.coords, "shape": binding.shape}
    np.savez(file := io.BytesIO(), allow_pickle=False, **arrays)
    return base64.b64encode(file.getvalue()).decode()


def _unpacked(text: Any) -> Candidate | None:
    """The candidate that `_packed` made this text of, or None if there is none or it is damaged."""
    try:
        arrays = dict(np.load(io.BytesIO(base64.b64decode(text))))
        weights = (arrays.pop("p"), arrays.pop("q")) if "p" in arrays else None
        if "binding" in arrays:
            cells, shape = (tuple(arrays.pop(name)) for name in ("cells", "shape"))
            arrays["binding"] = sp.coo_array((arrays["binding"], cells), shape)
        return Candidate(**arrays, weights=weights)
    except Exception:  # damage fails in the text, zip or array layer
        return None
