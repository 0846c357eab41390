"""The pytest plugin's entry point: its options, and the fixture `assert_optimal`.

pytest loads this module in every run wherever convexmc is installed. It stands outside the package
because importing that loads NumPy and SciPy, which must wait until a test asks for the fixture.
"""

from __future__ import annotations

from collections.abc import Callable, Generator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from convexmc.oracle import Report
    from convexmc.testing.baseline import Level

_BASELINE = "convexmc-baseline.json"
_RESULTS = "convexmc-results"  # the name under which pytest keeps this run's `_Results`


def pytest_addoption(parser: pytest.Parser) -> None:
    """Add the flag that rewrites the baseline, and the setting that names its file."""
    parser.getgroup("convexmc").addoption(
        "--convexmc-update",
        action="store_true",
        help="write each case's excess into the baseline, and fail none for it",
    )
    parser.addini("convexmc_baseline", "the baseline file, from the root folder", default=_BASELINE)


def pytest_configure(config: pytest.Config) -> None:
    """Start to collect results."""
    config.pluginmanager.register(_Results(config), _RESULTS)


@pytest.fixture(scope="session")
def _convexmc_baseline(pytestconfig: pytest.Config) -> dict[str, Level]:
    from convexmc.files.baselines import read_baseline

    return read_baseline(path) if (path := _baseline_file(pytestconfig)).exists() else {}


@pytest.fixture
def assert_optimal(
    request: pytest.FixtureRequest, _convexmc_baseline: dict[str, Level]
) -> Callable[..., Report]:
    """`convexmc.testing.assert_optimal`, with cached references, the baseline and the summary."""
    from convexmc.testing.plugin import Assertion

    config = request.config
    results: Any = config.pluginmanager.get_plugin(_RESULTS)
    cache, updating = getattr(config, "cache", None), config.getoption("convexmc_update")
    return Assertion(request.node.nodeid, _convexmc_baseline, updating, cache, results.record)


def _baseline_file(config: pytest.Config) -> Path:
    return config.rootpath / config.getini("convexmc_baseline")


class _Results:
    """What the tests recorded, by case. Under xdist, only the controller acts on it."""

    def __init__(self, config: pytest.Config) -> None:
        self._config, self._note = config, ""
        self._results: dict[str, dict[str, Any]] = {}
        self._unreported: dict[str, dict[str, Any]] = {}

    def record(self, result: dict[str, Any]) -> None:
        """Keep a case's result for the running test's next report."""
        self._unreported[result["name"]] = result

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self) -> Generator[None, Any, None]:
        """Put the results on the report, whose attributes xdist carries from its workers.

        Its `user_properties` will not do, since any test may write anything there.
        """
        outcome = yield
        if self._unreported:
            outcome.get_result().convexmc_results, self._unreported = self._unreported, {}

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._results |= getattr(report, "convexmc_results", {})

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        worker = hasattr(self._config, "workerinput")
        if worker or not (self._results and self._config.getoption("convexmc_update")):
            return
        from convexmc.files.baselines import update_baseline
        from convexmc.testing.baseline import Level

        path = _baseline_file(self._config)
        try:
            update_baseline(path, {name: Level(*r["now"]) for name, r in self._results.items()})
        except (ValueError, OSError) as error:
            self._note = f"the baseline was not written: {error}"
            session.exitstatus = pytest.ExitCode.USAGE_ERROR
        else:
            self._note = f"wrote {len(self._results)} cases to {path}"

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if not self._results:
            return
        results = [result for _, result in sorted(self._results.items())]
        shown = [r for r in results if r["notable"] or self._config.getoption("verbose") > 0]
        table = [["verdict", "excess", "violation", "baseline", "case"]] * bool(shown) + [
            [r["verdict"], *(f"{x:.1e}" for x in r["now"][:2]), r["change"], r["name"]]
            for r in shown
        ]
        terminalreporter.section("convexmc")
        for *cells, name in table:
            terminalreporter.line("".join(f"{cell:12}" for cell in cells) + name)
        optimal = sum(result["verdict"] == "optimal" for result in results)
        terminalreporter.line(f"{optimal} of {len(results)} optimal; {self._note}".rstrip("; "))
