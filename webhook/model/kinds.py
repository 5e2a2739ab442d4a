"""Each kind that podrank reads: where the API server lists it, and how its JSON becomes a record."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Generic, Protocol, TypeVar

import msgspec

from webhook.model import device, fallbacks, storage, volume
from webhook.model.budget import BudgetJson, read_budget
from webhook.model.errors import Unreadable
from webhook.model.fallbacks import PartialObject
from webhook.model.group import (
    Dialect,
    NativeGroupJson,
    PodGroup,
    PodGroupJson,
    read_group,
    read_native_group,
)
from webhook.model.meta import Identity, Key, Wire
from webhook.model.namespace import NamespaceJson, read_namespace
from webhook.model.node import NodeJson, read_node
from webhook.model.pod import read_pod
from webhook.model.pod_json import PodJson
from webhook.model.priority_class import PriorityClassJson, read_priority_class
from webhook.model.quota import QuotaJson, read_quota
from webhook.model.reservation import ReservationJson, read_reservation
from webhook.model.size_limits import trim_pod

Json = bytes | msgspec.Raw

PARSE_ERROR_CHARACTERS = 300
"""A parse error may quote a value of any length, and is repeated in every verdict."""


class Keyed(Protocol):
    @property
    def key(self) -> Key: ...


R = TypeVar("R", bound=Keyed)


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
    shrink: Callable[[R, str], R] | None = None
    """What is kept of a record that is past a size limit. Set for the kinds that tenants can make large."""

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
        return f"/{'apis' if '/' in self.api_version else 'api'}/{self.api_version}/{self.plural}"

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


def _group_kind(api_version: str, dialect: Dialect) -> Kind[PodGroup]:
    read, fallback = partial(read_group, dialect), partial(fallbacks.group, dialect)
    return Kind(
        api_version,
        "PodGroup",
        "podgroups",
        PodGroupJson,
        read,
        fallback,
        namespaced=True,
        custom=True,
        shrink=fallbacks.in_place_of(fallback),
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
NODES = Kind("v1", "Node", "nodes", NodeJson, read_node, fallbacks.node)
PODS = Kind("v1", "Pod", "pods", PodJson, read_pod, fallbacks.pod, namespaced=True, shrink=trim_pod)
BUDGETS = Kind(
    "policy/v1",
    "PodDisruptionBudget",
    "poddisruptionbudgets",
    BudgetJson,
    read_budget,
    fallbacks.budget,
    namespaced=True,
    shrink=fallbacks.in_place_of(fallbacks.budget),
)
RESERVATIONS = Kind(
    "scheduling.koordinator.sh/v1alpha1",
    "Reservation",
    "reservations",
    ReservationJson,
    read_reservation,
    fallbacks.reservation,
    custom=True,
)
KOORDINATOR_GROUPS = _group_kind("scheduling.sigs.k8s.io/v1alpha1", Dialect.KOORDINATOR)
NATIVE_GROUPS = Kind(
    "scheduling.k8s.io/v1",
    "PodGroup",
    "podgroups",
    NativeGroupJson,
    read_native_group,
    partial(fallbacks.group, Dialect.KUBERNETES),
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
    fallbacks.claim,
    namespaced=True,
    shrink=fallbacks.in_place_of(fallbacks.claim),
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
