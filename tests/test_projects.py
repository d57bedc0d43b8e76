"""A project is a repository: its worktrees are one project, and other repositories are others."""

import polars as pl
import pytest
from builder import Session, load

from retrykit.loading.projects import with_projects


def projects(*sessions):
    """Each session is its folder, or its folder and its remote."""
    rows = [(each, None, None) if isinstance(each, str) else (*each, None) for each in sessions]
    schema = dict.fromkeys(["first_cwd", "remote", "project"], pl.String)
    return with_projects(pl.DataFrame(rows, schema, orient="row"))["project"].to_list()


@pytest.mark.parametrize(
    "folder",
    [
        "/home/ann/shop/",
        "/home/ann/shop/.claude/worktrees/fix/web",
        "D:\\shop\\.claude\\worktrees\\fix",
        "/home/ann/code/shop/.worktrees/feature/cart",
        "/home/ann/shop/.trees/fix",
        "/home/ann/shop.git/main",
        "/home/ann/shop/.worktree/fix",
        "/home/ann/shop/.gemini/worktrees/fix",
        "/home/ann/shop/.cursor/worktrees/fix",
        "/Users/ann/conductor/workspaces/shop/lima",
        "/Users/ann/conductor/workspaces/shop/lima/.claude/worktrees/agent-1",
        "/Users/ann/conductor/shop/.conductor/lima",
        "/Users/ann/.codex/worktrees/9f2c/shop/web",
        "C:\\Users\\ann\\.cursor\\worktrees\\shop\\xkq",
        "/Users/ann/.claude-worktrees/shop/brave-curie",
        "/Users/ann/.config/superpowers/worktrees/shop/fix",
        "/home/ann/worktrees/shop/fix",
        "/home/ann/code/.worktrees/shop/fix",
        "/home/ann/git-worktrees/shop/fix",
        "/srv/shop.worktrees/fix",
        "/srv/shop-worktrees/shop-a1/assets",
        "/srv/shop__worktrees/fix",
    ],
)
def test_layouts_of_worktrees(folder):
    assert projects(folder) == ["shop"]


@pytest.mark.parametrize(
    "folder",
    [
        "/home/ann/shop-api",
        "/home/ann/shop/vendor/shop-api",
        "/home/ann/.worktrees/shop-api",
        "/home/ann/code/worktrees/shop-api",
        "/home/ann/clients/worktrees/shop-api",
        "/home/ann/.newtool/worktrees/7/shop-api",
        "/srv/agent-worktrees/shop-api",
        "/workspaces/shop-api",
    ],
)
def test_other_repositories_stay_apart(folder):
    others = ["/home/ann", "/home/ann/code", "/home/ann/shop"]
    assert projects(folder, *others) == ["shop-api", "ann", "code", "shop"]


def test_a_plain_folder_of_worktrees_belongs_to_the_session_folder_around_it():
    assert projects("/srv/shop/worktrees/fix", "/srv/shop") == ["shop", "shop"]


def test_a_remote_names_the_project_of_its_folder():
    urls = ["git@example.com:acme/shop.git", "https://ann:secret@example.com/Acme/shop/"]
    assert projects(("/a/one", urls[0]), ("/b/two", urls[1]), "/a/one/.claude/worktrees/x") == ["shop"] * 3


def test_a_folder_that_held_several_repositories_names_none_of_them():
    shop, blog = (("/app", f"https://example.com/acme/{name}.git") for name in ("shop", "blog"))
    assert projects(shop, blog, "/app") == ["shop", "blog", "app"]


def test_remotes_of_one_name_are_one_only_if_they_shared_a_folder():
    ours, theirs = (f"https://example.com/{owner}/api.git" for owner in ("acme", "zenith"))
    assert projects(("/a/api", ours), ("/b/api", theirs), "/a/api") == ["acme/api", "zenith/api", "acme/api"]
    assert projects(("/a/api", ours), ("/a/api", theirs), ("/b/api", theirs)) == ["api"] * 3


def test_a_remote_with_no_name_tells_nothing():
    assert projects(("/a/shop", "https://example.com/..git"), ("/a/blog", "")) == ["shop", "blog"]


def test_a_session_keeps_its_first_project_and_each_call_its_folder():
    session = Session(cwd="/srv/shop/.claude/worktrees/fix").call()
    session.fields["cwd"] = "/srv/blog"
    assert load(session.call()).calls.select("project", "cwd").rows() == [
        ("shop", "/srv/shop/.claude/worktrees/fix"),
        ("shop", "/srv/blog"),
    ]


def test_a_name_is_one_project_in_any_case():
    remote = ("/a/one", "https://example.com/acme/Shop")
    assert projects(remote, ("/b/two", "git@example.com:acme/shop.git"), "C:\\SHOP") == ["shop"] * 3
