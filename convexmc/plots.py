"""Pictures of solves, paths and completions.

Each function returns a `matplotlib.figure.Figure`, which belongs to no pyplot window: save it with
`figure.savefig(name)`, as vectors if that ends in .svg or .pdf, or show it as the value of a
notebook cell after `%matplotlib inline`.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from itertools import cycle
from typing import Literal, TypeAlias

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from convexmc.completion.result import Completion
from convexmc.completion.validation import Validation
from convexmc.linalg.arrays import Indices, Vector
from convexmc.oracle.convergence import Convergence
from convexmc.problem.measurements import Measurements
from convexmc.problem.solution import Solution
from convexmc.testing.comparison import Comparison

Run: TypeAlias = Solution | Convergence

_MAX_LINES = 200  # rows or columns in a picture of a matrix: more would be thinner than two pixels
_MAX_TICKS = 20
_MAX_LABEL = 24  # characters


def gap_history(
    solutions: Run | Sequence[Run] | Mapping[str, Run],
    against: Literal["seconds", "iterations"] = "seconds",
) -> Figure:
    """The proven gap of each solve against time, with its unproven estimate dotted beside it.

    What `convergence` returns is drawn as the upper bound on its excess, or on its violation if
    that is larger. Runs are named by their keys in a mapping, and otherwise by their solvers. With
    several, the horizontal axis is logarithmic.
    """
    if against not in ("seconds", "iterations"):
        raise ValueError(f'against must be "seconds" or "iterations", got {against!r}')
    if isinstance(solutions, Solution | Convergence):
        solutions = [solutions]
    named = (
        list(solutions.items())
        if isinstance(solutions, Mapping)
        else [(run.solver if isinstance(run, Solution) else "iterates", run) for run in solutions]
    )
    if not named:
        raise ValueError("there is nothing to plot: give at least one solution")
    tols = {run.tol for _, run in named if isinstance(run, Solution)}
    figure, axes = _figure()
    axes.set(xlabel=against, ylabel="relative gap" if tols else "relative excess", yscale="log")
    floor = min(run.tol for _, run in named) / 1000  # where a gap of 0 is drawn
    lines = []
    for name, run in named:
        seconds, gaps, estimates = _history(run)
        x = seconds if against == "seconds" else np.arange(1, len(seconds) + 1)
        (line,) = axes.step(
            x, np.maximum(gaps, floor), "o-", where="post", markevery=[-1], label=name
        )
        axes.plot(x, np.maximum(estimates, floor), ":", color=line.get_color())
        lines.append(line)
    if len(named) > 1:  # solvers differ in speed by orders of magnitude
        axes.set_xscale("log")
    else:
        axes.set_xlim(left=0)
    asked = [axes.axhline(tol, color="grey", lw=0.8, linestyle="--", label="tol") for tol in tols]
    key = [
        Line2D([], [], color="black", label="proven"),
        Line2D([], [], color="black", linestyle=":", label="estimate, not proven"),
    ]
    _legend(figure, [*lines, *key, asked[0]] if asked else lines)
    return figure


def performance_profile(comparison: Comparison) -> Figure:
    """For each solver, the share of the cases that it solves within τ times the best one's time."""
    ratios = comparison.ratios()
    every = np.concatenate(list(ratios.values()))
    end = 2 * every[np.isfinite(every)].max(initial=1)
    figure, axes = _figure()
    for (name, own), style in zip(ratios.items(), cycle(("-", "--", "-.", ":"))):
        taus = np.r_[1, np.sort(own[np.isfinite(own)]), end]
        shares = (own <= taus[:, None]).mean(axis=1)
        axes.step(taus, shares, style, where="post", label=name)
    axes.set(xlabel="time, over the best solver's", xscale="log", xlim=(1, end), ylim=(-0.02, 1.02))
    axes.set_ylabel(f"share of cases optimal to {comparison.tol:g}")
    _legend(figure, list(axes.lines))
    return figure


def validation_curve(result: Validation | Completion) -> Figure:
    """Held-out error against lam for each model tried, with the baselines and the choice."""
    validation = result.validation if isinstance(result, Completion) else result
    if not validation.held_out:
        raise ValueError(
            "there is no validation curve, since the data is too small to hold any out"
        )
    figure, axes = _figure()
    axes.set(xlabel="lam", ylabel=f"held-out {validation.metric}", xscale="log")
    for curve in validation.curves:
        axes.plot(curve.lams, curve.errors, ".-", label=str(curve.model))
    for (name, error), style in zip(validation.baselines.items(), ("--", ":"), strict=True):
        axes.axhline(error, color="grey", linestyle=style, label=f"{name} alone")
    axes.plot(validation.lam, validation.error, "ko", fillstyle="none", ms=11, label="chosen")
    # An uncentred model starts far above the baselines, which would squash the part that matters.
    least = min(validation.error, *validation.baselines.values())
    span = max(validation.error, *validation.baselines.values()) - least
    if span > 0:
        axes.set_ylim(least - 0.08 * span, least + 1.25 * span)
    _legend(figure, list(axes.lines))
    return figure


def singular_value_path(solutions: Sequence[Solution]) -> Figure:
    """The singular values of X against lam, for the solutions that `path` returns.

    For a weighted trace norm they are those of diag(p)^½ X diag(q)^½, which add up to the norm.
    """
    names = {solution.problem.parameter.name for solution in solutions}
    if len(names) != 1:
        raise ValueError("a path is one or more solutions of one form; see convexmc.path")
    lams = [solution.problem.parameter.value for solution in solutions]
    values = np.zeros((len(lams), max(1, *(solution.rank for solution in solutions))))
    for row, solution in zip(values, solutions, strict=True):
        found = _singular_values(solution)
        row[: len(found)] = found
    order = np.argsort(lams)
    figure, axes = _figure()
    axes.set(xlabel=names.pop(), ylabel="singular values", xscale="log")
    axes.plot(np.take(lams, order), values[order], ".-", color="C0", linewidth=0.8, markersize=3)
    axes.set_ylim(bottom=0)
    ranks = axes.twinx()
    ranks.plot(np.take(lams, order), np.count_nonzero(values[order], axis=1), "--", color="C1")
    ranks.set_ylabel("rank (dashed)", color="C1")
    ranks.set_ylim(bottom=0)
    ranks.yaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def observed_and_completed(result: Solution | Completion) -> Figure:
    """The observed cells, with the holes in grey, beside the model's value for every cell.

    A large matrix is shown by 200 rows and columns, the most observed of each stretch. Columns
    that were scaled are shown in their standard deviations, and complex values by their moduli.
    """
    data = result.data if isinstance(result, Completion) else result.problem.data
    if isinstance(data, Measurements):
        raise ValueError("Measurements have no observed cells to show; draw solution.to_dense()")
    rows, cols = _shown(data.row_totals), _shown(data.col_totals)
    completed = result.predict(rows[:, None], cols)
    inside = np.isin(data.rows, rows) & np.isin(data.cols, cols) & (data.weights > 0)
    observed = np.full(completed.shape, np.nan, data.values.dtype)
    cells = np.searchsorted(rows, data.rows[inside]), np.searchsorted(cols, data.cols[inside])
    observed[cells] = data.values[inside]
    tables, unit = np.array([observed, completed]), "value"
    if np.iscomplexobj(tables):
        tables, unit = np.abs(tables), "modulus"
    if isinstance(result, Completion) and result.model.scale:
        known = np.ma.masked_invalid(tables).reshape(-1, len(cols))
        spreads = known.std(axis=0).filled(0)
        tables = (tables - known.mean(axis=0).filled(0)) / np.where(spreads > 0, spreads, 1)
        unit = "value, scaled by column"

    figure = Figure(figsize=(10, 5), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    colours = colormaps["viridis"].with_extremes(bad="0.9")
    low, high = np.nanmin(tables), np.nanmax(tables)
    for axes, table, title in zip(panels, tables, ("observed", "completed"), strict=True):
        image = axes.imshow(
            table, colours, aspect="auto", interpolation="none", vmin=low, vmax=high
        )
        axes.set_title(title)
        _name_lines(axes.xaxis, "column", cols, data.shape[1], data.col_labels)
        axes.tick_params("x", labelrotation=90)
    _name_lines(panels[0].yaxis, "row", rows, data.shape[0], data.row_labels)
    figure.colorbar(image, ax=panels, label=unit)
    return figure


def _history(run: Run) -> Vector:
    """The seconds, the proven gaps and the estimates of a run, as three rows."""
    if isinstance(run, Convergence):
        return np.array([(point.seconds, point.error, np.nan) for point in run.points]).T
    if not run.history:
        raise ValueError("a loaded solution has no history to plot; solve its problem again")
    return np.array([(step.seconds, step.gap, step.estimate) for step in run.history]).T


def _figure() -> tuple[Figure, Axes]:
    figure = Figure(figsize=(8, 5), layout="constrained")
    return figure, figure.subplots()


def _legend(figure: Figure, lines: Sequence[Line2D]) -> None:
    labels = [str(line.get_label()) for line in lines]
    legend: Legend = figure.legend(
        lines, labels, loc="outside lower center", ncols=2, frameon=False, fontsize="small"
    )
    for text in legend.get_texts():
        text.set(parse_math=False, usetex=False)


def _singular_values(solution: Solution) -> Vector:
    norm, left, right = solution.problem.norm, solution.left, solution.right
    if norm.fixed:
        p, q = norm.weights((len(left), len(right)))
        left, right = np.sqrt(p)[:, None] * left, np.sqrt(q)[:, None] * right
    return np.linalg.svd(np.linalg.qr(left).R @ np.linalg.qr(right).R.T, compute_uv=False)


def _shown(totals: Vector) -> Indices:
    """Every line, or the most observed one from each of `_MAX_LINES` equal stretches."""
    stretches = np.array_split(np.arange(len(totals)), min(len(totals), _MAX_LINES))
    return np.array([lines[np.argmax(totals[lines])] for lines in stretches])


def _name_lines(
    axis: Axis, kind: str, lines: Indices, size: int, labels: Sequence[Hashable] | None
) -> None:
    ticks = range(0, len(lines), -(-len(lines) // _MAX_TICKS))
    names = [" ".join(str(i if labels is None else labels[i]).split()) for i in lines[ticks]]
    names = [name if len(name) <= _MAX_LABEL else name[: _MAX_LABEL - 1] + "…" for name in names]
    axis.set_ticks(ticks, names, parse_math=False, usetex=False, fontsize="small")
    axis.set_label_text(kind if len(lines) == size else f"{len(lines)} of {size:,} {kind}s")
