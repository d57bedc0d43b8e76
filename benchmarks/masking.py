"""How many random credentials `rk.mask` hides, and how many real error lines it changes.

    python benchmarks/masking.py FOLDER_OF_TRANSCRIPTS... [--detect-secrets PROGRAM]

detect-secrets is slow, so it gets every seventh example. Any report at all counts in its favour.
"""

import argparse
import json
import runpy
import subprocess
import tempfile
from pathlib import Path

import polars as pl

import retrykit as rk

FORMS = runpy.run_path(str(Path(__file__).parent.parent / "tests/secret_forms.py"))
SEED = 1  # the rules were developed on the values of seed 0


def reported(program, texts):
    """For how many texts detect-secrets reports anything, in the kind of file that suits it better."""
    with tempfile.TemporaryDirectory() as folder:
        for number, text in enumerate(texts):
            for suffix in ("txt", "conf"):
                Path(folder, f"{number}.{suffix}").write_text(text + "\n", "utf-8")
        command = [program, "scan", "--all-files", "--no-verify"]  # to verify is to send values to vendors
        results = json.loads(subprocess.check_output(command, cwd=folder))["results"]
    return len({Path(path).stem for path in results})


def masked(texts):
    return rk.mask(pl.DataFrame({"text": texts}))["text"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+")
    parser.add_argument("--detect-secrets", metavar="PROGRAM")
    given = parser.parse_args()

    for name in ("FORMS", "BLIND_FORMS"):
        forms, values, texts = zip(*FORMS["examples"](FORMS[name], SEED), strict=True)
        hidden = 1 - sum(map(FORMS["shows"], forms, values, masked(texts))) / len(texts)
        print(f"{len(FORMS[name])} {name}, {len(texts):,} examples: rk.mask hides {hidden:.1%}")
        if given.detect_secrets:
            sample = texts[::7]
            print(f"  detect-secrets finds {reported(given.detect_secrets, sample) / len(sample):.1%}")

    errors = rk.load(given.folders).calls["error_text"].drop_nulls()
    lines = errors.str.split("\n").explode().unique().sort()
    changed = masked(lines).filter(masked(lines) != lines)
    print(f"{len(lines):,} distinct error lines: rk.mask changes {len(changed)}")
    print(*changed.str.head(200), sep="\n")


if __name__ == "__main__":
    main()
