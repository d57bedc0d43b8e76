import re
import shutil
from pathlib import Path

import pytest

import retrykit as rk
from retrykit.tables import schema

ROOT = Path(__file__).parent.parent
PAGES = [
    ROOT / "README.md",
    ROOT / "CHANGELOG.md",
    *sorted([*ROOT.glob("[bd]*/README.md"), *ROOT.glob("docs/*.md")]),
]


def samples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def name(page):
    return page.relative_to(ROOT).as_posix()


@pytest.mark.parametrize("page", list(filter(samples, PAGES)), ids=name)
@pytest.mark.slow
def test_the_samples_run(page, tmp_path, monkeypatch, scratch_home):
    shutil.copytree(rk.datasets.path("simulated"), scratch_home / ".claude/projects")
    monkeypatch.chdir(tmp_path)
    names = {}
    for sample in samples(page):
        exec(sample, names)


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_to_a_heading(page):
    links = re.findall(r"\]\((?!https?:)([^)#]*)#([^)]+)", page.read_text("utf-8"))
    assert [(file, at) for file, at in links if at not in anchors(page.parent / (file or page.name))] == []


def test_the_page_of_tables_is_the_schema():
    kinds = {schema.TEXT: "text", schema.COUNT: "integer", schema.FLAG: "boolean", schema.TIME: "time"}
    declared = [
        f"| `{column}` | {kinds[dtype]} | {meaning} |"
        for table in (schema.CALLS, schema.TURNS, schema.PROBLEMS)
        for column, (dtype, meaning) in table.items()
    ]
    assert re.findall(r"^\| `.*", (ROOT / "docs/tables.md").read_text("utf-8"), re.MULTILINE) == declared
