"""Where a solve's time goes, and how near its kernels come to what the machine can do."""

from __future__ import annotations

import cProfile
import operator
import pstats
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

import convexmc as cm
from benchmarks.inputs import RATINGS
from benchmarks.tables import Options, Row, duration, figure
from benchmarks.timing import timed
from convexmc.linalg.pattern import Pattern
from convexmc.solvers.presolve import Presolve

_LISTED = 6  # functions per profile
_RANK = 64
_GEMM_SIDE = 2000
_COPY_BYTES = 2**28  # far past the last cache


def profile(options: Options) -> Iterator[Row]:
    """The functions with the most time of their own in one solve at the strong lam."""
    for name in filter(options.wants, RATINGS):
        ratings = RATINGS[name]
        problem = cm.Penalized(ratings.load(options.data), cm.TraceNorm(), ratings.strong)
        with cProfile.Profile() as profiler:
            cm.solve(problem, time_limit=options.max_seconds, strict=False)
        own = {key: entry[2] for key, entry in pstats.Stats(profiler).stats.items()}  # type: ignore[attr-defined]
        total = sum(own.values())
        shares = (
            f"{own[key] / total:.0%} `{_short_name(key[0], key[2])}`"
            for key in sorted(own, key=own.__getitem__, reverse=True)[:_LISTED]
        )
        yield {"input": name, "time": duration(total), "shares": ", ".join(shares)}


def _short_name(file: str, function: str) -> str:
    if file != "~":
        return f"{Path(file).stem}.{function}"
    # The profiler writes <method 'take' of ...> or <built-in method module.name>.
    return function.split("'")[1] if "'" in function else function.split(".")[-1].rstrip(">")


def rates(options: Options) -> Iterator[Row]:
    """The kernels at rank 64: 2 flops and one number read per observation and factor column."""
    random = np.random.default_rng(0)

    def seconds(call: Callable[[], object]) -> float:
        return timed(call, 3 * options.repeats)[0]

    source, target = np.ones((2, _COPY_BYTES // 8))
    memory = 2 * _COPY_BYTES / seconds(partial(np.copyto, target, source))
    gemm = {}
    for dtype in ("float32", "float64"):
        square = random.normal(size=(_GEMM_SIDE, _GEMM_SIDE)).astype(dtype)
        gemm[dtype] = 2 * _GEMM_SIDE**3 / seconds(partial(np.matmul, square, square))

    def row(name: str, kernel: str, dtype: str, flops: float, traffic: float) -> Row:
        return {
            "input": name,
            "kernel": kernel,
            "type": dtype,
            "GFLOP/s": f"{figure(flops / 1e9)} ({flops / gemm[dtype]:.0%})" if flops else "",
            "GB/s": f"{figure(traffic / 1e9)} ({traffic / memory:.0%})" if traffic else "",
        }

    yield from (row("machine", "GEMM", dtype, rate, 0) for dtype, rate in gemm.items())
    yield row("machine", "copy, one thread", "", 0, memory)
    for name in filter(options.wants, RATINGS):
        given = cm.Penalized(RATINGS[name].load(options.data), cm.TraceNorm(), 1.0)
        data = Presolve(given.program).program.operator  # in the order that the solvers see
        pattern = Pattern(data.rows, data.cols, data.shape)
        for dtype in gemm:
            left, right = (random.normal(size=(n, _RANK)).astype(dtype) for n in data.shape)
            matrix = pattern.matrix(random.normal(size=len(data)).astype(dtype))
            for kernel, call in {
                "sample UVᵀ": partial(pattern.sample, left, right),
                "Z V": partial(operator.matmul, matrix, right),
                "Zᵀ U": partial(operator.matmul, matrix.T, left),
            }.items():
                numbers = len(data) * _RANK / seconds(call)
                yield row(name, kernel, dtype, 2 * numbers, left.itemsize * numbers)
