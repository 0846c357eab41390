"""Measure and print the tables of docs/benchmarks.md and docs/peers.md, in Markdown."""

from __future__ import annotations

import argparse
import os
import platform
import re
from collections.abc import Callable, Iterable
from functools import partial
from importlib import metadata
from pathlib import Path

from benchmarks import (
    audit,
    completing,
    entries,
    hard,
    imputation,
    interfaces,
    kernels,
    literature,
    models,
    ratings,
    scale,
    small,
    sweep,
    table_sweep,
    verdicts,
)
from benchmarks.general_problems import general_problem
from benchmarks.structured_problems import structured_problem
from benchmarks.tables import Options, Row, markdown

#: Tables that yield their rows one by one.
TABLES: dict[str, Callable[[Options], Iterable[Row]]] = {
    "ratings": ratings.against_peers,
    "weighted": ratings.weighted,
    "max-norm": ratings.max_norm,
    "hard": hard.kinds,
    "models": models.on_ratings,
    "panel": models.on_a_panel,
    "100x100-models": models.against_scs,
    "literature": literature.against_scs,
    "literature-large": literature.large,
    "entries": entries.shares,
    "entries-cost": entries.costs,
    "entries-large": entries.large,
    "exact": scale.exact,
    "scale": scale.scale,
    "100x100": partial(small.every_combination, side=100, count=3000),
    "20x20": partial(small.every_combination, side=20, count=200),
    "max-norm-values": small.max_norm_values,
    "interfaces": interfaces.interfaces,
    "completing": completing.times,
    "profile": kernels.profile,
    "kernels": kernels.rates,
    "audit": audit.verdicts,
    "parameters": audit.parameters,
}
#: Tables that come whole.
STUDIES: dict[str, Callable[[Options], str]] = {
    "sweep": sweep.run,
    "general-sweep": partial(sweep.run, problems=general_problem),
    "structured-sweep": partial(sweep.run, problems=structured_problem),
    "sdp-sweep": partial(sweep.run, solver="sdp"),
    "verdicts": lambda options: verdicts.run(options.problems),
    "imputation": lambda options: imputation.run(options.data, only=options.only),
    "table-sweep": table_sweep.run,
}

_LIBRARIES = ("convexmc", "numpy", "scipy", "cvxpy", "scs", "cmfrec", "pyproximal", "pandas")
_FLAGS = {
    "data": "the folder that holds ml-latest-small/, jester/ and the other data",
    "rscript": "an Rscript that has softImpute",
    "myfm": "a Python that has myFM",
    "repeats": "the most runs whose median is taken; long runs are made once",
    "only": "measure only the rows whose name matches this regular expression",
    "cmfrec_cap": "the longest run of cmfrec, in multiples of our time; 0 leaves it out",
    "softimpute_cap": "the same for softImpute",
    "scs_cap": "the longest run of SCS, in multiples of our time",
    "problems": "how many seeded problems a sweep or the verdicts cover",
    "first_seed": "the first seed of a sweep; from 1,000 up, problems also have bands and offsets",
    "sweep_seconds": "the time limit for each problem of a sweep",
    "max_seconds": "the longest run of any solver",
}


def main(arguments: list[str] | None = None) -> None:
    """Print the tables that the arguments name."""
    names = [*TABLES, *STUDIES]
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=f"{', '.join(names)} (all)")
    for name, text in _FLAGS.items():
        default = getattr(Options, name)
        flag, text = "--" + name.replace("_", "-"), f"{text} ({default})" if default else text
        parser.add_argument(flag, type=type(default), default=default, help=text)
    parser.add_argument(
        "--cmfrec-rescan",
        action="store_true",
        help="charge cmfrec for its scans of the loaded libraries in every iteration",
    )
    flags = vars(parser.parse_args(arguments))
    chosen = flags.pop("tables") or names
    if unknown := [name for name in chosen if name not in names]:
        parser.error(f"unknown table {unknown[0]!r}; choose from {', '.join(names)}")
    options = Options(**flags)
    print(machine(), flush=True)
    for name in chosen:
        print(f"\n## {name}\n", flush=True)
        if name in STUDIES:
            print(STUDIES[name](options), flush=True)
        else:
            for line in markdown(TABLES[name](options)):
                print(line, flush=True)


def machine() -> str:
    """One line on the processor, and on the versions of the libraries that are installed."""
    details = Path("/proc/cpuinfo")
    models = re.findall(r"model name\s*: (.*)", details.read_text()) if details.exists() else []
    installed = {package.name.lower(): package.version for package in metadata.distributions()}
    versions = ", ".join(f"{name} {installed[name]}" for name in _LIBRARIES if name in installed)
    return (
        f"{models[0] if models else platform.machine()}, {os.cpu_count()} cores, "
        f"{platform.system()}, Python {platform.python_version()}; {versions}."
    )


if __name__ == "__main__":
    main()
