"""`podrank serve`: an AdmissionReview in, a JSON patch out."""

import asyncio
from time import perf_counter

import msgspec
import structlog
from aiohttp import web
from prometheus_client import Counter, Gauge, Histogram

from webhook.admission.outcome import Outcome, Patched, Refused, Unchanged
from webhook.admission.pods import ASK_FOR_SECOND_ROUND
from webhook.admission.review import AnyRequest, read_review
from webhook.cluster.nesting import API_SERVER_DEPTH, decode
from webhook.cluster.watch import Watches
from webhook.model.errors import Unreadable
from webhook.model.kinds import ADMISSION_KINDS
from webhook.model.names import LONGEST_NAME
from webhook.server.cache_metrics import CacheMetrics
from webhook.server.http import LATENCY_BUCKETS, Failure, json_reply, read_body, router
from webhook.server.serve.admitter import Admitter
from webhook.server.serve.live_cache import POLL_SECONDS
from webhook.server.service import Context, Job, Service

MAX_BODY_BYTES = 7 * 2**20
"""An UPDATE carries two objects of up to 3 MB each."""
MAX_PRUNED_BYTES = 2 * 2**20
"""Pruning is slow. etcd stores at most 1.5 MiB an object by default."""

log = structlog.get_logger()


class Status(msgspec.Struct):
    """Why a pod is refused."""

    code: int
    message: str


class Response(msgspec.Struct, rename="camel", omit_defaults=True, gc=False):
    """An AdmissionResponse."""

    uid: str
    allowed: bool
    warnings: list[str] | None = None
    patch: bytes | None = None
    patch_type: str | None = None
    status: Status | None = None


class Reply(msgspec.Struct, rename="camel", gc=False):
    """The AdmissionReview around a response."""

    response: Response
    api_version: str = "admission.k8s.io/v1"
    kind: str = "AdmissionReview"


def reply_to(uid: str, outcome: Outcome) -> Reply:
    warnings = [f"podrank: {warning}" for warning in outcome.warnings] if outcome.warnings else None
    if isinstance(outcome, Patched):
        return Reply(Response(uid, True, warnings, outcome.patch, "JSONPatch"))
    if isinstance(outcome, Refused):
        return Reply(Response(uid, False, warnings, status=Status(403, outcome.reason)))
    return Reply(Response(uid, True, warnings))


class Webhook:
    """The HTTP side of admission, with its metrics and readiness."""

    def __init__(self, context: Context) -> None:
        self._admitter = Admitter(context)
        self._watches = Watches(context.api, context.store, ADMISSION_KINDS)
        self._synced = False
        registry = context.registry
        registry.register(CacheMetrics(self._watches))
        outcomes = Counter("podrank_admissions", "Admission requests.", ["outcome"], registry=registry)
        self._enforced = {
            kind: outcomes.labels(kind.__name__.lower()) for kind in (Unchanged, Patched, Refused)
        }
        self._audited = {Patched: outcomes.labels("would_patch"), Refused: outcomes.labels("would_refuse")}
        self._invalid, self._errors = outcomes.labels("invalid"), outcomes.labels("error")
        self._seconds = Histogram(
            "podrank_admission_seconds",
            "Time to answer an admission request.",
            registry=registry,
            buckets=LATENCY_BUCKETS,
        )
        if classes := self._admitter.classes:
            missing = Gauge(
                "podrank_managed_classes_missing", "Managed classes yet to be created.", registry=registry
            )
            missing.set_function(lambda: len(classes.missing()))

    def jobs(self) -> list[Job]:
        return [*(watch.run for watch in self._watches.all), self._keep_classes]

    def unready(self) -> str | None:
        """Once synced, always ready: with every replica unready, no pod at all could be created."""
        if not self._synced:
            if cause := self._watches.unsynced():
                return cause
            self._synced = True
        return None

    async def _keep_classes(self) -> None:
        while self.unready():  # noqa: ASYNC110 - three watches have to finish, and this runs once
            await asyncio.sleep(POLL_SECONDS)
        await (self._admitter.classes.keep() if self._admitter.classes else asyncio.Event().wait())

    async def mutate(self, http_request: web.BaseRequest) -> web.Response:
        began = perf_counter()
        try:
            request = await _read_request(http_request)
            if not self._synced and (cause := self.unready()):
                raise Failure(503, cause)
            outcome = await self._admitter.admit(request)
        except Exception as error:
            return self._failed(error)
        self._record(request, outcome)
        response = json_reply(reply_to(request.uid, outcome))
        self._seconds.observe(perf_counter() - began)
        return response

    async def ask_for_second_round(self, http_request: web.BaseRequest) -> web.Response:
        """The webhook entry for pods that a quota keeps on their class; see `admission/pods.py`."""
        try:
            request = await _read_request(http_request)
        except Exception as error:
            return self._failed(error)
        return json_reply(reply_to(request.uid, ASK_FOR_SECOND_ROUND))

    def _record(self, request: AnyRequest, outcome: Outcome) -> None:
        """A log line for each ordinary pod would cost more than ranking it; its annotation says the same."""
        if isinstance(outcome, Unchanged) and (withheld := outcome.withheld):
            self._audited[type(withheld)].inc()
            _log_decision("admission_audited", request, withheld)
            return
        self._enforced[type(outcome)].inc()
        if isinstance(outcome, Refused):
            _log_decision("admission_refused", request, outcome)

    def _failed(self, error: Exception) -> web.Response:
        if isinstance(error, Failure):
            failure = error
        elif isinstance(error, Unreadable):
            failure = Failure(400, str(error))
        else:
            failure = Failure(500, "internal error; see podrank's log")
        (self._invalid if failure.status < 500 else self._errors).inc()
        unexpected = not isinstance(error, Failure | Unreadable)
        log.warning("admission_failed", status=failure.status, cause=str(failure), exc_info=unexpected)
        # The API server shows a plain-text body to whoever made the pod; for JSON it says "unknown".
        return web.Response(text=str(failure), status=failure.status)


async def _read_request(http_request: web.BaseRequest) -> AnyRequest:
    """A pod's `managedFields` may be nested as deeply as its author likes."""
    body = await read_body(http_request, MAX_BODY_BYTES)
    try:
        return await decode(read_review, body, largest=MAX_PRUNED_BYTES, deepest=API_SERVER_DEPTH)
    except RecursionError:
        raise Unreadable("the body is nested too deeply") from None


def _log_decision(event: str, request: AnyRequest, outcome: Patched | Refused) -> None:
    metadata = getattr(request.object, "metadata", None)
    fields = outcome.fields if isinstance(outcome, Patched) else None
    log.info(
        event,
        kind=request.kind.kind,
        namespace=request.namespace[:LONGEST_NAME],
        name=metadata and (metadata.name or metadata.generate_name)[:LONGEST_NAME],
        outcome=type(outcome).__name__.lower(),
        rank=fields and msgspec.to_builtins(fields),
        reason=outcome.reason,
    )


def admission_service(context: Context) -> Service:
    webhook = Webhook(context)
    handler = router(get={}, post={"/mutate": webhook.mutate, "/mutate/again": webhook.ask_for_second_round})
    return Service(handler, webhook.unready, webhook.jobs())
