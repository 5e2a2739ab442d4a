"""Plans for pods with device claims, or a need of node features."""

import pytest

from sandbox import storage
from sandbox.objects import node
from tests.support.clusters import cluster_of, terminating, waiting
from tests.support.two_zones import FIRST, GPU, NAMED, ON_SECOND, SECOND, TWO_ZONES, outcome
from webhook.model import kinds

FROM_TEMPLATE = [{"name": "gpu", "resourceClaimTemplateName": "template"}]


def made(**status):
    return waiting(
        resourceClaims=FROM_TEMPLATE, status={"resourceClaimStatuses": [{"name": "gpu", **status}]}
    )


@pytest.mark.parametrize(
    ("pod", "objects", "expected"),
    [
        pytest.param(NAMED, [ON_SECOND], SECOND, id="allocated on one node"),
        pytest.param(
            NAMED, [storage.resource_claim("gpu", allocated_on=[])], FIRST, id="allocated for every node"
        ),
        pytest.param(
            NAMED, [storage.resource_claim("gpu")], {"unchecked resourceClaims"}, id="not allocated"
        ),
        pytest.param(NAMED, [], {"resourceClaimMissing"}, id="missing"),
        pytest.param(NAMED, [terminating(ON_SECOND)], {"resourceClaimMissing"}, id="being deleted"),
        pytest.param(made(resourceClaimName="gpu"), [ON_SECOND], SECOND, id="made from a template"),
        pytest.param(made(), [], FIRST, id="a template that needed no claim"),
        pytest.param(
            waiting(resourceClaims=FROM_TEMPLATE), [], {"unchecked resourceClaims"}, id="yet to be made"
        ),
    ],
)
def test_device_claims(pod, objects, expected):
    assert outcome(cluster_of(*TWO_ZONES, *objects), pod) == expected


BACKING = storage.device_class("gpu", extendedResourceName="example.invalid/gpu")
BY_CLASS = {f"unchecked {kinds.DEVICE_CLASSES.resource}"}


@pytest.mark.parametrize(
    ("requests", "objects", "expected"),
    [
        pytest.param(GPU, [storage.device_class("gpu")], {"tooSmall"}, id="no class backs it"),
        pytest.param(GPU, [BACKING], BY_CLASS, id="a class backs it"),
        pytest.param(
            {"deviceclass.resource.kubernetes.io/gpu": "1"}, [BACKING], BY_CLASS, id="a class by name"
        ),
        pytest.param(GPU, [BACKING, node("n2", cpu=1, extended=GPU)], SECOND, id="a node that lists it"),
    ],
)
def test_extended_resources_that_devices_may_back(requests, objects, expected):
    assert outcome(cluster_of(*TWO_ZONES, *objects), waiting(requests=requests)) == expected


@pytest.mark.parametrize(
    ("spec", "feature"),
    [
        ({"hostNetwork": True, "hostUsers": False}, "UserNamespacesHostNetworkSupport"),
        (
            {"initContainers": [{"restartPolicyRules": [{"action": "RestartAllContainers"}]}]},
            "RestartAllContainersOnContainerExits",
        ),
        (
            {"initContainers": [{"volumeMounts": [{"bindMountOptions": ["noexec"]}]}]},
            "VolumeBindMountOptions",
        ),
    ],
)
def test_a_node_must_declare_what_the_pod_relies_on(spec, feature):
    declaring = node("n2", cpu=1)
    declaring["status"]["declaredFeatures"] = [feature]
    assert outcome(cluster_of(*TWO_ZONES), waiting(**spec)) == {"declaredFeatures"}
    assert outcome(cluster_of(*TWO_ZONES, declaring), waiting(**spec)) == SECOND
