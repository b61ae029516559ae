"""Meadow Bridge and the original adapter, in turns against one real Meadow: `./run bench [WORK ...]`.

Absolute times swing with the machine, so each figure is the median over the rounds of a ratio taken within one round.
"""

import argparse
import os
import platform
import statistics
from contextlib import ExitStack

from tests.benchmark import works
from tests.benchmark.contestants import Arena

WORKS = {work.__name__: work for work in works.ALL}
LONG = ("million", "snapshot_memory", "sources")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    choices = f"{', '.join(WORKS)}; default: all but {', '.join(LONG)}"
    parser.add_argument("works", nargs="*", metavar="WORK", help=choices)
    parser.add_argument("--rounds", type=int, default=3)
    asked = parser.parse_args()
    if unknown := set(asked.works) - WORKS.keys():
        parser.error(f"no such work: {', '.join(unknown)}")
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}, {asked.rounds} rounds")
    with ExitStack() as stack:
        arena = Arena(stack)
        for name in asked.works or [name for name in WORKS if name not in LONG]:
            rounds = [WORKS[name](arena) for _ in range(asked.rounds)]
            for figure in rounds[0]:
                values = [measured[figure] for measured in rounds]
                spread = f"({min(values):,.2f} to {max(values):,.2f})"
                print(f"{name:10} {figure:56} {statistics.median(values):10,.2f}   {spread}", flush=True)


main()
