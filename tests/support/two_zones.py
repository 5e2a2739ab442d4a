"""Two full nodes in two zones, and preemptors whose volumes or devices choose between them."""

from sandbox import storage
from sandbox.objects import node
from sandbox.storage import mounting
from tests.support.clusters import placements, plan_for, running, waiting

ZONE = "topology.kubernetes.io/zone"
TWO_ZONES = (
    node("n1", cpu=1, labels={ZONE: "a"}),
    node("n2", cpu=1, labels={ZONE: "b"}),
    running("low", 1, "n1"),
    running("higher", 2, "n2"),
)
FIRST, SECOND = ("n1", ["low"]), ("n2", ["higher"])
"""With nothing to say otherwise, a plan takes the first."""
NAMED = waiting(resourceClaims=[{"name": "gpu", "resourceClaimName": "gpu"}])
ON_SECOND = storage.resource_claim("gpu", allocated_on=["n2"])
GPU = {"example.invalid/gpu": "1"}
USER = waiting(volumes=mounting("data"))


def outcome(cluster, preemptor=USER):
    """The node and its victims; with no plan, why nodes were ruled out or what went unchecked."""
    found = plan_for(cluster, preemptor)
    if found.feasible:
        where, victims = placements(found)[preemptor["metadata"]["name"]]
        return where, sorted(victims)
    return {f"unchecked {each}" for each in found.unchecked} or set(found.excluded)
