"""The life of a server process: start up, run a service and its jobs, drain, exit."""

import asyncio
import contextlib
import gc
import resource
import signal
from collections.abc import Callable
from dataclasses import replace

import structlog
from prometheus_client import CollectorRegistry, Counter, Gauge, disable_created_metrics

from webhook.cluster.api import connect
from webhook.cluster.errors import ClusterError
from webhook.files.documents import InvalidFile
from webhook.files.snapshot import load_snapshot
from webhook.policy.parse import InvalidPolicy
from webhook.server.policy_file import PolicyFile
from webhook.server.runtime.credentials import Credentials
from webhook.server.runtime.listener import Limits, Listener
from webhook.server.runtime.probes import probe_handler
from webhook.server.runtime.settings import CannotStart, Settings
from webhook.server.runtime.shared_certificates import SharedCertificates
from webhook.server.service import Context, Job, Service

log = structlog.get_logger()

LIMITS = {
    "serve": Limits(),
    "decide": Limits(request_bytes=128 << 20),  # two of the largest extender requests
}
PROBE_LIMITS = Limits(connections=64)
OPEN_FILES = 4096
"""Room for both listeners and the watches; the usual soft limit is 1024."""

FILLING_GC_THRESHOLD = 500
JOB_RESTART_SECONDS = 1
JOB_STOP_SECONDS = 3
"""For a cancelled job to tidy up, such as giving back a Lease."""


async def run(settings: Settings, build: Callable[[Context], Service]) -> None:
    """Serve until SIGTERM or SIGINT. Raises CannotStart, with a message for the user."""
    _allow_open_files()
    disable_created_metrics()  # type: ignore[no-untyped-call]
    async with contextlib.AsyncExitStack() as stack:
        registry = CollectorRegistry()
        try:
            context = Context(
                PolicyFile(settings.policy, registry),
                own_namespace=settings.namespace,
                preempt_for=settings.preempt_for,
                registry=registry,
            )
            credentials = Credentials(settings, registry)
            if settings.snapshot:
                context = replace(context, store=load_snapshot(settings.snapshot))
            else:
                context = replace(context, api=await stack.enter_async_context(connect(settings.kubeconfig)))
        except (InvalidPolicy, InvalidFile, ClusterError) as error:
            raise CannotStart(str(error)) from error
        if context.api and settings.cert_secret:
            credentials.jobs.append(SharedCertificates(context.api, settings, credentials).follow)
        service = build(context)
        if credentials.callers:
            service = replace(service, handler=credentials.callers.guard(service.handler))
        await _Process(settings, context, credentials, service).run()


class _Process:
    """A running server: its two ports and its jobs."""

    def __init__(
        self, settings: Settings, context: Context, credentials: Credentials, service: Service
    ) -> None:
        self._settings, self._service, self._tls = settings, service, credentials.tls
        self._registry = context.registry
        self._jobs = [*service.jobs, *credentials.jobs, context.policy.follow, self._announce_ready]
        self._stopping = asyncio.Event()
        dropped = Counter(
            "podrank_connections_dropped",
            "Connections that podrank cut, or whose TLS handshake failed.",
            ["reason"],
            registry=self._registry,
        )
        for reason in ("handshake", "limit", "slow_body", "memory"):
            dropped.labels(reason)
        self._calls = Listener(
            settings.listen, self._tls, LIMITS[settings.role], lambda reason: dropped.labels(reason).inc()
        )
        self._probes = Listener(settings.probe_listen, None, PROBE_LIMITS, lambda _: None)
        connections = Gauge(
            "podrank_connections", "Open connections to the TLS port.", registry=self._registry
        )
        connections.set_function(lambda: len(self._calls))

    async def run(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, self._stopping.set)
        gc.collect()
        gc.freeze()
        tasks = [asyncio.create_task(_keep_running(job)) for job in self._jobs]
        await self._calls.start(self._service.handler)
        await self._probes.start(probe_handler(self._registry, self._unready))
        log.info(
            "listening",
            role=self._settings.role,
            address=str(self._calls.address),
            probes=str(self._probes.address),
            certificates=str(self._settings.cert_dir or f"Secret {self._settings.cert_secret}"),
        )
        await self._stopping.wait()

        # Calls keep coming until every node has heard that this pod is going.
        delay = self._settings.shutdown_delay
        log.info("draining", seconds=delay)
        self._calls.drain()
        await asyncio.sleep(delay)
        await self._calls.stop(linger=delay)
        await self._probes.stop()
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks, timeout=JOB_STOP_SECONDS)
        log.info("stopped")

    def _unready(self) -> str | None:
        if self._stopping.is_set():
            return "shutting down"
        if self._tls.context is None:
            return "waiting for a certificate"
        return self._service.unready()

    async def _announce_ready(self) -> None:
        # Full collections would walk the caches again and again, while they fill and ever after.
        young, middle, old = gc.get_threshold()
        gc.set_threshold(young, middle, FILLING_GC_THRESHOLD)
        while self._unready():  # noqa: ASYNC110 (a service reports readiness only when asked)
            await asyncio.sleep(0.05)
        gc.freeze()
        gc.set_threshold(young, middle, old)
        log.info("ready")


async def _keep_running(job: Job) -> None:
    """A bug in one job must not take admission down with it."""
    while True:
        try:
            return await job()
        except Exception:
            log.exception("job_crashed", job=getattr(job, "__qualname__", type(job).__name__))
            await asyncio.sleep(JOB_RESTART_SECONDS)


def _allow_open_files() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < OPEN_FILES:
        resource.setrlimit(resource.RLIMIT_NOFILE, (OPEN_FILES if hard < 0 else min(OPEN_FILES, hard), hard))
