"""How a transcript's file is shown: its owner can find it again, and it names no user."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import polars as pl

_SLASH = r"(?:/|\\+|%2F|%5C)"
_STARTS_A_PATH = r"(?:(?<![\w.~*)}\]@\\-])|(?<=\\[nrt])|(?<=[\s\"']-[A-Za-z]))"
_DISK = r"[A-Za-z]:|(?:/mnt|/cygdrive)?/[a-z]|/(?:var|usr|export|data|scratch|nfs|net)"
_DISK += r"|/System/Volumes/Data|\\+wsl[$.\w]*\\+[\w.-]+"
_USER = rf"(?:[^\W\d]|\d{{5}})[\w.@-]*(?:(?: [A-Z][\w.'-]*){{1,3}}(?={_SLASH}))?(?:~\d)?(?<!\.)"
_HOMES = rf"(?:{_DISK})?{_SLASH}(?:Users|home)|(?:[A-Za-z]:|/scratch){_SLASH}users"
_HOME = re.compile(rf"{_STARTS_A_PATH}(?:{_HOMES}){_SLASH}{_USER}")
# Claude Code names a project's folder after its whole path: `-Users-ann-clients-acme`.
_PROJECT_FOLDER = re.compile(
    r"(?<![\w-])(?:[A-Za-z]-|(?:-\w+){1,3}?|-+wsl[\w-]{0,40}?)?-(?:[Uu]sers|home)-[\w.-]+"
)
_OTHER_USER_FOLDER = re.compile(r"(pytest-of-|/run/media/|\bUsers/)[a-z][\w.-]*(?=[/\\])")


def without_user(text: str) -> str:
    """With `~` for a home folder and `*` for any other folder named after a user, as a shell reads them.

    >>> without_user("/Users/ann/.claude/projects/-Users-ann-clients-acme/7f3a.jsonl")
    '~/.claude/projects/*/7f3a.jsonl'
    """
    return _OTHER_USER_FOLDER.sub(r"\1*", _PROJECT_FOLDER.sub("*", _HOME.sub("~", text)))


def relative(root: str) -> pl.Expr:
    """The column `path` as it is shown: from the folder `root`, and without a user's name."""
    inside = root.rstrip(os.sep) + os.sep
    if inside in (os.sep, "/home/", "/Users/"):  # what is left would begin with a user's name
        inside = ""

    def shown(paths: pl.Series) -> pl.Series:
        distinct = paths.drop_nulls().unique()
        return paths.replace({path: without_user(path.removeprefix(inside)) for path in distinct})

    return pl.col("path").cast(pl.String).map_batches(shown, pl.String)


def root_of(loaded: Any) -> str:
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


def absolute(path: str, root: str | None) -> str:
    """The path in the tables, from one as it is typed."""
    typed = Path(path).expanduser()
    return os.path.realpath(Path(root, typed) if root and not typed.exists() else typed)
