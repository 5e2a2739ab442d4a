"""What a server process hands to a service, and what it gets back to run."""

from __future__ import annotations

from collections.abc import Callable, Coroutine, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from prometheus_client import CollectorRegistry

from webhook.model.store import Store

if TYPE_CHECKING:
    from webhook.cluster.api import Api
    from webhook.server.http import Handler
    from webhook.server.policy_file import PolicyFile

Job = Callable[[], Coroutine[Any, Any, None]]
"""Runs until it is cancelled, and survives any error from the cluster."""


@dataclass(frozen=True)
class Context:
    """What a service is built from."""

    policy: PolicyFile
    api: Api | None = None
    """None when `store` was filled from a snapshot."""
    store: Store = field(default_factory=Store)
    own_namespace: str = ""
    preempt_for: frozenset[str] = frozenset()
    """The schedulers for whose pods the sidecar carries out preemption."""
    registry: CollectorRegistry = field(default_factory=CollectorRegistry)


@dataclass(frozen=True)
class Service:
    """What answers the calls, its readiness, and its background jobs."""

    handler: Handler
    unready: Callable[[], str | None]
    """Why the service cannot answer yet, or None if it can."""
    jobs: Sequence[Job] = ()
