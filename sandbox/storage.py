"""Builders for the manifests of volumes and devices. Like `objects`, they touch no cluster."""

from collections.abc import Sequence
from typing import Any

from sandbox.objects import Manifest, Strings, present, ref

DRIVER = "disk.example.invalid"
STORAGE_API = "storage.k8s.io/v1"
DEVICE_API = "resource.k8s.io/v1"


def mounting(*claims: str) -> list[Manifest]:
    """A pod's `volumes`."""
    return [{"name": f"v{n}", "persistentVolumeClaim": {"claimName": name}} for n, name in enumerate(claims)]


def nodes_labelled(key: str, *values: str) -> Manifest:
    term = {"matchExpressions": [{"key": key, "operator": "In", "values": list(values)}]}
    return {"nodeSelectorTerms": [term]}


def claim(
    name: str,
    namespace: str = "default",
    *,
    bound_to: str | None = None,
    storage_class: str = "",
    size: str = "1Gi",
    mode: str = "ReadWriteOnce",
    selected_node: str | None = None,
    **spec: Any,
) -> Manifest:
    annotations = {
        "pv.kubernetes.io/bind-completed": bound_to and "yes",
        "volume.kubernetes.io/selected-node": selected_node,
    }
    body = {
        "accessModes": [mode],
        "resources": {"requests": {"storage": size}},
        "storageClassName": storage_class,
        **present(volumeName=bound_to),
        **spec,
    }
    return ref("PersistentVolumeClaim", name, namespace, annotations=present(**annotations)) | {"spec": body}


def volume(
    name: str,
    *,
    storage_class: str = "",
    size: str = "1Gi",
    mode: str = "ReadWriteOnce",
    labels: Strings | None = None,
    nodes: Manifest | None = None,
    phase: str = "Available",
    **spec: Any,
) -> Manifest:
    """A CSI volume, unless `csi=None` and another source are given."""
    body = {
        "accessModes": [mode],
        "capacity": {"storage": size},
        "storageClassName": storage_class,
        "csi": {"driver": DRIVER, "volumeHandle": name},
        "nodeAffinity": nodes and {"required": nodes},
        **spec,
    }
    return ref("PersistentVolume", name, labels=labels) | {
        "spec": present(**body),
        "status": {"phase": phase},
    }


def bound_pair(
    name: str, namespace: str = "default", *, mode: str = "ReadWriteOnce", **options: Any
) -> list[Manifest]:
    """A claim, and the volume of the same name that it is bound to. `options` describe the volume."""
    kept_for = {"namespace": namespace, "name": name}
    return [
        claim(name, namespace, bound_to=name, mode=mode),
        volume(name, mode=mode, phase="Bound", claimRef=kept_for, **options),
    ]


def storage_class(name: str, *, provisioner: str = DRIVER, waits: bool = True, **fields: Any) -> Manifest:
    mode = "WaitForFirstConsumer" if waits else "Immediate"
    head = ref("StorageClass", name, api_version=STORAGE_API)
    return head | {"provisioner": provisioner, "volumeBindingMode": mode, **fields}


def csi_node(node: str, limit: int, driver: str = DRIVER) -> Manifest:
    drivers = [{"name": driver, "nodeID": node, "allocatable": {"count": limit}}]
    return ref("CSINode", node, api_version=STORAGE_API) | {"spec": {"drivers": drivers}}


def csi_driver(*, reports_capacity: bool = True) -> Manifest:
    return ref("CSIDriver", DRIVER, api_version=STORAGE_API) | {"spec": {"storageCapacity": reports_capacity}}


def capacity(
    name: str, storage_class: str, nodes: Strings, size: str, namespace: str = "default", **fields: Any
) -> Manifest:
    head = ref("CSIStorageCapacity", name, namespace, api_version=STORAGE_API)
    return head | {
        "storageClassName": storage_class,
        "nodeTopology": {"matchLabels": nodes},
        "capacity": size,
        **fields,
    }


def attachment(volume: str, node: str) -> Manifest:
    spec = {"attacher": DRIVER, "nodeName": node, "source": {"persistentVolumeName": volume}}
    return ref("VolumeAttachment", f"{volume}-on-{node}", api_version=STORAGE_API) | {"spec": spec}


def device_class(name: str, **spec: Any) -> Manifest:
    return ref("DeviceClass", name, api_version=DEVICE_API) | {"spec": spec}


def resource_claim(
    name: str, namespace: str = "default", *, allocated_on: Sequence[str] | None = None
) -> Manifest:
    """For one device of the class `gpu`. An empty `allocated_on` is a device that every node can use."""
    requests = [{"name": "gpu", "exactly": {"deviceClassName": "gpu"}}]
    wanted = ref("ResourceClaim", name, namespace, api_version=DEVICE_API) | {
        "spec": {"devices": {"requests": requests}}
    }
    if allocated_on is None:
        return wanted
    results = [{"request": "gpu", "driver": DRIVER, "pool": "pool", "device": name}]
    terms = [
        {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
        for node in allocated_on
    ]
    nodes = {"nodeSelectorTerms": terms} if terms else None
    return wanted | {"status": {"allocation": present(devices={"results": results}, nodeSelector=nodes)}}
