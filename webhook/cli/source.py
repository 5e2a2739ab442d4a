"""The cluster and policy that `preview` and `explain` work on: live, or from a snapshot."""

import gc
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn
from urllib.parse import quote

import msgspec
import structlog
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn

from webhook.cli.connection import find_connection
from webhook.cli.files import load_policy
from webhook.cli.options import POLICY_CONFIG_MAP
from webhook.cli.terminal import fail, warn
from webhook.cluster.errors import ClusterError
from webhook.cluster.listing import list_into
from webhook.files.documents import InvalidFile
from webhook.files.snapshot import load_snapshot
from webhook.model.kinds import ALL_KINDS, PODS, Kind
from webhook.model.pod import Pod
from webhook.model.store import Store
from webhook.policy.parse import InvalidPolicy, parse_policy
from webhook.policy.schema import Policy

if TYPE_CHECKING:
    from webhook.cluster.api import Api

DEFAULTS = "the defaults"


class Source(NamedTuple):
    store: Store
    name: str
    policy: Policy
    policy_name: str
    namespace: str = "default"
    """The one that kubectl would assume."""


class _ConfigMap(msgspec.Struct):
    data: dict[str, str] = {}


def open_source(
    *,
    policy_file: Path | None,
    snapshot: Path | None,
    kubeconfig: Path | None,
    context: str | None,
    own_namespace: str,
    kinds: Sequence[Kind[Any]] = ALL_KINDS,
    pods: Kind[Pod] = PODS,
) -> Source:
    if snapshot and (kubeconfig or context):
        fail("give --snapshot, or --kubeconfig and --context, not both")
    policy, policy_name = load_policy(policy_file), str(policy_file or DEFAULTS)
    structlog.configure(processors=[_warn_of_unreadable])
    # The command ends soon and keeps nearly all it makes, so collections would only cost time.
    gc.set_threshold(1_000_000)
    if snapshot:
        try:
            with _progress() as progress:
                progress.add_task(f"reading {snapshot.name!a}", total=None)
                return Source(load_snapshot(snapshot, pods), f"snapshot {snapshot}", policy, policy_name)
        except InvalidFile as error:
            fail(str(error))
    connection = find_connection(kubeconfig, context)

    async def read(api: "Api") -> Source:
        store = await _list_all(api, kinds, pods)
        installed = None if policy_file else await _installed_policy(api, own_namespace)
        name = f"context {connection.context}" if connection.context else "this cluster"
        return Source(store, name, *(installed or (policy, policy_name)), connection.namespace)

    return connection.run(read)


def _warn_of_unreadable(_logger: object, _level: str, event: Any) -> NoReturn:
    name = "/".join(filter(None, (event.get("namespace"), event.get("name"))))
    warn(f"{event.get('kind')} {name} cannot be read, so it is never a victim: {event.get('cause')}")
    raise structlog.DropEvent


@contextmanager
def _progress() -> Iterator[Progress]:
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn())
    with Progress(
        *columns, console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()
    ) as bar:
        yield bar


def _advance(progress: Progress, task: TaskID, done: int, left: int) -> None:
    progress.update(task, completed=done, total=done + left)


async def _list_all(api: "Api", kinds: Sequence[Kind[Any]], pods: Kind[Pod]) -> Store:
    store = Store()
    forbidden: list[str] = []
    with _progress() as progress:
        # Pods come last: there is no point in waiting for them if something else is forbidden.
        for kind in sorted(kinds, key=lambda kind: kind is PODS):
            task = progress.add_task(kind.resource, total=None)
            try:
                if forbidden:
                    await api.call("GET", kind.path, query={"limit": 1})
                else:
                    reader = pods if kind is PODS else kind
                    await list_into(api, reader, store.table(kind), partial(_advance, progress, task))
            except ClusterError as error:
                if error.status != 403 and not (kind.custom and error.status == 404):
                    raise
                if error.status == 403 and await _is_served(api, kind):
                    forbidden.append(kind.resource)
            progress.remove_task(task)
    if forbidden:
        raise ClusterError(
            f"you lack permission to list {', '.join(forbidden)} across the cluster; "
            "ask for it, or use --snapshot with a file from someone who has it"
        )
    return store


async def _is_served(api: "Api", kind: Kind[Any]) -> bool:
    """The API server checks permission first, so a CRD that is not even installed is forbidden too."""
    try:
        served = await api.call("GET", kind.path.rpartition("/")[0])
    except ClusterError as error:
        return error.status != 404
    return any(each["name"] == kind.plural for each in msgspec.json.decode(served)["resources"])


async def _installed_policy(api: "Api", namespace: str) -> tuple[Policy, str] | None:
    name = f"ConfigMap {namespace}/{POLICY_CONFIG_MAP}"
    try:
        path = f"/api/v1/namespaces/{quote(namespace, safe='')}/configmaps/{POLICY_CONFIG_MAP}"
        data = msgspec.json.decode(await api.call("GET", path), type=_ConfigMap).data
        if "policy.yaml" not in data:
            raise InvalidPolicy("it has no key policy.yaml")
        return parse_policy(data["policy.yaml"].encode()), name
    except InvalidPolicy as error:
        raise ClusterError(f"{name}: {error}") from None
    except ClusterError as error:
        if error.status == 403:
            raise ClusterError(f"you lack permission to get {name}; ask for it, or give --policy") from None
        if error.status != 404:
            raise
    return None
