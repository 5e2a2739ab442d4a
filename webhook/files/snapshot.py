"""Fills a store from what `kubectl get -o yaml` or `-o json` printed."""

from pathlib import Path
from typing import Any

import msgspec

from webhook.files.documents import Document, read_file
from webhook.files.flaws import find_flaw
from webhook.model.errors import Unreadable
from webhook.model.kinds import ALL_KINDS, PODS, Kind, kind_of
from webhook.model.pod import Pod
from webhook.model.store import Store, Table

_BUILT_IN = {kind.name.lower(): kind for kind in ALL_KINDS if not kind.custom}


def load_snapshot(path: Path, pods: Kind[Pod] = PODS) -> Store:
    """Raises `InvalidFile`. `pods` lets a caller take more from each pod than its record keeps."""
    store = Store()
    for document in read_file(path):
        if kind := known_kind(document):
            put_document(pods if kind is PODS else kind, store.table(kind), document)
    return store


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
        if _is_typing_mistake(kind, document, error):
            raise document.unreadable(error) from None
        from webhook.cluster.listing import put_object  # brings in the logger, which is slow to import

        try:
            put_object(kind, table, document.body)
        except msgspec.ValidationError as second:
            raise document.unreadable(Unreadable(str(second))) from None
        return
    if not record.name:
        raise document.error("it has no name", ("metadata",))
    table.put(record)


def _is_typing_mistake(kind: Kind[Any], document: Document, error: Unreadable) -> bool:
    """The rest is what a cluster can really hold, and is kept in its most cautious form, as a watch would."""
    tree = document.tree()
    flaw = find_flaw(tree, str(error))
    metadata = tree.get("metadata")
    if kind.fallback is None or not isinstance(metadata, dict) or flaw.path[:1] == ("metadata",):
        return True
    return not metadata.get("name") or (flaw.mistyped and not (kind.custom and "uid" in metadata))
