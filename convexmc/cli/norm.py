"""`convexmc norm`: a trace norm or a max norm of a whole matrix."""

from argparse import ArgumentParser, Namespace

from convexmc.cli import flags
from convexmc.cli.printing import print_json, print_summary


def add_arguments(parser: ArgumentParser) -> None:
    """Add this command's flags."""
    flags.add_file(parser)
    flags.add_norm(parser)
    parser.add_argument("--tau", type=float, dest="norm_tau", metavar="T", help="of the local norm")


def run(args: Namespace) -> int:
    """Print the norm; for a max norm, with its proven bounds."""
    table = flags.read_file(args)
    norm, matrix = flags.make_norm(args, table.data), table.to_dense()
    if prove := getattr(norm, "proof", None):
        proof = prove(matrix)
        value, bounds = proof.upper, {"lower": proof.lower, "upper": proof.upper, "gap": proof.gap}
    else:
        value, bounds = norm(matrix), {}
    if args.json:
        facts = {"shape": matrix.shape, "read": table.description}
        print_json({"norm": args.norm, "value": value} | bounds | facts)
        return 0
    lines = {f"{args.norm} norm": f"{value:.12g}"}
    if bounds:
        lines["proven"] = "from {lower:.12g} to {upper:.12g}, a gap of {gap:.1e}".format(**bounds)
    print_summary(flags.describe(table) | lines)
    return 0
