"""What the intent rule takes for a retry, a pair of calls at a time."""

import json

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import retrykit as rk


def link(tool, *inputs, error="Exit code 1", turns=None):
    """Which of the calls retries the first one, which failed."""
    count = len(inputs)
    calls = pl.DataFrame(
        {
            "thread_id": "t",
            "seq": range(count),
            "turn": turns or range(count),
            "tool": tool,
            "input": [json.dumps(value) for value in inputs],
            "is_error": [True] + [False] * (count - 1),
            "error_text": error,
        }
    )
    return rk.mark_retries(calls)["retry_seq"][0]


def shell(line):
    """A command, with its description after " ## "."""
    return dict(zip(["command", "description"], line.split(" ## "), strict=False))


def edit(old, new, path="/app/cart.py"):
    return {"file_path": path, "old_string": old, "new_string": new}


@pytest.mark.parametrize(
    ("failed", "later"),
    [
        ("python train.py --epochs 3", "python3 train.py --epochs 3"),
        ("python train.py", "source .venv/bin/activate && PYTHONPATH=src python -u train.py 2>&1 | tail"),
        ("./deploy.sh staging", "bash deploy.sh staging"),
        ("pytest", "uv run --with httpx python -m pytest -x"),
        ("pytest tests/", "pytest tests/test_cart.py::test_total -vv"),
        ("pytest tests/test_cart.py", "pytest"),
        ("pytest -k total", ".venv/bin/pytest tests/test_cart.py"),
        ("pip install requests", "python3 -m pip install --user requests"),
        ("pip install requests", "uv pip install requests"),
        ("mypy src", "mypy src/cart.py"),
        ("npm test", "npx jest src/cart.test.ts"),
        ("npm run build", "cd web && pnpm build > /tmp/build.log 2>&1"),
        ("npx tsc --noEmit", "timeout 60 node_modules/.bin/tsc --noEmit -p tsconfig.json"),
        ("cargo test", "RUST_BACKTRACE=1 cargo test parses_dates -- --nocapture"),
        ("cargo fmt --check && cargo clippy", "cargo clippy --all-targets"),
        ("go test ./...", "go test -run TestCart ./internal/cart/"),
        ("mvn clean install", "./mvnw -q clean install -DskipTests"),
        ("gradle test", "./gradlew test --tests CartTest"),
        ("docker build -t shop .", "sudo docker build --no-cache -t shop ."),
        ("docker-compose up -d", "docker compose up -d"),
        ("git push", "git push -u origin feature"),
        ("git add . && git commit -m 'Add the cart' && git push", "git push --force-with-lease"),
        (
            "git commit -m 'Add the cart'",
            "git add -A && git commit -m \"$(cat <<'EOF'\nfeat: it's in\nEOF\n)\"",
        ),
        ("git branch -d a && git push origin --delete a && git fetch --prune", "git fetch --prune"),
        ("cat conf/app.yml", "cat /srv/shop/conf/app.yaml"),
        ("mkdir /opt/shop", "sudo mkdir -p /opt/shop"),
        ("curl localhost:8000/health", "sleep 5 && curl -s http://localhost:8000/health | jq ."),
        ("python - <<EOF\nimport csv\nprint(len(rows))\nEOF", 'python3 -c "import csv; print(len(rows))"'),
        (r"python C:\shop\tools\seed.py", r"py C:/shop/tools/seed.py"),
        (r"type C:\shop\app.log", r'powershell -NoProfile -Command "Get-Content C:\shop\app.log"'),
        (r"dotnet build .\Shop.sln", r"$env:CI=1; dotnet.exe build Shop.sln | Select-Object -Last 20"),
        (r"C:\Python312\python.exe seed.py", r'& "C:\Program Files\Python312\python.exe" seed.py'),
        ("make test ## Run the cart tests", "go test ./cart ## Test only that package"),
        (
            "curl -O shop.test/a ## Download the price list by curl",
            "wget shop.test/a ## Try to download price list",
        ),
        ("gh pr checks 7", "gh pr checks 7 --watch --interval 20"),
        ("sed -n 1,80p src/cart.rs", "sed -n 90,200p src/cart/mod.rs"),
        ("cargo deny check", "mise x cargo-deny -- cargo deny check"),
        ("make test ## Run the unit tests", "go test ./... ## Run unit tests directly"),
        ("jq .name package.json ## Get the package name", "grep name package.json ## Read package name"),
    ],
)
def test_commands_that_try_again(failed, later):
    assert link("Bash", shell(failed), shell(later)) == 1


@pytest.mark.parametrize(
    ("failed", "later"),
    [
        ("python train.py", "cat train.py"),
        ("python train.py ## Run the training script", "ls -la train.py ## Check the training script"),
        ("python train.py", "pip install torch"),
        ("python train.py", "python evaluate.py"),
        ("python train.py", "python --version"),
        ("pytest tests/test_cart.py", "python -c 'import cart'"),
        ("go test ./...", "test -f go.mod"),
        ("rg total src/cart.py lib", "sed -n 1,80p src/cart.py"),
        ("pytest tests/test_cart.py ## Run cart tests", "pytest tests/test_user.py ## Run user tests"),
        ("pytest tests/test_a.py", "pytest tests/test_b.py"),
        ("pytest", "which pytest"),
        ("npm test ## Run tests", "npm install ## Install test dependencies"),
        ("npm run test:unit", "npm run test:e2e"),
        ("npm run lint", "npm run build"),
        ("cd /repo/api && npm test", "cd /repo/web && npm test"),
        ("cargo fmt --check ## Check formatting", "cargo fmt ## Fix formatting"),
        ("make", "make clean"),
        ("git push origin main ## Push to main", "git pull origin main ## Pull from main"),
        ("git merge main", "git merge --abort"),
        ("git add . && git commit -m 'Add the cart'", "git add cart.py"),
        ("git commit -m 'Add the cart'", "git status"),
        ("git branch -d old-cart", "git branch -d old-login"),
        ("gh pr create --fill", "gh pr create --help"),
        (
            "gh issue view 465 --repo shop/api ## View issue",
            "gh issue view 466 --repo shop/api ## View issue",
        ),
        ("curl https://shop.test/items/1", "curl https://shop.test/items/2"),
        ("docker run shop", "docker logs shop"),
        ("ls build/out/app", "ls build/out"),
        ("cat build/report.txt", "ls build"),
        ("grep -n total cart.py", "grep -n discount cart.py"),
    ],
)
def test_commands_that_do_something_else(failed, later):
    assert link("Bash", shell(failed), shell(later)) is None


def test_a_command_may_be_a_list_of_words():
    assert link("shell", {"cmd": ["bash", "-lc", "pytest"]}, {"cmd": ["bash", "-lc", "uv run pytest"]}) == 1
    assert link("shell", {"cmd": ["bash", "-lc", "pytest"]}, {"cmd": ["bash", "-lc", "ls"]}) is None


def test_the_step_that_signed_the_error_is_the_one_to_retry():
    inputs = shell("git fetch && cat notes.txt"), shell("git fetch"), shell("cat docs/notes.txt")
    assert link("Bash", *inputs, error="Exit code 1\ncat: notes.txt: No such file or directory") == 2


MISSING = "File does not exist."
MISMATCH = "String to replace not found in file."
PAGE = "Extract the rate limits and pricing tiers of the orders API"
FLIGHT = {"origin": "JFK", "destination": "SEA", "date": "2026-05-20"}
ISSUE = {"owner": "shop", "repo": "api", "issue_number": 465}
TASK = {"description": "Find the cart tests", "prompt": "List every test that covers the cart total."}

# tool, error, the failed input, a retry, and a call that is none
CASES = [
    (
        "Read",
        MISSING,
        {"file_path": "/ap/cart.py"},
        {"file_path": "/app/cart.py"},
        {"file_path": "/ap/user.py"},
    ),
    ("Read", MISSING, {"file_path": "/a/ci.yml"}, {"file_path": "/a/ci.yaml"}, {"file_path": "/a/cd.yml"}),
    (
        "Read",
        MISSING,
        {"file_path": "/a/confg.py"},
        {"file_path": "/a/config.py"},
        {"file_path": "/a/log.py"},
    ),
    ("Read", MISSING, {"file_path": "/1/p1.txt"}, {"file_path": "/x/1/p1.txt"}, {"file_path": "/1/p2.txt"}),
    ("Read", MISSING, {"file_path": "/c/a/x.cs"}, {"file_path": r"C:\a\x.cs"}, {"file_path": r"C:\a\y.cs"}),
    (
        "Read",
        "File content exceeds maximum allowed tokens",
        {"file_path": "/api/index.ts"},
        {"file_path": "/api/index.ts", "offset": 1, "limit": 200},
        {"file_path": "/web/index.ts"},
    ),
    (
        "Edit",
        MISMATCH,
        edit("rate = 30", "rate = 60"),
        edit("rate=45", "rate=60"),
        edit("size = 30", "size = 60"),
    ),
    ("Edit", MISMATCH, edit("colour", "tint"), edit("color", "tint"), edit("import os", "import os, sys")),
    ("Edit", "Found 2 matches", edit("n", "k"), edit("a = f(n)", "a = f(k)"), edit("return", "break")),
    (
        "Edit",
        "File has not been read yet.",
        edit("def total(items):", "def total(items, tax):"),
        edit("\n\ndef total(items):\n    return 0", "\n\ndef total(items, tax):\n    return 0"),
        edit("def total(items):", "def total(items, tax):", path="/app/order.py"),
    ),
    (
        "MultiEdit",
        MISMATCH,
        {"file_path": "a.py", "edits": [{"old_string": "x = f(1)", "new_string": "x = g(1, 2)"}]},
        {"file_path": "a.py", "edits": [{"old_string": "x = f(one)", "new_string": "x = g(1, 2)"}]},
        {"file_path": "a.py", "edits": [{"old_string": "import re", "new_string": "import regex"}]},
    ),
    (
        "Write",
        "File has not been read yet.",
        {"file_path": "/app/a.md", "content": "one"},
        {"file_path": "/app/a.md", "content": "two"},
        {"file_path": "/app/b.md", "content": "one"},
    ),
    (
        "Grep",
        "regex parse error",
        {"pattern": "total(", "path": "src"},
        {"pattern": r"total\(", "path": "src", "-n": True},
        {"pattern": "discount", "path": "src"},
    ),
    ("Glob", MISSING, {"pattern": "**/*.py", "path": "x"}, {"pattern": "**/*.py"}, {"pattern": "**/*.ts"}),
    (
        "WebFetch",
        "Request failed with status code 404",
        {"url": "https://shop.test/docs/limits", "prompt": PAGE},
        {"url": "https://docs.shop.test/api/limits", "prompt": PAGE},
        {"url": "https://shop.test/billing", "prompt": "List the ways to pay"},
    ),
    (
        "Task",
        "Agent type 'finder' not found.",
        TASK | {"subagent_type": "finder"},
        TASK | {"subagent_type": "Explore"},
        {"description": "Review the login", "prompt": "Look for races in login.", "subagent_type": "finder"},
    ),
    ("Skill", "Unknown skill: ship", {"skill": "ship"}, {"skill": "shop:ship"}, {"skill": "review"}),
    ("mcp__hub__get_issue", "502", ISSUE, ISSUE | {"issue_number": "465"}, ISSUE | {"issue_number": 466}),
    ("mcp__hub__get_issue", "Issue 465 not found", {"n": 465}, {"n": "#465"}, {"n": 466}),
    (
        "mcp__shop__update_order",
        "The card was declined",
        {"request": {"order_id": "A17", "payment_id": "card_1"}},
        {"request": {"order_id": "A17", "payment_id": "card_2"}},
        {"request": {"order_id": "B52", "payment_id": "card_1"}},
    ),
    (
        "mcp__db__run",
        "no such column: totl",
        {"sql": "select totl from orders where id = 1"},
        {"sql": "select total from orders where id = 1"},
        {"sql": "select totl from orders where id = 2"},
    ),
    (
        "mcp__db__run",
        "Timed out",
        {"sql": "SELECT count(*) FROM users"},
        {"sql": "SELECT count(*) FROM shop.users"},
        {"sql": "SELECT count(*) FROM orders"},
    ),
    (
        "mcp__db__run",
        "no such table: users",
        {"sql": "SELECT count(*) FROM users"},
        {"sql": "SELECT count(*) FROM app_users"},
        {"sql": "SELECT name FROM sqlite_master"},
    ),
    (
        "mcp__tracker__create_issue",
        "HTTP 500",
        {"project_id": "P1", "title": "The cart total is wrong"},
        {"project_id": "P1", "title": "Cart total is wrong"},
        {"project_id": "P1", "title": "Add a dark theme"},
    ),
    (
        "send_email",
        "HTTP 500",
        {"to": "ann@example.com", "subject": "Invoice"},
        {"to": "ann@example.com", "subject": "Your invoice"},
        {"to": "bob@example.com", "subject": "Invoice"},
    ),
    ("list", "Too large", {"after": "aaxQ", "limit": 99}, {"after": "aaxQ", "limit": 9}, {"after": "aaxQb"}),
    ("search", "HTTP 500", {"q": "cart", "page": 1}, {"q": "cart"}, {"q": "cart", "page": 2}),
    (
        "search",
        "Invalid page: it starts at 1",
        {"q": "cart", "page": 0},
        {"q": "cart", "page": 1},
        {"q": "tax", "page": 1},
    ),
    ("find_trips", "Bad date", FLIGHT, FLIGHT | {"date": "May 20"}, FLIGHT | {"destination": "LAX"}),
    ("quote", "symbol is required", {"ticker": "ABC"}, {"symbol": "ABC"}, {"symbol": "XYZ"}),
    (
        "weather",
        "Timed out",
        {"city": "Oslo", "units": "k"},
        {"city": "Oslo", "units": "c"},
        {"city": "Rome"},
    ),
    (
        "text_editor",
        "Failed",
        {"command": "view", "path": "a.py", "view_range": [0, 9]},
        {"command": "view", "path": "a.py"},
        {"command": "create", "path": "a.py"},
    ),
]


@pytest.mark.parametrize(("tool", "error", "failed", "retry", "other"), CASES)
def test_other_tools_are_matched_by_their_arguments(tool, error, failed, retry, other):
    assert link(tool, failed, retry, error=error) == 1
    # After a batch, being the next call of the tool proves nothing.
    assert link(tool, failed, {"other": "sibling"}, other, error=error, turns=[0, 0, 1]) is None


def patch(path, *lines):
    return "\n".join(["*** Begin Patch", f"*** Update File: {path}", "@@", *lines, "*** End Patch"])


NOTE = "The cart total leaves out the tax on every order that has a gift card"
TAX = ["-total = sum(prices)", "+total = sum(prices) * (1 + tax)"]
LOOSE = [
    (
        "apply_patch",
        "Failed to find expected lines",
        patch("cart.py", " def total():", *TAX),
        patch("/shop/cart.py", " def total(prices):", *TAX),
        patch("cart.py", " def total():", "-import os", "+import sys"),
    ),
    (
        "exec",
        "Failed to find expected lines",
        f"apply({json.dumps(patch('cart.py', *TAX))})",
        f"apply({json.dumps(patch('cart.py', ' pass', *TAX))})",
        {"cmd": "grep 'total = sum(prices)' cart.py", "script": "run()"},
    ),
    (
        "add_comment",
        "404 Not Found",
        {"page_id": "a1f", "text": NOTE},
        {"page_id": "77c", "text": NOTE},
        {"page_id": "77c", "text": "Please add a dark theme to the settings page before the next release"},
    ),
    (
        "get_quote",
        "Invalid symbol",
        {"symbol": "GOLD", "market": "spot"},
        {"symbol": "XAU", "market": "spot"},
        {"symbol": "XAG", "market": "futures"},
    ),
    (
        "issues",
        "Invalid method",
        {"method": "fetch", "number": 7},
        {"method": "get", "number": 7},
        {"method": "get", "number": 8},
    ),
    (
        "run_sql",
        "column orders.totl does not exist",
        {"sql": "select totl, placed from orders"},
        {"sql": "select amount, placed from orders order by placed"},
        {"sql": "select column_name from information_schema.columns where table_name = 'orders'"},
    ),
    (
        "shell",
        "rg: lib: No such file or directory",
        {"cmd": "rg -n 'gift card' lib"},
        {"cmd": "rg -n 'gift card'"},
        {"cmd": "sed -n 1,80p cart.py"},
    ),
    (
        "shell",
        "zsh: no such file or directory: target/shop",
        {"cmd": "target/shop list orders --json"},
        {"cmd": "./bin/shop list orders"},
        {"cmd": "ls target"},
    ),
]


@pytest.mark.parametrize(("tool", "error", "failed", "retry", "other"), LOOSE)
def test_the_next_call_may_be_a_loose_retry(tool, error, failed, retry, other):
    assert link(tool, failed, retry, error=error) == 1
    assert link(tool, failed, other, error=error) is None


def test_another_id_is_a_correction_after_a_look_but_not_within_a_batch():
    first, second, third = ({"team": "sales", "user_id": name} for name in ("k7", "m2", "p9"))
    assert link("get_user", first, second, error="User not found", turns=[0, 1]) is None
    assert link("get_user", first, second, error="User not found", turns=[0, 2]) == 1
    assert link("get_user", first, third, second, error="User not found", turns=[0, 0, 2]) is None


def test_without_the_error_s_text_the_next_call_may_correct_a_value():
    assert link("find_trips", FLIGHT, FLIGHT | {"date": "soon"}, error=None) == 1
    assert link("get_issue", ISSUE, ISSUE | {"issue_number": 466}, error=None) is None


def test_an_empty_input_is_retried_by_the_next_call():
    assert link("TaskCreate", {}, {"subject": "Write the cart"}, error="subject is missing") == 1


def test_the_order_of_keys_does_not_matter():
    assert link("find_trips", FLIGHT, dict(reversed(FLIGHT.items())), error="Timed out") == 1


def test_inputs_that_share_a_long_start_are_told_apart_by_their_ends():
    start = "export " + " ".join(f"OPTION_{n}=on" for n in range(5000)) + " && "
    assert link("Bash", shell(start + "make docs"), shell(start + "make lint"), shell("make docs")) == 2


def test_a_batch_issued_again_is_paired_call_by_call():
    inputs = ["pytest tests/test_cart.py", "pytest -x", "pytest tests/test_cart.py"]
    assert link("Bash", *map(shell, inputs), turns=[0, 1, 1]) == 2


def test_of_a_patch_that_is_split_up_the_first_part_is_the_retry():
    small, large = ["+import decimal as money_type"], [f"+rate_{n} = tax({n}, zone)" for n in range(9)]
    parts = patch("cart.py", *small, *large), patch("cart.py", *small), patch("cart.py", *large)
    assert link("apply_patch", *parts, error="Failed to find expected lines") == 1


def test_a_sibling_issued_again_retries_only_itself():
    first, second = (
        edit("a = load(path, mode)", "a = read(path, mode)"),
        edit("b = load(path, mode)", "b = read(path, mode)"),
    )
    assert link("Edit", first, second, second, first, turns=[0, 0, 1, 2]) == 3


def test_a_retry_comes_within_20_calls_and_a_doubtful_one_within_5():
    failed, look = shell("make test ## Run the tests"), shell("ls")
    assert [link("Bash", failed, *[look] * n, shell("make -j2 test")) for n in (19, 20)] == [20, None]
    assert [link("Bash", failed, *[look] * n, shell("ci.sh ## Run tests")) for n in (4, 5)] == [5, None]


NAMES = st.sampled_from(
    ["command", "description", "file_path", "old_string", "new_string", "id", "q", "", "é"]
)
TRIP = {"from": "OSL", "to": "LHR"}


@pytest.mark.parametrize(
    ("failed", "error", "corrected", "unrelated"),
    [
        ({"city": "Olso"}, "No city", {"city": "Oslo"}, {"city": "Lyon"}),
        (
            {"user": "a", "password": "x"},
            "401",
            {"user": "a", "password": "y"},
            {"user": "b", "password": "y"},
        ),
        (TRIP | {"day": "soon"}, "Invalid: soon", TRIP | {"day": "2026-05-12"}, {"from": "AMS", "day": "1"}),
    ],
)
def test_a_corrected_value_for_a_tool_never_seen(failed, error, corrected, unrelated):
    assert link("travel", failed, corrected, error=error) == 1
    assert link("travel", failed, unrelated, error=error) is None


PIECES = ["git", "test", "run", "pytest", "-m", "cd", "<<EOF", "EOF", "a/b.c", "1", *" \n'\"\\|&;()<>#=:.é\0"]
VALUES = st.recursive(
    st.none() | st.booleans() | st.floats() | st.lists(st.sampled_from(PIECES)).map("".join),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=4),
)


@settings(max_examples=30)
@given(st.lists(VALUES, min_size=1, max_size=4))
def test_any_input_is_retried_by_itself_at_the_latest(inputs):
    assert link("Tool", *inputs, inputs[0]) <= len(inputs)
