"""Runs a notebook's code in this process, which is several times quicker than starting a kernel."""

import ast
import json
from unittest import mock

import matplotlib.pyplot as plt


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
