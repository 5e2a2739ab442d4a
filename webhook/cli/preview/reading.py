"""What `preview` and `policy init` read of a cluster."""

from pathlib import Path

from webhook.cli.terminal import fail, warn
from webhook.model.kinds import ADMISSION_KINDS, BUDGETS, POD_GROUPS, PODS, RESERVATIONS
from webhook.model.store import Store

KINDS = (*ADMISSION_KINDS, PODS, BUDGETS, RESERVATIONS, *POD_GROUPS)
"""Nothing is placed, so nodes and volumes are not needed."""


def namespaces_in(store: Store) -> set[str]:
    return {each.name for each in store.namespaces} | {pod.namespace for pod in store.pods}


def check_snapshot(store: Store, path: Path) -> None:
    """A kind that was left out of `kubectl get` must not read as "nothing is at risk"."""
    if not len(store.pods):
        fail(f"{path} holds no pods; add pods and -A to the kubectl command that made it")
    if absent := sorted({pod.namespace for pod in store.pods} - {each.name for each in store.namespaces}):
        more = f" and {len(absent) - 1:,} more" if absent[1:] else ""
        warn(f"{path} lacks the Namespace {absent[0]}{more}, so no opt-in label or other label is seen there")
