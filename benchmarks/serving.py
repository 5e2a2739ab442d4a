"""Runs the benchmarks' own small servers the way podrank runs: aiohttp on uvloop, over TLS."""

import ssl
from pathlib import Path

import uvloop
from aiohttp import web

from sandbox.process import LOOPBACK


def serve(app: web.Application, port: int, cert_dir: Path) -> None:
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(cert_dir / "tls.crt", cert_dir / "tls.key")
    web.run_app(app, host=LOOPBACK, port=port, ssl_context=tls, access_log=None, loop=uvloop.new_event_loop())
