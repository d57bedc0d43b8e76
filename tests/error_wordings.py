"""Errors whose words point to the wrong class, by the right one. Written for these tests, not sampled."""

# Messages of tools other than a shell.
MESSAGES = {
    "rejected": [
        "The user doesn't want to proceed with this tool use. The user said:\nthe file is not found"
    ],
    "blocked": ["PreToolUse:Edit hook error: HTTP 403"],
    "invalid_input": [
        "HTTP 422 Unprocessable Entity",
        "HTTP 400: amount is outside the allowed range",
        "HTTP 400: rate limit must be positive",
        "MCP error -32602: limit is outside the allowed range",
        "Missing required parameter: owner",
        "Invalid timeout",
    ],
    "transient": [
        "Request failed with status code 408",
        "HTTP/1.1 502",
        "API Error: 529",
        '{"error": {"code": 500, "message": "boom"}}',
        "MCP error -32001: Request timed out",
        "HTTP 503: the operation was blocked during maintenance",
        "The server responded with a status of 500",
        "403 API rate limit exceeded",
    ],
    "auth": [
        "HTTP 401: account pending approval",
        "HTTP 401: session timed out",
        "HTTP 403: access is blocked for this address",
        '{"error": {"code": 403, "message": "this action needs approval"}}',
    ],
    "not_found": [
        "HTTP 404: invalid ticket",
        "File does not exist. Did you mean rate_limit.py?",
        "Could not find /src/unauthorized/too_large.py",
        "Issue 503 not found",
        "404 Not Found: the lookup timed out",
    ],
    "other": [
        "Unexpected token at line 503",
        "Refund requires manager approval",
        "Account blocked. Did you mean another?",
        "Booking 429 is already closed",
        "HTTP 409: the request was cancelled by the user",
        "Order was cancelled by the user",
        "The transaction was blocked by fraud rules",
        "Search returned 500 rows twice",
        "",
    ],
}

# What a failed shell command printed.
OUTPUTS = {
    "check_failed": [
        "E   TimeoutError: timed out\nFAILED tests/test_a.py::test_b\n1 failed in 0.2s",
        "\x1b[31mFAILED\x1b[0m tests/test_a.py::test_b - 404 Not Found",
        "  ● connection refused\nTests:       1 failed, 4 passed, 5 total",
        "  1 failed\n    [chromium] a.spec.ts:3:1 Timeout 5000ms exceeded",
        "--- FAIL: TestGet (0.00s)\n    a_test.go:9: permission denied",
        "src/a.ts(3,1): error TS2307: Cannot find module './b'",
        "A.java:503: error: cannot find symbol",
        "Program.cs(3,1): error CS0246: The type could not be found",
    ],
    "command_failed": [
        "Traceback:\n  File 'a.py', line 503\n    raise T('timed out')\nKeyError: 1",
        "12:    return errors.New('connection refused')\nsrc/a.go:14:// file not found",
        "5 passed, 0 failed\nfatal: not a git repository",
        "",
    ],
}
