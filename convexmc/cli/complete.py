"""`convexmc complete`: fill in the missing cells, with the model chosen by held-out error."""

from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Callable
from typing import Any

from convexmc.cli import flags
from convexmc.cli.outputs import Outputs, add_outputs
from convexmc.cli.printing import explain, note, print_json, print_summary, progress_line
from convexmc.cli.solve import solution_fields, solution_lines
from convexmc.completion.centering import CENTERS
from convexmc.completion.features import FEATURES
from convexmc.files.table import Table
from convexmc.problem.labels import label_text
from convexmc.problem.solution import NotCertifiedError
from convexmc.problem.space import STRUCTURES

_SWITCHES = {
    "scale": "scale the columns",
    "log": "fit the logarithms of the columns that are never negative",
}
_CHOICES = "alpha", "center", "features", "structure", *_SWITCHES


def add_arguments(parser: ArgumentParser) -> None:
    """Add this command's flags."""
    flags.add_file(parser)
    flags.add_norm(parser, "weighted")
    flags.add_loss(parser)
    add = parser.add_argument
    add("--lam", type=float, metavar="L", help="(default: chosen)")
    add("--center", choices=CENTERS, help="(default: chosen)")
    add("--features", choices=FEATURES, help="(default: chosen)")
    add("--structure", choices=("none", *STRUCTURES), help="of the matrix (default: none)")
    for name, text in _SWITCHES.items():
        add(f"--{name}", action=BooleanOptionalAction, help=f"{text} (default: chosen)")
    add("--kinds", action="append", metavar="[COLUMN=]KIND", help="number, count or category")
    add("--bounds", action="append", metavar="[COLUMN=]LOW:HIGH", help="clip the fills to these")
    add(
        "--screen",
        action=BooleanOptionalAction,
        default=True,
        help="try a fit without suspected typos",
    )
    add("--tol", type=float, default=1e-4, metavar="T", help="the last fit's gap (default: 1e-4)")
    add("--seed", type=int, default=0, help="for the held-out cells (default: 0)")
    add("--time-limit", type=float, metavar="SECONDS", help="stop after about this long")
    add_outputs(parser, "the filled table", ("validation", "gap", "path", "matrix"))
    add("--top", type=int, metavar="N", help="write only each row's N highest predictions")
    add(
        "--interval",
        type=float,
        metavar="LEVEL",
        help="list each fill with a range that holds this share of true values, such as 0.9",
    )


def run(args: Namespace) -> int:
    """Choose a model, fit it to all the data, write and report."""
    from convexmc.files.completing import complete

    table = flags.read_file(args, categories=args.loss is None)
    loss, outputs = flags.make_loss(args, table.data), Outputs(args, table)
    options = {name: getattr(args, name) for name in (*_CHOICES, "lam", "screen", "tol", "seed")}
    options["kinds"] = _by_column(args.kinds, table, str)
    options["bounds"] = _by_column(args.bounds, table, _interval)
    with progress_line("trial", _progress) as progress:
        options |= {"time_limit": args.time_limit, "progress": progress}
        found = complete(table, args.norm, loss if args.loss else None, **options)
    if args.top:
        outputs.write_top(found, args.top)
    else:
        outputs.write(found.solution, found.readout, found.to_dense, keep_observed=True)
    outputs.draw(found.solution, found)

    data, model, validation = table.data, found.model, found.validation
    if args.json:
        fields: dict[str, Any] = {"norm": model.norm, "loss": model.loss_name, "shape": data.shape}
        fields |= {"observations": len(data), "unseen": outputs.unseen, "read": table.description}
        fields |= {name: getattr(model, name) for name in _CHOICES}
        fields |= {name: getattr(validation, name) for name in ("metric", "baselines", "held_out")}
        names = "lam", "gain", "error", "errors", "kinds", "unfilled_rows", "unfilled_cols"
        fields |= {name: getattr(found, name) for name in names}
        fields["typos"] = [(data.rows[t], data.cols[t]) for t in found.typos]
        print_json(solution_fields(found.solution, args.started) | fields)
    else:
        lines = flags.describe(table) | found.summary()
        lines |= solution_lines(found.solution, args.started)
        print_summary(lines, outputs.summary_stream)
    for remark in found.notes:
        explain(remark, vars(args))
    if not (args.output or args.predict or args.top or args.interval or args.json):
        note("nothing was written; pass -o filled.csv, --predict PAIRS or --top N")
    if not found.solution.certified:
        raise NotCertifiedError(found.solution)
    return 0


def _by_column(given: list[str] | None, table: Table, parse: Callable[[str], Any]) -> Any:
    """A flag's COLUMN=VALUE items as a dict by label, with a bare VALUE for all other columns."""
    labels = table.data.col_labels or range(table.data.shape[1])
    known = dict(zip(map(label_text, table.labels()[1]), labels, strict=True))
    items = [item.rpartition("=") for item in given or ()]
    shared = [parse(text) for name, _, text in items if not name]
    own = {known.get(label_text(name), name): parse(text) for name, _, text in items if name}
    if not own:
        return shared[-1] if shared else None
    return {label: value for value in shared for label in labels} | own


def _interval(text: str) -> tuple[float | None, float | None]:
    try:
        low, high = (float(end) if end.strip() else None for end in text.split(":"))
    except ValueError:
        raise ValueError(f"--bounds takes LOW:HIGH, as in 0:100 or age=0:, not {text!r}") from None
    return low, high


def _progress(trial: Any) -> str:
    return f"error {trial.error:.4g} at lam {trial.lam:.3g}"
