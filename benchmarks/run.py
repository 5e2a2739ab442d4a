"""What every benchmark is given, and the habits they share."""

import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from benchmarks.cluster import Cluster, Size
from benchmarks.machine import server_core
from sandbox.podrank import Podrank
from sandbox.waiting import wait_for

T = TypeVar("T")

QUICK_SCALE = 0.04
SYNC_PATIENCE = 600.0
"""Seconds. A slow sync should end as a missed target, not as a failure to start."""


class WrongAnswer(Exception):
    """A figure counts only if the answers behind it were right."""


def require(holds: object, problem: str) -> None:
    if not holds:
        raise WrongAnswer(problem)


@dataclass(frozen=True)
class Run:
    seed: int
    quick: bool
    scratch: Path
    review: Path | None
    """An AdmissionReview to send instead of a generated one."""

    def pick(self, full: T, quick: T) -> T:
        return quick if self.quick else full

    def cluster(self, size: Size) -> Cluster:
        return Cluster(self.seed, size.scaled(self.pick(1, QUICK_SCALE)))

    def folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def interleave(self, rounds: int, contenders: Mapping[str, Callable[[], T]]) -> dict[str, list[T]]:
        """They take turns, in an order that reverses each round, so a drifting machine favours none."""
        results: dict[str, list[T]] = {name: [] for name in contenders}
        order = list(contenders)
        for _ in range(self.pick(rounds, 1)):
            for name in order:
                results[name].append(contenders[name]())
            order.reverse()
        return results

    def medians(self, rounds: int, contenders: Mapping[str, Callable[[], float]]) -> dict[str, float]:
        return {name: statistics.median(each) for name, each in self.interleave(rounds, contenders).items()}

    @contextmanager
    def podrank(self, command: str, **options: Any) -> Iterator[Podrank]:
        """Ready, on the server's core."""
        with server_core():
            server = Podrank(command, self.folder(), **options)
        try:
            server.wait_until(lambda: server.probes.get("/healthz").status == 200)
            wait_for(server.is_ready, f"podrank {command} to sync", timeout=SYNC_PATIENCE, interval=0.25)
            yield server
        finally:
            server.kill()


def timed_post(server: Podrank, path: str, body: bytes) -> tuple[float, Any]:
    """Milliseconds as the caller sees them, and the decoded answer."""
    began = time.perf_counter()
    reply = server.https.post(path, body)
    milliseconds = (time.perf_counter() - began) * 1000
    require(reply.status == 200, f"{path} answered {reply.status}: {reply.text[:300]}")
    return milliseconds, reply.json()


def percentile_99(values: Sequence[float]) -> float:
    return sorted(values)[len(values) * 99 // 100]
