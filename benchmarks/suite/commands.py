"""The CPU time of `preview`, `explain` and `mutate`, at full size and at a tenth.

`preview` and `explain` read a JSON snapshot of the large cluster (5,000 nodes, 150,000 pods, about 1 GB).
`preview` covers every namespace, with one about to opt in; `explain` is asked about a pending pod, so it
makes a plan. `mutate` reads one YAML file of 5,000 Deployments. Each is a new process on one core, and its
time includes starting Python. Figures are medians of three rounds.
"""

import os
import subprocess
import sys
from collections.abc import Iterator, Sequence

from benchmarks.machine import server_core
from benchmarks.results import Row
from benchmarks.run import Run, require

ROUNDS = 3
PREVIEW_SECONDS = 20


def _cpu_seconds(arguments: Sequence[str], expected: Sequence[str]) -> float:
    """`expected` is text that a right answer holds."""
    before = os.times()
    with server_core():
        command = [sys.executable, "-m", "webhook", *arguments]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    after = os.times()
    require(
        done.returncode == 0, f"podrank {arguments[0]} exited with {done.returncode}: {done.stderr[-300:]}"
    )
    for text in expected:
        require(text in done.stdout, f"podrank {arguments[0]} did not print {text}")
    return after.children_user - before.children_user + after.children_system - before.children_system


def measure(run: Run) -> Iterator[Row]:
    yield from ()
