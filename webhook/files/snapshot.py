"""Fills a store from what `kubectl get -o yaml` or `-o json` printed."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from webhook.files.documents import Document, InvalidFile, NotObjects, read_file
from webhook.files.trees import unquoted_text
from webhook.model.errors import Unreadable
from webhook.model.kinds import ALL_KINDS, DEVICE_KINDS, PODS, STORAGE_KINDS, Kind, kind_of
from webhook.model.pod import Pod
from webhook.model.store import Store, Table

_BUILT_IN = {kind.name.lower(): kind for kind in ALL_KINDS if not kind.custom}
_ALWAYS_SERVED = [*(kind.plural for kind in ALL_KINDS if not kind.custom), "limitranges", "events"]
_SOMETIMES_SERVED = dict.fromkeys(kind.plural for kind in ALL_KINDS if kind.custom)
SNAPSHOT_COMMAND = f"kubectl get {','.join(_ALWAYS_SERVED)} -A -o json > cluster.json"
HOW_TO_SNAPSHOT = (
    f"make a snapshot with `{SNAPSHOT_COMMAND}`, and add those of {','.join(_SOMETIMES_SERVED)} that you have"
)


def load_snapshot(
    path: Path, pods: Kind[Pod] = PODS, other: Callable[[Document], None] | None = None
) -> Store:
    """Raises `InvalidFile`.

    `pods` lets a caller take more from each pod than its record keeps. `other` gets what no table holds.
    """
    store = Store()
    with reading_snapshot(path):
        for document in read_file(path):
            if kind := known_kind(document):
                put_document(pods if kind is PODS else kind, store.table(kind), document)
            elif other:
                other(document)
    # With not one object of a family, the likelier cause is that the snapshot left the family out.
    for family in (STORAGE_KINDS, DEVICE_KINDS):
        known = any(len(store.table(kind)) for kind in family)
        for kind in family:
            store.table(kind).known = known
    return store


@contextmanager
def reading_snapshot(path: Path) -> Iterator[None]:
    """Adds what to do about a file that is no snapshot, or is too large."""
    try:
        yield
    except NotObjects as error:
        raise InvalidFile(f"{error}; {HOW_TO_SNAPSHOT}") from None
    except MemoryError:
        raise InvalidFile(
            f"{path}: there is not enough memory to read it; it needs about twice its size"
        ) from None


def known_kind(document: Document) -> Kind[Any] | None:
    """None for a kind that podrank does not read. A near miss of one that it does read is an error."""
    if kind := kind_of(document.api_version, document.kind):
        return kind
    if not document.kind:
        raise document.not_an_object()
    meant = _BUILT_IN.get(document.kind.lower())
    if meant and document.api_version.rpartition("/")[0] in ("", meant.api_version.rpartition("/")[0]):
        raise document.error(f"write apiVersion: {meant.api_version} and kind: {meant.name}")
    return None


def put_document(kind: Kind[Any], table: Table[Any], document: Document) -> None:
    try:
        record = document.read(kind.read)
    except Unreadable as error:
        if _is_typing_mistake(kind, document.tree()):
            raise document.unreadable(error) from None
        from webhook.cluster.listing import put_object  # brings in the logger, which is slow to import

        try:
            put_object(kind, table, document.body)
        except msgspec.ValidationError as second:
            raise document.unreadable(second) from None
        return
    if not record.name:
        raise document.error("it has no name", ("metadata",))
    table.put(record)


def _is_typing_mistake(kind: Kind[Any], tree: Any) -> bool:
    """The rest is what a cluster can really hold, and is kept in its most cautious form, as a watch would."""
    metadata = tree.get("metadata")
    if kind.fallback is None or not isinstance(metadata, dict) or not metadata.get("name"):
        return True
    stored = "uid" in metadata
    # The API server checks all of a built-in kind, but may have no schema for a custom one's spec.
    checked = metadata if kind.custom and stored else tree
    return any(unquoted_text(checked)) or not (kind.custom or stored)
