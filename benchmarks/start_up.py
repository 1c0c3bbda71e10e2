"""Time how long each command takes to start: the median of three starts."""

import statistics
import subprocess
import sys
import timeit
from functools import partial

from bench.__main__ import COMMANDS


def main() -> None:
    for call in [*([f"bench.{name}", "--help"] for name in COMMANDS), ["bench.status", "results"]]:
        start = partial(subprocess.run, [sys.executable, "-m", *call], check=True, capture_output=True)
        print(f"{' '.join(call):24} {statistics.median(timeit.repeat(start, number=1, repeat=3)):.2f} s")


if __name__ == "__main__":
    main()
