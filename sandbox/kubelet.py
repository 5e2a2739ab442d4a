"""Plays the kubelet of every fake node. No container runs."""

import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from queue import Empty, SimpleQueue
from typing import Self

from sandbox.kube import ApiError, Kube
from sandbox.objects import Manifest, running_status
from sandbox.watch import Watch

RUNS_FOR = "sandbox.podrank.io/runs-for"
"""An annotation: the seconds after which a pod succeeds. Default: it never does."""

Step = Callable[[Manifest], object]


class Kubelet(ExitStack):
    """While it is entered, bound pods become Running and Ready, and deleted ones go."""

    def __init__(self, kube: Kube) -> None:
        super().__init__()
        self.stops_in: Callable[[], float] = lambda: 0
        """Gives the seconds that the next deleted pod takes to stop."""
        self._kube = kube
        self._inbox: SimpleQueue[tuple[float, Step, Manifest] | None] = SimpleQueue()
        self._stopping: set[str] = set()

    def __enter__(self) -> Self:
        worker = threading.Thread(target=self._work, daemon=True)
        worker.start()
        self.callback(worker.join)
        self.callback(self._inbox.put, None)
        self.enter_context(Watch(self._kube, "Pod", self._notice))
        return self

    def _notice(self, change: str, pod: Manifest) -> None:
        metadata = pod["metadata"]
        if change == "DELETED" or "nodeName" not in pod["spec"]:
            self._stopping.discard(metadata["uid"])
        elif "deletionTimestamp" not in metadata:
            if pod["status"]["phase"] == "Pending":
                self._later(0, self._start, pod)
        elif metadata["uid"] not in self._stopping:
            self._stopping.add(metadata["uid"])
            self._later(self.stops_in(), self._stop, pod)

    def _later(self, seconds: float, step: Step, pod: Manifest) -> None:
        self._inbox.put((time.monotonic() + seconds, step, {"apiVersion": "v1", "kind": "Pod", **pod}))

    def _work(self) -> None:
        waiting: list[tuple[float, Step, Manifest]] = []
        while True:
            while waiting and waiting[0][0] <= time.monotonic():
                _, step, pod = waiting.pop(0)
                with suppress(ApiError):  # it has changed or gone since
                    step(pod)
            with suppress(Empty):
                job = self._inbox.get(timeout=max(0, waiting[0][0] - time.monotonic()) if waiting else None)
                if job is None:
                    return
                waiting = sorted([*waiting, job], key=lambda each: each[0])

    def _start(self, pod: Manifest) -> None:
        self._report(pod, running_status(), resourceVersion=pod["metadata"]["resourceVersion"])
        if seconds := pod["metadata"].get("annotations", {}).get(RUNS_FOR):
            self._later(float(seconds), self._succeed, pod)

    def _succeed(self, pod: Manifest) -> None:
        if pod["metadata"]["uid"] not in self._stopping:
            self._report(pod, _ended("Succeeded"))

    def _stop(self, pod: Manifest) -> None:
        # The Job controller keeps its finalizer on a pod until that has ended.
        if pod["metadata"].get("finalizers") and pod["status"]["phase"] != "Succeeded":
            self._report(pod, _ended("Failed"))
        options = {"gracePeriodSeconds": 0, "preconditions": {"uid": pod["metadata"]["uid"]}}
        self._kube.call("DELETE", self._kube.path(pod), options)

    def _report(self, pod: Manifest, status: Manifest, **unchanged: str) -> None:
        """Merged by type, so that other writers' conditions stay."""
        patch = {"metadata": {"uid": pod["metadata"]["uid"], **unchanged}, "status": status}
        path = f"{self._kube.path(pod)}/status"
        self._kube.call("PATCH", path, patch, "application/strategic-merge-patch+json")


def _ended(phase: str) -> Manifest:
    return {"phase": phase, "conditions": [{"type": "Ready", "status": "False"}]}
