"""Events on the objects that podrank cannot read, or that are past a limit, saying what that costs them."""

import asyncio
from functools import partial
from itertools import islice
from typing import Any

from webhook.cluster.events import Events, ObjectRef
from webhook.model import kinds
from webhook.model.budget import MAX_SELECTOR_SIZE, Budget
from webhook.model.event_names import NOT_EVALUATED
from webhook.model.group import PodGroup
from webhook.model.kinds import Kind
from webhook.model.meta import Key
from webhook.model.pod import Pod
from webhook.model.volume import Claim
from webhook.preemption import MAX_BUDGETS_PER_POD, Cache

REPORT_SECONDS = 2
EVENTS_PER_NAMESPACE = 100
"""Of each kind. A tenant with thousands of such objects learns no more from the rest."""

Unread = Pod | Budget | Claim | PodGroup

_KINDS: tuple[Kind[Any], ...] = (kinds.PODS, kinds.BUDGETS, kinds.CLAIMS, *kinds.POD_GROUPS)
_CONSEQUENCES = {
    Pod: "It cannot preempt through podrank, and is never a victim.",
    Budget: "It is taken to cover the whole namespace, and to allow no eviction.",
    Claim: "A pod that uses it cannot preempt through podrank.",
    PodGroup: "Its pods cannot preempt through podrank, and it has none to spare.",
}
_CROWDED = (
    f"A pod of this namespace may be under more than {MAX_BUDGETS_PER_POD} PodDisruptionBudgets, or under "
    f"selectors of more than {MAX_SELECTOR_SIZE} terms and values in all. podrank does not evaluate them, "
    "and takes them to allow no eviction of that pod."
)


class UnreadObjects:
    """Follows the store, and keeps an Event on each such object for as long as it stays so."""

    def __init__(self, cache: Cache, events: Events) -> None:
        self._cache, self._events = cache, events
        self._unread: dict[tuple[Kind[Any], str], dict[Key, Unread]] = {}
        for kind in _KINDS:
            cache.store.table(kind).subscribe(partial(self._on_change, kind))

    async def run(self) -> None:
        while True:
            self.report()
            await asyncio.sleep(REPORT_SECONDS)

    def report(self) -> None:
        for (kind, _), records in self._unread.items():
            for record in islice(records.values(), EVENTS_PER_NAMESPACE):
                self._emit(kind, record, _message(record))
        for budget in self._cache.crowded_budgets():
            if not budget.parse_error:
                self._emit(kinds.BUDGETS, budget, _CROWDED)

    def _emit(self, kind: Kind[Any], record: Unread, message: str) -> None:
        about = ObjectRef(kind.api_version, kind.name, record.namespace, record.name, record.uid)
        self._events.emit(about, NOT_EVALUATED, message, "Warning")

    def _on_change(self, kind: Kind[Any], old: Unread | None, new: Unread | None) -> None:
        if new is not None and _message(new):
            self._unread.setdefault((kind, new.namespace), {})[new.key] = new
        elif old is not None and (records := self._unread.get((kind, old.namespace))):
            records.pop(old.key, None)
            if not records:
                del self._unread[kind, old.namespace]


def _message(record: Unread) -> str:
    if record.parse_error:
        return f"podrank cannot evaluate this object: {record.parse_error}. {_CONSEQUENCES[type(record)]}"
    if isinstance(record, Pod) and record.over_limit:
        return (
            f"podrank ignores part of this pod: {record.over_limit}. "
            "It cannot preempt through podrank, and can still be a victim."
        )
    return ""
