"""An error carries the options that it names, and never takes a user's text for one."""

import ast
import pickle
from pathlib import Path

import convexmc
from convexmc.interface.errors import OptionError

QUOTING = "OptionError", "InfeasibleError"  # the errors that may quote a label or a cell
ERROR = OptionError('{0!r} is odd; raise {time_limit}, or pass {labels:"{0}"}', "{tol} a=1")


def test_the_message_spells_options_as_keywords():
    assert str(ERROR) == """'{tol} a=1' is odd; raise time_limit, or pass labels="{tol} a=1\""""


def test_options_are_spelled_anew_inside_another_error_and_after_pickling():
    outer = pickle.loads(pickle.dumps(OptionError("{}: {}", "{x}.csv", ERROR)))
    spelled = outer.spelled(lambda name, value: name.upper())
    assert spelled == "{x}.csv: '{tol} a=1' is odd; raise TIME_LIMIT, or pass LABELS"


def test_the_cause_is_the_message_without_its_way_out():
    assert OptionError("{!r} is odd; raise {tol}", "a; b").cause == "'a; b' is odd"


def test_no_template_is_an_f_string_which_could_hold_a_users_braces():
    for path in Path(convexmc.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Call) and getattr(node.func, "id", "") in QUOTING:
                assert not isinstance(node.args[0], ast.JoinedStr), f"{path}:{node.lineno}"
