"""Who falls behind whom. The scheduler's queue goes by priority, so this matters even if nobody preempts."""

from collections.abc import Sequence

from webhook.preview.workloads import Workload

_Move = tuple[int, int]
"""A priority today, and afterwards."""


def _move(workload: Workload) -> _Move | None:
    if workload.after is None or workload.kind == "Node":
        return None
    return workload.before.priority, workload.after.priority


class Order:
    """Compares each pair of moves once, and names one workload for each."""

    def __init__(self, workloads: Sequence[Workload]) -> None:
        movers: dict[_Move, str] = {}
        waiting: dict[_Move, str] = {}
        for workload in workloads:
            if move := _move(workload):
                movers.setdefault(move, workload.title)
                if any(pod.waits for pod in workload.pods):
                    waiting.setdefault(move, workload.title)
        self._inverted_by: dict[_Move | None, str] = {}
        self._jumped_by: dict[_Move | None, str] = {}
        for today, after in movers:
            for (other_today, other_after), title in movers.items():
                if other_today < today and other_after >= after:
                    self._inverted_by.setdefault((today, after), title)
            for (other_today, other_after), title in waiting.items():
                if other_today <= today and other_after > after:
                    self._jumped_by.setdefault((today, after), title)

    def inverted_by(self, workload: Workload) -> str:
        """A workload that it outranks today and not afterwards, or ""."""
        return self._inverted_by.get(_move(workload), "")

    def jumped_by(self, workload: Workload) -> str:
        """A workload whose waiting pods would newly be first to its room on a restart, or ""."""
        return self._jumped_by.get(_move(workload), "") if workload.evictable else ""
