import os
import re
import subprocess
import sys
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs" / "testing-your-solver.md"


def test_the_pytest_file_of_the_manual_passes_and_can_fail(tmp_path):
    text = PAGE.read_text(encoding="utf-8")
    files = dict(re.findall(r"as\s`(\w+\.py)`.*?```py(?:thon)?\n(.*?)```", text, re.DOTALL))
    tests = files["test_my_solver.py"]
    files["broken.py"] = files["my_solver.py"].replace("problem.lam", "2 * problem.lam")
    files["test_broken.py"] = tests.replace("my_solver", "broken")
    for name, code in files.items():
        (tmp_path / name).write_text(code)
    command = [sys.executable, "-m", "pytest", "-q", "-x", "-p", "pytest_convexmc"]
    command += ["test_my_solver.py", "test_broken.py"]
    alone = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONPATH": str(PAGE.parents[1])}
    done = subprocess.run(command, cwd=tmp_path, env=alone, capture_output=True, text=True)
    assert "1 failed, 16 passed" in done.stdout, done.stdout
    assert "test_broken.py::test_conformance[plain-trace-squared-penalized]" in done.stdout
    assert "twice the given one" in done.stdout
