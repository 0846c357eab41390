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
from convexmc.files.options import Options
from convexmc.files.storage import load, load_readout
from convexmc.linalg.arrays import Matrix, finite_array
from convexmc.oracle import Report, Verdict, check
from convexmc.problem.forms import PARAMETERS, Problem
from convexmc.solvers.solution import Solution

#: The exit status for each verdict. Bad input is 2, as for every command.
STATUS = {Verdict.OPTIMAL: 0, Verdict.SUBOPTIMAL: 1, Verdict.INFEASIBLE: 3, Verdict.UNDECIDED: 4}

# The flags that state a problem, at their defaults.
_UNSTATED = {"norm": "trace", "center": "none"} | dict.fromkeys(
    (*PARAMETERS, "alpha", "norm_tau", "loss", *flags.LOSS_PARAMETERS)
)


def add_arguments(parser: ArgumentParser) -> None:
    """Add this command's flags."""
    flags.add_problem(parser, required=False)  # a .json or .npz states its own
    parser.add_argument(
        "candidate", metavar="CANDIDATE", help="the whole matrix, its left factor, or an .npz"
    )
    parser.add_argument(
        "right", nargs="?", metavar="RIGHT", help="the right factor, with a row per column of FILE"
    )
    parser.add_argument(
        "--centered",
        action="store_true",
        help="the whole matrix fits the centred data, as factors always do, and not FILE's values",
    )
    parser.add_argument("--reference", metavar="SOLUTION", help="an .npz from solve -o, to reuse")
    parser.add_argument(
        "--time-limit", type=float, metavar="SECONDS", help="for each problem; then undecided"
    )
    parser.epilog = (
        "FILE may also be a solution's .npz, an exported problem's .json, or the folder of an "
        "exported suite with a folder of answers as CANDIDATE. Exit status: 2 bad input, "
        + ", ".join(f"{status} {verdict}" for verdict, status in STATUS.items())
    )


def run(args: Namespace) -> int:
    """Print the report, or one for each problem of a suite."""
    from convexmc.files.candidates import read_candidate
    from convexmc.files.suite import read_problem

    if Path(args.file).is_dir():
        _refuse_problem_flags(args)
        return _check_suite(args)
    reference = centering = None
    match Path(args.file).suffix.lower():
        case ".json":
            _refuse_problem_flags(args)
            problem = read_problem(args.file)
        case ".npz":
            _refuse_problem_flags(args)
            reference = load(args.file)
            problem, centering = reference.problem, load_readout(args.file).centering
        case _:
            if all(getattr(args, name) is None for name in PARAMETERS):
                raise ValueError("state the problem with one of --lam, --radius and --budget")
            problem, centering = flags.make_problem(args, flags.read_file(args).data)
    kept = Options(labels=args.labels, ignore=args.ignore and ",".join(args.ignore))
    candidate = read_candidate(problem.data, args.candidate, args.right, read=kept)
    if centering and not args.centered and not isinstance(candidate, tuple):
        candidate = _centred(args, problem, centering, candidate)
    if args.reference is not None:
        reference = load(args.reference)
    report = _judge(args, problem, candidate, reference)
    if args.json:
        print_json(_fields(report))
    else:
        print(report)
    return STATUS[report.verdict]


def _judge(
    args: Namespace, problem: Problem, candidate: Any, reference: Solution | None = None
) -> Report:
    """The report, with every solve behind it done: SCS prints its warnings to standard output."""
    with redirect_stdout(sys.stderr):
        report = check(
            problem, candidate, args.tol, reference=reference, time_limit=args.time_limit
        )
        _ = report.cause
    return report


def _refuse_problem_flags(args: Namespace) -> None:
    for name, default in _UNSTATED.items():
        if getattr(args, name) != default:
            raise ValueError(f"{args.file} states the problem itself, so leave out --{name}")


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


def _check_suite(args: Namespace) -> int:
    """Check the answer to every problem in a folder. The status is the highest of theirs.

    An answer that is missing or faulty is named, and makes the status 2; the rest are still judged.
    """
    from convexmc.files.candidates import find_answer, read_candidate
    from convexmc.files.reader import errors_from
    from convexmc.files.suite import read_problem

    if args.right or args.reference or not Path(args.candidate).is_dir():
        raise ValueError("a folder of problems takes one folder of answers, and no --reference")
    paths = sorted(Path(args.file).glob("*.json"))
    if not paths:
        raise ValueError(f"{args.file} holds no problems; `convexmc suite FOLDER` writes them")
    reports, unjudged = {}, []
    for path in paths:
        problem = read_problem(path)
        try:
            files = find_answer(args.candidate, path.stem)
            candidate = read_candidate(problem.data, *files)
            with errors_from(files[0]):
                reports[path.stem] = report = _judge(args, problem, candidate)
        except ValueError as error:
            explain(error, vars(args))
            unjudged.append(path.stem)
            continue
        if not args.json:
            print(f"{path.stem}: {report.verdict if report else report}")
    passed = sum(map(bool, reports.values()))
    if args.json:
        each = {name: _fields(report) for name, report in reports.items()}
        print_json(
            {"optimal": passed, "problems": len(paths), "reports": each, "unjudged": unjudged}
        )
    else:
        rest = f"; not judged: {', '.join(unjudged)}" if unjudged else ""
        print(f"{passed} of {len(paths)} optimal{rest}")
    return 2 if unjudged else max(STATUS[report.verdict] for report in reports.values())


def _fields(report: Report) -> dict[str, Any]:
    names = "verdict", "tol", "excess", "violation", "objective", "optimum"
    cause = report.cause and {"name": report.cause.name, "explanation": report.cause.explanation}
    return {name: getattr(report, name) for name in names} | {"cause": cause}
