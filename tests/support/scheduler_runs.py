"""Many seeded clusters on one control plane, and what a real kube-scheduler does with each."""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from sandbox import objects, storage
from sandbox.extender import RETRY_SOON
from sandbox.waiting import wait_for
from tests.seeded.draft import name_of

PREEMPTOR = "preemptor-0"
A_DAY = 86_400


class Outcome(NamedTuple):
    """Where a preemptor was bound, if it was, and the names of the pods that went."""

    node: str | None
    victims: frozenset


def _create(kube, manifest):
    stored = kube.create(manifest) if manifest["kind"] == "Node" else kube.create_with_status(manifest)
    if "deletionTimestamp" in manifest["metadata"]:
        kube.delete(stored, grace=A_DAY)
        return kube.get(stored)
    return stored


def create(kube, drafts):
    """Each draft's objects, as the API server stored them."""
    with ThreadPoolExecutor(3) as pool:
        return list(pool.map(lambda draft: [_create(kube, each) for each in draft.manifests], drafts))


def _bind_claims(kube):
    """Plays the volume controller and a provisioner, for which the scheduler waits before it binds a pod."""
    unbound = {name_of(c): c for c in kube.list("PersistentVolumeClaim", labels="unbound")}
    chosen = {
        each["spec"]["claimRef"]["name"]: name_of(each)
        for each in kube.list("PersistentVolume", labels="unbound")
        if "claimRef" in each["spec"]
    }
    for name, claim in unbound.items():
        if node := claim["metadata"].get("annotations", {}).get("volume.kubernetes.io/selected-node"):
            there = storage.nodes_labelled("kubernetes.io/hostname", node)
            chosen[name] = name_of(kube.create(storage.volume(name, nodes=there)))
        if name in chosen:
            metadata = {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}, "labels": None}
            kube.patch(claim, {"metadata": metadata, "spec": {"volumeName": chosen[name]}})


def _is_settled(pod):
    """Bound, or found unschedulable with nobody to preempt."""
    status = pod["status"]
    given_up = any(each.get("reason") == "Unschedulable" for each in status.get("conditions", ()))
    return pod["spec"].get("nodeName") or (given_up and not status.get("nominatedNodeName"))


def schedule(control_plane, drafts):
    """Runs a scheduler until it has done what it can, and returns an `Outcome` for each draft."""
    kube = control_plane.kube

    def preemptors():
        return {p["metadata"]["namespace"]: p for p in kube.list("Pod", fields=f"metadata.name={PREEMPTOR}")}

    def settle():
        _bind_claims(kube)
        waiting = [namespace for namespace, pod in preemptors().items() if not _is_settled(pod)]
        assert not waiting

    # Not every victim's deletion wakes its preemptor, which then waits for the scheduler's sweep.
    with control_plane.start_scheduler(flags=[RETRY_SOON]):
        wait_for(lambda: not settle(), "the scheduler", timeout=240, interval=1, ignore=(AssertionError,))
    left, settled = set(map(name_of, kube.list("Pod"))), preemptors()
    return [
        Outcome(settled[draft.home]["spec"].get("nodeName"), frozenset(map(name_of, draft.running)) - left)
        for draft in drafts
    ]


def carry_out(kube, draft, plan):
    """Nominates the plan's node and deletes its victims."""
    kube.patch_status(draft.question, {"nominatedNodeName": plan.node})
    for pod in draft.running:
        if name_of(pod) in plan.victims:
            kube.delete(objects.ref("Pod", name_of(pod), pod["metadata"]["namespace"]), grace=0)
