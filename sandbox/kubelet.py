"""Plays the kubelet of every fake node. No container runs."""

from contextlib import suppress
from pathlib import Path

from sandbox.kube import ApiError, Kube
from sandbox.objects import Manifest


def tend_pods(kube: Kube) -> None:
    """One round: bound pods become Running and Ready, and deleted ones go."""
    for pod in kube.list("Pod", fields="spec.nodeName!="):
        with suppress(ApiError):  # it has gone since the list
            if "deletionTimestamp" in pod["metadata"]:
                kube.delete(pod, grace=0)
            elif pod["status"]["phase"] == "Pending":
                kube.mark_running(pod)


def mount(kube: Kube, config_map: Manifest, path: Path) -> None:
    """Brings `path` up to date with the key of its name. If there is none, the file stays as it is."""
    found = kube.find(config_map)
    text = found.get("data", {}).get(path.name) if found else None
    if text is not None and not (path.exists() and path.read_bytes() == text.encode()):
        draft = path.with_suffix(".draft")
        draft.write_bytes(text.encode())
        draft.replace(path)
