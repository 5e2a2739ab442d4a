"""The volume filters. Each takes a `Trial`."""

from tests.oracle.cluster import dig
from tests.oracle.labels import selects, selects_node

ZONE_LABELS = ("topology.kubernetes.io/zone", "topology.kubernetes.io/region")


def _claims(cluster, pod):
    """None stands for one that does not exist."""
    names = (dig(volume, "persistentVolumeClaim", "claimName") for volume in pod.volumes)
    return [cluster.get("PersistentVolumeClaim", name, pod.namespace) for name in names if name]


def _volume(cluster, claim):
    return claim and cluster.get("PersistentVolume", claim.spec.get("volumeName"))


def _class(cluster, claim):
    return cluster.get("StorageClass", claim.spec["storageClassName"]).manifest


def _bound(trial):
    return list(filter(None, (_volume(trial.cluster, claim) for claim in _claims(trial.cluster, trial.pod))))


def _reaches(volume, node):
    return selects_node(dig(volume.spec, "nodeAffinity", "required"), node)


def bound_volumes(trial):
    return all(_reaches(volume, trial.node) for volume in _bound(trial))


def volume_zone(trial):
    labels = trial.node.labels
    return not labels.keys() & ZONE_LABELS or all(
        labels.get(key) in volume.labels[key].split("__")
        for volume in _bound(trial)
        for key in volume.labels.keys() & ZONE_LABELS
    )


def _size(each):
    return int((each.spec.get("capacity") or each.spec["resources"]["requests"])["storage"])


def _suits(volume, claim, node):
    return (
        volume.spec["storageClassName"] == claim.spec["storageClassName"]
        and _size(volume) >= _size(claim)
        and set(volume.spec["accessModes"]) >= set(claim.spec["accessModes"])
        and selects(claim.spec.get("selector", {}), volume.labels)
        and _reaches(volume, node)
    )


def _has_capacity(cluster, claim, node):
    storage_class = _class(cluster, claim)
    return not cluster.get("CSIDriver", storage_class["provisioner"]) or any(
        each.manifest["storageClassName"] == claim.spec["storageClassName"]
        and selects(each.manifest["nodeTopology"], node.labels)
        and int(each.manifest["capacity"]) >= _size(claim)
        for each in cluster.all("CSIStorageCapacity")
    )


def _provisions(storage_class, node):
    terms = storage_class.get("allowedTopologies") or [{"matchLabelExpressions": []}]
    return storage_class["provisioner"] != "kubernetes.io/no-provisioner" and any(
        all(node.labels.get(each["key"]) in each["values"] for each in term["matchLabelExpressions"])
        for term in terms
    )


def unbound_claims(trial):
    """The smallest claim goes first, and takes the smallest volume that suits it."""
    cluster, node, claims = trial.cluster, trial.node, _claims(trial.cluster, trial.pod)
    if not all(claims):
        return False
    free = sorted((v for v in cluster.all("PersistentVolume") if "claimRef" not in v.spec), key=_size)
    for claim in sorted((claim for claim in claims if not _volume(cluster, claim)), key=_size):
        storage_class = _class(cluster, claim)
        selected = claim.annotations.get("volume.kubernetes.io/selected-node")
        if storage_class["volumeBindingMode"] == "Immediate" or selected not in (None, node.name):
            return False
        suitable = [volume for volume in free if not selected and _suits(volume, claim, node)]
        if suitable:
            free.remove(suitable[0])
        elif not (_provisions(storage_class, node) and _has_capacity(cluster, claim, node)):
            return False
    return True


def read_write_once_pod(trial):
    claims = filter(None, _claims(trial.cluster, trial.pod))
    return not any(
        claim in _claims(trial.cluster, other)
        for claim in claims
        if "ReadWriteOncePod" in claim.spec["accessModes"]
        for other in trial.placed
    )


def disk_conflicts(trial):
    def disks(pod):
        return [volume["iscsi"] for volume in pod.volumes if "iscsi" in volume]

    return not any(
        ours["iqn"] == theirs["iqn"] and not (ours.get("readOnly") and theirs.get("readOnly"))
        for ours in disks(trial.pod)
        for other in trial.neighbours
        for theirs in disks(other)
    )


def _attachments(cluster, pod, driver):
    def driver_of(claim):
        volume = _volume(cluster, claim)
        return dig(volume.spec, "csi", "driver") if volume else _class(cluster, claim)["provisioner"]

    return {claim for claim in _claims(cluster, pod) if claim and driver_of(claim) == driver}


def attach_limits(trial):
    """A pod that brings no new volume passes, even on a node that is over its limit."""
    csi_node = trial.cluster.get("CSINode", trial.node.name)
    for driver in csi_node.spec["drivers"] if csi_node else ():
        ours, *theirs = (
            _attachments(trial.cluster, p, driver["name"]) for p in (trial.pod, *trial.neighbours)
        )
        attached, limit = set().union(*theirs), dig(driver, "allocatable", "count")
        if limit is not None and ours - attached and len(ours | attached) > limit:
            return False
    return True
