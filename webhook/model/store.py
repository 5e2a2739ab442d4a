"""The cluster's objects in memory. Watches and snapshot files fill it; the rules read it."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any, Generic

from webhook.model import kinds
from webhook.model.index import Index
from webhook.model.kinds import Kind, R
from webhook.model.meta import Key
from webhook.model.size_limits import Allowance


class Table(Generic[R]):
    """The records of one kind."""

    def __init__(self, shrink: Callable[[R, str], R] | None = None) -> None:
        self._shrink, self._allowance = shrink, Allowance()
        self.known = True
        """False while an optional kind cannot be read: then a missing record proves nothing."""
        self._records: Index[R] = Index()
        self._listeners: list[Callable[[R | None, R | None], None]] = []

    def __iter__(self) -> Iterator[R]:
        return chain.from_iterable(map(self._records.on, self._records.names()))

    def __len__(self) -> int:
        return sum(map(len, map(self._records.on, self._records.names())))

    def get(self, name: str, namespace: str = "") -> R | None:
        return self._records.get(namespace, name)

    def in_namespace(self, namespace: str) -> Iterable[R]:
        return self._records.on(namespace)

    def all_keys(self) -> set[Key]:
        return {record.key for record in self}

    def put(self, record: R) -> None:
        """Most updates touch nothing that a record keeps; those reach no listener."""
        key = record.key
        if self._shrink and (excess := self._allowance.charge(key, record)):
            record = self._shrink(record, excess)
        old = self._records.get(*key)
        if old != record:
            self._records.put(*key, record)
            self._tell(old, record)

    def drop(self, key: Key) -> None:
        if (old := self._records.get(*key)) is not None:
            self._records.drop(*key)
            self._allowance.release(key)
            self._tell(old, None)

    def subscribe(self, listener: Callable[[R | None, R | None], None]) -> None:
        """`listener(old, new)` hears of every record there is, then of each change just after it is made."""
        self._listeners.append(listener)
        for record in self:
            listener(None, record)

    def _tell(self, old: R | None, new: R | None) -> None:
        for listener in self._listeners:
            listener(old, new)


class Store:
    """A table for each kind."""

    def __init__(self) -> None:
        self._tables: dict[Kind[Any], Table[Any]] = {kind: Table(kind.shrink) for kind in kinds.ALL_KINDS}
        self.namespaces = self.table(kinds.NAMESPACES)
        self.priority_classes = self.table(kinds.PRIORITY_CLASSES)
        self.quotas = self.table(kinds.QUOTAS)
        self.nodes = self.table(kinds.NODES)
        self.pods = self.table(kinds.PODS)
        self.budgets = self.table(kinds.BUDGETS)
        self.reservations = self.table(kinds.RESERVATIONS)
        self.native_groups = self.table(kinds.NATIVE_GROUPS)
        self.group_tables = tuple(self.table(kind) for kind in kinds.POD_GROUPS)
        self.claims = self.table(kinds.CLAIMS)
        self.volumes = self.table(kinds.VOLUMES)
        self.storage_classes = self.table(kinds.STORAGE_CLASSES)
        self.csi_nodes = self.table(kinds.CSI_NODES)
        self.csi_drivers = self.table(kinds.CSI_DRIVERS)
        self.capacities = self.table(kinds.CAPACITIES)
        self.attachments = self.table(kinds.ATTACHMENTS)
        self.resource_claims = self.table(kinds.RESOURCE_CLAIMS)
        self.device_classes = self.table(kinds.DEVICE_CLASSES)

    def table(self, kind: Kind[R]) -> Table[R]:
        return self._tables[kind]
