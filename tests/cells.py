"""Runs a notebook's code in this process, which is several times quicker than starting a kernel."""

import ast
import json
from pathlib import Path
from unittest import mock

import matplotlib.pyplot as plt
import polars as pl


def code_cells(notebook):
    """The code cells of a notebook's JSON, each with its `source` as one text."""
    cells = json.loads(notebook)["cells"]
    return [cell | {"source": "".join(cell["source"])} for cell in cells if cell["cell_type"] == "code"]


def run(source, names):
    """Run one cell among `names`, and return the value that Jupyter would show."""
    tree = ast.parse(source)
    last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
    with mock.patch.object(plt, "show", lambda: plt.close("all")):
        exec(compile(tree, "<cell>", "exec"), names)
        value = eval(compile(ast.Expression(last.value), "<cell>", "eval"), names) if last else None
    if hasattr(value, "_repr_html_"):
        value._repr_html_()
    return value


def cells_of(number):
    (path,) = Path(__file__).parent.parent.glob(f"notebooks/{number}-*.ipynb")
    return code_cells(path.read_bytes())


def source_with(number, text):
    (source,) = [cell["source"] for cell in cells_of(number) if text in cell["source"]]
    return source


def is_recipe(cell):
    return "recipe" in cell["metadata"].get("tags", [])


def run_notebook(number, old="", new=""):
    """Run a notebook, perhaps with a reader's edit, and return the names that it defines."""
    assert not old or source_with(number, old)
    names = {}
    with pl.Config():  # the notebooks change how tables are printed
        for cell in cells_of(number):
            run(cell["source"].replace(old, new), names)
    return names
