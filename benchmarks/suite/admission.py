"""Admissions a second: podrank, OPA, and an aiohttp handler that does nothing.

The servers share one core and take turns. wrk has the other, with 32 TLS connections, and gives each
request its own UID, pod name and label. Figures are medians of five 3 s rounds. podrank runs its default
policy with metrics on. OPA runs peers/rank.rego with the same certificate and logs only errors; both
patches are first applied to the pod and must give the same result. Every answer under load must hold a patch.

Memory is the peak resident size. It is taken again with `serve` watching a real API server, as users run
it, because only then is the Kubernetes client loaded.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks import peers, reviews
from benchmarks.machine import peak_megabytes, server_core
from benchmarks.results import Row
from benchmarks.run import Run, require
from benchmarks.wrk import Load, race, write_bodies
from sandbox.binaries import binary
from sandbox.control_plane import ControlPlane
from sandbox.http import Http
from sandbox.objects import Manifest
from sandbox.podrank import Podrank
from sandbox.process import LOOPBACK, Process, free_port

LARGE_POD_BYTES = 60_000
MEGABYTES = 120
PATCHED = '"JSONPatch"'


def _opa(port: int, cert_dir: Path) -> list[str]:
    return [
        *(str(binary("opa")), "run", "--server", "--skip-version-check", "--log-level=error"),
        f"--addr={LOOPBACK}:{port}",
        f"--tls-cert-file={cert_dir / 'tls.crt'}",
        f"--tls-private-key-file={cert_dir / 'tls.key'}",
        str(Path(peers.__file__).with_name("rank.rego")),
    ]


@contextmanager
def _peer(run: Run, command: list[str], port: int, podrank: Podrank) -> Iterator[Http]:
    client = Http(f"https://{LOOPBACK}:{port}", podrank.https.tls)
    with server_core():
        process = Process(command, run.folder() / "peer.log")
    with process:
        process.wait_until(lambda: client.get("/"))
        yield client


def _loads(run: Run, review: Manifest, podrank: Podrank, opa: Http) -> dict[str, Load]:
    ours, theirs = reviews.admitted(podrank.https, "/mutate", review), reviews.admitted(opa, "/", review)
    require(reviews.effect(ours) == reviews.effect(theirs), "OPA's patch and podrank's differ in effect")
    bodies, seconds = write_bodies(run, [review]), run.pick(3, 1)
    return {
        "podrank": Load(f"{podrank.url}/mutate", bodies, PATCHED, seconds),
        "OPA": Load(f"{opa.url}/", bodies, PATCHED, seconds),
    }


def _beside_peers(run: Run, review: Manifest, podrank: Podrank) -> Iterator[Row]:
    opa_port, empty_port = free_port(), free_port()
    empty_command = [sys.executable, "-m", "benchmarks.peers.empty", str(empty_port), str(podrank.cert_dir)]
    with (
        _peer(run, _opa(opa_port, podrank.cert_dir), opa_port, podrank) as opa,
        _peer(run, empty_command, empty_port, podrank) as empty,
    ):
        loads = _loads(run, review, podrank, opa)
        loads["empty"] = Load(f"{empty.url}/", loads["OPA"].bodies, "allowed", loads["OPA"].seconds)
        ours, theirs, ceiling = race(run, 5, loads).values()
        yield Row("Admissions", ours.per_second, "/s", "OPA", theirs.per_second, at_least=5, charted=True)
        p99, peer_p99 = ours.p99_milliseconds, theirs.p99_milliseconds
        yield Row("Admission p99", p99, "ms", "OPA", peer_p99, at_most=1 / 3, charted=True)
        yield Row("Admissions, beside aiohttp alone", ours.per_second, "/s", "empty", ceiling.per_second)
        yield Row("Webhook memory, on a snapshot", peak_megabytes(podrank.pid), "MB", at_most=MEGABYTES)

        large = reviews.enlarged(review, LARGE_POD_BYTES)
        ours, theirs = race(run, 5, _loads(run, large, podrank, opa)).values()
        what = "Admissions of a 60 KB pod"
        yield Row(what, ours.per_second, "/s", "OPA", theirs.per_second, at_least=4, charted=True)


def measure(run: Run) -> Iterator[Row]:
    review = reviews.ordinary(run)
    namespace = reviews.namespace_of(review)
    with run.podrank("serve", snapshot=reviews.write_snapshot(run, [namespace])) as podrank:
        yield from _beside_peers(run, review, podrank)
    with ControlPlane(run.folder()) as control_plane:
        control_plane.kube.apply(namespace)
        with run.podrank("serve", kubeconfig=control_plane.kubeconfig) as podrank:
            Load(f"{podrank.url}/mutate", write_bodies(run, [review]), PATCHED, run.pick(5, 1))()
            yield Row(
                "Webhook memory, on an API server", peak_megabytes(podrank.pid), "MB", at_most=MEGABYTES
            )
