"""The plain-HTTP port: liveness, readiness and metrics."""

from collections.abc import Callable
from importlib.metadata import version

from aiohttp import web
from prometheus_client import CollectorRegistry, Gauge, Info, ProcessCollector
from prometheus_client.aiohttp import make_aiohttp_handler


def probe_app(registry: CollectorRegistry, unready: Callable[[], str | None]) -> web.Application:
    ProcessCollector(registry=registry)
    Info("podrank_build", "The running release.", registry=registry).info({"version": version("podrank")})
    ready = Gauge("podrank_ready", "1 while /readyz answers 200.", registry=registry)
    ready.set_function(lambda: unready() is None)

    async def healthz(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def readyz(_: web.Request) -> web.Response:
        reason = unready()
        return web.Response(text=f"{reason or 'ok'}\n", status=503 if reason else 200)

    app = web.Application()
    app.router.add_get("/healthz", healthz)
    app.router.add_get("/readyz", readyz)
    app.router.add_get("/metrics", make_aiohttp_handler(registry))
    return app
