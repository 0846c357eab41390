"""`convexmc check`: judge another solver's answer; the exit status is 0 only for "optimal"."""

import sys
from argparse import ArgumentParser, Namespace
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np

from convexmc.cli import flags
from convexmc.cli.printing import explain, note, print_json
from convexmc.completion.centering import Centering
from convexmc.files.atomic import check_output
from convexmc.files.baselines import entry_for, read_baseline, update_baseline
from convexmc.files.options import Options
from convexmc.files.storage import load, load_readout
from convexmc.interface.checks import finite_array
from convexmc.linalg.arrays import Matrix
from convexmc.oracle import Report, Verdict, check
from convexmc.problem.forms import Problem
from convexmc.problem.observations import Observations
from convexmc.problem.solution import Solution
from convexmc.testing.baseline import Level, Standing, sharpened

#: The exit status for each verdict. Bad input is 2, as for every command.
STATUS = {Verdict.OPTIMAL: 0, Verdict.SUBOPTIMAL: 1, Verdict.INFEASIBLE: 3, Verdict.UNDECIDED: 4}


def add_arguments(parser: ArgumentParser) -> None:
    """Add this command's flags."""
    flags.add_problem(parser)
    parser.add_argument(
        "candidate",
        metavar="CANDIDATE",
        help="the whole matrix, its left factor, or an .npz or .mat",
    )
    parser.add_argument(
        "right", nargs="?", metavar="RIGHT", help="the right factor, with a row per column of FILE"
    )
    parser.add_argument(
        "--centered",
        action="store_true",
        help="the whole matrix fits the centred data, as factors always do, and not FILE's values",
    )
    parser.add_argument(
        "--fitted", metavar="JSON", help="the candidate's effects: mean, rows, cols, coefficients"
    )
    parser.add_argument("--reference", metavar="SOLUTION", help="an .npz from solve -o, to reuse")
    parser.add_argument(
        "--time-limit", type=float, metavar="SECONDS", help="for each problem; then undecided"
    )
    parser.add_argument(
        "--baseline", metavar="JSON", help="also pass a problem that is no worse than it is there"
    )
    parser.add_argument("--update", action="store_true", help="write the results into --baseline")
    parser.epilog = (
        "FILE may also be a solution's .npz, an exported problem's .json, or the folder of an "
        "exported suite with a folder of answers as CANDIDATE. Exit status: 2 bad input, "
        + ", ".join(f"{status} {verdict}" for verdict, status in STATUS.items())
    )


def run(args: Namespace) -> int:
    """Print the report, or one for each problem of a suite."""
    from convexmc.files.candidates import read_candidate, read_effects

    judge = _Judge(args)
    if Path(args.file).is_dir():
        flags.refuse_problem_flags(args)
        return _check_suite(args, judge)
    reference = centering = None
    if Path(args.file).suffix.lower() == ".npz":
        flags.refuse_problem_flags(args)
        reference = load(args.file)
        problem = reference.problem
        if isinstance(problem.data, Observations) and not problem.is_complex:
            centering = _stored_centering(args)
    else:
        _, problem, centering = flags.stated_problem(args)
    kept = Options(labels=args.labels, ignore=args.ignore and ",".join(args.ignore))
    candidate, effects = read_candidate(problem, args.candidate, args.right, read=kept)
    effects |= read_effects(args.fitted) if args.fitted else {}
    whole = not (problem.features or effects)
    if centering and whole and not args.centered and isinstance(candidate, np.ndarray):
        candidate = _centred(args, problem, centering, candidate)
    if args.reference is not None:
        reference = load(args.reference)
    name = Path(args.file).stem
    judge.check(name, problem, candidate, effects, reference)
    if args.json:
        print_json(judge.fields(name))
    else:
        print(judge.text(name))
    return judge.finish()


class _Judge:
    """The reports so far by name, and how each stands beside the baseline, if there is one."""

    def __init__(self, args: Namespace) -> None:
        self._args, self._baseline = args, {}
        self.reports: dict[str, Report] = {}
        self._standings: dict[str, Standing] = {}
        if args.update and not args.baseline:
            raise ValueError("--update needs --baseline FILE, which it writes")
        if args.update:
            check_output(args.baseline)
        if args.baseline and Path(args.baseline).exists():
            self._baseline = read_baseline(args.baseline)
        elif args.baseline and not args.update:
            raise ValueError(f"the baseline {args.baseline} does not exist; --update writes it")

    def check(
        self,
        name: str,
        problem: Problem,
        candidate: Any,
        effects: dict[str, Any],
        reference: Solution | None = None,
    ) -> None:
        """Judge a candidate, with every solve done: SCS prints its warnings to standard output."""
        args, before = self._args, self._baseline.get(entry_for(self._baseline, name))
        with redirect_stdout(sys.stderr):
            report = check(
                problem,
                candidate,
                args.tol,
                effects=effects or None,
                reference=reference,
                time_limit=args.time_limit,
            )
            if args.baseline:
                report = sharpened(report)
                self._standings[name] = Standing(Level.of(report), before, args.tol)
            _ = report.cause  # its solves, too
        self.reports[name] = report

    def text(self, name: str, brief: bool = False) -> str:
        """The report. If `brief`, one that passes is only its verdict."""
        report, standing = self.reports[name], self._standings.get(name)
        text = str(report.verdict if brief and self._passes(name) else report)
        return f"{text}\n  {'baseline':14}{standing}" if standing else text

    def fields(self, name: str) -> dict[str, Any]:
        """The report, for --json."""
        report, standing = self.reports[name], self._standings.get(name)
        names = "verdict", "tol", "excess", "violation", "objective", "optimum"
        cause, parts = report.cause, report.breakdown and vars(report.breakdown)
        return {field: getattr(report, field) for field in names} | {
            "cause": cause and {"name": cause.name, "explanation": cause.explanation},
            "breakdown": parts and parts | {k: _by_text(parts[k]) for k in ("rows", "cols")},
            "baseline": standing and standing.change,
        }

    def finish(self) -> int:
        """Write the baseline if asked to. The status is the highest of the problems that fail."""
        if self._args.update:
            levels = {entry_for(self._baseline, k): s.now for k, s in self._standings.items()}
            update_baseline(self._args.baseline, levels)
            return 0
        failed = (report for name, report in self.reports.items() if not self._passes(name))
        return max((STATUS[report.verdict] for report in failed), default=0)

    def _passes(self, name: str) -> bool:
        return bool(self.reports[name]) or (
            name in self._standings and self._standings[name].passes
        )


def _by_text(shares: dict[Any, float]) -> dict[str, float]:
    return {str(label): share for label, share in shares.items()}


def _stored_centering(args: Namespace) -> Centering:
    """The centring in FILE's readout, which must be all that a whole candidate needs."""
    readout = load_readout(args.file)
    if not (args.centered or np.isnan([*readout.coding.shifts, *readout.coding.levels]).all()):
        raise ValueError(
            f"{args.file} was fitted to logarithms or indicators; give the candidate in those "
            "terms, and pass --centered"
        )
    return readout.centering


@np.errstate(all="ignore")  # `check` refuses a matrix so large that its loss overflows
def _centred(args: Namespace, problem: Problem, centering: Centering, matrix: Matrix) -> Matrix:
    """A whole matrix in the data's own units, in those of the centred problem."""
    data, found, scales = problem.data, finite_array("candidate", matrix, 2), centering.col_scales
    if found.shape != data.shape:  # for `check` to refuse
        return found
    n, m = data.shape
    centred = found - centering.restore(np.arange(n)[:, None], np.arange(m), 0.0)
    centred /= np.where(scales > 0, scales, 1)
    as_given, shifted = (problem.total_loss(x[data.rows, data.cols]) for x in (found, centred))
    if as_given < shifted:
        note(
            f"{args.candidate} is nearer the centred values than FILE's; if meant, pass --centered"
        )
    return centred


def _check_suite(args: Namespace, judge: _Judge) -> int:
    """Check the answer to every problem in a folder. The status is the highest of theirs.

    An answer that is missing or faulty is named, and makes the status 2; the rest are still judged.
    """
    from convexmc.files.candidates import find_answer, read_candidate, read_effects
    from convexmc.files.reader import errors_from
    from convexmc.files.suite import read_problem

    if args.right or args.reference or args.fitted or not Path(args.candidate).is_dir():
        raise ValueError(
            "a folder of problems takes one folder of answers, and no --reference or --fitted"
        )
    paths = sorted(Path(args.file).glob("*.json"))
    if not paths:
        raise ValueError(f"{args.file} holds no problems; `convexmc suite FOLDER` writes them")
    reports, unjudged = judge.reports, []
    for path in paths:
        problem = read_problem(path)
        try:
            files = find_answer(args.candidate, path.stem)
            candidate, effects = read_candidate(problem, *files)
            if (fitted := Path(args.candidate, f"{path.stem}.effects.json")).is_file():
                effects |= read_effects(fitted)
            with errors_from(files[0]):
                judge.check(path.stem, problem, candidate, effects)
        except ValueError as error:
            explain(error, vars(args))
            unjudged.append(path.stem)
            continue
        if not args.json:
            print(f"{path.stem}: {judge.text(path.stem, brief=True)}")
    passed = sum(map(bool, reports.values()))
    if args.json:
        each = {name: judge.fields(name) for name in reports}
        print_json(
            {"optimal": passed, "problems": len(paths), "reports": each, "unjudged": unjudged}
        )
    else:
        rest = f"; not judged: {', '.join(unjudged)}" if unjudged else ""
        print(f"{passed} of {len(paths)} optimal{rest}")
    status = judge.finish()
    return 2 if unjudged else status
