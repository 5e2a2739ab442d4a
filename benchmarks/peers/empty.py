"""An aiohttp handler that reads the body and decides nothing: the ceiling for any webhook built on it."""

from pathlib import Path

import typer
from aiohttp import web

from benchmarks.serving import serve


async def allow(request: web.Request) -> web.Response:
    await request.read()
    return web.Response(body=b'{"response":{"allowed":true}}', content_type="application/json")


def main(port: int, cert_dir: Path) -> None:
    app = web.Application()
    app.router.add_post("/", allow)
    serve(app, port, cert_dir)


if __name__ == "__main__":
    typer.run(main)
