"""Pods and nodes with all that an API server returns of them, since skipping it is much of the work."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sandbox import objects
from sandbox.objects import Manifest, Strings

ZONE = "topology.kubernetes.io/zone"
_MERGE_KEYS = ("mountPath", "containerPort", "name", "type", "uid", "ip")
_ATOMIC_LISTS = frozenset({"tolerations", "containerStatuses", "volumes", "hostIPs", "images"})


@dataclass(frozen=True)
class Workload:
    """What the replicas of one ReplicaSet or Job have in common."""

    namespace: str
    name: str
    replicas: int
    millicpu: int
    mebibytes: int
    class_name: str
    """Empty for pods that predate podrank."""
    priority: int
    preemption_policy: str
    labels: Strings
    variables: int
    """How many environment variables it has, which sets the size of its body."""
    gang: bool = False
    unlike: bool = False
    """Each pod has requests of its own."""
    spread: bool = False
    """Evenly over the zones."""
    apart: str = ""
    """A topology key in whose domains no two of its pods may meet."""
    claims: bool = False
    """Each running pod has a claim of its own."""


def field_set(value: Any) -> Manifest:
    """`value` in the FieldsV1 notation of managedFields."""
    if isinstance(value, Mapping):
        return {f"f:{key}": {} if key in _ATOMIC_LISTS else field_set(each) for key, each in value.items()}
    fields = {}
    for item in value if isinstance(value, list) else ():
        if key := next((key for key in _MERGE_KEYS if key in item), None):
            fields["k:" + json.dumps({key: item[key]}, separators=(",", ":"))] = {".": {}, **field_set(item)}
    return fields


def managed_by(manager: str, fields: Manifest, time: str, **extra: str) -> Manifest:
    entry = {"manager": manager, "operation": "Update", "apiVersion": "v1", "time": time}
    return entry | {"fieldsType": "FieldsV1", "fieldsV1": field_set(fields), **extra}


def _container(workload: Workload, token_volume: str) -> Manifest:
    memory = f"{workload.mebibytes}Mi"
    wanted = {"requests": {"cpu": f"{workload.millicpu}m", "memory": memory}, "limits": {"memory": memory}}
    token_path = "/var/run/secrets/kubernetes.io/serviceaccount"
    return {
        "name": "app",
        "image": f"images.example/{workload.namespace}/{workload.name}:1.4.2",
        "ports": [{"name": "http", "containerPort": 8080, "protocol": "TCP"}],
        "env": [{"name": f"SETTING_{n}", "value": f"{workload.name}-{n}"} for n in range(workload.variables)],
        "resources": wanted if workload.millicpu else {},
        "volumeMounts": [{"name": token_volume, "readOnly": True, "mountPath": token_path}],
        "readinessProbe": {
            "httpGet": {"path": "/ready", "port": "http", "scheme": "HTTP"},
            "periodSeconds": 10,
        },
        "terminationMessagePath": "/dev/termination-log",
        "terminationMessagePolicy": "File",
        "imagePullPolicy": "IfNotPresent",
    }


def _spec(workload: Workload, token_volume: str) -> Manifest:
    own_namespace = {"path": "namespace", "fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.namespace"}}
    sources = [
        {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}},
        {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
        {"downwardAPI": {"items": [own_namespace]}},
    ]
    for_five_minutes = {"operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
    own = {"labelSelector": {"matchLabels": {"app": workload.name}}}
    spread = own | {"topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    apart = {"requiredDuringSchedulingIgnoredDuringExecution": [own | {"topologyKey": workload.apart}]}
    return objects.present(
        topologySpreadConstraints=[spread] if workload.spread else None,
        affinity={"podAntiAffinity": apart} if workload.apart else None,
        volumes=[{"name": token_volume, "projected": {"sources": sources, "defaultMode": 420}}],
        containers=[_container(workload, token_volume)],
        restartPolicy="Never" if workload.gang else "Always",
        terminationGracePeriodSeconds=0,  # there is no kubelet to confirm a deletion
        dnsPolicy="ClusterFirst",
        serviceAccountName="default",
        securityContext={"runAsNonRoot": True},
        schedulerName="volcano" if workload.gang else "default-scheduler",
        tolerations=[
            {"key": f"node.kubernetes.io/{fault}", **for_five_minutes}
            for fault in ("not-ready", "unreachable")
        ],
        priorityClassName=workload.class_name or None,
        priority=workload.priority,
        enableServiceLinks=True,
        preemptionPolicy=workload.preemption_policy,
    )


def new_pod(workload: Workload, *, revision: str, owner_uid: str, suffix: str, time: str) -> Manifest:
    """As a controller's pod reaches admission: defaulted, but with no name, node or status yet."""
    owner = workload.name if workload.gang else f"{workload.name}-{revision}"
    kind, api_version = ("Job", "batch/v1") if workload.gang else ("ReplicaSet", "apps/v1")
    note = (
        {"scheduling.k8s.io/group-name": workload.name} if workload.gang else {"prometheus.io/port": "8080"}
    )
    metadata: Manifest = {
        "generateName": f"{owner}-",
        "labels": {"app": workload.name, "pod-template-hash": revision, **workload.labels},
        "annotations": note,
        "ownerReferences": [
            {"apiVersion": api_version, "kind": kind, "name": owner, "uid": owner_uid, "controller": True}
        ],
    }
    body = {"metadata": metadata, "spec": _spec(workload, f"kube-api-access-{suffix}")}
    managed = [managed_by("kube-controller-manager", body, time)]
    metadata = metadata | {"namespace": workload.namespace, "managedFields": managed}
    return {"kind": "Pod", "apiVersion": "v1", "metadata": metadata, "spec": body["spec"], "status": {}}


def running_pod_template(workload: Workload) -> str:
    """JSON with `%(name)s` holes for what differs between replicas: far quicker than encoding each."""
    since = "%(time)s"
    pod = new_pod(workload, revision="%(revision)s", owner_uid="%(owner)s", suffix="%(suffix)s", time=since)
    container = pod["spec"]["containers"][0]
    holds = dict.fromkeys(("PodReadyToStartContainers", "Initialized", "PodScheduled"), "True")
    holds |= dict.fromkeys(("Ready", "ContainersReady"), "%(ready)s")
    pod["status"] = {
        "phase": "Running",
        "conditions": [
            {"type": name, "status": status, "lastProbeTime": None, "lastTransitionTime": since}
            for name, status in holds.items()
        ],
        "hostIP": "127.1.0.1",
        "podIP": "%(address)s",
        "podIPs": [{"ip": "%(address)s"}],
        "startTime": since,
        "containerStatuses": [
            {
                "name": "app",
                "state": {"running": {"startedAt": since}},
                "lastState": {},
                "ready": True,
                "restartCount": 0,
                "image": container["image"],
                "imageID": f"{container['image']}@sha256:{'5e' * 32}",
                "containerID": "containerd://%(uid)s%(owner)s",
                "started": True,
                "allocatedResources": container["resources"].get("requests", {}),
                "resources": container["resources"],
                "volumeMounts": container["volumeMounts"],
            }
        ],
        "qosClass": "Burstable" if workload.millicpu else "BestEffort",
    }
    pod["spec"]["nodeName"] = "%(node)s"
    if workload.claims:
        pod["spec"]["volumes"].append({"name": "data", "persistentVolumeClaim": {"claimName": "%(claim)s"}})
    metadata = pod["metadata"]
    metadata["managedFields"].append(
        managed_by("kubelet", {"status": pod["status"]}, since, subresource="status")
    )
    identity = {"name": "%(name)s", "uid": "%(uid)s", "resourceVersion": "%(version)s"}
    pod["metadata"] = identity | {"creationTimestamp": since} | metadata
    return json.dumps(pod, separators=(",", ":"))


def node(name: str, *, millicpu: int, mebibytes: int, pods: int, zone: str, time: str) -> Manifest:
    labels = {
        "kubernetes.io/arch": "amd64",
        "kubernetes.io/os": "linux",
        "node.kubernetes.io/instance-type": f"general-{millicpu // 1000}",
        ZONE: zone,
    }
    body = objects.node(name, cpu=f"{millicpu}m", memory=f"{mebibytes}Mi", pods=pods, labels=labels)
    times = {"lastHeartbeatTime": time, "lastTransitionTime": time}
    healthy = {"MemoryPressure": "False", "DiskPressure": "False", "PIDPressure": "False", "Ready": "True"}
    body["status"] |= {
        "conditions": [{"type": kind, "status": status, **times} for kind, status in healthy.items()],
        "images": [
            {"names": [f"images.example/base-{n}@sha256:{'7c' * 32}"], "sizeBytes": 10**8} for n in range(25)
        ],
    }
    body["metadata"]["managedFields"] = [managed_by("kubelet", body, time)]
    return body
