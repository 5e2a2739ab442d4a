"""One tenant against the rest: what the dearest objects of a namespace's administrator cost everybody else.

A real API server holds 100 full nodes, and a sidecar that preempts for the default scheduler. Each case of
`dear_objects` is created in a namespace of its own by a user with the rights of the `edit` role there, and
stays, so the cases add up. Meanwhile `/healthz` is asked every 20 ms. As soon as a case is in, another
tenant's pod is reported unschedulable: the figure is the time until it is nominated. At the end a new
sidecar lists everything. Both have an RLIMIT_DATA of 512 MB, and memory is the larger peak of the two.

Two more rows load a snapshot, and set an awkward cluster beside a plain one of the same size.
"""

import json
import resource
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import count
from typing import Any

from benchmarks.dear_objects import CASES, MAY_PREEMPT, PREEMPTING_CLASS, ZONE, Tenant
from benchmarks.machine import cpu_seconds, peak_megabytes, server_core
from benchmarks.results import Row
from benchmarks.run import SYNC_PATIENCE, Run, require, timed_post
from sandbox import objects
from sandbox.control_plane import ControlPlane
from sandbox.crds import pod_group_crd
from sandbox.kube import Kube
from sandbox.objects import Manifest
from sandbox.podrank import Podrank
from sandbox.waiting import wait_for

OTHERS = "others"
RBAC = "rbac.authorization.k8s.io"
UNSCHEDULABLE = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}
PROBE_INTERVAL = 0.02
HEALTHZ_MILLISECONDS = 250
PREEMPTION_SECONDS = 1
MEGABYTES = 512

_serial = count()


def _prepare(kube: Kube, nodes: Sequence[str]) -> None:
    kube.install_crds([pod_group_crd()])
    groups = {"apiGroups": ["scheduling.volcano.sh"], "resources": ["podgroups"], "verbs": ["create"]}
    editing = kube.get(objects.ref("ClusterRole", "system:aggregate-to-edit"))["rules"]
    kube.create(objects.ref("ClusterRole", "tenant") | {"rules": [*editing, groups]})
    kube.create_all(
        objects.namespace(OTHERS),
        objects.priority_class("low", 10),
        objects.priority_class(PREEMPTING_CLASS, 1000, policy="Never"),
    )
    for node in nodes:
        kube.create(objects.node(node, cpu=1, labels={ZONE: "a"}))
        kube.mark_running(kube.create(objects.pod(node, OTHERS, node=node, cpu=1, priority_class="low")))


def _let_in(kube: Kube, namespace: str) -> Kube:
    """A new namespace, and its administrator's client."""
    kube.create(objects.namespace(namespace))
    role = {"apiGroup": RBAC, "kind": "ClusterRole", "name": "tenant"}
    subjects = [{"kind": "User", "name": namespace}]
    kube.create(objects.ref("RoleBinding", "tenant", namespace) | {"roleRef": role, "subjects": subjects})
    theirs = kube.as_user(namespace, "system:authenticated")
    path = kube.collection_path(objects.ref("Pod", "", namespace))
    wait_for(
        lambda: theirs.http.post(f"{path}?dryRun=All", objects.pod("a", namespace)).status == 201, "rights"
    )
    return theirs


@contextmanager
def _probing(sidecar: Podrank) -> Iterator[list[float]]:
    """Collects the milliseconds that each `/healthz` takes."""
    times: list[float] = []
    done = threading.Event()

    def probe() -> None:
        while not (times and done.wait(PROBE_INTERVAL)):
            began = time.perf_counter()
            require(sidecar.probes.get("/healthz").status == 200, "/healthz failed")
            times.append((time.perf_counter() - began) * 1000)

    with ThreadPoolExecutor(1) as pool:
        probing = pool.submit(probe)
        try:
            yield times
        finally:
            done.set()
        probing.result()


def _preempt(kube: Kube) -> float:
    """Seconds from the scheduler's report to the nomination. The pod is then bound, as it would be."""
    pod = kube.create(
        objects.pod(
            f"urgent-{next(_serial)}", OTHERS, cpu=1, priority_class=PREEMPTING_CLASS, labels=MAY_PREEMPT
        )
    )
    kube.patch_status(pod, UNSCHEDULABLE)
    began = time.perf_counter()
    node = wait_for(lambda: kube.get(pod)["status"].get("nominatedNodeName"), "a nomination", interval=0.01)
    seconds = time.perf_counter() - began
    wait_for(lambda: not kube.find(objects.ref("Pod", node, OTHERS)), "the victim to go")
    binding = objects.ref("Binding", pod["metadata"]["name"], OTHERS) | {"target": {"name": node}}
    kube.call("POST", f"{kube.path(pod)}/binding", binding)
    return seconds


def _cap_memory(sidecar: Podrank) -> None:
    resource.prlimit(sidecar.pid, resource.RLIMIT_DATA, (MEGABYTES * 10**6,) * 2)


def _against_the_rest(run: Run) -> Iterator[Row]:
    nodes = [f"node-{number}" for number in range(run.pick(100, 20))]
    with ControlPlane(run.folder()) as control_plane:
        kube = control_plane.kube
        _prepare(kube, nodes)
        options = {"kubeconfig": control_plane.kubeconfig, "flags": ["--preempt-for=default-scheduler"]}
        with run.podrank("decide", **options) as sidecar:
            _cap_memory(sidecar)
            _preempt(kube)
            for number, (what, make) in enumerate(CASES.items()):
                tenant = Tenant(f"tenant-{number}", nodes, scale=run.pick(1, 0.02))
                # Encoded first, or this process would keep its own probes waiting.
                bodies = [(kube.collection_path(each), json.dumps(each).encode()) for each in make(tenant)]
                theirs = _let_in(kube, tenant.namespace)
                with _probing(sidecar) as probes:
                    for path, body in bodies:
                        reply = theirs.http.post(path, body)
                        require(reply.status == 201, f"{what}: {reply.status} {reply.text[:300]}")
                        if PREEMPTING_CLASS.encode() in body:  # as the scheduler would
                            kube.patch_status(reply.json(), UNSCHEDULABLE)
                    waited = _preempt(kube)
                yield Row(f"Slowest /healthz under {what}", max(probes), "ms", at_most=HEALTHZ_MILLISECONDS)
                yield Row(f"Preemption starts after {what}", waited, "s", at_most=PREEMPTION_SECONDS)
            peak = peak_megabytes(sidecar.pid)

        with server_core():
            fresh = Podrank("decide", run.folder(), kubeconfig=control_plane.kubeconfig)
        try:
            _cap_memory(fresh)
            fresh.wait_until(lambda: fresh.probes.get("/healthz").status == 200)
            with _probing(fresh) as probes:
                wait_for(fresh.is_ready, "the list", timeout=SYNC_PATIENCE, interval=0.25)
                _plan(fresh, OTHERS)
            peak = max(peak, peak_megabytes(fresh.pid))
        finally:
            fresh.kill()
    yield Row("Slowest /healthz while listing them all", max(probes), "ms", at_most=HEALTHZ_MILLISECONDS)
    yield Row("Sidecar memory with them all", peak, "MB", at_most=MEGABYTES)


def _plan(sidecar: Podrank, namespace: str) -> None:
    preemptor = objects.pod("asking", namespace, cpu=1, priority=1000, labels=MAY_PREEMPT)
    _, plan = timed_post(sidecar, "/v1/plan", json.dumps({"preemptor": preemptor}).encode())
    require(plan["feasible"] and plan["placements"][0]["victims"], f"no victims: {plan['message']}")


def _loaded(run: Run, manifests: list[Manifest], figure: Callable[[int], float]) -> float:
    """A figure of a sidecar's process, once it has loaded these and made a plan."""
    snapshot = run.folder() / "cluster.json"
    items = [objects.namespace("default"), *manifests]
    snapshot.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
    with run.podrank("decide", snapshot=snapshot) as sidecar:
        _plan(sidecar, "default")
        return figure(sidecar.pid)


def _running(name: str, node: str, **options: Any) -> Manifest:
    return objects.pod(name, node=node, cpu=1, priority=10, status=objects.running_status(), **options)


def _with_devices(nodes: int, distinct: bool) -> Iterator[Manifest]:
    for number in range(nodes):
        node, devices = f"node-{number}", {f"example.invalid/device-{number if distinct else 0}": "1"}
        yield objects.node(node, cpu=5, extended=devices)
        yield from (_running(f"{node}-{n}", node, requests=None if n else devices) for n in range(5))


def _with_budgets(budgets: int, shared_label: str) -> Iterator[Manifest]:
    for number in range(budgets):
        node, labels = f"node-{number}", {"instance": f"app-{number}", shared_label: "shop"}
        yield objects.node(node, cpu=10)
        yield from (_running(f"{node}-{n}", node, labels=labels) for n in range(10))
        yield objects.pdb(f"app-{number}", selector=labels, status={"disruptionsAllowed": 1})


def _awkward_clusters(run: Run) -> Iterator[Row]:
    nodes, budgets = run.pick((2000, 1500), (100, 100))
    distinct, same = (
        _loaded(run, list(_with_devices(nodes, each)), peak_megabytes) for each in (True, False)
    )
    yield Row(
        f"Memory with another device on each of {nodes:,} nodes",
        distinct,
        "MB",
        "the same device",
        same,
        at_most=1.5,
    )
    loads = {
        label: partial(_loaded, run, list(_with_budgets(budgets, label)), cpu_seconds)
        for label in ("part-of", "group")
    }
    seconds = run.medians(2, loads)
    yield Row(
        f"CPU to load {budgets:,} PDBs that share their last label",
        seconds["part-of"],
        "s",
        "their first",
        seconds["group"],
        at_most=1.5,
    )


def measure(run: Run) -> Iterator[Row]:
    yield from _against_the_rest(run)
    yield from _awkward_clusters(run)
