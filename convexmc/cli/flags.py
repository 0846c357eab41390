"""The flags that several commands share, and the objects that they stand for."""

from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from convexmc.completion.centering import CENTERS, Centering
from convexmc.files.table import Table
from convexmc.problem.effects import Effects
from convexmc.problem.features import Features
from convexmc.problem.forms import PARAMETERS, Problem
from convexmc.problem.limits import Limits
from convexmc.problem.losses import LOSSES
from convexmc.problem.norms import NORMS, Norm, named_norm, takes_alpha
from convexmc.problem.observations import Observations
from convexmc.problem.space import STRUCTURES
from convexmc.program.losses.base import Loss

# The options of `convexmc.read`.
_READING: dict[str, dict[str, Any]] = {
    "layout": {"choices": ("long", "wide"), "help": "one observation per line, or the matrix"},
    "header": {"action": BooleanOptionalAction, "help": "whether a first line names the columns"},
    "columns": {"metavar": "ROW,COLUMN,VALUE", "help": "long: names, or numbers from 1"},
    "labels": {"metavar": "COLUMN", "help": "wide: the column of row labels, or none"},
    "keep": {"action": "append", "metavar": "COLUMNS", "help": "wide: the only columns to use"},
    "ignore": {"action": "append", "metavar": "COLUMNS", "help": "columns to leave out, or none"},
    "missing": {"action": "append", "metavar": "MARKS", "help": "more marks for a hole, or none"},
    "codes": {"action": "append", "metavar": "WORD=NUMBER,...", "help": "such as y=1,n=-1"},
    "case": {"choices": ("keep", "ignore"), "help": "words that differ only in letter case"},
    "sep": {"metavar": "CHARACTER", "help": "the separator; also tab, space or ::"},
    "decimal": {"metavar": "MARK", "help": "the decimal mark: . or ,"},
    "skip": {"metavar": "N", "type": int, "help": "the number of lines above the table"},
    "footer": {"metavar": "N", "type": int, "help": "the number of lines under the table"},
    "sheet": {"metavar": "NAME", "help": "an xlsx file's worksheet, or a .mat file's variable"},
    "encoding": {"default": "utf-8-sig", "help": "of the text (default: UTF-8)"},
}
#: The flags for effects, features, bounds, structure and slack.
MODEL: dict[str, dict[str, Any]] = {
    "effects": {
        "nargs": "?",
        "const": "mean,rows,cols",
        "metavar": "WHICH",
        "help": "fit effects jointly: any of mean,rows,cols (default: all three)",
    },
    "ridge": {"type": float, "metavar": "R", "help": "the ridge on the row and column effects"},
    "bounds": {
        "nargs": "+",
        "metavar": "END",
        "help": "LOW HIGH for every cell; none for no bound",
    },
    "row_features": {"metavar": "FILE", "help": "a line of features for each row, label first"},
    "col_features": {"metavar": "FILE", "help": "the same for each column"},
    "structure": {"choices": STRUCTURES, "help": "of X; if complex, symmetric means Hermitian"},
    "slack": {"type": float, "metavar": "S", "help": "widen an exact fit by this share"},
}
#: Each parameter of a loss is a flag of the same name.
LOSS_PARAMETERS = {
    field.name: name
    for name, kind in LOSSES.items()
    for field in fields(kind)  # type: ignore[arg-type]
}
# The flags that state a problem, at their defaults.
_UNSTATED = {"norm": "trace", "center": "none"} | dict.fromkeys(
    (*PARAMETERS, "alpha", "norm_tau", "loss", *LOSS_PARAMETERS, *MODEL)
)


def add_file(parser: ArgumentParser) -> None:
    """Add FILE, the flags that say how to read it, and --json."""
    parser.add_argument("file", metavar="FILE", help="CSV, TSV, xlsx, Matrix Market, .npy or .mat")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    group = parser.add_argument_group("reading FILE (needed only if a message asks)")
    for name, settings in _READING.items():
        group.add_argument(f"--{name}", **settings)


def read_file(args: Namespace, categories: bool = False, allow_complex: bool = False) -> Table:
    """FILE, read as the flags say. `categories` is that of `read_table`."""
    from convexmc.files.reader import read_table

    options = {name: getattr(args, name) for name in _READING}
    options |= {name: ",".join(given) for name, given in options.items() if isinstance(given, list)}
    table = read_table(args.file, categories=categories, **options)
    if table.data.is_complex and not allow_complex:
        raise ValueError(
            f"{args.file} holds complex numbers, and `convexmc {args.command}` takes only real "
            "ones; `convexmc solve` completes a complex matrix"
        )
    table.data.first_number = 1  # as the flags and a file of pairs count
    return table


def describe(table: Table) -> dict[str, str]:
    """The lines of a summary that say how FILE was read."""
    (n, m), values = table.data.shape, table.data.values
    kind = "values" if isinstance(table.data, Observations) else "measurements"
    if np.iscomplexobj(values):
        kind, values = f"complex {kind} of modulus", np.abs(values)
    size = f"{n:,} x {m:,}, {len(values):,} {kind} from {values.min():g} to {values.max():g}"
    return {"read": table.description, "matrix": size}


def add_norm(parser: ArgumentParser, default: str = "trace") -> None:
    """Add --norm and --alpha."""
    parser.add_argument("--norm", choices=NORMS, default=default, help="(default: %(default)s)")
    parser.add_argument(
        "--alpha", type=float, metavar="A", help="smooths weighted and local, from 0 to 1"
    )


def make_norm(args: Namespace, data: Observations) -> Norm:
    """The norm that the flags name. Its weights or caps are the data's empirical ones."""
    return named_norm(args.norm, data, args.alpha, args.norm_tau)


def add_loss(parser: ArgumentParser) -> None:
    """Add --loss, and a flag for each parameter of a loss."""
    parser.add_argument("--loss", choices=LOSSES, help="(default: squared)")
    for parameter, name in LOSS_PARAMETERS.items():
        parser.add_argument(f"--{parameter}", type=float, help=f"of the {name} loss")


def make_loss(args: Namespace, data: Observations, default: str = "squared") -> Loss:
    """The loss that the flags name, checked against the data."""
    name = args.loss or default
    given = {p: getattr(args, p) for p in LOSS_PARAMETERS if getattr(args, p) is not None}
    for parameter in given.keys() - {field.name for field in fields(LOSSES[name])}:  # type: ignore[arg-type]
        raise ValueError(f"--{parameter} belongs to --loss {LOSS_PARAMETERS[parameter]}")
    loss = LOSSES[name](**given)
    takes_labels = loss.takes_labels and not data.is_complex  # which the problem will refuse
    if takes_labels and (wrong := np.flatnonzero(np.abs(data.values) != 1)).size:
        raise ValueError(
            f"--loss {name} needs the values -1 and +1, but {args.file} has "
            f"{data.values[wrong[0]]:g}; for 0 and 1, pass --codes 0=-1,1=1"
        )
    if not loss.estimates and (args.center not in (None, "none") or getattr(args, "scale", None)):
        raise ValueError(f"--loss {name} needs the values as they are, so no --center or --scale")
    return loss


def add_problem(parser: ArgumentParser) -> None:
    """Add FILE, --json and every flag that states a problem."""
    add_file(parser)
    form = parser.add_mutually_exclusive_group()  # not required, since FILE may state the problem
    form.add_argument("--lam", type=float, metavar="L", help="minimise loss + L * norm")
    form.add_argument("--radius", type=float, metavar="R", help="minimise loss with norm <= R")
    form.add_argument("--budget", type=float, metavar="B", help="minimise norm with loss <= B")
    add_norm(parser)
    parser.add_argument(
        "--norm-tau",
        type=float,
        metavar="T",
        help="of the local norm; or --tau, if the loss has none",
    )
    add_loss(parser)
    model = parser.add_argument_group("effects, features, bounds and structure")
    for name, settings in MODEL.items():
        model.add_argument("--" + name.replace("_", "-"), **settings)
    parser.add_argument(
        "--center", choices=CENTERS, default="none", help="subtracted first (default: none)"
    )
    parser.add_argument(
        "--tol", type=float, default=1e-6, metavar="T", help="the relative gap (default: 1e-6)"
    )


def stated_problem(args: Namespace) -> tuple[Table, Problem, Centering | None]:
    """FILE's data, the problem that it or the flags state, and the centring of that one's values.

    An exported problem, or a complex one, has no centring.
    """
    from convexmc.files.suite import read_problem

    if is_exported(args):
        refuse_problem_flags(args)
        problem = read_problem(args.file)
        return Table(problem.data, "array", "an exported problem"), problem, None
    if all(getattr(args, name) is None for name in PARAMETERS):
        raise ValueError("state the problem with one of --lam, --radius and --budget")
    table = read_file(args, allow_complex=True)
    if args.structure:
        _check_structure(args, table)
    return table, *_make_problem(args, table.data)


def is_exported(args: Namespace) -> bool:
    """Whether FILE is an exported problem."""
    return Path(args.file).suffix.lower() == ".json"


def refuse_problem_flags(args: Namespace) -> None:
    """Refuse any flag that states a problem, for a FILE that does so itself."""
    for name, default in _UNSTATED.items():
        if getattr(args, name) != default:
            flag = name.replace("_", "-")
            raise ValueError(f"{args.file} states the problem itself, so leave out --{flag}")


def _check_structure(args: Namespace, table: Table) -> None:
    """Refuse a centring, or an order of the labels, that would give X another structure."""
    structure = args.structure
    if args.center == "offsets" or (args.center, structure) == ("mean", "semidefinite"):
        raise ValueError(f"--center {args.center} does not keep a matrix {structure}; leave it out")
    if not (args.row_features or args.col_features):  # with those, X's sides are not the table's
        table.require_order(structure, args.file)


def _make_problem(args: Namespace, data: Observations) -> tuple[Problem, Centering | None]:
    if args.tau is not None and args.norm_tau is None and args.norm == "local":
        if args.loss == LOSS_PARAMETERS["tau"]:
            raise ValueError("both the norm and the loss have a tau; give the norm's as --norm-tau")
        args.tau, args.norm_tau = None, args.tau
    # A semidefinite X needs the same weights for its rows as for its columns.
    sample = _mirrored(data) if args.structure == "semidefinite" else data
    norm, loss = make_norm(args, sample), make_loss(args, data)
    if data.is_complex and (args.center != "none" or args.bounds):
        raise ValueError(f"{args.file} is complex, so it takes no --center and no --bounds")
    centering = None if data.is_complex else Centering.fit(data, args.center)
    name = next(name for name in PARAMETERS if getattr(args, name) is not None)
    options: dict[str, Any] = {
        "effects": _effects(args),
        "features": _features(args, data),
        "bounds": centering and _bounds(args, data, centering),
        "structure": args.structure,
        "slack": args.slack or 0.0,
    }
    centred = centering.apply(data) if centering else data
    return PARAMETERS[name](centred, norm, getattr(args, name), loss, **options), centering


def _mirrored(data: Observations) -> Observations:
    """Each observation in its own cell, and again in that of the transpose."""
    rows, cols, side = np.r_[data.rows, data.cols], np.r_[data.cols, data.rows], max(data.shape)
    return Observations(rows, cols, np.tile(data.values, 2), (side, side))


def _effects(args: Namespace) -> Effects | None:
    names, known = (args.effects or "").replace(",", " ").split(), ("mean", "rows", "cols")
    if not set(names) <= set(known):
        raise ValueError(f"--effects takes any of {','.join(known)}, got {args.effects!r}")
    if args.ridge is not None and not set(names) - {"mean"}:
        raise ValueError("--ridge is for the row and column effects; add --effects")
    on = {name: name in names for name in known}
    return Effects(**on, ridge=args.ridge or 0.0) if names else None


def _features(args: Namespace, data: Observations) -> Features | None:
    if not (args.row_features or args.col_features):
        return None
    from convexmc.files.features import read_features

    if takes_alpha(args.norm):
        raise ValueError(
            f"--norm {args.norm} weighs the data's rows and columns, but with features those of X "
            "are the features; use --norm trace or max, and scale the features to weigh them"
        )
    pairs = (args.row_features, data.row_labels), (args.col_features, data.col_labels)
    return Features(*(name and read_features(name, own, args.encoding) for name, own in pairs))


def bound_ends(args: Namespace) -> tuple[float, float]:
    """The two ends of --bounds, in the file's units. One that is not given is infinite."""
    ends = [end.strip().lower() for end in ",".join(args.bounds or ["", ""]).split(",")]
    try:
        low, high = (
            far if end in ("", "none") else float(end)
            for end, far in zip(ends, (-np.inf, np.inf), strict=True)
        )
    except ValueError:
        raise ValueError(
            "--bounds takes two numbers, as in --bounds 1 5, or none for one"
        ) from None
    return low, high


def _bounds(args: Namespace, data: Observations, centering: Centering) -> tuple[Any, Any] | None:
    """The bounds of --bounds on the centred data."""
    if args.bounds is None:
        return None
    box = Limits.checked(bound_ends(args), data)
    n, m = data.shape if args.center == "offsets" else (1, 1)
    offsets = centering.restore(np.arange(n)[:, None], np.arange(m), np.zeros((n, m)))
    return box.low - offsets, box.high - offsets
