"""`convexmc suite`: write the conformance suite as plain files, for a solver in any language."""

from argparse import ArgumentParser, Namespace

from convexmc.problem.losses import LOSSES
from convexmc.problem.norms import NORMS
from convexmc.testing.conformance import conformance_suite
from convexmc.testing.planted import FORMS


def add_arguments(parser: ArgumentParser) -> None:
    """Add this command's flags."""
    parser.add_argument("folder", metavar="FOLDER", help="for NAME.json and NAME.data.mtx")
    for name, choices in (("norm", NORMS), ("loss", LOSSES), ("form", FORMS)):
        parser.add_argument(
            f"--{name}", action="append", choices=choices, help="may be repeated (default: all)"
        )


def run(args: Namespace) -> int:
    """Write the cases that the flags choose."""
    from convexmc.files.suite import export_suite

    cases = conformance_suite(args.norm, args.loss, args.form)
    export_suite(cases, args.folder)
    print(f"wrote {len(cases)} problems to {args.folder}")
    return 0
