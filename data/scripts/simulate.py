"""Write the simulated corpus: eight weeks of made-up sessions, the same to the byte for the same seed.

python data/scripts/simulate.py [--output FOLDER] [--seed NUMBER]
"""

import argparse
import random
from datetime import timedelta
from pathlib import Path

from simulated_symptoms import CASES
from simulated_thread import Thread
from simulated_work import FIXED_ON, ordinary_session

SEED = 6  # chosen: with some seeds chance alone makes another tool seem to change, as it can in life
SESSIONS = 80
VERSION_BEFORE, VERSION_AFTER = "2.1.199", "2.1.220"
SONNET, OPUS = "claude-sonnet-4-5-20250929", "claude-opus-4-7"
WORKDAYS = [FIXED_ON + timedelta(days) for days in range(-28, 28) if days % 7 < 5]


def start(seed: int, name: str, project: str, progress: float) -> Thread:
    """Each session has its own random numbers, so that changing one leaves the others as they were."""
    rng = random.Random(f"{seed} {name}")
    now = WORKDAYS[int(progress * len(WORKDAYS))] + timedelta(minutes=rng.randint(8 * 60, 17 * 60))
    version = VERSION_BEFORE if now < FIXED_ON else VERSION_AFTER
    return Thread(rng, f"simulated-{name}", f"simulated-{project}", now, version, SONNET)


def simulate(folder: Path, seed: int) -> None:
    for number in range(SESSIONS):
        thread = start(seed, f"{number:02}", ("shop", "shop", "backoffice")[number % 3], number / SESSIONS)
        thread.model = thread.rng.choice([SONNET, SONNET, OPUS])
        thread.trouble = thread.rng.choice([0.2, 0.5, 0.8, 1.0, 1.4, 2.1])
        ordinary_session(thread)
        thread.write(folder)
    for number, case in enumerate(CASES):
        thread = start(seed, case.__name__.replace("_", "-"), "stuck", number / len(CASES))
        case(thread)
        thread.write(folder)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--output", type=Path, default=Path(__file__).resolve().parents[1] / "simulated")
    parser.add_argument("--seed", type=int, default=SEED)
    arguments = parser.parse_args()
    if any(arguments.output.glob("*/*.jsonl")):  # old subagents' files would stay, under other names
        parser.error(f"{arguments.output} already holds sessions: remove them, or name another --output")
    simulate(arguments.output, arguments.seed)
