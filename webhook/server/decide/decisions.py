"""`podrank decide`: the sidecar's routes and background jobs."""

from collections.abc import Callable
from time import perf_counter, time

import structlog
from aiohttp import web
from prometheus_client import Counter, Histogram

from webhook.controller.leader import Leader
from webhook.server.decide.extenders import ExtenderMetrics
from webhook.server.decide.kube_scheduler import KubeSchedulerExtender, PreemptReply, PreemptRequest
from webhook.server.decide.openapi import Route, openapi_document
from webhook.server.decide.queries import Queries
from webhook.server.decide.sidecar import Limits, Sidecar
from webhook.server.decide.unread_objects import UnreadObjects
from webhook.server.decide.volcano import VolcanoExtender, VolcanoReply, VolcanoRequest
from webhook.server.decide.wire import PlanReply, PlanRequest, VerdictsReply, VerdictsRequest
from webhook.server.http import LATENCY_BUCKETS, Failure, Handler, error_reply, json_reply, router
from webhook.server.service import Context, Service

log = structlog.get_logger()


def decision_service(
    context: Context, limits: Limits | None = None, clock: Callable[[], float] = time
) -> Service:
    sidecar = Sidecar(context, limits or Limits(), clock)
    routes = _routes(sidecar)
    seconds = Histogram(
        "podrank_decision_seconds",
        "Time to answer.",
        ["path"],
        registry=context.registry,
        buckets=LATENCY_BUCKETS,
    )
    failures = Counter(
        "podrank_decision_failures",
        "Requests answered with an error.",
        ["path", "status"],
        registry=context.registry,
    )

    async def describe(_request: web.BaseRequest) -> web.Response:
        return json_reply(openapi_document(routes))

    posts = {route.path: _handler(route, seconds.labels(route.path), failures) for route in routes}
    jobs = [*(watch.run for watch in sidecar.watches.all), sidecar.refresh_cache, sidecar.events.write]
    if context.api is not None:
        jobs.append(UnreadObjects(sidecar.cache, sidecar.events).run)
        leader = Leader(
            context.api,
            sidecar.cache,
            sidecar.reports,
            sidecar.breaker,
            sidecar.watches.unusable,
            sidecar.now,
            context.own_namespace,
            context.registry,
        )
        jobs += [leader.contend, leader.lead]
    return Service(router({"/openapi.json": describe}, posts), sidecar.unready, jobs)


def _routes(sidecar: Sidecar) -> list[Route]:
    queries, metrics = Queries(sidecar), ExtenderMetrics(sidecar.context.registry)
    kube, volcano = KubeSchedulerExtender(sidecar, metrics), VolcanoExtender(sidecar, metrics)
    return [
        Route("/v1/preemptible", "Judge victims", VerdictsRequest, VerdictsReply, queries.preemptible),
        Route("/v1/plan", "Plan a preemption", PlanRequest, PlanReply, queries.plan),
        Route("/kube-scheduler/preempt", "Answer kube-scheduler", PreemptRequest, PreemptReply, kube.preempt),
        Route(
            "/volcano/preemptable",
            "Answer Volcano's preempt",
            VolcanoRequest,
            VolcanoReply,
            volcano.preemptable,
        ),
        Route(
            "/volcano/reclaimable",
            "Answer Volcano's reclaim",
            VolcanoRequest,
            VolcanoReply,
            volcano.reclaimable,
        ),
    ]


def _handler(route: Route, seconds: Histogram, failures: Counter) -> Handler:
    async def handle(request: web.BaseRequest) -> web.Response:
        began = perf_counter()
        try:
            return json_reply(await route.handler(request))
        except Exception as error:
            failure = (
                error if isinstance(error, Failure) else Failure(500, "internal error; see podrank's log")
            )
            failures.labels(route.path, failure.status).inc()
            log.warning(
                "request_failed",
                path=route.path,
                status=failure.status,
                cause=str(failure),
                exc_info=failure is not error,
            )
            return error_reply(failure)
        finally:
            seconds.observe(perf_counter() - began)

    return handle
