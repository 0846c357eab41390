"""`convexmc complete`: fill in the missing cells, with the model chosen by held-out error."""

from argparse import ArgumentParser, BooleanOptionalAction, Namespace

from convexmc.cli import flags
from convexmc.cli.outputs import Outputs, add_outputs
from convexmc.cli.printing import note, print_json, print_summary
from convexmc.cli.solve import solution_fields, solution_lines
from convexmc.completion.centering import CENTERS


def add_arguments(parser: ArgumentParser) -> None:
    """Add this command's flags."""
    flags.add_file(parser)
    flags.add_norm(parser, "weighted")
    flags.add_loss(parser)
    parser.add_argument("--lam", type=float, metavar="L", help="(default: chosen)")
    parser.add_argument("--center", choices=CENTERS, help="(default: chosen)")
    parser.add_argument(
        "--scale", action=BooleanOptionalAction, help="scale the columns (default: chosen)"
    )
    parser.add_argument(
        "--tol", type=float, default=1e-4, metavar="T", help="the last fit's gap (default: 1e-4)"
    )
    parser.add_argument("--seed", type=int, default=0, help="for the held-out cells (default: 0)")
    add_outputs(parser, "the filled table", ("validation", "gap", "path", "matrix"))


def run(args: Namespace) -> int:
    """Choose a model, fit it to all the data, write and report."""
    from convexmc.files.completing import complete

    table = flags.read_file(args)
    # Only a loss for labels gives answers that can be written back as yes and no.
    answers = {*table.options.codes.values()} == {-1, 1} and (abs(table.data.values) == 1).all()
    default = "hinge" if answers else "squared"
    loss, outputs = flags.make_loss(args, table.data, default), Outputs(args, table)
    chosen = {name: getattr(args, name) for name in ("lam", "alpha", "center", "scale")}
    found = complete(table.data, args.norm, loss, **chosen, tol=args.tol, seed=args.seed)
    outputs.write(found.solution, found.readout, found.to_dense, keep_observed=True)
    outputs.draw(found.solution, found)

    model, validation = found.model, found.validation
    if args.json:
        fields = {"norm": model.norm, "loss": args.loss or default, "lam": found.lam}
        fields |= {"gain": found.gain, "unseen": outputs.unseen, "read": table.description}
        fields |= {name: getattr(model, name) for name in ("alpha", "center", "scale")}
        fields |= {n: getattr(validation, n) for n in ("metric", "error", "baselines", "held_out")}
        print_json(solution_fields(found.solution) | fields)
    else:
        plain = ", ".join(f"{name} {error:.4g}" for name, error in found.baselines.items())
        error = f"{validation.metric} {found.error:.4g} on {validation.held_out:,} values ({plain})"
        fit = f"lam {found.lam:.4g}, gain {found.gain:.4g}"
        lines = {
            "model": f"{model}, {args.loss or default} loss, {fit}",
            "held out": error if validation.held_out else "too few values to hold any out",
        }
        print_summary(
            flags.describe(table) | lines | solution_lines(found.solution), outputs.summary_stream
        )
    if not (args.output or args.predict or args.json):
        note("nothing was written; pass -o filled.csv, or --predict PAIRS")
    return 0
