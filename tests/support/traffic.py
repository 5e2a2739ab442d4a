"""Steady pod creation, with a record of every create that failed or came out wrong."""

import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from sandbox import objects
from sandbox.waiting import wait_for

TIER = "koordinator.sh/priority-class"
PREEMPTS = {TIER: "koord-prod", "scheduling.koordinator.sh/preemption-policy": "PreemptLowerPriority"}
WORKERS = 3
PAUSE_SECONDS = 0.03
MOST_PODS = 20_000


def rank_of(pod):
    return tuple(pod["spec"].get(field) for field in ("priorityClassName", "priority", "preemptionPolicy"))


def mid_tier(value=7500):
    return f"podrank.koord-mid.{value}.never", value, "Never"


class Traffic:
    """A context manager. On the way out it fails unless every pod was stored with one of `ranks`."""

    _names = itertools.count()

    def __init__(self, kube, namespace, ranks=None):
        self._kube, self._namespace, self._ranks = kube, namespace, ranks or {mid_tier()}
        self.stored, self.failures = [], []
        self._stop = threading.Event()
        self._threads = [threading.Thread(target=self._create_pods, daemon=True) for _ in range(WORKERS)]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        self.let_pass()
        return self

    def __exit__(self, error, *_):
        try:
            if error is None:
                self.let_pass()
        finally:
            self._stop.set()
            for thread in self._threads:
                thread.join()
        print(f"{len(self.stored)} pods created, {len(self.failures)} refused")
        assert self.failures == []
        assert set(self.stored) <= self._ranks

    def let_pass(self, count=20):
        target = len(self.stored) + count
        wait_for(lambda: len(self.stored) >= target or self.failures, f"{count} more pods")

    def burst(self, count=8):
        """Enough at once that the API server has to open more connections."""
        with ThreadPoolExecutor(count) as pool:
            for _ in range(count):
                pool.submit(self._create_pod)

    def _create_pods(self):
        while not self._stop.is_set() and len(self.stored) + len(self.failures) < MOST_PODS:
            self._create_pod()
            time.sleep(PAUSE_SECONDS)

    def _create_pod(self):
        pod = objects.pod(f"steady-{next(self._names)}", self._namespace, labels={TIER: "koord-mid"})
        try:
            self.stored.append(rank_of(self._kube.create(pod)))
        except Exception as error:
            self.failures.append(repr(error))
