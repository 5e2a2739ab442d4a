"""DynamicResources: a pod can go where its claims are already allocated. podrank allocates no device."""

from webhook.model.device import NOT_CREATED
from webhook.model.kinds import DEVICE_CLASSES, RESOURCE_CLAIMS
from webhook.preemption.cache.node_info import NodeInfo
from webhook.preemption.cache.snapshot import Snapshot
from webhook.preemption.filters.framework import (
    NodeRule,
    RuledOut,
    Unchecked,
    Unresolvable,
    everywhere,
    unknown_among,
)
from webhook.preemption.preemptor import Preemptor

_CLASS_AS_RESOURCE = "deviceclass.resource.kubernetes.io/"
_UNALLOCATED = Unchecked("resourceClaims")


def device_claims(preemptor: Preemptor, snapshot: Snapshot) -> NodeRule | None:
    pod = preemptor.pod
    if not pod.device_claims:
        return None
    if unknown := unknown_among(snapshot, RESOURCE_CLAIMS):
        return everywhere(unknown)
    if NOT_CREATED in pod.device_claims:
        return everywhere(_UNALLOCATED)
    found = [snapshot.get(RESOURCE_CLAIMS, name, pod.namespace) for name in pod.device_claims]
    claims = [claim for claim in found if claim and not claim.terminating]
    if len(claims) < len(found):
        return everywhere(Unresolvable("resourceClaimMissing"))

    def check(node: NodeInfo) -> RuledOut | None:
        for claim in claims:
            if claim.node_terms is not None and not any(term.matches(node.node) for term in claim.node_terms):
                return Unresolvable("resourceClaimAllocation")
        if not all(claim.allocated for claim in claims):
            return _UNALLOCATED
        return None

    return check


def device_resources(preemptor: Preemptor, snapshot: Snapshot) -> NodeRule | None:
    """A node that does not list an extended resource may still have it, as the devices of a DeviceClass."""
    extended = {name for name in preemptor.pod.requests if "/" in name}
    if extended and snapshot.knows(DEVICE_CLASSES):
        classes = list(snapshot.all(DEVICE_CLASSES))
        extended &= {each.extended_resource for each in classes} | {
            _CLASS_AS_RESOURCE + each.name for each in classes
        }

    def check(node: NodeInfo) -> RuledOut | None:
        if not all(node.node.allocatable.get(name) for name in extended):
            return Unchecked(DEVICE_CLASSES.resource)
        return None

    return check if extended else None
