"""`convexmc verify`: confirm a saved solution in exact arithmetic."""

from argparse import ArgumentParser, Namespace

from convexmc import checker
from convexmc.cli.printing import print_json


def add_arguments(parser: ArgumentParser) -> None:
    """Add this command's flags."""
    parser.add_argument("file", help="an .npz archive from `solve -o` or `cm.save`")
    parser.add_argument("--tol", type=float, help="the gap to confirm; by default the stored one")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(args: Namespace) -> int:
    """Print the exact bounds, and return 0 only if they prove the tol."""
    exact = checker.verify(args.file, args.tol)
    if args.json:
        fractions = {name: str(getattr(exact, name)) for name in ("lower", "upper", "scale")}
        print_json({"confirmed": exact.confirmed, "gap": exact.gap, "tol": exact.tol} | fractions)
    else:
        print(exact)
    return 0 if exact.confirmed else 1
