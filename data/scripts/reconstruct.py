"""Rebuild the article's sessions from tables of their facts, with neutral text in place of the words.

    python data/scripts/reconstruct.py TABLES [--output FOLDER]

TABLES holds parameter-shape.tsv and mixed-tools.tsv, with a row for each line of the original: line, type,
timestamp, message_id, block, tool, tool_use_id, is_error, target, four token counts and a note. `;` joins
the blocks of one line and `-` means none. `target` is a label, such as `cmd4` or `file7 offset=238`, that
is equal where the command or file was equal.
"""

import argparse
import csv
import json
import re
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

TOKENS = {
    "input_tokens": "input_tokens",
    "cache_creation": "cache_creation_input_tokens",
    "cache_read": "cache_read_input_tokens",
    "output_tokens": "output_tokens",
}
PROJECT = "/home/user/reconstruction"


@dataclass
class Words:
    """All that is invented for one session. A number is a line of the transcript."""

    header: dict[str, object]
    model: str
    files: list[str]  # file1, file2, ...
    commands: list[str]  # cmd1, cmd2, ...
    prompts: dict[int, str]
    errors: dict[int, str]
    inputs: dict[tuple[int, str], dict[str, object]] = field(default_factory=dict)  # by line and tool


PARAMETER_SHAPE = Words(
    header={"isSidechain": True, "agentId": "explore", "version": "2.1.158"},
    model="claude-haiku-4-5-20251001",
    files=["review.diff", "src/orders.py", "src/money.py", "src/invoices.py", "tests/test_orders.py"],
    commands=[
        "grep -n 'def ' src/orders.py",
        "grep -rn round_price src",
        "ls src/reports",
        "grep -rl 'import decimal' scripts",
        "find tests -name 'test_*.py'",
        "git log --oneline -5 -- src/invoices.py",
        "find / -name 'currency*.toml' 2>/dev/null",
        "grep -c TODO review.diff | grep -v '^0'",
    ],
    prompts={1: "Read review.diff and report new code that repeats a helper the project already has."},
    errors={
        46: "<tool_use_error>InputValidationError: Read failed due to the following issue:\n"
        "The parameter `offset` type is expected as `number` but provided as `array`</tool_use_error>"
    },
)

STORAGE = (
    "## Storage\n\nBookings are kept in one table, and a booking that is cancelled stays there for a year."
)
EDITS = {
    57: ("Status: draft", "Status: reviewed, with four points still open"),
    62: ("Members can book any room.", "Members book rooms on their own floor; staff may book any."),
    65: ("## Storage\n\nBookings are stored in a single table.", STORAGE),  # misquotes the file
    77: ("## Storage\n\nBookings are kept in one table.", STORAGE),
    85: ("Reminders go out by e-mail.", "A reminder goes out by e-mail one hour ahead."),
    87: ("Times are local.", "Times are saved in UTC and shown in the building's zone."),
    93: ("A clash is an error.", "On a clash, offer the three nearest free slots."),
    95: ("Exports: to be decided.", "Exports: CSV first, calendar feeds later."),
    104: ("## Testing\n\nBy hand.", "## Testing\n\nEvery rule above gets an automated test."),
    107: ("Launch everywhere at once.", "Launch on the second floor, then widen week by week."),
    109: ("No limit on length.", "Nobody holds a room for more than eight hours."),
    117: ("Risks: none known.", "Risks: double entries while the paper sheet is still in use."),
    119: ("Logs are kept.", "Logs are deleted after ninety days."),
    121: ("Open points: four.", "Open points: only the question of guests."),
    132: ("Guests are out of scope.", "Guests sign in with a link that lasts one day."),  # rejected
    147: ("# Room planner", "# Room finder"),
    149: ("The planner replaces the paper sheet.", "The finder replaces the paper sheet."),
    188: ("- [ ] Write the plan", "- [x] Write the plan"),
    190: ("## Decisions", "## Decisions\n\n- Rooms are booked by the quarter hour."),
}
MIXED_TOOLS = Words(
    header={"isSidechain": False, "version": "2.1.150"},
    model="claude-opus-4-7",
    files=[
        *("README.md", "docs/roadmap.md", "docs/rooms.md", "docs/members.md", "docs/calendar.md"),
        *("docs/glossary.md", "docs/plan.md", "pull-request.md"),
    ],
    commands=[
        "ls docs",
        "gh issue list --limit 20",
        "wc -l docs/*.md",
        "grep -n -i planner docs/plan.md | head",
        "git status --short",
        "git stash list",
        "git log --oneline -5",
        "git checkout -b booking-plan",
        "git add docs/plan.md",
        "git diff --stat HEAD",
        "markdownlint docs",
        "git commit -am 'Plan the room finder'",
        "git push -u origin booking-plan",
        "gh pr create --title 'Plan the room finder' --body-file pull-request.md",
        "gh pr merge --squash",
        "git checkout main && git pull",
        "git branch --all",
        "git branch -D booking-plan && git push origin --delete booking-plan"
        " && git push origin --delete old-notes && git fetch --prune",
        "git push origin --delete old-notes && git fetch --prune",
    ],
    prompts={
        1: "<local-command-caveat>The next lines come from a local command.</local-command-caveat>",
        2: "<command-name>/clear</command-name>",
        4: "Write a plan for a room booking service, and have it reviewed.",
        127: "What should we do about guests?",
        134: "[Request interrupted by user for tool use]",
        135: "Leave guests for later. Call it the room finder instead of the planner.",
        156: "Put this on a branch.",
        171: "Stage the plan.",
        177: "Update the roadmap and open a pull request.",
        208: "Merge it.",
        216: "Tidy up the old branches.",
    },
    errors={
        66: f"<tool_use_error>String to replace not found in file.\nString: {EDITS[65][0]}</tool_use_error>",
        133: "The user doesn't want to proceed with this tool use. The tool use was rejected.",
        226: "Exit code 1\nDeleted branch booking-plan (was 1a2b3c4).\n"
        "error: unable to delete 'booking-plan': remote ref does not exist\n"
        "error: failed to push some refs to 'origin'",
    },
    inputs={
        (34, "AskUserQuestion"): {"questions": [{"question": "Who may book a room?"}]},
        (41, "Write"): {"content": "# Room planner\n\nStatus: draft\n"},
        (53, "Agent"): {"description": "Review the plan", "prompt": "List what docs/plan.md leaves open."},
        (200, "Write"): {"content": "Adds the plan for the room finder.\n"},
        **{(line, "Edit"): {"old_string": old, "new_string": new} for line, (old, new) in EDITS.items()},
    },
)


def tool_input(words: Words, line: int, tool: str, target: str) -> dict[str, object]:
    label, *arguments = target.split()
    number = int(re.sub(r"\D", "", label)) - 1
    known: dict[str, object] = {}
    if label.startswith("cmd"):
        known["command"] = words.commands[number]
    elif label.startswith("file"):
        known["file_path"] = f"{PROJECT}/{words.files[number]}"
    for argument in arguments:
        name, value = argument.split("=")
        known[name] = json.loads(value)
    return known | words.inputs.get((line, tool), {})


def response(words: Words, row: dict[str, str], stop_reason: str | None) -> dict[str, object]:
    uses = zip(*(row[column].split(";") for column in ("tool", "tool_use_id", "target")), strict=True)
    content: list[dict[str, object]] = []
    for kind in row["block"].split(";"):
        if kind == "tool_use":
            tool, call_id, target = next(uses)
            given = tool_input(words, int(row["line"]), tool, target)
            content.append({"type": kind, "id": f"toolu_{call_id}", "name": tool, "input": given})
        else:
            content.append({"type": kind, kind: f"(The model's {kind} is not reconstructed.)"})
    return {
        "id": f"msg_{row['message_id']}",
        "role": "assistant",
        "model": words.model,
        "content": content,
        "stop_reason": stop_reason,
        "usage": {name: int(row[column]) for column, name in TOKENS.items()},
    }


def result(words: Words, row: dict[str, str]) -> dict[str, object]:
    text = "" if "no output" in row["note"] else f"(The result on line {row['line']} is not reconstructed.)"
    text = words.errors.get(int(row["line"]), text)
    block: dict[str, object] = {"type": "tool_result", "tool_use_id": f"toolu_{row['tool_use_id']}"}
    if row["is_error"] != "absent":
        block["is_error"] = row["is_error"] == "true"
    block["content"] = [{"type": "text", "text": text}] if "content is an array" in row["note"] else text
    return {"role": "user", "content": [block]}


def stop_reasons(rows: list[dict[str, str]]) -> dict[str, str]:
    """By line. A response states it on its last line, unless a note says that it is null there."""
    reasons = {}
    for _, lines in groupby((r for r in rows if r["type"] == "assistant"), key=lambda r: r["message_id"]):
        *_, last = lines
        if "stop_reason null" not in last["note"]:
            reasons[last["line"]] = "end_turn" if "end_turn" in last["note"] else "tool_use"
    return reasons


def reconstruct(name: str, words: Words, table: Path) -> list[dict[str, object]]:
    with table.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    reasons, records = stop_reasons(rows), []
    for row in rows:
        record: dict[str, object] = {"type": row["type"], "sessionId": f"reconstructed-{name}"}
        if row["timestamp"] != "-":
            record["timestamp"] = row["timestamp"]
        if row["type"] in ("user", "assistant", "system"):
            record |= {"uuid": f"{name}-{row['line']}", "cwd": PROJECT, **words.header}
        if subtype := re.search(r"subtype=(\w+)", row["note"]):
            record["subtype"] = subtype[1]
        if "isMeta=true" in row["note"]:
            record["isMeta"] = True
        if row["type"] == "assistant":
            record["message"] = response(words, row, reasons.get(row["line"]))
        elif row["block"] == "tool_result":
            record["message"] = result(words, row)
        elif row["type"] == "user":
            text = words.prompts[int(row["line"])]
            content = text if row["block"] == "prompt" else [{"type": "text", "text": text}]
            record["message"] = {"role": "user", "content": content}
        records.append(record)
    return records


def enumeration() -> list[dict[str, object]]:
    """The article gives only the tool and the five numbers, so this has no times, tokens or model."""
    messages = [{"role": "user", "content": "Summarise issues 465 to 469."}]
    for number in range(465, 470):
        call_id, given = f"toolu_issue{number}", {"owner": "example", "repo": "shop", "issue_number": number}
        use = {"type": "tool_use", "id": call_id, "name": "mcp__github__get_issue", "input": given}
        issue = {"type": "tool_result", "tool_use_id": call_id, "content": f"(The text of issue {number}.)"}
        messages.append({"id": f"msg_issue{number}", "role": "assistant", "content": [use]})
        messages.append({"role": "user", "content": [issue]})
    messages.append({"id": "msg_summary", "role": "assistant", "content": "(A summary of the five.)"})
    header = {
        "sessionId": "reconstructed-enumeration",
        "cwd": PROJECT,
        "isSidechain": True,
        "agentId": "triage",
    }
    return [
        {"type": message["role"], "uuid": f"enumeration-{line}", **header, "message": message}
        for line, message in enumerate(messages, 1)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tables", type=Path)
    parser.add_argument("--output", type=Path, default=Path(__file__).resolve().parents[1])
    arguments = parser.parse_args()
    sessions = {"enumeration": enumeration()}
    for name, words in {"parameter-shape": PARAMETER_SHAPE, "mixed-tools": MIXED_TOOLS}.items():
        table = arguments.tables / f"{name}.tsv"
        if not table.is_file():
            parser.error(f"{table} is missing")
        sessions[name] = reconstruct(name, words, table)
    arguments.output.mkdir(parents=True, exist_ok=True)
    for name, records in sessions.items():
        lines = "".join(json.dumps(record, separators=(",", ":")) + "\n" for record in records)
        (arguments.output / f"{name}.jsonl").write_bytes(lines.encode())


if __name__ == "__main__":
    main()
