"""Each kind that podrank reads: where the API server lists it, and how its JSON becomes a record."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Generic, Protocol, TypeVar

import msgspec

from webhook.model import device, storage, volume
from webhook.model.budget import Budget, BudgetJson, read_budget
from webhook.model.errors import Unreadable
from webhook.model.group import (
    UNKNOWN_MINIMUM,
    Dialect,
    NativeGroupJson,
    PodGroup,
    PodGroupJson,
    read_group,
    read_native_group,
)
from webhook.model.meta import Key, Wire
from webhook.model.namespace import NamespaceJson, read_namespace
from webhook.model.node import Node, NodeJson, read_node
from webhook.model.pod import Pod, read_pod
from webhook.model.pod_json import PodJson
from webhook.model.priority_class import PriorityClassJson, read_priority_class
from webhook.model.quota import QuotaJson, read_quota
from webhook.model.reservation import ObjectReference, Reservation, ReservationJson, read_reservation
from webhook.model.selector import Selector

Json = bytes | msgspec.Raw

PARSE_ERROR_CHARACTERS = 300
"""A parse error may quote a value of any length, and is repeated in every verdict."""


class Keyed(Protocol):
    @property
    def key(self) -> Key: ...


R = TypeVar("R", bound=Keyed)
T = TypeVar("T")


class Identity(Wire):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""


class NodeAndPhase(Wire):
    node_name: Any = None
    phase: Any = None
    current_owners: msgspec.Raw = msgspec.Raw()


class PartialObject(Wire):
    """An unreadable object in parts, so that an error in one does not hide where the object is."""

    metadata: Identity = Identity()
    spec: msgspec.Raw = msgspec.Raw()
    status: msgspec.Raw = msgspec.Raw()


class Header(Wire):
    metadata: Identity = Identity()


@dataclass(frozen=True, eq=False)
class Kind(Generic[R]):
    """One resource of the API: its names, and how to read it."""

    api_version: str
    """The newest that podrank knows."""
    name: str
    plural: str
    shape: type[Wire]
    convert: Callable[[Any], R]
    fallback: Callable[[PartialObject, str], R] | None = None
    """The most cautious record for an object that cannot be read."""
    namespaced: bool = False
    custom: bool = False
    """The API server may not serve it: its CRD is absent, or its feature is off."""
    optional: bool = False
    """podrank works without it. While it cannot be read, only the pods that need it go unchecked."""
    older_versions: tuple[str, ...] = ()

    @property
    def versions(self) -> tuple[str, ...]:
        """Every apiVersion that `read` understands, newest first."""
        return (self.api_version, *self.older_versions)

    @property
    def resource(self) -> str:
        """The name that kubectl and RBAC use."""
        group, _, _ = self.api_version.rpartition("/")
        return f"{self.plural}.{group}" if group else self.plural

    @property
    def path(self) -> str:
        return self.path_at(self.api_version)

    def path_at(self, api_version: str) -> str:
        return f"/{'apis' if '/' in api_version else 'api'}/{api_version}/{self.plural}"

    @cached_property
    def _decoder(self) -> msgspec.json.Decoder[Wire]:
        return msgspec.json.Decoder(self.shape)

    def read(self, body: Json) -> R:
        """Raises `Unreadable`, naming the field."""
        try:
            return self.convert(self._decoder.decode(body))
        except (msgspec.DecodeError, UnicodeError) as error:
            raise Unreadable(str(error)) from None
        except RecursionError:
            raise Unreadable("it is nested too deeply") from None

    def read_fallback(self, body: Json, parse_error: str) -> R | None:
        if self.fallback is None:
            return None
        try:
            parts = msgspec.json.decode(body, type=PartialObject)
        except (msgspec.DecodeError, RecursionError):
            parts = PartialObject(msgspec.json.decode(body, type=Header).metadata)
        return self.fallback(parts, parse_error[:PARSE_ERROR_CHARACTERS])


def _or_empty(part: msgspec.Raw, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(part, type=shape)
    except (msgspec.DecodeError, RecursionError):
        return shape()


def _text(value: object) -> str:
    return value if isinstance(value, str) else ""


def _fallback_pod(parts: PartialObject, parse_error: str) -> Pod:
    spec, status = _or_empty(parts.spec, NodeAndPhase), _or_empty(parts.status, NodeAndPhase)
    who = parts.metadata
    namespace = who.namespace or "default"
    uid = who.uid or f"{namespace}/{who.name}"
    return Pod(
        namespace,
        who.name,
        uid,
        {},
        node=_text(spec.node_name),
        phase=_text(status.phase),
        parse_error=parse_error,
    )


def _fallback_reservation(parts: PartialObject, parse_error: str) -> Reservation:
    status, who = _or_empty(parts.status, NodeAndPhase), parts.metadata
    return Reservation(
        who.name,
        who.uid or who.name,
        {},
        phase=_text(status.phase) or ("Available" if status.node_name else ""),
        node=_text(status.node_name),
        owners=_or_empty(status.current_owners, tuple[ObjectReference, ...]),
        parse_error=parse_error,
    )


def _fallback_node(parts: PartialObject, _parse_error: str) -> Node:
    return Node(parts.metadata.name, allocatable={})


def _fallback_budget(parts: PartialObject, _parse_error: str) -> Budget:
    return Budget(parts.metadata.namespace or "default", parts.metadata.name, Selector())


def _fallback_claim(parts: PartialObject, parse_error: str) -> volume.Claim:
    return volume.Claim(parts.metadata.namespace or "default", parts.metadata.name, parse_error=parse_error)


def _fallback_group(dialect: Dialect, parts: PartialObject, parse_error: str) -> PodGroup:
    who = parts.metadata
    return PodGroup(dialect, who.namespace or "default", who.name, UNKNOWN_MINIMUM, parse_error=parse_error)


def _group_kind(api_version: str, dialect: Dialect) -> Kind[PodGroup]:
    read, fallback = partial(read_group, dialect), partial(_fallback_group, dialect)
    return Kind(
        api_version, "PodGroup", "podgroups", PodGroupJson, read, fallback, namespaced=True, custom=True
    )


def _storage_kind(
    name: str, plural: str, shape: type[Wire], convert: Callable[[Any], R], *, namespaced: bool = False
) -> Kind[R]:
    return Kind("storage.k8s.io/v1", name, plural, shape, convert, namespaced=namespaced, optional=True)


def _device_kind(
    name: str, plural: str, shape: type[Wire], convert: Callable[[Any], R], *, namespaced: bool = False
) -> Kind[R]:
    return Kind(
        "resource.k8s.io/v1",
        name,
        plural,
        shape,
        convert,
        namespaced=namespaced,
        custom=True,
        optional=True,
        older_versions=("resource.k8s.io/v1beta2", "resource.k8s.io/v1beta1"),
    )


NAMESPACES = Kind("v1", "Namespace", "namespaces", NamespaceJson, read_namespace)
PRIORITY_CLASSES = Kind(
    "scheduling.k8s.io/v1", "PriorityClass", "priorityclasses", PriorityClassJson, read_priority_class
)
QUOTAS = Kind("v1", "ResourceQuota", "resourcequotas", QuotaJson, read_quota, namespaced=True)
NODES = Kind("v1", "Node", "nodes", NodeJson, read_node, _fallback_node)
PODS = Kind("v1", "Pod", "pods", PodJson, read_pod, _fallback_pod, namespaced=True)
BUDGETS = Kind(
    "policy/v1",
    "PodDisruptionBudget",
    "poddisruptionbudgets",
    BudgetJson,
    read_budget,
    _fallback_budget,
    namespaced=True,
)
RESERVATIONS = Kind(
    "scheduling.koordinator.sh/v1alpha1",
    "Reservation",
    "reservations",
    ReservationJson,
    read_reservation,
    _fallback_reservation,
    custom=True,
)
KOORDINATOR_GROUPS = _group_kind("scheduling.sigs.k8s.io/v1alpha1", Dialect.KOORDINATOR)
NATIVE_GROUPS = Kind(
    "scheduling.k8s.io/v1",
    "PodGroup",
    "podgroups",
    NativeGroupJson,
    read_native_group,
    partial(_fallback_group, Dialect.KUBERNETES),
    namespaced=True,
    custom=True,
    optional=True,
    older_versions=("scheduling.k8s.io/v1beta1", "scheduling.k8s.io/v1alpha3", "scheduling.k8s.io/v1alpha2"),
)
POD_GROUPS = (
    _group_kind("scheduling.volcano.sh/v1beta1", Dialect.BATCH),
    _group_kind("scheduling.incubator.k8s.io/v1alpha1", Dialect.BATCH),
    _group_kind("scheduling.sigs.dev/v1alpha2", Dialect.BATCH),
    _group_kind("scheduling.x-k8s.io/v1alpha1", Dialect.PLUGINS),
    KOORDINATOR_GROUPS,
    NATIVE_GROUPS,
)

CLAIMS = Kind(
    "v1",
    "PersistentVolumeClaim",
    "persistentvolumeclaims",
    volume.ClaimJson,
    volume.read_claim,
    _fallback_claim,
    namespaced=True,
    optional=True,
)
VOLUMES = Kind(
    "v1",
    "PersistentVolume",
    "persistentvolumes",
    volume.PersistentVolumeJson,
    volume.read_volume,
    optional=True,
)
STORAGE_CLASSES = _storage_kind(
    "StorageClass", "storageclasses", storage.StorageClassJson, storage.read_storage_class
)
CSI_NODES = _storage_kind("CSINode", "csinodes", storage.CsiNodeJson, storage.read_csi_node)
CSI_DRIVERS = _storage_kind("CSIDriver", "csidrivers", storage.CsiDriverJson, storage.read_csi_driver)
CAPACITIES = _storage_kind(
    "CSIStorageCapacity", "csistoragecapacities", storage.CapacityJson, storage.read_capacity, namespaced=True
)
ATTACHMENTS = _storage_kind(
    "VolumeAttachment", "volumeattachments", storage.AttachmentJson, storage.read_attachment
)
RESOURCE_CLAIMS = _device_kind(
    "ResourceClaim", "resourceclaims", device.ResourceClaimJson, device.read_resource_claim, namespaced=True
)
DEVICE_CLASSES = _device_kind(
    "DeviceClass", "deviceclasses", device.DeviceClassJson, device.read_device_class
)

STORAGE_KINDS: tuple[Kind[Any], ...] = (
    CLAIMS,
    VOLUMES,
    STORAGE_CLASSES,
    CSI_NODES,
    CSI_DRIVERS,
    CAPACITIES,
    ATTACHMENTS,
)
DEVICE_KINDS: tuple[Kind[Any], ...] = (RESOURCE_CLAIMS, DEVICE_CLASSES)
ADMISSION_KINDS: tuple[Kind[Any], ...] = (NAMESPACES, PRIORITY_CLASSES, QUOTAS)
ALL_KINDS: tuple[Kind[Any], ...] = (
    *ADMISSION_KINDS,
    NODES,
    PODS,
    BUDGETS,
    RESERVATIONS,
    *POD_GROUPS,
    *STORAGE_KINDS,
    *DEVICE_KINDS,
)

_BY_TYPE = {(version, kind.name): kind for kind in ALL_KINDS for version in kind.versions}


def kind_of(api_version: str, name: str) -> Kind[Any] | None:
    return _BY_TYPE.get((api_version, name))
