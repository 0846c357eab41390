"""The shape of the package: imports run one way, and no code asks which form or norm it has."""

import ast
import graphlib
import re
import subprocess
import sys
from pathlib import Path

import pytest

import convexmc as cm
from convexmc.problem.statement import Statement
from convexmc.program.forms import Form

PACKAGE = Path(__file__).parent.parent / "convexmc"
LAYERS = [
    {"version", "linalg", "checker"},
    {"interface"},
    {"program"},
    {"proof"},
    {"solvers"},
    {"problem"},
    {"oracle", "testing", "theory"},
    {"completion"},
    {"files", "plots"},
    {"course"},
    {"cli", "__main__"},
]
LEVEL = {part: level for level, parts in enumerate(LAYERS) for part in parts}
#: The folders that know only the standard form.
CORE = "linalg", "program", "proof", "solvers"
TREES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(
        ".__init__"
    ): ast.parse(path.read_text(encoding="utf-8"))
    for path in sorted(PACKAGE.rglob("*.py"))
}


def imports(module):
    """Every module that `module` imports, at its top or inside a function."""
    found = set()
    for node in ast.walk(TREES[module]):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{module} has a relative import"
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            found |= {name if name in TREES else node.module for name in names}
    return found


def level(module):
    return len(LAYERS) if module == "convexmc" else LEVEL[module.split(".")[1]]


def test_no_module_imports_from_a_later_layer():
    backwards = [
        (module, imported)
        for module in TREES
        for imported in imports(module) & TREES.keys()
        if level(imported) > level(module)
    ]
    assert backwards == []


def test_the_root_holds_at_most_six_files():
    assert len([path for path in PACKAGE.iterdir() if path.is_file()]) <= 6


def within(prefix):
    return [module for module in TREES if f"{module}.".startswith(f"convexmc.{prefix}.")]


def imported_by(folder):
    return set().union(*map(imports, within(folder)))


def test_every_import_of_ours_names_a_module_that_exists():
    ours = {name for module in TREES for name in imports(module) if name.startswith("convexmc")}
    assert ours - TREES.keys() == set()


@pytest.mark.parametrize("folder", CORE)
def test_the_core_imports_nothing_from_the_problem(folder):
    assert within(folder)
    assert imported_by(folder) & {"convexmc", *within("problem")} == set()


def test_linalg_imports_nothing_else_of_ours():
    assert imported_by("linalg") & TREES.keys() <= set(within("linalg"))


def test_the_proof_imports_only_the_program_and_plain_numerics():
    allowed = {*within("proof"), *within("program"), "convexmc.interface.errors"}
    numerics = "accurate", "arrays", "cholesky", "forest", "lanczos", "lazy", "lowrank", "rounding"
    allowed |= {f"convexmc.linalg.{name}" for name in (*numerics, "rational")}
    plain = {"__future__", "collections", "dataclasses", "math", "numpy", "scipy", "sys", "typing"}
    plain.add("fractions")
    used = imported_by("proof")
    assert {name for name in used - allowed if name.split(".")[0] not in plain} == set()


def test_the_checker_imports_only_numpy_and_the_standard_library():
    libraries = {name.split(".")[0] for name in imports("convexmc.checker")}
    assert libraries - sys.stdlib_module_names == {"numpy"}


def test_no_solver_or_certificate_uses_the_checker():
    users = {module for module in TREES if "convexmc.checker" in imports(module)}
    assert users == {"convexmc", "convexmc.cli.verify", "convexmc.files.storage"}


def test_nothing_that_a_proof_rests_on_starts_a_thread():
    reached, frontier = set(), set(within("proof"))
    while frontier:
        reached |= frontier
        frontier = set().union(*map(imports, frontier & TREES.keys())) - reached
    threaded = {"threading", "concurrent", "multiprocessing", "threadpoolctl", "joblib"}
    assert {name for name in reached if name.split(".")[0] in threaded} == set()


def size(tree):
    """The number of syntax nodes that do something. Imports, docstrings and types are free."""
    match tree:
        case ast.Import() | ast.ImportFrom() | ast.Expr(ast.Constant()) | ast.expr_context():
            return 0
    types = getattr(tree, "annotation", None), getattr(tree, "returns", None)
    return 1 + sum(size(child) for child in ast.iter_child_nodes(tree) if child not in types)


def test_only_logic_adds_to_the_size():
    bare = size(ast.parse("def f(x): return x"))
    explained = 'import math\ndef same(entry: float) -> float:\n "The identity."\n return entry'
    assert size(ast.parse(explained)) == bare < size(ast.parse("def f(x): return -x"))


def test_the_proof_has_little_enough_logic_to_read():
    assert sum(size(TREES[module]) for module in within("proof")) <= 15_500


#: The attributes that tell which options a problem was stated with.
OPTIONS = {"bounded", "bounds", "effects", "exact", "features", "fixed", "plain", "structure"}


def branches_on_options(tree):
    """The line of each `if` and `while` in `tree` whose condition reads one of the options."""
    for node in ast.walk(tree):
        if isinstance(node, ast.If | ast.IfExp | ast.While):
            read = {part.attr for part in ast.walk(node.test) if isinstance(part, ast.Attribute)}
            if read & OPTIONS:
                yield node.lineno


@pytest.mark.parametrize(
    ("code", "count"),
    [
        ("if program.bounds and not program.form.exact: pass", 1),
        ("x = 1 if norm.fixed else 2 if program.plain else 3", 2),
        ("while len(candidate.effects) > 1: pass", 1),
        ("if exact: x = program.bounds", 0),
    ],
)
def test_the_search_for_branches_on_options_finds_each_kind(code, count):
    assert len(list(branches_on_options(ast.parse(code)))) == count


def test_at_most_20_branches_in_the_core_ask_for_an_option():
    modules = [module for folder in CORE for module in within(folder)]
    found = [
        f"{module}:{line}" for module in modules for line in branches_on_options(TREES[module])
    ]
    assert len(found) <= 20, found


def descendants(kind):
    own = [child for child in kind.__subclasses__() if child.__module__.startswith("convexmc.")]
    return {name for child in own for name in (child.__name__, *descendants(child))}


KINDS = "|".join(set().union(*map(descendants, (Statement, Form, cm.Norm, cm.Loss))))
KIND = re.compile(rf"\b({KINDS})\b")
PART = r"[\w.]*(problem|form|norm|loss)"
#: An expression that says which form, norm or loss something is.
TAG = re.compile(rf"type\({PART}\)(\.__name__)?|{PART}\.(name|parameter_name|__class__)")


def questions(tree):
    """Where `tree` asks which form, norm or loss it has: (line, the table that it asks, if any)."""
    for node in ast.walk(tree):
        match node:
            case ast.Call(ast.Name("isinstance" | "issubclass"), [_, kind]) | ast.MatchClass(kind):
                if KIND.search(ast.unparse(kind)):
                    yield node.lineno, None
            case (
                ast.Subscript(table, key)
                | ast.Call(ast.Attribute(table, "get"), [key, *_])
                | ast.Compare(key, [ast.In() | ast.NotIn()], [ast.Name() as table])
            ):
                if TAG.fullmatch(ast.unparse(key)):
                    yield node.lineno, ast.unparse(table)
            case ast.Compare(
                left,
                [ast.Eq() | ast.NotEq() | ast.Is() | ast.IsNot() | ast.In() | ast.NotIn()],
                [right],
            ):
                sides = [ast.unparse(side) for side in (left, right)]
                if any(
                    TAG.fullmatch(side) or re.fullmatch(rf"\(?({KINDS})\b[^.]*", side)
                    for side in sides
                ):
                    yield node.lineno, None
            case ast.Match(subject) if TAG.fullmatch(ast.unparse(subject)):
                yield node.lineno, None
            case ast.Name("is_max") | ast.Attribute(_, "is_max"):
                yield node.lineno, None


@pytest.mark.parametrize(
    ("code", "asks"),
    [
        ("isinstance(problem.norm, TraceNorm | MaxNorm)", True),
        ("match problem:\n case MinNorm(budget=0): pass", True),
        ("isinstance(program.form, Ball)", True),
        ("match problem.name:\n case 'ball': pass", True),
        ("type(self.loss) is kind", True),
        ("problem.loss != Squared()", True),
        ("problem.name in ('ball', 'exact')", True),
        ("TABLE[type(loss)]", True),
        ("TABLE.get(norm.name)", True),
        ("self.is_max", True),
        ("isinstance(given, Loss)", False),
        ("start.problem.loss == problem.loss", False),
        ("f'the {loss.name} loss'", False),
    ],
)
def test_the_search_for_type_tests_finds_each_kind(code, asks):
    assert any(questions(ast.parse(code))) == asks


def test_only_a_form_a_norm_or_a_loss_asks_which_one_it_is():
    own = {*within("problem.forms"), *within("problem.norms")}
    own |= {*within("problem.losses"), *within("program.losses")}
    own |= {"convexmc.checker"}  # which states each of them again
    asked = [(m, *found) for m in sorted(TREES.keys() - own) for found in questions(TREES[m])]
    for place in "solvers.sdp", "files.fields", "cli.flags":  # each may have one table
        first = next((table for m, _, table in asked if m in within(place) and table), "")
        asked = [entry for entry in asked if entry[0] not in within(place) or entry[2] != first]
    assert asked == []


def test_imports_have_no_cycle():
    graph = {module: imports(module) & TREES.keys() for module in TREES}
    assert set(graphlib.TopologicalSorter(graph).static_order()) == TREES.keys()


def test_only_the_sdp_imports_cvxpy():
    users = [m for m in TREES if any(name.split(".")[0] == "cvxpy" for name in imports(m))]
    assert users == ["convexmc.solvers.sdp.formulation"]


def test_the_sdp_shares_no_kernel_with_the_first_order_solvers():
    from_linalg = {name for name in imported_by("solvers.sdp") if "convexmc.linalg" in name}
    assert from_linalg <= {"convexmc.linalg.arrays"}


def test_importing_and_solving_load_no_heavy_library():
    script = (
        "import sys, convexmc as cm\n"
        "data = cm.Observations.from_dense([[1, 2], [2, float('nan')]])\n"
        "for norm in cm.TraceNorm(), cm.MaxNorm():\n"
        "    cm.solve(cm.Penalized(data, norm, 1.0))\n"
        "print(*{'cvxpy', 'pandas', 'sklearn', 'matplotlib'} & sys.modules.keys())"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stdout.strip(), done.stderr) == (0, "", "")


def test_every_module_and_public_definition_has_a_docstring():
    bare = [module for module, tree in TREES.items() if not ast.get_docstring(tree)] + [
        f"{module}.{node.name}"
        for module, tree in TREES.items()
        for node in tree.body
        if isinstance(node, ast.FunctionDef | ast.ClassDef)
        and not node.name.startswith("_")
        and not ast.get_docstring(node)
    ]
    assert bare == []


@pytest.mark.parametrize("name", sorted({*cm.__all__, *cm._LAZY}))
def test_each_exported_name_exists_and_is_offered_for_tab_completion(name):
    assert hasattr(cm, name)
    assert name in dir(cm)


def test_the_documented_modules_need_no_import_of_their_own():
    script = "import convexmc as cm; cm.theory.tc, cm.testing.assert_optimal, cm.plots.gap_history"
    subprocess.run([sys.executable, "-c", script], check=True)
