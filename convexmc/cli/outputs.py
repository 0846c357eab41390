"""The files that `solve` and `complete` write. All are checked before any work is done."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from convexmc.cli.flags import is_exported
from convexmc.cli.printing import note
from convexmc.completion.readout import Readout, check_level
from convexmc.files import storage
from convexmc.files.atomic import atomic_write, check_output
from convexmc.files.table import Table
from convexmc.interface.checks import require_count
from convexmc.linalg.arrays import Indices, Matrix
from convexmc.problem.forms import Problem
from convexmc.problem.measurements import Measurements
from convexmc.problem.paths import path, top_lam
from convexmc.problem.solution import Solution

if TYPE_CHECKING:
    from convexmc.completion.result import Completion
    from convexmc.files.pairs import Pairs

_PICTURES = (".png", ".svg", ".pdf")
_PLOTS = {
    "validation": "held-out error against lam",
    "gap": "the gap against time",
    "path": "the singular values from lam_max down to lam",
    "matrix": "observed beside completed",
}
_PATH_POINTS, _PATH_TOL = 12, 1e-3  # enough for the eye


def add_outputs(parser: ArgumentParser, table: str, plots: Sequence[str]) -> None:
    """Add -o, --predict and --plot. `table` is what -o holds, and `plots` the kinds of plot."""
    group = parser.add_argument_group("output")
    group.add_argument(
        "-o",
        "--output",
        metavar="OUT",
        help=f"{table} (.csv, .tsv, .xlsx, .npy, .mtx, .mat), or the solution and its proof (.npz)",
    )
    group.add_argument(
        "--predict", metavar="PAIRS", help="write only these cells: a row and column label per line"
    )
    group.add_argument(
        "--pairs-header", action=BooleanOptionalAction, help="whether PAIRS has a header"
    )
    group.add_argument("--plot", metavar="PICTURE", help=f"a picture ({', '.join(_PICTURES)})")
    group.add_argument(
        "--plot-kind",
        choices=plots,
        default=plots[0],
        help="; ".join(f"{name}: {_PLOTS[name]}" for name in plots) + " (default: %(default)s)",
    )


class Outputs:
    """What the flags ask to have written.

    `pairs` are the cells of --predict, if any. `write` counts those with an `unseen` id.
    """

    def __init__(self, args: Namespace, table: Table) -> None:
        from convexmc.files import pairs, writer

        self._table, self._path, self._picture = table, args.output, args.plot
        features = [vars(args).get(name) for name in ("row_features", "col_features")]
        for name in filter(None, (args.output, args.plot)):
            check_output(name, [*filter(None, (args.file, args.predict, *features))])
        if args.plot and Path(args.plot).suffix.lower() not in _PICTURES:
            raise ValueError(f"--plot needs a name that ends in one of {', '.join(_PICTURES)}")
        self._kind = args.plot_kind
        self.pairs = None
        self.unseen: int | None = None
        self._archive = bool(args.output) and args.output.lower().endswith(".npz")
        n, m = table.data.shape
        self._top = getattr(args, "top", None) is not None
        if self._top:
            require_count("top", args.top)
            if args.predict or self._archive or (args.json and not args.output):
                raise ValueError("--top needs a table of its own to write to, as in -o top.csv")
            n, m = n * min(args.top, m), 1
        self._level = getattr(args, "interval", None)
        if self._level is not None:
            check_level(self._level)
            if self._archive or (args.json and not args.output):
                raise ValueError("--interval needs a table to write to, as in -o ranges.csv")
            if not (self._top or args.predict):
                n, m = n * m - len(table.data.cells.groups.first), 1
                writer.check_format(args.output or ".csv", (n, m))
        if args.predict:
            if self._archive or (args.json and not args.output):
                raise ValueError("--predict needs a table to write to, as in -o predictions.csv")
            self.pairs = pairs.read_pairs(args.predict, table, args.pairs_header, args.encoding)
            n, m = len(self.pairs.rows), 1
        if args.output and not self._archive:
            writer.check_format(args.output, (n, m))

    def check_for(self, args: Namespace, problem: Problem, has_offsets: bool) -> None:
        """Refuse what cannot be written for this stated problem."""
        from convexmc.files import suite, writer

        n, m = problem.data.shape
        if self._path and is_exported(args):
            check_output(self._path, [suite.data_file(args.file)])
        if problem.is_complex and (self._path or self.pairs) and not self._archive:
            writer.require_complex_format(self._path or "standard output")
        if self._picture and self._kind == "path" and problem.constrained:
            raise ValueError("--plot-kind path runs over lam, so it needs --lam")
        if self._picture and self._kind == "matrix" and isinstance(problem.data, Measurements):
            raise ValueError("--plot-kind matrix shows observed cells, and measurements have none")
        if self.pairs and not has_offsets and (n in self.pairs.rows or m in self.pairs.cols):
            raise ValueError(
                f"{args.predict} has a cell outside the {n:,} x {m:,} matrix, whose rows and "
                "columns are numbered from 1"
            )

    @property
    def summary_stream(self) -> Any:
        """Where the summary goes: standard output, unless the predictions go there."""
        listing = self.pairs or self._top or self._level
        return sys.stderr if listing and not self._path else sys.stdout

    def write(
        self,
        solution: Solution,
        readout: Readout | None,
        to_dense: Callable[[], Matrix],
        keep_observed: bool,
    ) -> None:
        """Write whichever of the solution, the predictions and the whole table was asked for."""
        from convexmc.files import writer

        if self._archive:
            storage.save(solution, self._path, readout)
        elif self.pairs and readout is None:
            values = solution.predict(self.pairs.rows, self.pairs.cols)
            writer.write_predictions(self._path, self._table, self.pairs, values)
        elif self.pairs and readout:
            rows, cols = self.pairs.rows, self.pairs.cols
            self.unseen = int(np.count_nonzero(~readout.seen(rows, cols)))
            if self.unseen:
                share = f"{self.unseen:,} of {len(rows):,} pairs"
                got = "stay empty" if readout.abstains else "got the offsets alone"
                note(f"{share} have an unseen id and {got}")
            self._write_cells(solution, readout, self.pairs)
        elif self._level and readout:
            data = self._table.data
            holes = np.nonzero(data.cells.totals(data.weights).toarray() == 0)
            self._write_cells(solution, readout, self._labelled(*holes))
        elif self._path:
            writer.write_matrix(self._path, self._table, to_dense(), keep_observed)

    def write_top(self, completion: Completion, count: int) -> None:
        """Write each row's highest predictions, one on a line."""
        blocks = completion.tops(count, np.arange(completion.data.shape[0]))
        rows, cols, _ = map(np.concatenate, zip(*blocks, strict=True))
        self._write_cells(completion.solution, completion.readout, self._labelled(rows, cols))

    def _labelled(self, rows: Indices, cols: Indices) -> Pairs:
        from convexmc.files.pairs import Pairs

        row_labels, col_labels = self._table.labels()
        return Pairs([[row_labels[i] for i in rows], [col_labels[j] for j in cols]], rows, cols)

    def _write_cells(self, solution: Solution, readout: Readout, pairs: Pairs) -> None:
        """Write a line for each pair, with its prediction and any interval."""
        from convexmc.files import writer

        cells = solution, pairs.rows, pairs.cols
        ends = readout.interval(*cells, self._level) if self._level else ()
        writer.write_predictions(self._path, self._table, pairs, readout.predict(*cells), ends)

    def draw(self, solution: Solution, completion: Completion | None = None) -> None:
        """Write the picture of --plot, if one was asked for."""
        if not self._picture:
            return
        from convexmc import plots

        problem = solution.problem
        if self._kind == "validation" and completion:
            figure = plots.validation_curve(completion)
        elif self._kind == "path":
            data, norm, loss = problem.data, problem.norm, problem.loss
            top = top_lam(data, norm, loss, **problem.options)
            lams = np.geomspace(top, problem.parameter.value, _PATH_POINTS)
            solutions = path(data, norm, lams, loss, tol=_PATH_TOL, **problem.options)
            figure = plots.singular_value_path(solutions)
        elif self._kind == "matrix":
            figure = plots.observed_and_completed(completion or solution)
        else:
            figure = plots.gap_history(solution)
        with atomic_write(self._picture) as file:
            figure.savefig(file, format=Path(self._picture).suffix[1:].lower())
