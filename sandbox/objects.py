"""Builders for Kubernetes manifests. They return plain dicts and touch no cluster.

Spare keyword arguments go into `spec` under their own names, as in `pod("a", hostNetwork=True)`.
"""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

Manifest = dict[str, Any]
Strings = Mapping[str, str]

OPT_IN = {"podrank.io/enabled": "true"}

RESERVATION_API = "scheduling.koordinator.sh/v1alpha1"
VOLCANO = "scheduling.volcano.sh/v1beta1"
KUBE_BATCH = "scheduling.incubator.k8s.io/v1alpha1"
KUBE_BATCH_V2 = "scheduling.sigs.dev/v1alpha2"
SCHEDULER_PLUGINS = "scheduling.x-k8s.io/v1alpha1"
KOORDINATOR = "scheduling.sigs.k8s.io/v1alpha1"
POD_GROUP_APIS = (VOLCANO, KUBE_BATCH, KUBE_BATCH_V2, SCHEDULER_PLUGINS, KOORDINATOR)

_API_VERSIONS = {
    "ClusterRole": "rbac.authorization.k8s.io/v1",
    "ClusterRoleBinding": "rbac.authorization.k8s.io/v1",
    "CustomResourceDefinition": "apiextensions.k8s.io/v1",
    "Deployment": "apps/v1",
    "Job": "batch/v1",
    "Lease": "coordination.k8s.io/v1",
    "MutatingWebhookConfiguration": "admissionregistration.k8s.io/v1",
    "PodDisruptionBudget": "policy/v1",
    "PodGroup": VOLCANO,
    "PriorityClass": "scheduling.k8s.io/v1",
    "ReplicaSet": "apps/v1",
    "Reservation": RESERVATION_API,
    "Role": "rbac.authorization.k8s.io/v1",
    "RoleBinding": "rbac.authorization.k8s.io/v1",
    "ValidatingAdmissionPolicy": "admissionregistration.k8s.io/v1",
    "ValidatingAdmissionPolicyBinding": "admissionregistration.k8s.io/v1",
}


def present(**fields: Any) -> Manifest:
    """The fields that are not None."""
    return {key: value for key, value in fields.items() if value is not None}


def timestamp(moment: datetime | None = None) -> str:
    return (moment or datetime.now(UTC)).strftime("%Y-%m-%dT%H:%M:%SZ")


def ref(kind: str, name: str, namespace: str = "", *, api_version: str = "", **metadata: Any) -> Manifest:
    """The head of a manifest: enough to get, patch or delete the object."""
    return {
        "apiVersion": api_version or _API_VERSIONS.get(kind, "v1"),
        "kind": kind,
        "metadata": present(name=name, namespace=namespace or None, **metadata),
    }


def namespace(name: str, *, enabled: bool = True, labels: Strings | None = None) -> Manifest:
    return ref("Namespace", name, labels={**(OPT_IN if enabled else {}), **(labels or {})})


def node(
    name: str,
    *,
    cpu: str | int = 4,
    memory: str = "16Gi",
    pods: int = 110,
    extended: Strings | None = None,
    labels: Strings | None = None,
    **spec: Any,
) -> Manifest:
    """A Ready node. Unlike other kinds, it keeps its status on create."""
    room = {"cpu": str(cpu), "memory": memory, "pods": str(pods), **(extended or {})}
    ready = {"type": "Ready", "status": "True"}
    return ref("Node", name, labels={"kubernetes.io/hostname": name, **(labels or {})}) | {
        "spec": spec,
        "status": {"capacity": room, "allocatable": dict(room), "conditions": [ready]},
    }


def control_plane_node() -> Manifest:
    """The only node that podrank's own pods fit on, and one that no other pod tolerates."""
    taint = {"key": "node-role.kubernetes.io/control-plane", "effect": "NoSchedule"}
    return node("control-plane", labels={"kubernetes.io/os": "linux"}, taints=[taint])


def pod_spec(
    *,
    cpu: str | int | None = None,
    requests: Strings | None = None,
    limits: Strings | None = None,
    priority_class: str | None = None,
    node: str | None = None,
    **spec: Any,
) -> Manifest:
    """With no kubelet to confirm a deletion, only a grace period of 0 lets a bound pod go."""
    wanted = {**({} if cpu is None else {"cpu": str(cpu)}), **(requests or {})}
    resources = present(requests=wanted or None, limits=limits)
    return {
        "containers": [{"name": "main", "image": "example.invalid/app", "resources": resources}],
        "terminationGracePeriodSeconds": 0,
        **present(priorityClassName=priority_class, nodeName=node, **spec),
    }


def pod(
    name: str,
    namespace: str = "default",
    *,
    labels: Strings | None = None,
    annotations: Strings | None = None,
    status: Manifest | None = None,
    **spec: Any,
) -> Manifest:
    """Takes the arguments of `pod_spec` too."""
    head = ref("Pod", name, namespace, labels=labels, annotations=annotations)
    return head | present(spec=pod_spec(**spec), status=status)


def running_status(*, ready: bool = True, since: str | None = None) -> Manifest:
    since = since or timestamp()
    return {
        "phase": "Running",
        "startTime": since,
        "conditions": [
            {"type": "PodScheduled", "status": "True", "lastTransitionTime": since},
            {"type": "Ready", "status": str(ready), "lastTransitionTime": since},
        ],
    }


def deployment(
    name: str, namespace: str = "default", *, replicas: int = 1, labels: Strings | None = None, **spec: Any
) -> Manifest:
    """`labels` and the rest describe its pods, which also get `app: <name>`."""
    template = {"metadata": {"labels": {"app": name, **(labels or {})}}, "spec": pod_spec(**spec)}
    return ref("Deployment", name, namespace) | {
        "spec": {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template}
    }


def job(name: str, namespace: str = "default", *, labels: Strings | None = None, **spec: Any) -> Manifest:
    template = {"metadata": present(labels=labels), "spec": pod_spec(restartPolicy="Never", **spec)}
    return ref("Job", name, namespace) | {"spec": {"template": template}}


def priority_class(
    name: str, value: int, *, policy: str = "PreemptLowerPriority", global_default: bool = False
) -> Manifest:
    fields = {"value": value, "preemptionPolicy": policy, "globalDefault": global_default}
    return ref("PriorityClass", name) | fields


def pdb(
    name: str,
    namespace: str = "default",
    *,
    selector: Strings,
    min_available: int | str | None = None,
    max_unavailable: int | str | None = None,
    status: Manifest | None = None,
) -> Manifest:
    limits = present(minAvailable=min_available, maxUnavailable=max_unavailable)
    spec = {"selector": {"matchLabels": selector}, **limits}
    return ref("PodDisruptionBudget", name, namespace) | present(spec=spec, status=status)


def quota(
    name: str,
    namespace: str = "default",
    *,
    pods: int = 0,
    operator: str | None = "In",
    classes: Sequence[str] | None = None,
) -> Manifest:
    """A pod count scoped by PriorityClass (`operator=None`: unscoped), with a controller's first status."""
    hard = {"pods": str(pods)}
    term = present(scopeName="PriorityClass", operator=operator, values=classes and list(classes))
    return ref("ResourceQuota", name, namespace) | {
        "spec": present(hard=hard, scopeSelector={"matchExpressions": [term]} if operator else None),
        "status": {"hard": hard, "used": {"pods": "0"}},
    }


def reservation(
    name: str,
    *,
    labels: Strings | None = None,
    template_labels: Strings | None = None,
    owners: Sequence[Manifest] | None = None,
    spec: Manifest | None = None,
    status: Manifest | None = None,
    **template: Any,
) -> Manifest:
    """Spare arguments go to the template's `pod_spec`; `spec` adds to the Reservation's own."""
    body = {
        "template": {"metadata": present(labels=template_labels), "spec": pod_spec(**template)},
        "owners": list(owners or [{"labelSelector": {"matchLabels": {"reservation": name}}}]),
        **(spec or {}),
    }
    return ref("Reservation", name, labels=labels) | present(spec=body, status=status)


def available_status(node: str, allocatable: Strings, owners: Sequence[Manifest] = ()) -> Manifest:
    """The status of a Reservation that holds room on `node`, in use by the pods in `owners`."""
    keys = ("namespace", "name", "uid")
    return {
        "phase": "Available",
        "nodeName": node,
        "allocatable": allocatable,
        "currentOwners": [present(**{key: one["metadata"].get(key) for key in keys}) for one in owners],
    }


def pod_group(
    name: str,
    namespace: str = "default",
    *,
    min_member: int = 1,
    priority_class: str | None = None,
    api_version: str = VOLCANO,
    **spec: Any,
) -> Manifest:
    body = present(minMember=min_member, priorityClassName=priority_class, **spec)
    return ref("PodGroup", name, namespace, api_version=api_version) | {"spec": body}


def member_of(group: Manifest) -> Manifest:
    """The arguments that put a pod in a PodGroup: `pod("a", **member_of(group))`."""
    name = group["metadata"]["name"]
    if group["apiVersion"] == SCHEDULER_PLUGINS:
        return {"labels": {"scheduling.x-k8s.io/pod-group": name}}
    if group["apiVersion"] == KOORDINATOR:
        return {"labels": {"pod-group.scheduling.sigs.k8s.io": name}}
    return {"annotations": {"scheduling.k8s.io/group-name": name}}
