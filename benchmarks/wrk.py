"""Load from wrk. No two requests are alike, and every answer is checked."""

import json
import statistics
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from benchmarks.run import Run, require
from sandbox.objects import Manifest

SERIAL = "serialnumber"
"""Wherever this stands in a body, each request gets a number of its own, of the same length."""
SCRIPT = Path(__file__).with_suffix(".lua")


class Round(NamedTuple):
    answers: int
    per_second: float
    p99_milliseconds: float


def write_bodies(run: Run, bodies: Iterable[Manifest]) -> Path:
    path = run.folder() / "bodies.jsonl"
    with path.open("w") as file:
        file.writelines(json.dumps(body, separators=(",", ":")) + "\n" for body in bodies)
    return path


@dataclass(frozen=True)
class Load:
    url: str
    bodies: Path
    expected: str
    """Text that a right answer holds."""
    seconds: int
    connections: int = 32
    headers: Mapping[str, str] = field(default_factory=dict)

    def __call__(self, *, seconds: int | None = None, stop_at: int = 0) -> Round:
        headers = {"Content-Type": "application/json", **self.headers}
        command = [
            "wrk",
            "--threads=1",
            f"--connections={self.connections}",
            f"--duration={seconds or self.seconds}s",
            "--timeout=10s",
            f"--script={SCRIPT}",
            *(f"--header={name}: {value}" for name, value in headers.items()),
            self.url,
            *("--", str(self.bodies), SERIAL, self.expected, str(stop_at)),
        ]
        wrk = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
        require(wrk.returncode == 0, f"wrk failed: {wrk.stdout}{wrk.stderr}")
        answers, microseconds, p99, failed, example = wrk.stdout.splitlines()[-1].split("\t", 4)
        require(failed == "0", f"{failed} requests to {self.url} failed or lacked {self.expected}: {example}")
        require(answers != "0", f"{self.url} gave no answer")
        return Round(int(answers), int(answers) / int(microseconds) * 1e6, int(p99) / 1000)


def _median(rounds: Sequence[Round]) -> Round:
    answers, per_second, p99 = map(statistics.median, zip(*rounds, strict=True))
    return Round(int(answers), per_second, p99)


def race(run: Run, rounds: int, loads: Mapping[str, Load]) -> dict[str, Round]:
    """Medians, after a warm-up for each."""
    for load in loads.values():
        load(seconds=run.pick(2, 1))
    return {name: _median(each) for name, each in run.interleave(rounds, loads).items()}
