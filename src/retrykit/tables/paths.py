"""A path is shown relative to what was loaded: it can be found again, and names no home folder."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Protocol

import polars as pl


class _Corpus(Protocol):
    @property
    def calls(self) -> pl.DataFrame: ...
    @property
    def turns(self) -> pl.DataFrame: ...
    @property
    def logged(self) -> pl.DataFrame | None: ...


def root_of(loaded: _Corpus | pl.DataFrame) -> str:
    """The folder that a corpus was loaded from; of a table alone, the one that holds all its files."""
    if isinstance(loaded, pl.DataFrame):
        paths: Iterable[str] = loaded["path"].drop_nulls().unique() if "path" in loaded else []
        return common_folder(set(map(os.path.dirname, paths)))
    if loaded.logged is not None and "root" in loaded.logged and loaded.logged["root"].count():
        return common_folder(loaded.logged["root"].drop_nulls().unique())
    return root_of(pl.concat([loaded.calls.select("path"), loaded.turns.select("path")]))


def common_folder(folders: Iterable[str]) -> str:
    try:
        return os.path.commonpath(list(folders))
    except ValueError:  # there are none, or they are on different drives
        return ""


def relative(root: str) -> pl.Expr:
    """The column `path`, without `root`. Where that says nothing, the home folder is still left out."""
    path, home = pl.col("path"), f"{Path.home()}{os.sep}"
    prefix = root.rstrip(os.sep) + os.sep
    return (
        pl.when(path.str.starts_with(prefix) & (prefix != os.sep))
        .then(path.str.strip_prefix(prefix))
        .when(path.str.starts_with(home))
        .then(f"~{os.sep}" + path.str.strip_prefix(home))
        .otherwise(path)
        .alias("path")
    )


def absolute(path: str, root: str | None) -> str:
    """The path in the tables, from one as it is shown or typed."""
    typed = Path(path).expanduser()
    return os.path.realpath(Path(root, typed) if root and not typed.exists() else typed)
