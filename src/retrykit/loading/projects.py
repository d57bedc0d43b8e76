"""Names the repository that each session worked in, from its remote or from where worktrees usually lie."""

import re
from collections.abc import Collection

import polars as pl

# A home folder, or one that holds many repositories.
_MANY = "root|tmp|code|src|dev|developer|git|github|repos|projects|work|workspaces?"
_SHARED = f"/(?:(?:users|home)/[^/]+|{_MANY})"
_TOOLS = r"\.?(?:cursor|windsurf|superset|superpowers|conductor|orca|t3)"
# Applied in turn, as worktrees can be nested. Each leaves a path that ends in the repository's name.
_LAYOUTS = [
    re.compile(layout, re.IGNORECASE)
    for layout in (
        r"(.+?)/\.(?:claude/worktrees|conductor(?!/workspaces))/",  # shop/.claude/worktrees/fix
        r"(.*/(?:\.codex|vibe-kanban)/worktrees/[^/]+/[^/]+)",  # ~/.codex/worktrees/51b1/shop
        rf"(.*{_SHARED}/(?:\.config/)?{_TOOLS}/work(?:trees|spaces)/[^/]+)",  # ~/.cursor/worktrees/shop/fix
        rf"(.*{_SHARED}/\.?(?:(?:git|agent|claude|codex)-)?worktrees/[^/]+)",  # ~/worktrees/shop/fix
        rf"(?!.*{_SHARED}/\.)(.+?)/\.(?:(?:[^/]+/)?worktrees?|trees)/",  # shop/.worktrees/fix
        r"(.*/[^/.][^/]*)\.git/",  # shop.git/fix, in a bare repository
        r"(.*/(?!(?:git|agent|claude|codex)-worktrees)[^/.][^/]*?)[-._]+worktrees/",  # shop-worktrees/fix
    )
]
# `owner/name` is the same over HTTPS and SSH, and leaves out any password in the URL.
_REMOTE = r"([\w.-]+/\.?\w[\w.-]*?)(?:\.git)?/*$"


def with_projects(parts: pl.DataFrame) -> pl.DataFrame:
    """`project` on each part. An older archive's parts have no folder, and keep the one they have."""
    started_in = parts["first_cwd"].drop_nulls().unique()
    paths = {cwd: cwd.replace("\\", "/").rstrip("/") or cwd for cwd in started_in}
    known = set(paths.values())
    folders = {cwd: _repository_folder(path, known) for cwd, path in paths.items()}
    remote, name = pl.col("remote"), pl.col("name")
    last_part = r"([^/]+)$"
    return (
        parts.with_columns(
            folder=pl.col("first_cwd").replace_strict(folders, default=None, return_dtype=pl.String),
            remote=remote.str.extract(_REMOTE),
        )
        # Claude Code logs no remote, so it takes the one that other sessions give for its folder.
        .with_columns(remote=remote.fill_null(_only(remote)))
        .with_columns(name=_one_spelling(remote.str.extract(last_part)))
        # Two remotes of one name are one repository if a folder has had both, as after a change of owner.
        .with_columns(remote=remote.str.to_lowercase().min().over("folder", "name"), logged=remote)
        .with_columns(remote=remote.min().over("logged"))
        .with_columns(name=pl.when(remote.n_unique().over("name") > 1).then(remote).otherwise(name))
        .with_columns(project=pl.coalesce(name, pl.col("folder").str.extract(last_part), "folder", "project"))
        .with_columns(_one_spelling(pl.col("project")))
        .select(parts.columns)
    )


def _one_spelling(name: pl.Expr) -> pl.Expr:
    """Git's hosts, Windows and macOS take `Shop` for `shop`."""
    return name.max().over(name.str.to_lowercase())


def _only(remote: pl.Expr) -> pl.Expr:
    """The remote of each folder that has held only one repository."""
    names = remote.str.extract(r"([^/]+)$").drop_nulls()
    return pl.when(pl.col("folder").is_not_null(), names.n_unique() == 1).then(remote.min()).over("folder")


def _repository_folder(path: str, known: Collection[str]) -> str:
    for layout in _LAYOUTS:
        if found := layout.match(path):
            path = found[1]
    # `shop/worktrees/fix` may as well be `clients/worktrees/shop`, unless a session started in `shop`.
    above, found_worktrees, _ = path.partition("/worktrees/")
    is_repository = above in known and not re.search(f"{_SHARED}$", above, re.IGNORECASE)
    return above if found_worktrees and is_repository else path
