"""`convexmc suite`: write the conformance suite as plain files, for a solver in any language."""

from argparse import ArgumentParser, Namespace

from convexmc.testing.conformance import CHOICES, conformance_suite


def add_arguments(parser: ArgumentParser) -> None:
    """Add this command's flags."""
    parser.add_argument("folder", metavar="FOLDER", help="for each problem and any unique optimum")
    for name, choices in CHOICES.items():
        parser.add_argument(
            f"--{name}",
            action="append",
            choices=[*choices, "all"],
            help="may be repeated (default: the usual ones)",
        )


def run(args: Namespace) -> int:
    """Write the cases that the flags choose."""
    from tqdm import tqdm

    from convexmc.files.suite import export_suite

    cases = conformance_suite(**{name: getattr(args, name) for name in CHOICES})
    with tqdm(cases, "proving optima", unit="problem", leave=False, disable=None) as shown:
        export_suite(shown, args.folder)
    print(f"wrote {len(cases)} problems to {args.folder}")
    return 0
