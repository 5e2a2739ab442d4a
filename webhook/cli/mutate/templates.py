"""Finds the pods that an object would make."""

from collections.abc import Iterator
from typing import Any

from webhook.model.text import KeyPath

WORKLOAD_KINDS = frozenset(
    {"CronJob", "DaemonSet", "Deployment", "Job", "ReplicaSet", "ReplicationController", "StatefulSet"}
)
"""Each must have a template. Any other kind is merely searched for one."""

_NO_TEMPLATES = ("status", "managedFields", "openAPIV3Schema")
_TEMPLATE_KEYS = ("template", "podTemplate", "podTemplateSpec")


def pod_templates(value: Any, path: KeyPath = ()) -> Iterator[tuple[KeyPath, dict[str, Any]]]:
    """By shape, under any key: LeaderWorkerSet has `workerTemplate`, and Kubeflow has one for each role."""
    if isinstance(value, list):
        for position, each in enumerate(value):
            yield from pod_templates(each, (*path, position))
    elif isinstance(value, dict):
        if _is_template(value, path):
            yield path, value
            return
        for key, each in value.items():
            if key not in _NO_TEMPLATES:
                yield from pod_templates(each, (*path, key))


def _is_template(value: dict[str, Any], path: KeyPath) -> bool:
    spec = value.get("spec")
    if not (path and isinstance(spec, dict) and "containers" in spec):
        return False
    # Under the usual keys a malformed one is still a template, so that its mistake gets named.
    return isinstance(spec["containers"], list) or path[-1] in _TEMPLATE_KEYS
