"""Finds the pods that an object would make."""

from collections.abc import Iterator
from typing import Any

from webhook.model.text import KeyPath

WORKLOAD_KINDS = frozenset(
    {"CronJob", "DaemonSet", "Deployment", "Job", "ReplicaSet", "ReplicationController", "StatefulSet"}
)
"""Each must have a template. Any other kind is merely searched for one."""

_TEMPLATE_KEYS = ("template", "podTemplate", "podTemplateSpec")


def pod_templates(value: Any, path: KeyPath = ()) -> Iterator[tuple[KeyPath, dict[str, Any]]]:
    """By shape, which also finds those of Argo Rollouts, Volcano jobs and Kubeflow jobs."""
    if isinstance(value, list):
        for position, each in enumerate(value):
            yield from pod_templates(each, (*path, position))
    elif isinstance(value, dict):
        spec = value.get("spec")
        if path and path[-1] in _TEMPLATE_KEYS and isinstance(spec, dict) and "containers" in spec:
            yield path, value
            return
        for key, each in value.items():
            if key != "status":
                yield from pod_templates(each, (*path, key))
