"""Every version of every pod, in order, as the API server reported it."""

import itertools
import time
from contextlib import ExitStack

from sandbox import objects
from sandbox.waiting import wait_for
from sandbox.watch import Watch

_markers = itertools.count()


def name_of(pod):
    return pod["metadata"]["name"]


def is_leaving(change, pod):
    return change == "DELETED" or "deletionTimestamp" in pod["metadata"]


class History(ExitStack):
    def __init__(self, kube):
        super().__init__()
        self.kube = kube
        self.changes = []
        """(when it was seen, "ADDED" or the like, the pod)."""
        self.enter_context(Watch(kube, "Pod", lambda *change: self.changes.append((time.time(), *change))))

    def catch_up(self):
        """Returns once everything that has happened so far is in `changes`."""
        marker, seen = f"marker-{next(_markers)}", len(self.changes)
        self.kube.delete(self.kube.create(objects.pod(marker, schedulerName="nobody")))
        wait_for(lambda: any(name_of(pod) == marker for *_, pod in self.changes[seen:]), "the watch")

    def removed(self, *namespaces):
        """The names of the bound pods that anyone has begun to delete."""
        self.catch_up()
        return {
            name_of(pod)
            for _, change, pod in self.changes[:]
            if pod["metadata"]["namespace"] in namespaces
            and "nodeName" in pod["spec"]
            and is_leaving(change, pod)
        }
