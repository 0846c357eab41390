"""Every snippet in the README and the manual runs, and prints what the page says it does."""

import re
import shlex
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = Path("examples/synthetic-ratings.csv")

BLOCK = re.compile(r"^( *)```(?P<language>\w*)\n(?P<body>.*?)^\1```$", re.MULTILINE | re.DOTALL)
OUTPUT = re.compile(r"\s*^( *)```text\n(?P<body>.*?)^\1```$", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^\$ convexmc (.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
SHOWN_TO_FAIL = re.compile(r"error:|\b(suboptimal|infeasible|undecided)\b")


def run_page(page, capsys):
    text, namespace = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        body, line = textwrap.dedent(block["body"]), text.count("\n", 0, block.start("body"))
        if block["language"] == "python":
            capsys.readouterr()
            exec(compile("\n" * line + body, str(page), "exec"), namespace)
            if shown := OUTPUT.match(text, block.end()):
                printed = capsys.readouterr().out
                assert printed == textwrap.dedent(shown["body"]), f"{page.name}:{line}"
        elif block["language"] == "console":
            for arguments, shown in COMMAND.findall(body.replace("\\\n", "")):
                command = [sys.executable, "-m", "convexmc", *shlex.split(arguments)]
                done = subprocess.run(command, capture_output=True, text=True)
                message = f"{page.name}:{line}: convexmc {arguments}\n{done.stderr}"
                assert done.returncode == 0 or SHOWN_TO_FAIL.search(shown), message
                assert "Traceback" not in done.stderr, message


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_snippets_run_and_print_what_is_shown(page, tmp_path, monkeypatch, capsys):
    (tmp_path / EXAMPLE).parent.mkdir()
    shutil.copy(ROOT / EXAMPLE, tmp_path / EXAMPLE)
    monkeypatch.chdir(tmp_path)
    run_page(page, capsys)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_lead_somewhere(page):
    prose = re.sub(r"`[^`]*`", "", BLOCK.sub("", page.read_text(encoding="utf-8")))
    targets = re.findall(r"\]\((?!\w+:)([^)#\s]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_a_page_that_shows_the_wrong_output_fails(tmp_path, capsys):
    page = tmp_path / "page.md"
    page.write_text("```python\nprint(1 + 1)\n```\n\n```text\n3\n```\n")
    with pytest.raises(AssertionError, match=r"page\.md:1"):
        run_page(page, capsys)


def test_each_recipe_takes_at_most_five_lines_and_is_certified():
    _, *recipes = (ROOT / "docs/recipes.md").read_text(encoding="utf-8").split("\n## ")
    assert len(recipes) == 11
    for recipe in recipes:
        *_, statement, shown = (block["body"] for block in BLOCK.finditer(recipe))
        assert len(statement.splitlines()) <= 5
        assert "print(found.certified," in statement
        assert shown.startswith("True")
