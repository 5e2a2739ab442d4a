"""A small list-and-watch server that replays a generated cluster, over TLS.

It stands in for the API server wherever a benchmark needs 150,000 pods or a million events, which a real
one cannot supply on a spare core. It pages lists, ends watches on time, and answers 404 for kinds that the
cluster lacks. It keeps no history: an event is made when a watch can take it. Writes are echoed and lost.
"""

import asyncio
import itertools
import json
import ssl
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import typer
from aiohttp import web

from benchmarks.cluster import Cluster, Size
from benchmarks.run import SYNC_PATIENCE, Run, require
from benchmarks.serving import serve
from certs.directory import ensure_directory
from sandbox.http import Http
from sandbox.objects import Manifest
from sandbox.process import LOOPBACK, Process, free_port
from sandbox.waiting import wait_for
from webhook.cluster.paths import resource_path
from webhook.model import kinds

SERVED = (
    *kinds.ADMISSION_KINDS,
    kinds.NODES,
    kinds.PODS,
    kinds.BUDGETS,
    kinds.RESERVATIONS,
    kinds.POD_GROUPS[0],
    *kinds.STORAGE_KINDS,
)
EVENTS_PER_POD = 4
EVENTS_PER_WRITE = 20
IDLE_SECONDS = 0.01
_EXPIRED = b'{"type":"ERROR","object":{"kind":"Status","code":410,"message":"too old resource version"}}\n'


class Replayer:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._fixed = {kind.name: list(cluster.fixed_objects(kind.name)) for kind in SERVED}
        self._generations = [0] * cluster.size.pods
        self._version = 1
        self._turn = itertools.cycle(range(cluster.size.pods))
        self._batches: asyncio.Queue[Iterator[bytes]] = asyncio.Queue()
        self._pod_watch_opened = asyncio.Event()
        self._newest = cluster.replica(0)

    async def get(self, kind: str, request: web.Request) -> web.StreamResponse:
        if "watch" in request.query:
            return await self._watch(kind, request)
        if request.query.get("fieldSelector"):  # a watcher's probe, for a name that nothing has
            return web.json_response({"metadata": {"resourceVersion": str(self._version)}, "items": []})
        running = self._cluster.size.pods if kind == "Pod" else 0
        total, start = running + len(self._fixed[kind]), int(request.query.get("continue") or 0)
        end = min(total, start + int(request.query.get("limit", total)))
        items = (
            self._cluster.pod(n, self._generations[n]) if n < running else self._fixed[kind][n - running]
            for n in range(start, end)
        )
        metadata = {"resourceVersion": str(self._version), "continue": str(end) if end < total else ""}
        body = b'{"metadata":%b,"items":[%b]}' % (json.dumps(metadata).encode(), b",".join(items))
        return web.Response(body=body, content_type="application/json")

    async def _watch(self, kind: str, request: web.Request) -> web.StreamResponse:
        response = web.StreamResponse()
        await response.prepare(request)
        deadline = time.monotonic() + int(request.query["timeoutSeconds"])
        if kind != "Pod":
            await asyncio.sleep(deadline - time.monotonic())
            return response
        self._pod_watch_opened.set()
        with suppress(ConnectionError):
            while time.monotonic() < deadline:
                if self._batches.empty():
                    await asyncio.sleep(IDLE_SECONDS)
                    continue
                lines = b"".join(self._batches.get_nowait())
                await response.write(lines)
                self._batches.task_done()
                if lines == _EXPIRED:
                    break
        return response

    def _replacements(self, events: int, spared: frozenset[str]) -> Iterator[bytes]:
        """A rollout of everything: a pod turns unready and goes, and its successor comes and turns ready."""
        replaceable = (n for n in self._turn if self._cluster.node_of[n] not in spared)
        for number in itertools.islice(replaceable, events // EVENTS_PER_POD):
            old, new = self._generations[number], self._generations[number] + 1
            self._generations[number], self._newest = new, self._cluster.replica(number, new)
            steps = (b"MODIFIED", old, False), (b"DELETED", old, False), (b"ADDED", new, False)
            for change, generation, ready in (*steps, (b"MODIFIED", new, True)):
                self._version += 1
                pod = self._cluster.pod(number, generation, ready=ready, version=self._version)
                yield b'{"type":"%b","object":%b}\n' % (change, pod)

    async def churn(self, request: web.Request) -> web.Response:
        order, began = await request.json(), time.monotonic()
        spared = frozenset(order["spared"])
        for sent in range(0, order["events"], EVENTS_PER_WRITE):
            if order["rate"]:
                await asyncio.sleep(began + sent / order["rate"] - time.monotonic())
            self._batches.put_nowait(self._replacements(EVENTS_PER_WRITE, spared))
        await self._batches.join()
        return web.json_response(self._newest.ref)

    async def expire(self, _: web.Request) -> web.Response:
        self._batches.put_nowait(iter([_EXPIRED]))
        await self._batches.join()
        self._pod_watch_opened.clear()
        return web.Response()

    async def watching(self, _: web.Request) -> web.Response:
        return web.json_response(self._pod_watch_opened.is_set())


async def _echo(request: web.Request) -> web.Response:
    if request.method == "GET":
        raise web.HTTPNotFound
    return web.Response(body=await request.read(), content_type="application/json")


def main(port: int, cert_dir: Path, seed: int, size: str) -> None:
    replayer, app = Replayer(Cluster(seed, Size(**json.loads(size)))), web.Application()
    for kind in SERVED:
        for path in {kind.path, resource_path(kind.api_version, kind.plural, "default" * kind.namespaced)}:
            app.router.add_get(path, partial(replayer.get, kind.name))
    app.router.add_post("/churn", replayer.churn)
    app.router.add_post("/expire", replayer.expire)
    app.router.add_get("/watching", replayer.watching)
    app.router.add_route("*", "/{other:.*}", _echo)
    serve(app, port, cert_dir)


class Replay:
    """The benchmark's handle on a running replayer."""

    def __init__(self, http: Http, kubeconfig: Path) -> None:
        self._http = http
        self.kubeconfig = kubeconfig

    def churn(self, events: int, *, rate: int = 0, spared: Sequence[str] = ()) -> Manifest:
        """Replaces pods, except on `spared` nodes. Returns the last new one, once all events are sent."""
        reply = self._http.post("/churn", {"events": events, "rate": rate, "spared": spared})
        require(reply.status == 200, f"the replayer failed: {reply.text}")
        newest: Manifest = reply.json()
        return newest

    def force_relist(self) -> None:
        """Returns once the watcher has listed every pod again."""
        self._http.post("/expire", {})
        wait_for(lambda: self._http.get("/watching").json(), "a relist", timeout=SYNC_PATIENCE, interval=0.25)


@contextmanager
def replaying(run: Run, cluster: Cluster) -> Iterator[Replay]:
    """Starts on the caller's core."""
    folder, port = run.folder(), free_port()
    cert_dir = folder / "certs"
    ensure_directory(cert_dir, at=datetime.now(UTC))
    url, authority = f"https://{LOOPBACK}:{port}", cert_dir / "ca.crt"
    kubeconfig = {
        "clusters": [{"name": "replay", "cluster": {"server": url, "certificate-authority": str(authority)}}],
        "users": [{"name": "replay", "user": {"token": "unchecked"}}],
        "contexts": [{"name": "replay", "context": {"cluster": "replay", "user": "replay"}}],
        "current-context": "replay",
    }
    (folder / "kubeconfig").write_text(json.dumps(kubeconfig))
    arguments = [str(port), str(cert_dir), str(cluster.seed), json.dumps(asdict(cluster.size))]
    http = Http(url, ssl.create_default_context(cafile=authority))
    with Process([sys.executable, "-m", __name__, *arguments], folder / "replay.log") as process:
        process.wait_until(lambda: http.get("/watching"))
        yield Replay(http, folder / "kubeconfig")


if __name__ == "__main__":
    typer.run(main)
