"""Notebook 04 as one static page. IPython runs it, since importing nbconvert alone takes seconds."""

import ast
import json
import os
import re
from collections.abc import Callable
from datetime import date
from pathlib import Path
from typing import Any

import polars as pl

from retrykit import datasets
from retrykit.tables import Corpus

_NOTEBOOKS = datasets._ROOT / "notebooks"
_LOADING = r"rk\.(load|archive)\("
_SLOW_IMPORTS = "import IPython, genai_prices.data, matplotlib.pyplot, retrykit.briefing, scipy.special"
_INLINE_CHARTS = {"MPLBACKEND": "module://matplotlib_inline.backend_inline"}


def write_report(path: str | os.PathLike[str], load: Callable[[], Corpus]) -> Path:
    import jinja2
    import loky
    import mistune

    page = Path(path).expanduser()
    if page.suffix.lower() not in (".html", ".htm") or page.is_dir():  # it may be a transcript
        raise ValueError(f'Name the page to write first, as in rk.report("report.html", source), not {page}.')
    cells = _cells()
    _replace_loading(cells)
    fresh = loky.ProcessPoolExecutor(1, env=_INLINE_CHARTS)
    try:
        fresh.submit(exec, _SLOW_IMPORTS, {})  # while the transcripts load
        cells = fresh.submit(_run, cells, *_packed(load())).result()
    finally:
        fresh.shutdown(kill_workers=True)
    templates = jinja2.Environment(loader=jinja2.FileSystemLoader(_NOTEBOOKS))
    templates.filters["markdown2html"] = mistune.html
    markup = templates.get_template("report.html.j2").render(nb={"cells": cells}, made=date.today())
    page.parent.mkdir(parents=True, exist_ok=True)
    page.write_text(markup, "utf-8")
    return page


def _packed(corpus: Corpus) -> tuple[Any, ...]:
    """In compressed batches, the two large tables reach another process in half the time of a pickle."""
    large = corpus.calls, corpus.turns
    files = (table.write_ipc(None, compression="lz4", record_batch_size=2**13) for table in large)
    return *(file.getvalue() for file in files), corpus.problems, corpus.logged


def _cells() -> list[dict[str, Any]]:
    """The notebook's cells without their stored outputs, as far as the last one that the page shows."""
    cells = json.loads((_NOTEBOOKS / "04-your-corpus.ipynb").read_bytes())["cells"]
    while "notebook-only" in cells[-1]["metadata"].get("tags", []):
        cells.pop()
    return [{**cell, "source": "".join(cell["source"]), "outputs": []} for cell in cells]


def _replace_loading(cells: list[dict[str, Any]]) -> None:
    """Swap the first load itself, so that no edit of a setting can put other transcripts on the page."""
    for cell in cells:
        if cell["cell_type"] == "code" and re.search(_LOADING, cell["source"]):
            tree = ast.parse(re.sub(r"(?m)^[%!].*", "", cell["source"]))  # without IPython's magics
            for node in ast.walk(tree):
                if isinstance(node, ast.Call) and re.fullmatch(_LOADING, f"{ast.unparse(node.func)}("):
                    cell["source"] = ast.unparse(tree).replace(ast.unparse(node), "_given")
                    return
    raise ValueError(f"Notebook 04 in {_NOTEBOOKS} no longer calls rk.load: put that line back.")


def _run(cells: list[dict[str, Any]], calls: bytes, turns: bytes, *others: Any) -> list[dict[str, Any]]:
    """The cells with their outputs. This takes over its process, so it is given one of its own."""
    from IPython.core.interactiveshell import InteractiveShell
    from IPython.display import display
    from IPython.utils.capture import capture_output
    from traitlets.config import Config

    shell: Any = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))
    shell.push({"_given": Corpus(pl.read_ipc(calls).rechunk(), pl.read_ipc(turns).rechunk(), *others)})
    for cell in cells:
        if cell["cell_type"] == "code":
            with capture_output() as captured:
                ran = shell.run_cell(cell["source"])
                ran.raise_error()
                if ran.result is not None:
                    display(ran.result)  # type: ignore[no-untyped-call]
            cell["outputs"] = [{"data": shown.data, "metadata": shown.metadata} for shown in captured.outputs]
    return cells
