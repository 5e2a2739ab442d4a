"""The kinds of `storage.k8s.io`: how volumes are provisioned, and how many a node can attach."""

from collections.abc import Mapping

from webhook.model.meta import Key, Labels, Metadata, NoAnnotations, Record, Wire
from webhook.model.pod_volumes import AZURE_DRIVER, CINDER_DRIVER, EBS_DRIVER, GCE_DRIVER, PORTWORX_DRIVER
from webhook.model.quantity import Quantity
from webhook.model.selector import Requirement, Selector, SelectorJson, read_selector
from webhook.model.sharing import shared, shared_map
from webhook.model.volume import read_bytes

_MIGRATED_PROVISIONERS = {
    "kubernetes.io/aws-ebs": EBS_DRIVER,
    "kubernetes.io/gce-pd": GCE_DRIVER,
    "kubernetes.io/azure-disk": AZURE_DRIVER,
    "kubernetes.io/cinder": CINDER_DRIVER,
    "kubernetes.io/portworx-volume": PORTWORX_DRIVER,
}


class TopologyRequirement(Wire):
    key: str = ""
    values: tuple[str, ...] | None = None


class TopologyTerm(Wire):
    match_label_expressions: tuple[TopologyRequirement, ...] | None = None


class StorageClassJson(Wire):
    metadata: Metadata[NoAnnotations]
    provisioner: str = ""
    volume_binding_mode: str | None = None
    allowed_topologies: tuple[TopologyTerm, ...] | None = None


class StorageClass(Record):
    """A StorageClass."""

    name: str
    provisioner: str = ""
    waits_for_consumer: bool = False
    allowed_topologies: tuple[Selector, ...] | None = None
    """A node's labels must match one of these. None is every node."""

    @property
    def key(self) -> Key:
        return ("", self.name)

    def provisions_for(self, node_labels: Labels) -> bool:
        if self.provisioner in ("", "kubernetes.io/no-provisioner"):
            return False
        return self.allowed_topologies is None or any(
            term.matches(node_labels) for term in self.allowed_topologies
        )

    @property
    def driver(self) -> str:
        """The CSI driver that will attach its volumes."""
        return _MIGRATED_PROVISIONERS.get(self.provisioner, self.provisioner)


def read_storage_class(storage_class: StorageClassJson) -> StorageClass:
    topologies = tuple(
        Selector(requirements=tuple(Requirement(each.key, "In", each.values) for each in expressions))
        for term in storage_class.allowed_topologies or ()
        if (expressions := term.match_label_expressions)
    )
    return StorageClass(
        storage_class.metadata.name,
        storage_class.provisioner,
        waits_for_consumer=storage_class.volume_binding_mode == "WaitForFirstConsumer",
        allowed_topologies=topologies if storage_class.allowed_topologies else None,
    )


class AttachLimit(Wire):
    count: int | None = None


class NodeDriver(Wire):
    name: str = ""
    allocatable: AttachLimit | None = None


class CsiNodeSpec(Wire):
    drivers: tuple[NodeDriver, ...] | None = None


class CsiNodeJson(Wire):
    metadata: Metadata[NoAnnotations]
    spec: CsiNodeSpec | None = None


class CsiNode(Record):
    """A CSINode, which has its node's name."""

    name: str
    limits: Mapping[str, int]
    """How many volumes the node can attach, for each driver that has a limit."""

    @property
    def key(self) -> Key:
        return ("", self.name)


def read_csi_node(node: CsiNodeJson) -> CsiNode:
    limits = {
        driver.name: driver.allocatable.count
        for driver in (node.spec or CsiNodeSpec()).drivers or ()
        if driver.allocatable and driver.allocatable.count is not None
    }
    return CsiNode(node.metadata.name, shared_map(limits))


class CsiDriverSpec(Wire):
    storage_capacity: bool | None = None


class CsiDriverJson(Wire):
    metadata: Metadata[NoAnnotations]
    spec: CsiDriverSpec | None = None


class CsiDriver(Record):
    """A CSIDriver."""

    name: str
    reports_capacity: bool = False

    @property
    def key(self) -> Key:
        return ("", self.name)


def read_csi_driver(driver: CsiDriverJson) -> CsiDriver:
    return CsiDriver(driver.metadata.name, bool(driver.spec and driver.spec.storage_capacity))


class CapacityJson(Wire):
    metadata: Metadata[NoAnnotations]
    storage_class_name: str = ""
    node_topology: SelectorJson | None = None
    capacity: Quantity | None = None
    maximum_volume_size: Quantity | None = None


class Capacity(Record):
    """A CSIStorageCapacity: the largest volume of one class that can be provisioned for some nodes."""

    namespace: str
    name: str
    class_name: str
    nodes: Selector | None
    """None is no node."""
    largest: int
    """In bytes."""

    @property
    def key(self) -> Key:
        return (self.namespace, self.name)


def read_capacity(capacity: CapacityJson) -> Capacity:
    largest = capacity.capacity if capacity.maximum_volume_size is None else capacity.maximum_volume_size
    return Capacity(
        shared(capacity.metadata.namespace_or_default),
        capacity.metadata.name,
        shared(capacity.storage_class_name),
        nodes=None if capacity.node_topology is None else read_selector(capacity.node_topology),
        largest=read_bytes(largest),
    )


class AttachmentSource(Wire):
    persistent_volume_name: str | None = None


class AttachmentSpec(Wire):
    node_name: str = ""
    source: AttachmentSource = AttachmentSource()


class AttachmentJson(Wire):
    metadata: Metadata[NoAnnotations]
    spec: AttachmentSpec = AttachmentSpec()


class Attachment(Record):
    """A VolumeAttachment. It outlives its pod until the volume is detached."""

    name: str
    node: str
    volume_name: str

    @property
    def key(self) -> Key:
        return ("", self.name)


def read_attachment(attachment: AttachmentJson) -> Attachment:
    spec = attachment.spec
    return Attachment(
        attachment.metadata.name, shared(spec.node_name), spec.source.persistent_volume_name or ""
    )
