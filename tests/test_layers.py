"""The shape of the package: imports run one way, heavy libraries load late, names are explained."""

import ast
import graphlib
import subprocess
import sys
from pathlib import Path

import pytest

import convexmc as cm

PACKAGE = Path(__file__).parent.parent / "convexmc"
LAYERS = [
    {"version", "linalg"},
    {"problem"},
    {"proof"},
    {"solvers"},
    {"oracle", "testing", "theory"},
    {"completion"},
    {"files", "plots"},
    {"cli", "__main__"},
]
LEVEL = {part: level for level, parts in enumerate(LAYERS) for part in parts}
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


def test_imports_have_no_cycle():
    graph = {module: imports(module) & TREES.keys() for module in TREES}
    assert set(graphlib.TopologicalSorter(graph).static_order()) == TREES.keys()


def test_only_the_sdp_imports_cvxpy():
    users = [m for m in TREES if any(name.split(".")[0] == "cvxpy" for name in imports(m))]
    assert users == ["convexmc.solvers.sdp"]


def test_the_sdp_shares_no_kernel_with_the_first_order_solvers():
    from_linalg = {name for name in imports("convexmc.solvers.sdp") if "convexmc.linalg" in name}
    assert from_linalg <= {"convexmc.linalg.arrays", "convexmc.linalg.errors"}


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
