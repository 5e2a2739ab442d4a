"""Dry-run pod creates through a real API server: with podrank, with CEL, and with no mutation.

One API server has a namespace for each way, and wrk sends it the admission benchmark's pod over 16
connections. podrank has every admission object that the chart installs, kept out of the other two namespaces
so that they pay for none. The peer is the MutatingAdmissionPolicy in peers/rank.yaml, and must return the
same pod. Figures are medians of five 4 s rounds, in three settings:

- podrank on the API server's core, so that the two together get no more CPU than CEL does in process.
- podrank on wrk's core, as when it runs in a pod of its own. Only this one has a target.
- The first again, with CEL also set to be reinvoked, as podrank is. In the other two it is not.
"""

import copy
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import yaml

from benchmarks import peers, reviews
from benchmarks.machine import moved_to_load_core, server_core
from benchmarks.results import Row
from benchmarks.run import Run, require
from benchmarks.wrk import Load, race, write_bodies
from sandbox import objects
from sandbox.control_plane import ControlPlane
from sandbox.kube import ApiError, Kube
from sandbox.objects import Manifest
from sandbox.registration import install_admission_policy, register_webhook
from sandbox.waiting import wait_for

FLAGS = (
    "--feature-gates=MutatingAdmissionPolicy=true",
    "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
)
PREEMPT_FOR = "--preempt-for=default-scheduler"
RANKED = '"priorityClassName":"podrank.'
EXPECTED = {"webhook": RANKED, "cel": RANKED, "plain": '"priority":0'}
"""By namespace."""
WITHOUT_PODRANK = ("cel", "plain")


def _as_submitted(pod: Manifest, namespace: str) -> Manifest:
    pod = copy.deepcopy(pod)
    pod["metadata"] |= {"namespace": namespace}
    pod["metadata"].pop("managedFields", None)
    for filled_in in ("priority", "preemptionPolicy"):
        pod["spec"].pop(filled_in, None)
    return pod


def _ranked(kube: Kube, pod: Manifest) -> Manifest:
    def once_ranked() -> Manifest | None:
        created = kube.create(pod, dry_run=True)
        return created if "priorityClassName" in created["spec"] else None

    return reviews.effect(wait_for(once_ranked, "a ranked pod", ignore=(ApiError,)))


def _refusal(kube: Kube, pod: Manifest) -> str:
    try:
        kube.create(pod, dry_run=True)
    except ApiError as error:
        return error.message
    return ""


def measure(run: Run) -> Iterator[Row]:
    pods = {name: _as_submitted(reviews.pod_of(reviews.ordinary(run)), name) for name in EXPECTED}
    with ExitStack() as running:
        with server_core():
            control_plane = running.enter_context(ControlPlane(run.folder(), flags=FLAGS))
        kube = control_plane.kube
        kube.create_all(*(objects.namespace(name, enabled=name == "webhook") for name in pods))
        policy, binding = yaml.safe_load_all(Path(peers.__file__).with_name("rank.yaml").read_bytes())
        kube.create_all(policy, binding)
        serving = run.podrank("serve", kubeconfig=control_plane.kubeconfig, flags=[PREEMPT_FOR])
        podrank = running.enter_context(serving)
        install_admission_policy(kube, WITHOUT_PODRANK)
        register_webhook(kube, podrank, WITHOUT_PODRANK)
        escapee = objects.pod("a", "kube-system", priority_class="podrank.koord-prod.9500.never")
        wait_for(lambda: "is managed by podrank" in _refusal(kube, escapee), "the admission policies")
        require(_ranked(kube, pods["webhook"]) == _ranked(kube, pods["cel"]), "CEL and podrank disagree")
        loads = {
            name: Load(
                f"{control_plane.url}{kube.collection_path(pod)}?dryRun=All",
                write_bodies(run, [pod]),
                EXPECTED[name],
                seconds=run.pick(4, 1),
                connections=16,
                headers=kube.http.headers,
            )
            for name, pod in pods.items()
        }

        def beside_cel(what: str, at_least: float | None = None) -> Row:
            ours, cel = race(run, 5, {name: loads[name] for name in ("webhook", "cel")}).values()
            return Row(what, ours.per_second, "/s", "CEL", cel.per_second, at_least=at_least, charted=True)

        yield beside_cel("Pod creates, podrank on the API server's core")
        with moved_to_load_core(podrank.pid):
            yield beside_cel("Pod creates, podrank on another core", at_least=1.1)
        ours, plain = race(run, 3, {name: loads[name] for name in ("webhook", "plain")}).values()
        kube.patch(policy, {"spec": {"reinvocationPolicy": "IfNeeded"}})
        yield beside_cel("Pod creates, one core, CEL reinvoked too")
        yield Row("Pod creates, beside no mutation", ours.per_second, "/s", "none", plain.per_second)
