import json
import re
from collections import Counter

import pandas as pd
import polars as pl
import pytest
import secret_forms
from builder import Session
from polars.testing import assert_frame_equal

import retrykit as rk
from retrykit.analysis.masking.hiding import mask_text
from retrykit.analysis.masking.personal import hide_personal, remove_invisible

BODY = "Zq7Xw2Lp9" + "Rt4Vb8Nk3Hs6Jd1Fm5Gc0Ty7Ue2Wa9"
KEY = "sk-ant-" + "api03-" + BODY
PREFIXES = [
    "sk-ant-api03-",
    "sk-proj-",
    "sk-",
    "sk_live_",
    "ghp_",
    "github_pat_",
    "glpat-",
    "xoxb-12-",
    "AIza",
    "hf_",
]
PEM = "-----BEGIN RSA PRIVATE" + f" KEY-----\n{BODY}\n{BODY}==\n-----END RSA PRIVATE" + " KEY-----"
SECRETS = [
    *(f"use {prefix}{BODY} here" for prefix in PREFIXES),
    f"first line\n{KEY}",
    f"AKIA{BODY[:16].upper()}",
    f"eyJ{BODY}.eyJ{BODY}.{BODY}",
    f"curl -H 'Authorization: Bearer {BODY}'",
    f'{{"Authorization": "Basic {BODY}=="}}',
    f"curl -u me:{BODY} example.com",
    f"Cookie: session={BODY}; theme=dark",
    f"postgres://me:{BODY[:9]}@{BODY[9:]}@db/orders",
    f"https://{BODY}@example.com/a.git",
    f"https://example.com/?page=1&access_token={BODY}",
    f"export AWS_SECRET_ACCESS_KEY={BODY[:9]}/{BODY[9:]}",
    f"STRIPE_KEY='{BODY}'",
    f'{{"password": "two words {BODY}"}}',
    f"client_secret = '{BODY}'",
    f"api_key: {BODY}",
    f"login --password {BODY}",
    f"login --password \\\n  {BODY}",
    f"API_KEY=\\\n{BODY}",
    f"api_key:\n  {BODY}\nregion: eu",
    f"ipmitool -U me -P {BODY} power on",
    f"http -a me:{BODY} example.com",
    f"mcp__ghp_{BODY}__get",
    f"\x1b[1;32m{KEY}\x1b[0m",
    f"API key: {BODY.lower()}",
    f'os.environ["API_KEY"] = "{BODY}"',
    f'{{"name": "API_KEY", "value": "{BODY}"}}',
    f"- name: DB_PASSWORD\n  value: {BODY}",
    f"<password>{BODY}</password>",
    f"postgres://me:{BODY[:9]}/{BODY[9:]}@db/orders",
    f"docker login -u me -p {BODY} example.com",
    f'keyStore.load(in, "{BODY}".toCharArray());',
    f"Unseal Key 1: {BODY}",
    f"https://rpc.example.com/v2/{BODY}",
    f"https://mcp.example.com/s/{BODY.lower()}/sse",
    f"https://api.example.org/bot123456789:AA{BODY}/getMe",
    PEM,
    PEM[:60],
    PEM[40:],
]


def leaks(text):
    return any(BODY[start : start + 6].lower() in text.lower() for start in range(len(BODY) - 5))


@pytest.mark.parametrize("text", SECRETS, ids=range(len(SECRETS)))
def test_secret_goes_at_any_depth_of_json(text):
    once = json.dumps({"command": text})
    assert leaks(text)
    assert not leaks(mask_text(text))
    assert not leaks(json.loads(mask_text(once))["command"])
    assert not leaks(json.loads(json.loads(mask_text(json.dumps(once))))["command"])
    assert mask_text(mask_text(text)) == mask_text(text)


@pytest.mark.slow
def test_random_values_go_from_every_form():
    forms, values, texts = zip(*secret_forms.examples(secret_forms.FORMS), strict=True)
    masked = rk.mask(pl.DataFrame({"text": texts}))["text"]
    shown = Counter(row[0] for row in zip(forms, values, masked, strict=True) if secret_forms.shows(*row))
    assert all(map(secret_forms.shows, forms, values, texts))
    assert shown.total() < 0.01 * len(texts)
    assert [form for form, times in shown.items() if times > 0.1 * forms.count(form)] == []
    assert all(json.loads(text)["timeout"] == 5 for text in masked[1::2])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("password: tulip\nport: 5432", "password: [masked]\nport: 5432"),
        ("db --password tulip --api-key blue-fish up", "db --password [masked] --api-key [masked] up"),
        ("token: blue-fish-lamp, then", "token: [masked], then"),
        ('{"pwd": 482913, "password": ["tulip"]}', '{"pwd": "[masked]", "password": ["[masked]"]}'),
        ("Command '['mysqldump', '-uroot', '-ptulip']'", "Command '['mysqldump', '-uroot', '-p[masked]']'"),
        ("DB_PASSWORD_PROD=tulip make", "DB_PASSWORD_PROD=[masked] make"),
        ("Uid=me;Pwd=tu;lip;Encrypt=yes", "Uid=me;Pwd=[masked];Encrypt=yes"),
        ("é mysql -p'tu lip é' shop", "é mysql -p'[masked]' shop"),
        (r'{"pass": "tu\"lip", "n": 1}', '{"pass": "[masked]", "n": 1}'),
        ("curl -H 'token: Zq7Xw2Lp9' -u me:tulip x", "curl -H 'token: [masked]' -u me:[masked] x"),
    ],
)
def test_the_value_goes_and_its_surroundings_stay(text, expected):
    assert mask_text(text) == expected


def test_the_next_line_is_no_value_where_a_setting_is_empty_or_has_parts():
    for text in ["run -e DB_PASSWORD= \\\n  shop/db:latest", "TOKEN=\nPORT=80", "secret:\n  name: shop-db-1"]:
        assert [mask_text(each) for each in (text, json.dumps(text))] == [text, json.dumps(text)]


def test_json_stays_json_when_a_string_ends_where_a_value_would_begin():
    heads = [form.partition("§")[0] for form in secret_forms.FORMS]
    inputs = [{"a": head, "b": [head, None], "c": [head, 12345678], "token": 12345678} for head in heads]
    masked = rk.mask(pl.DataFrame({"input": map(json.dumps, inputs)}))["input"]
    assert [list(json.loads(text)) for text in masked] == list(map(list, inputs))


def test_signatures_leave_nothing_that_masking_would_miss():
    texts = [f"Error: {'word ' * padding}{text}" for text in SECRETS for padding in (0, 24, 28)]
    calls = rk.classify_errors(pl.DataFrame({"error_text": texts, "tool": "get", "is_error": True}))
    assert [text for text in rk.mask(calls)["error_signature"] if leaks(text)] == []


@pytest.mark.parametrize(
    ("input", "error"),
    [
        ({}, "Error: Command failed: /usr/bin/mysql -u root -pRAZyRvMZpiGBsa app"),
        ({}, "Invalid env entry NEO4J_PASSWORD: RAZyRvMZpiGBsa"),
        ({"password": "RAZyRvMZpiGBsa"}, "'RAZyRvMZpiGBsa' is too short"),
    ],
)
def test_a_secret_that_is_repeated_without_its_name(input, error):
    corpus = Session().call("deploy", input, error=error).call("deploy", input).load()
    calls = rk.mark_causes(corpus.calls)
    assert "RAZy" in calls["error_signature"].item(0)
    assert "RAZy" not in rk.mask(calls).write_csv() + rk.mask(calls.to_pandas()).to_csv()


@pytest.mark.parametrize(
    ("password", "error", "expected"),
    [
        ("blue-fish-lamp", "'blue-fish-lamp' is weak", "'[masked]' is weak"),
        ("blue-fish-lamp", "not blue-f…", "not [masked]…"),
        ("blue-fish-lamp", "no oil-lamp in blue-sky", "no oil-lamp in blue-sky"),
        ("tulip", "tulip is not among the tulips", "[masked] is not among the tulips"),
        ("tulip;daisy", "sh: daisy: not found", "sh: [masked]: not found"),
        ("p@ss w0rd", "GET /login?as=p%40ss%20w0rd", "GET /login?as=[masked]"),
        ("aB3xk-2024-x9Qk2", "bad aB3xk-<n>-x9Qk2", "bad [masked]<n>[masked]"),
        ('q7"Zx\\9é;k', 'got q7"Zx\\9é;k.', "got [masked]."),
        ("invalid-token-for-tests", "invalid token", "invalid token"),
        ("postgres", "role postgres does not exist", "role postgres does not exist"),
    ],
)
def test_a_repeat_goes_and_ordinary_words_stay(password, error, expected):
    call = pl.DataFrame({"input": json.dumps({"pwd": password}), "error_text": error})
    assert rk.mask(call).row(0) == ('{"pwd": "[masked]"}', expected)


@pytest.mark.parametrize("password", ["12345678", "command", "nlater", "u00e9t", 'a\\"b\\cdef'])
def test_json_stays_json_when_it_repeats_a_secret(password):
    input = {"pwd": password, "command": f"x\nlater été {password}", "n": [12345678, True, 1]}
    masked = json.loads(rk.mask(pl.DataFrame({"input": [json.dumps(input)]})).item())
    assert list(masked) == list(input)
    assert masked["command"] == "x\nlater été [masked]"
    assert masked["n"] == ["[masked]" if password.isdigit() else 12345678, True, 1]


@pytest.mark.parametrize("make", [pl.DataFrame, pd.DataFrame])
@pytest.mark.parametrize("links", [{"retry_seq": [1, 2, None, None, None]}, {"episode": [0, 0, 0, 3, 0]}])
def test_a_word_goes_from_its_episode_and_a_random_secret_from_its_thread(make, links):
    texts = [f"tulip {BODY}"] * 5
    texts[2] = f"PASSWORD=tulip TOKEN={BODY}"
    calls = make({"thread_id": [*"aaaab"], "seq": range(5), "input": texts, **links})
    hidden = ["[masked] [masked]"] * 2
    rest = ["PASSWORD=[masked] TOKEN=[masked]", "tulip [masked]", f"tulip {BODY}"]
    assert list(rk.mask(calls)["input"]) == hidden + rest


def test_both_sides_of_a_changed_password():
    session = Session().call("login", {"user": "ann", "password": "tulip"}, error="HTTP 401")
    found = rk.episodes(session.call("login", {"user": "ann", "password": "daisy"}).load().calls, "next_call")
    assert "daisy" in found["working_input"].item()
    assert not re.search("tulip|daisy", rk.mask(found).write_csv())


def test_a_key_cut_anywhere_by_a_preview():
    session = Session()
    for kept in range(1, len(KEY)):
        session.call(result=f"{'.' * (199 - kept)} {KEY} {'.' * 500} {KEY} {'.' * (199 - kept)}")
    previews = session.load().calls.select("result_preview")
    assert sum(map(leaks, previews["result_preview"])) > 40
    assert [text for text in rk.mask(previews)["result_preview"] if leaks(text)] == []


@pytest.mark.parametrize(
    "text", [f"Authorization: Bearer {BODY}", f'"STRIPE_KEY": "{BODY}"', f"eyJ{BODY}.eyJ{BODY}.{BODY}"]
)
def test_a_preview_that_cuts_off_what_names_a_secret(text):
    session = Session()
    for kept in range(len(BODY), len(text)):
        session.call(result=f"{'.' * 500} {text} {'.' * (199 - kept)}")
    previews = session.load().calls.select("result_preview")
    assert all(map(leaks, previews["result_preview"]))
    assert [text for text in rk.mask(previews)["result_preview"] if leaks(text)] == []


@pytest.mark.parametrize(
    "text",
    [
        "toolu_01A09q90qw90lq917835lq9 in 00893aaf-19fa-41d2-8238-13269b9b3ca0 at 8cc42b0bd39d8cc42b0bd39d",
        "max_tokens=4096, input_tokens: 123456789",
        "task-management-system-for-2026-teams and sk-learn",
        "token = get_token(user)\npassword: str\nsort(key=len)",
        'TOKEN=$GITHUB_TOKEN "password": "${DB_PASSWORD}" api_key="<yours>"',
        '[{"pattern": "password:", "path": "a"}, {"pattern": "token="}]',
        "a bearer token is needed: --token string",
        "failed to refresh token: context deadline exceeded; secret: permission denied",
        "SyntaxError: Unexpected token '}' and password authentication failed for user shop",
        "lint\tpass\t12m40s, to rerun pass `--test=e2e`: Bad credentials (https://example.com/graphql)",
        "--- PASS: TestLogin (0.02s) with bypass=always and PWD=/home/me",
        "TOKEN_TYPE=access PASSWORD_FILE=/run/secrets/db TOKEN_URL=https://example.com/token",
        "password = self.password\nsecret = load_secret(name)\napi_key: apiKey,",
        '{"issue_key": "SHOP-1042", "token_count": 123456, "token": null}',
        "mysql -u root -p shop && mkdir -p build; curl -b cookies.txt example.com",
        "docker run -u 1000 -p 8080:80 web; ls -a src:lib; echo done | tee log",
        "--- PASS: TestReturnsAuthProviderErrors, keyEnv: resolveEnvKeyName, keyOf='deviceKeyPair'",
        "KeyError: 'xAxisLabelText'\nAuthor: AnnDeVriesen\nkey 'base64UrlToUint8Array' not found",
        'Vec<Token>::new(); rsync -a deploy@web1:releases/v2 .; rg "Bearer" "src/auth.ts"',
        "the --token flag is required; use --password with --user; usage: x --secret SECRET --token <t>",
        "echo hello | cat - /etc/passwd",
        "https://example.com/a/b/commit/8cc42b0bd39d8cc42b0bd39d8cc42b0bd39d1234/src/useAuthProvider2/x",
        "https://example.com/v1/organization-settings/00893aaf-19fa-41d2-8238-13269b9b3ca0/index-B5xQ3kZp9a.js",
        "privateKey: Option<String>, token = JSON.parse(raw); if (token === '--force')",
        "Tests pass: `pnpm test`, but the token doesn't: token: docs/setup.md",
        "http://localhost:3000/@me and ssh://git@example.com/a.git",
    ],
)
def test_what_is_no_secret_stays(text):
    assert mask_text(text) == text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("cat /Users/ann/a /home/ann.lee/b, in /home/ann.", "cat ~/a ~/b, in ~."),
        (r"C:\Users\Ann Lee\a c:/users/ann/b D:\\Users\\ANNLEE~1\\c", r"~\a ~/b ~\\c"),
        (r"/mnt/c/Users/ann/a /c/Users/ann/b \\wsl$\Ubuntu\home\ann\c", r"~/a ~/b ~\c"),
        (r"file:///Users/ann/a -I/home/ann/b x\n/home/åsa/c", r"file://~/a -I~/b x\n~/c"),
        (
            "/tmp/claude-501/-Users-ann-clients-acme/a C--Users-ann-x/b -home-ann/c",
            "/tmp/claude-501/*/a */b */c",
        ),
        ("at Users/ann/a.js in src/Users/List/b.js", "at Users/*/a.js in src/Users/List/b.js"),
        ("/tmp/pytest-of-ann/a /Volumes/old/Users/ann/b", "/tmp/pytest-of-*/a /Volumes/old/Users/*/b"),
        (
            r"<ann.lee+ci@mail.example.org>\nbo@163.com ?to=bo%40example.org",
            r"<[e-mail]>\n[e-mail] ?to=[e-mail]",
        ),
        ("git@example.com:a/b pkg@1.2 pkg@1.2.x pkg@1.0.0-rc.beta @scope/pkg@latest logo@2x.png", None),
        (r"src/home/index.ts https://example.com/home/news my-home-page x\n@pytest.mark +@app.route", None),
    ],
)
def test_personal_details(text, expected):
    assert hide_personal(text) == (expected or text)


def test_invisible_characters():
    assert remove_invisible("a\u202eb\u200b\ufe0f\U000e0041\x1b[31mc\0\ud83d\u3164\té 日\n") == "abc\té 日\n"


def test_nested_and_categorical_columns():
    def frame(key, password):
        nested = {"list": [[key], None], "struct": [{"a": [key], "password": password, "n": 1}, None]}
        return pl.DataFrame({"text": [key, None], "api_key": [password, None], "n": [1, 2], **nested})

    original = frame(KEY, "plain").cast({"text": pl.Categorical})
    assert_frame_equal(rk.mask(original), frame("[masked]", "[masked]"))
    assert original["text"][0] == KEY


def test_pandas_keeps_its_index_and_types():
    def frame(key):
        columns = {
            "text": [key, None],
            "mixed": [{"a": [key]}, 3],
            "kind": pd.Categorical([key, "b"]),
            "n": [1, 2],
        }
        return pd.DataFrame(columns, index=pd.Index([key, "b"], name="signature"))

    original = frame(KEY)
    pd.testing.assert_frame_equal(rk.mask(original), frame("[masked]"), check_categorical=False)
    pd.testing.assert_frame_equal(original, frame(KEY))


def test_a_corpus_is_no_frame():
    with pytest.raises(TypeError, match=r"corpus\.calls"):
        rk.mask(Session().call().load())


def test_real_transcripts_keep_their_ids_and_nearly_all_their_text(real):
    texts = ["input", "error_text", "result_preview", "suspect_text"]
    masked = rk.mask(real.calls)
    assert_frame_equal(masked.drop(texts), real.calls.drop(texts))
    assert all((masked[name] != real.calls[name]).sum() < real.calls.height / 100 for name in texts)
    assert all(json.loads(text) is not None for text in masked["input"])


def test_real_error_lines_stay(real):
    lines = real.calls.select(pl.col("error_text").drop_nulls().str.split("\n").explode().unique())
    assert lines.height > 1000
    assert (rk.mask(lines) != lines).sum().item() <= lines.height / 1000
