"""PersistentVolumeClaims and PersistentVolumes."""

from msgspec import field

from webhook.model.meta import NO_LABELS, Key, Labels, Metadata, Record, Wire
from webhook.model.placement import NodeTerms
from webhook.model.pod_volumes import CsiVolume, InTreeSources
from webhook.model.quantity import UNIT, Quantity, parse_quantity
from webhook.model.selector import Selector, SelectorJson, read_selector
from webhook.model.sharing import shared, shared_map

READ_WRITE_ONCE_POD = "ReadWriteOncePod"


class StorageAnnotations(Wire):
    class_name: str | None = field(default=None, name="volume.beta.kubernetes.io/storage-class")
    bind_completed: str | None = field(default=None, name="pv.kubernetes.io/bind-completed")
    selected_node: str | None = field(default=None, name="volume.kubernetes.io/selected-node")


class Size(Wire):
    storage: Quantity | None = None


class ClaimResources(Wire):
    requests: Size | None = None


class ClaimSpec(Wire):
    access_modes: frozenset[str] | None = None
    selector: SelectorJson | None = None
    resources: ClaimResources | None = None
    volume_name: str = ""
    storage_class_name: str | None = None
    volume_mode: str | None = None
    volume_attributes_class_name: str | None = None


class Phase(Wire):
    phase: str = ""


class ClaimJson(Wire):
    metadata: Metadata[StorageAnnotations]
    spec: ClaimSpec | None = None
    status: Phase | None = None


class Traits(Record):
    """What a claim asks of a volume, and what a volume offers."""

    class_name: str = ""
    size: int = 0
    """In bytes."""
    access_modes: frozenset[str] = frozenset()
    block: bool = False
    attributes_class: str = ""


class Claim(Record):
    """A PersistentVolumeClaim."""

    namespace: str
    name: str
    uid: str = ""
    wants: Traits = Traits()
    selector: Selector | None = None
    """Over the labels of volumes. Read only while the claim names no volume."""
    volume_name: str = ""
    bound: bool = False
    """The controller has completed the binding. Naming a volume is not enough."""
    selected_node: str = ""
    """Where its volume is being provisioned."""
    owner_uid: str = ""
    usable: bool = True
    """False once it is being deleted, or has lost its volume."""
    parse_error: str = ""

    @property
    def key(self) -> Key:
        return (self.namespace, self.name)


def read_claim(claim: ClaimJson) -> Claim:
    metadata, spec = claim.metadata, claim.spec or ClaimSpec()
    annotations = metadata.annotations or StorageAnnotations()
    lost = claim.status is not None and claim.status.phase == "Lost"
    return Claim(
        namespace=shared(metadata.namespace_or_default),
        name=metadata.name,
        uid=metadata.uid,
        wants=_traits(spec, annotations, spec.resources.requests if spec.resources else None),
        selector=read_selector(spec.selector) if spec.selector and not spec.volume_name else None,
        volume_name=spec.volume_name,
        bound=bool(spec.volume_name) and annotations.bind_completed is not None,
        selected_node=shared(annotations.selected_node or ""),
        owner_uid=next((owner.uid for owner in metadata.owner_references or () if owner.controller), ""),
        usable=not lost and metadata.deletion_timestamp is None,
    )


class CsiSource(Wire):
    driver: str = ""
    volume_handle: str = ""


class ClaimReference(Wire):
    namespace: str = ""
    name: str = ""
    uid: str = ""


class VolumeAffinity(Wire):
    required: NodeTerms | None = None


class VolumeSpec(InTreeSources):
    access_modes: frozenset[str] | None = None
    capacity: Size | None = None
    storage_class_name: str | None = None
    volume_mode: str | None = None
    volume_attributes_class_name: str | None = None
    claim_ref: ClaimReference | None = None
    node_affinity: VolumeAffinity | None = None
    csi: CsiSource | None = None


class PersistentVolumeJson(Wire):
    metadata: Metadata[StorageAnnotations]
    spec: VolumeSpec | None = None
    status: Phase | None = None


class PersistentVolume(Record):
    """A PersistentVolume."""

    name: str
    offers: Traits = Traits()
    labels: Labels = NO_LABELS
    node_affinity: tuple[Selector, ...] | None = None
    """A node's labels must match one of these. None is every node."""
    csi: CsiVolume | None = None
    claim: ClaimReference | None = None
    """The claim that it is kept for, until it is bound."""
    available: bool = False
    """Any claim that it suits may take it."""

    @property
    def key(self) -> Key:
        return ("", self.name)

    def reaches(self, node_labels: Labels) -> bool:
        return self.node_affinity is None or any(term.matches(node_labels) for term in self.node_affinity)

    def holds(self, claim: Claim) -> bool:
        """All that is asked of a volume that is kept for the claim."""
        offers, wants = self.offers, claim.wants
        alike = (offers.class_name, offers.block, offers.attributes_class) == (
            wants.class_name,
            wants.block,
            wants.attributes_class,
        )
        return alike and offers.size >= wants.size

    def suits(self, claim: Claim) -> bool:
        selected = claim.selector is None or claim.selector.matches(self.labels)
        return selected and self.holds(claim) and self.offers.access_modes >= claim.wants.access_modes

    def is_kept_for(self, claim: Claim) -> bool:
        kept = self.claim
        return kept is not None and (kept.namespace, kept.name) == claim.key and kept.uid in ("", claim.uid)


def read_volume(volume: PersistentVolumeJson) -> PersistentVolume:
    metadata, spec = volume.metadata, volume.spec or VolumeSpec()
    phase = volume.status.phase if volume.status else "Available"
    staying = metadata.deletion_timestamp is None
    required = spec.node_affinity.required if spec.node_affinity else None
    return PersistentVolume(
        name=metadata.name,
        offers=_traits(spec, metadata.annotations or StorageAnnotations(), spec.capacity),
        labels=shared_map(metadata.labels) if metadata.labels else NO_LABELS,
        node_affinity=None if required is None else shared(_label_terms(required)),
        csi=(shared(spec.csi.driver), spec.csi.volume_handle) if spec.csi else spec.migrated(),
        claim=spec.claim_ref if staying and phase != "Bound" else None,
        available=staying and phase == "Available" and spec.claim_ref is None,
    )


def _label_terms(required: NodeTerms) -> tuple[Selector, ...]:
    """kube-scheduler tries these on a node's labels alone, so `matchFields` always passes."""
    return tuple(
        Selector(requirements=term.match_expressions or ())
        for term in required.node_selector_terms or ()
        if term.match_expressions or term.match_fields
    )


def _traits(spec: ClaimSpec | VolumeSpec, annotations: StorageAnnotations, size: Size | None) -> Traits:
    class_name = spec.storage_class_name if annotations.class_name is None else annotations.class_name
    return shared(
        Traits(
            class_name=class_name or "",
            size=read_bytes(size.storage if size else None),
            access_modes=spec.access_modes or frozenset(),
            block=spec.volume_mode == "Block",
            attributes_class=spec.volume_attributes_class_name or "",
        )
    )


def read_bytes(quantity: Quantity | None) -> int:
    return 0 if quantity is None else -(-parse_quantity(quantity) // UNIT)
