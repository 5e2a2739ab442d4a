"""Kubernetes' own PodGroup, as a stand-in CRD: no release that has it runs here."""

import pytest

from sandbox import objects
from sandbox.crds import pod_group_crd, priority_class_crd
from sandbox.podrank import Podrank
from sandbox.waiting import wait_for
from tests.support.clusters import running, waiting

VERSION = "scheduling.k8s.io/v1alpha2"


@pytest.fixture(scope="module")
def control_plane_options():
    """A built-in API group hides the CRDs of its name, so all of this one is a stand-in."""
    return {"flags": ["--runtime-config=scheduling.k8s.io/v1=false", "--disable-admission-plugins=Priority"]}


def test_the_sidecar_finds_the_version_that_is_served(control_plane, kube, new_namespace, tmp_path):
    kube.install_crds([priority_class_crd(), pod_group_crd(VERSION)])
    namespace = new_namespace()
    policies = {"gang": {"gang": {"minCount": 2}}, "basic": {"basic": {}}}
    for name, policy in policies.items():
        head = objects.ref("PodGroup", name, namespace, api_version=VERSION)
        kube.create(head | {"spec": {"schedulingPolicy": policy}})
    # Sent whole, since this API server would drop the field from a stored pod.
    members = [
        running(name, namespace=namespace, schedulingGroup={"podGroupName": name}) for name in policies
    ]
    question = {"preemptor": waiting(namespace=namespace), "victims": members}
    with Podrank("decide", tmp_path, kubeconfig=control_plane.kubeconfig) as sidecar:

        def reasons():
            verdicts = sidecar.https.post("/v1/preemptible", question).json()["verdicts"]
            return [verdict["reason"] for verdict in verdicts]

        # Readiness does not wait for an optional kind, and until it is listed every member is kept.
        wait_for(lambda: "LowerPriority" in reasons())
        assert reasons() == ["GangMinimum", "LowerPriority"]
