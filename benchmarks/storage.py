"""A pod's claim, its volume and its attachment, with all that a CSI driver's controllers leave on them."""

from benchmarks.bodies import ZONE, managed_by
from sandbox import storage
from sandbox.objects import Manifest

CLASS = "block"
ATTACH_LIMIT = 39


def _written(manifest: Manifest, manager: str, finalizer: str, time: str) -> Manifest:
    manifest["metadata"]["finalizers"] = [finalizer]
    manifest["metadata"]["managedFields"] = [managed_by(manager, manifest, time)]
    return manifest


def claim(namespace: str, name: str, time: str) -> Manifest:
    body = storage.claim(name, namespace, bound_to=name, storage_class=CLASS, volumeMode="Filesystem")
    body["status"] = {"phase": "Bound", "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}}
    return _written(body, "kube-controller-manager", "kubernetes.io/pvc-protection", time)


def volume(namespace: str, name: str, zone: str, time: str) -> Manifest:
    body = storage.volume(
        name,
        storage_class=CLASS,
        nodes=storage.nodes_labelled(ZONE, zone),
        phase="Bound",
        claimRef={"kind": "PersistentVolumeClaim", "apiVersion": "v1", "namespace": namespace, "name": name},
        persistentVolumeReclaimPolicy="Delete",
        volumeMode="Filesystem",
    )
    return _written(body, "csi-provisioner", "kubernetes.io/pv-protection", time)


def attachment(name: str, node: str, time: str) -> Manifest:
    body = storage.attachment(name, node) | {"status": {"attached": True}}
    return _written(body, "csi-attacher", "external-attacher/disk", time)
