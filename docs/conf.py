"""The site: `sphinx-build -W docs build/site`. Add `-D plot_gallery=1` to run the lessons too."""

import re
from pathlib import Path

from sphinx.util.inspect import TypeAliasForwardRef

import convexmc

project, version = "convexmc", convexmc.__version__
extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx-mathjax-offline",
    "sphinx_gallery.gen_gallery",
]
html_theme, html_title, html_show_copyright = "furo", project, False
html_theme_options = {"light_css_variables": {"code-font-size": "72%"}}  # for 100 columns
myst_enable_extensions, myst_heading_anchors = ["dollarmath"], 4
default_role = "code"

autodoc_default_options = {"members": True, "no-value": True}
autodoc_inherit_docstrings, autodoc_member_order = False, "bysource"
autodoc_type_aliases = {
    name: name
    for name in ("ArrayLike", "Indices", "Matrix", "Numbers", "Problem", "Seed", "Vector")
}
TypeAliasForwardRef.__repr__ = lambda alias: alias.name  # how Sphinx spells one inside a type
add_module_names, python_use_unqualified_type_names = False, True
maximum_signature_line_length, toc_object_entries_show_parents = 80, "hide"

sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "gallery",
    "ignore_pattern": r"(?<!\w)(?!lesson)\w+\.py$",
    "filename_pattern": "lesson",
    "within_subsection_order": "FileNameSortKey",
    "plot_gallery": "False",
    "first_notebook_cell": "import sys\n\nsys.argv[1:] = []  # flags, such as ['--format', 'svg']",
    "remove_config_comments": True,
    "write_computation_times": False,
    "min_reported_time": 1,
    "show_signature": False,
}


def link_lessons(app, name, source):
    """Point links to a lesson's script at its page, and show stored figures if it was not run."""
    source[0] = re.sub(r"\(\.\./examples/(lesson\w+)\.py\)", r"(gallery/\1.rst)", source[0])
    if name.startswith("gallery/lesson") and "image-sg::" not in source[0]:
        for code, figure in re.findall(r'( +course\.save\(.*"([\w-]+).*\n)', source[0]):
            stored = sorted(Path(app.srcdir, "figures").glob(f"{figure}*.png"))
            images = "".join(f"\n.. image:: /figures/{path.name}\n" for path in stored)
            source[0] = source[0].replace(code, code + images)


def plain_text(app, kind, name, thing, options, lines):
    """Docstrings are plain text, with code in backticks: |x| and x_t are no markup."""
    lines[:] = [re.sub(r"(`[^`]*`)|[|*_]", lambda m: m[1] or "\\" + m[0], line) for line in lines]


def once(app, kind, name, thing, skip, options):
    """Leave out what other libraries add, and what a module shares with `convexmc` itself."""
    foreign = str(getattr(thing, "__module__", "")).startswith("sklearn")
    shared = kind == "module" and name in convexmc.__all__
    here = app.env.current_document.autodoc_module
    if shared:
        return here != "convexmc"
    return True if foreign else None


def setup(app):
    app.connect("source-read", link_lessons)
    app.connect("autodoc-process-docstring", plain_text)
    app.connect("autodoc-skip-member", once)
