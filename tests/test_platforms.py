"""Every file can be imported on Windows, so that the tests are collected there."""

import ast
from pathlib import Path

ROOT = Path(__file__).parent.parent
POSIX_ONLY = {"curses", "fcntl", "grp", "posix", "pty", "pwd", "readline", "resource", "termios"}


def imported_at_the_top(path):
    for node in ast.parse(path.read_text(encoding="utf-8")).body:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module


def test_no_file_needs_a_module_that_windows_lacks():
    folders = "benchmarks", "convexmc", "examples", "tests"
    paths = [path for folder in folders for path in (ROOT / folder).rglob("*.py")]
    assert Path(__file__) in paths
    assert [path for path in paths if POSIX_ONLY.intersection(imported_at_the_top(path))] == []
