"""Reads as much of a live cluster as the user may see."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import msgspec
from rich.progress import Progress, TaskID

from webhook.cli.options import POLICY_CONFIG_MAP
from webhook.cluster.api import Api
from webhook.cluster.errors import ClusterError
from webhook.cluster.listing import list_into, put_object
from webhook.cluster.paths import object_path, resource_path
from webhook.model.kinds import NAMESPACES, PODS, Kind
from webhook.model.pod import Pod
from webhook.model.store import Store
from webhook.policy.parse import InvalidPolicy, parse_policy
from webhook.policy.schema import Policy


class _ConfigMap(msgspec.Struct):
    data: dict[str, str] = {}


class LiveReader:
    """Fills a store. Given a `home`, it makes do with that namespace where the cluster is forbidden."""

    def __init__(self, api: Api, pods: Kind[Pod], home: str | None, progress: Progress) -> None:
        self.store = Store()
        self.unread: list[Kind[Any]] = []
        self.only_at_home: list[Kind[Any]] = []
        self._api, self._pods, self._home, self._progress = api, pods, home, progress

    @property
    def missing(self) -> list[str]:
        """The resources without which the cluster cannot be judged as a whole."""
        return [kind.resource for kind in (*self.unread, *self.only_at_home) if not kind.optional]

    async def read(self, kinds: Sequence[Kind[Any]]) -> None:
        # Pods come last: there is no point in waiting for them if something else is forbidden.
        for kind in sorted(kinds, key=lambda kind: kind is PODS):
            task = self._progress.add_task(kind.resource, total=None)
            try:
                await self._read_kind(kind, task)
            except ClusterError as error:
                if not await self._is_absent(kind, error):
                    if error.status != 403 and not (kind.optional and error.status):
                        raise
                    self.unread.append(kind)
                    self.store.table(kind).known = not kind.optional
            self._progress.remove_task(task)
        if self._home is None and self.missing:
            raise ClusterError(
                f"you lack permission to list {', '.join(self.missing)} across the cluster; "
                "ask for it, or use --snapshot with a file from someone who has it"
            )
        if PODS in self.unread:
            raise ClusterError(
                f"you lack permission to list pods in {self._home}; name your namespace with -n"
            )

    async def _is_absent(self, kind: Kind[Any], error: ClusterError) -> bool:
        """The API server checks permission first, so a CRD that is not even installed is forbidden too."""
        if not kind.custom or error.status != 403:
            return kind.custom and error.status == 404
        for version in kind.versions:
            served = await self._api.get_or_none(resource_path(version, ""))
            if served and any(
                each["name"] == kind.plural for each in msgspec.json.decode(served)["resources"]
            ):
                return False
        return True

    async def _read_kind(self, kind: Kind[Any], task: TaskID) -> None:
        table, reader = self.store.table(kind), self._pods if kind is PODS else kind
        try:
            if self._home is None and self.missing:
                await self._api.call("GET", kind.path, query={"limit": 1})
            else:
                await list_into(self._api, reader, table, partial(self._show, task))
        except ClusterError as error:
            if error.status != 403 or self._home is None:
                raise
            if kind is NAMESPACES:
                if own := await self._api.get_or_none(object_path(kind, name=self._home)):
                    put_object(kind, table, own)
            elif kind.namespaced:
                await list_into(self._api, reader, table, namespace=self._home)
            else:
                raise
            self.only_at_home.append(kind)
            table.known = not kind.optional

    def _show(self, task: TaskID, done: int, left: int) -> None:
        self._progress.update(task, completed=done, total=done + left)


def policy_place(namespace: str) -> str:
    return f"ConfigMap {namespace}/{POLICY_CONFIG_MAP}"


async def installed_policy(api: Api, namespace: str) -> Policy | None:
    body = await api.get_or_none(resource_path("v1", "configmaps", namespace, POLICY_CONFIG_MAP))
    if body is None:
        return None
    data = msgspec.json.decode(body, type=_ConfigMap).data
    try:
        if "policy.yaml" not in data:
            raise InvalidPolicy("it has no key policy.yaml")
        return parse_policy(data["policy.yaml"].encode())
    except InvalidPolicy as error:
        raise ClusterError(f"{policy_place(namespace)}: {error}") from None
