"""Dynamic resource allocation: ResourceClaims, DeviceClasses, and the claims that a pod needs."""

from webhook.model.meta import Key, Metadata, NoAnnotations, Record, Wire, decode_part
from webhook.model.placement import NodeTerm, NodeTerms
from webhook.model.pod_json import PodSpec, PodStatus
from webhook.model.sharing import shared

NOT_CREATED = ""
"""In place of the name of a claim that has yet to be made from its template."""


class PodClaim(Wire):
    name: str = ""
    resource_claim_name: str | None = None


def read_device_claims(spec: PodSpec, status: PodStatus) -> tuple[str, ...]:
    """The names of the pod's ResourceClaims."""
    wanted = decode_part("spec.resourceClaims", spec.resource_claims, list[PodClaim])
    if not wanted:
        return ()
    statuses = decode_part("status.resourceClaimStatuses", status.resource_claim_statuses, list[PodClaim])
    # A status with no claim's name says that none was needed.
    made = {each.name: each.resource_claim_name for each in statuses or ()}
    names = (each.resource_claim_name or made.get(each.name, NOT_CREATED) for each in wanted)
    return tuple(name for name in names if name is not None)


class Allocation(Wire):
    node_selector: NodeTerms | None = None


class ResourceClaimStatus(Wire):
    allocation: Allocation | None = None


class ResourceClaimJson(Wire):
    metadata: Metadata[NoAnnotations]
    status: ResourceClaimStatus | None = None


class ResourceClaim(Record):
    """A ResourceClaim."""

    namespace: str
    name: str
    allocated: bool = False
    node_terms: tuple[NodeTerm, ...] | None = None
    """Where its devices can be used. None is every node."""
    terminating: bool = False

    @property
    def key(self) -> Key:
        return (self.namespace, self.name)


def read_resource_claim(claim: ResourceClaimJson) -> ResourceClaim:
    allocation = claim.status.allocation if claim.status else None
    nodes = allocation.node_selector if allocation else None
    return ResourceClaim(
        shared(claim.metadata.namespace_or_default),
        claim.metadata.name,
        allocated=allocation is not None,
        node_terms=None if nodes is None else shared(nodes.node_selector_terms or ()),
        terminating=claim.metadata.deletion_timestamp is not None,
    )


class DeviceClassSpec(Wire):
    extended_resource_name: str | None = None


class DeviceClassJson(Wire):
    metadata: Metadata[NoAnnotations]
    spec: DeviceClassSpec | None = None


class DeviceClass(Record):
    """A DeviceClass."""

    name: str
    extended_resource: str = ""
    """A request for this gets one of its devices, on a node that does not list the resource itself."""

    @property
    def key(self) -> Key:
        return ("", self.name)


def read_device_class(device_class: DeviceClassJson) -> DeviceClass:
    spec = device_class.spec or DeviceClassSpec()
    return DeviceClass(device_class.metadata.name, spec.extended_resource_name or "")
