"""The `convexmc` command.

Each subcommand is a module with `add_arguments(parser)` and `run(args)`, which returns the exit
status. To keep `--help` quick, only the chosen one is imported, and it imports what loads pandas or
joblib only once it runs.
"""

import argparse
import io
import os
import sys
import time
from collections.abc import Sequence
from importlib import import_module

from convexmc.cli.printing import explain, note
from convexmc.problem.solution import NotCertifiedError
from convexmc.version import __version__

COMMANDS = {
    "solve": "solve the problem as stated, and prove how close to optimal the answer is",
    "complete": "fill in the missing cells, with the model chosen by held-out error",
    "norm": "a trace norm or a max norm of a whole matrix",
    "check": "judge another solver's answer; the exit status is 0 only if it is optimal",
    "verify": "confirm a saved solution's bounds in exact arithmetic",
    "suite": "write the conformance suite as plain files, for a solver in any language",
}

_NOT_CERTIFIED, _BAD_INPUT = 1, 2
_INTERRUPTED, _BROKEN_PIPE = 130, 141  # as a shell reports SIGINT and SIGPIPE


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status."""
    parser = argparse.ArgumentParser(
        prog="convexmc", description="Matrix completion with proven optimality gaps."
    )
    parser.add_argument("--version", action="version", version=f"convexmc {__version__}")
    parser.set_defaults(started=time.perf_counter())
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    argv = sys.argv[1:] if argv is None else argv
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if name in argv[:1]:
            module = import_module("convexmc.cli." + ("export" if name == "suite" else name))
            module.add_arguments(command)
    args = parser.parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):  # it may carry a table, whose labels must survive
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        status: int = module.run(args)
        sys.stdout.flush()
    except KeyboardInterrupt:
        note("interrupted")
        return _INTERRUPTED
    except NotCertifiedError as error:
        explain(error.reason, vars(args))
        return _NOT_CERTIFIED
    except OSError as error:
        # Whatever was half written fails again when it is collected, or is flushed at exit.
        sys.unraisablehook = lambda _: None
        try:
            sys.stdout.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            return _BROKEN_PIPE
        note(f"{error.filename}: {error.args[-1]}" if error.filename else str(error))
        return _BAD_INPUT
    except (ValueError, MemoryError) as error:
        explain(error, vars(args))
        return _BAD_INPUT
    return status
