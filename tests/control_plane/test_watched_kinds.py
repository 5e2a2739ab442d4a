"""The sidecar reads each kind as a real API server writes it, and reports what it does not evaluate."""

import pytest

from benchmarks.dear_objects import Tenant, absent_labels, anti_affinity
from sandbox import objects, storage
from sandbox.crds import pod_group_crd
from sandbox.podrank import Podrank
from sandbox.waiting import wait_for
from webhook.preemption import MAX_BUDGETS_PER_POD


def test_each_kind_past_a_limit_gets_an_event(stage, kube, new_namespace):
    kube.install_crds([pod_group_crd()])
    tenant, crowded = (Tenant(new_namespace(enabled=False), ["n1"]) for _ in range(2))
    large = {
        "can still be a victim": tenant.bound(0, affinity=anti_affinity(1000, "a")),
        "cover the whole namespace": tenant.budget(0, absent_labels(1001)),
        "A pod that uses it": storage.claim("data", tenant.namespace, volumeName="v" * 100_000),
        "none to spare": objects.pod_group("group", tenant.namespace, queue="q" * 100_000),
    }
    expected = {kube.create(manifest)["metadata"]["uid"]: words for words, manifest in large.items()}
    kube.create_all(tenant.bound(1), crowded.bound(0))
    kube.create_all(*(crowded.budget(number, {}) for number in range(MAX_BUDGETS_PER_POD + 1)))
    stage.start_sidecar()

    def messages(namespace):
        events = kube.list("Event", namespace, fields="reason=NotEvaluated")
        return {event["involvedObject"]["uid"]: event["message"] for event in events}

    [too_many] = wait_for(lambda: messages(crowded.namespace), "an Event on a budget").values()
    assert f"more than {MAX_BUDGETS_PER_POD} PodDisruptionBudgets" in too_many
    wait_for(lambda: messages(tenant.namespace).keys() == expected.keys(), "an Event on each large object")
    for uid, message in messages(tenant.namespace).items():
        assert expected[uid] in message


def test_a_stored_device_allocation_decides_the_node(stage, control_plane, kube, new_namespace, tmp_path):
    if kube.http.get(f"/apis/{storage.DEVICE_API}").status == 404:
        pytest.skip("this release has no stable ResourceClaims")
    namespace = new_namespace()
    kube.create_all(objects.node("a"), objects.node("b"))
    kube.create_with_status(storage.resource_claim("gpu", namespace, allocated_on=["b"]))
    pod = kube.create(
        objects.pod("user", namespace, resourceClaims=[{"name": "gpu", "resourceClaimName": "gpu"}])
    )
    with Podrank("decide", tmp_path, kubeconfig=control_plane.kubeconfig) as sidecar:
        plan = sidecar.https.post("/v1/plan", {"preemptor": pod}).json()
    stage.start_scheduler(extender=False)
    assert plan["placements"][0]["node"] == stage.wait_until_bound(pod) == "b"
