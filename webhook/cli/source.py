"""The cluster and policy that `preview` and `explain` work on: live, or from a snapshot."""

import gc
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn

import structlog
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

from webhook.cli import installation
from webhook.cli.connection import find_connection
from webhook.cli.events import OF_VICTIMS, OF_WAITING, Events, list_events
from webhook.cli.files import load_policy
from webhook.cli.live import LiveReader, installed_policy, policy_place
from webhook.cli.options import schedulers_named
from webhook.cli.terminal import fail, warn
from webhook.cluster.api import Api
from webhook.cluster.errors import ClusterError
from webhook.files.documents import InvalidFile
from webhook.files.snapshot import HOW_TO_SNAPSHOT, load_snapshot
from webhook.model.kinds import ALL_KINDS, PODS, Kind
from webhook.model.pod import Pod
from webhook.model.store import Store
from webhook.policy.schema import Policy

DEFAULTS = "the defaults"


@dataclass
class Source:
    """A cluster's objects, and how podrank is set up there."""

    policy: Policy
    policy_name: str
    preempt_for: frozenset[str]
    name: str = ""
    store: Store = field(default_factory=Store)
    events: Events = field(default_factory=Events)
    namespace: str = "default"
    """The one that kubectl would assume."""
    unseen: list[str] = field(default_factory=list)
    """What the user could not read."""
    complete: bool = True
    """The policy and every kind that is not optional were read, across the cluster."""
    knows_installation: bool = True
    """False if `preempt_for` is empty only because podrank's Deployments could not be read."""


@dataclass(frozen=True)
class Focus:
    """The namespace that a question is about. Its Events are read, and rights in it alone will do."""

    namespace: str | None = None
    """None for the one that kubectl would assume."""
    everywhere: bool = False


def open_source(
    *,
    policy_file: Path | None,
    snapshot: Path | None,
    kubeconfig: Path | None,
    context: str | None,
    own_namespace: str,
    as_user: str | None = None,
    as_groups: Sequence[str] | None = None,
    preempt_for: Sequence[str] | None = None,
    kinds: Sequence[Kind[Any]] = ALL_KINDS,
    pods: Kind[Pod] = PODS,
    focus: Focus | None = None,
) -> Source:
    if snapshot and (kubeconfig or context or as_user):
        fail("give --snapshot, or --kubeconfig, --context and --as, not both")
    source = Source(load_policy(policy_file), str(policy_file or DEFAULTS), schedulers_named(preempt_for))
    structlog.configure(processors=[_warn_of_unreadable])
    # The command ends soon and keeps nearly all it makes, so collections would only cost time.
    gc.set_threshold(1_000_000)
    if snapshot:
        _read_snapshot(source, snapshot, pods, with_events=focus is not None)
        return source
    connection = find_connection(kubeconfig, context, as_user, as_groups)
    source.name = f"context {connection.context}" if connection.context else "this cluster"
    source.namespace = connection.namespace
    home = None if focus is None or focus.everywhere else focus.namespace or connection.namespace

    async def read(api: Api) -> None:
        await _read_objects(source, api, kinds, pods, home)
        if not policy_file:
            await _read_policy(source, api, own_namespace, required=home is None)
        if not preempt_for:
            await _read_installation(source, api, own_namespace)
        if focus:
            await _read_events(source, api, home or "")

    connection.run(read)
    if source.unseen and not focus:
        warn(f"could not read {'; '.join(source.unseen)}")
    return source


def _read_snapshot(source: Source, path: Path, pods: Kind[Pod], with_events: bool) -> None:
    source.name = f"snapshot {path}"
    try:
        with _progress() as progress:
            progress.add_task(f"reading {path.name!a}", total=None)
            source.store = load_snapshot(path, pods, source.events.take if with_events else None)
    except InvalidFile as error:
        fail(str(error))
    if not any(len(source.store.table(kind)) for kind in ALL_KINDS):
        fail(f"{path} holds no pods, nor anything else that podrank reads; {HOW_TO_SNAPSHOT}")
    if not len(source.store.namespaces):
        warn(f"{path} holds no namespaces, so none counts as opted in; {HOW_TO_SNAPSHOT}")


async def _read_objects(
    source: Source, api: Api, kinds: Sequence[Kind[Any]], pods: Kind[Pod], home: str | None
) -> None:
    with _progress() as progress:
        reader = LiveReader(api, pods, home, progress)
        await reader.read(kinds)
    source.store, source.complete = reader.store, not reader.missing
    if reader.only_at_home:
        source.unseen.append(f"beyond namespace {home}: {_plurals(reader.only_at_home)}")
    if reader.unread:
        source.unseen.append(_plurals(reader.unread))


def _plurals(kinds: Sequence[Kind[Any]]) -> str:
    return ", ".join(dict.fromkeys(kind.plural for kind in kinds))


async def _read_policy(source: Source, api: Api, own_namespace: str, required: bool) -> None:
    place = policy_place(own_namespace)
    try:
        if (policy := await installed_policy(api, own_namespace)) is not None:
            source.policy, source.policy_name = policy, place
    except ClusterError as error:
        if error.status != 403:
            raise
        if required:
            raise ClusterError(f"you lack permission to get {place}; ask for it, or give --policy") from None
        source.unseen.append(
            "podrank's policy (give --policy), which may change the effective rank and guards"
        )
        source.policy_name, source.complete = f"unknown, so {DEFAULTS} are assumed", False


async def _read_installation(source: Source, api: Api, own_namespace: str) -> None:
    try:
        source.preempt_for = await installation.preempt_for(api, own_namespace)
    except ClusterError as error:
        if error.status != 403:
            raise
        source.unseen.append("podrank's Deployments, which say whom it preempts for (give --preempt-for)")
        source.knows_installation = False


async def _read_events(source: Source, api: Api, namespace: str) -> None:
    try:
        source.events = await list_events(api, namespace, (*OF_VICTIMS, *OF_WAITING))
    except ClusterError as error:
        if error.status != 403:
            raise
        source.unseen.append("events")


def _warn_of_unreadable(_logger: object, _level: str, event: Any) -> NoReturn:
    if event["event"] == "object_unreadable":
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
