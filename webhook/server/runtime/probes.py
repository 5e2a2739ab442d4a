"""The plain-HTTP port: liveness, readiness and metrics."""

from collections.abc import Callable
from importlib.metadata import version
from typing import cast

from aiohttp import web
from prometheus_client import CollectorRegistry, Gauge, Info, ProcessCollector
from prometheus_client.aiohttp import make_aiohttp_handler

from webhook.server.http import Handler, router


def probe_handler(registry: CollectorRegistry, unready: Callable[[], str | None]) -> Handler:
    ProcessCollector(registry=registry)
    Info("podrank_build", "The running release.", registry=registry).info({"version": version("podrank")})
    ready = Gauge("podrank_ready", "1 while /readyz answers 200.", registry=registry)
    ready.set_function(lambda: unready() is None)

    async def healthz(_: web.BaseRequest) -> web.Response:
        return web.Response(text="ok\n")

    async def readyz(_: web.BaseRequest) -> web.Response:
        reason = unready()
        return web.Response(text=f"{reason or 'ok'}\n", status=503 if reason else 200)

    metrics = cast(Handler, make_aiohttp_handler(registry))  # it reads only the query and the headers
    return router(get={"/healthz": healthz, "/readyz": readyz, "/metrics": metrics}, post={})
