"""Fills a store from what `kubectl get -o yaml` or `-o json` printed."""

from pathlib import Path

import msgspec
import yaml

from webhook.cluster.listing import put_object
from webhook.model.kinds import kind_of
from webhook.model.store import Store


def load_snapshot(path: Path) -> Store:
    store = Store()
    for document in filter(None, yaml.safe_load_all(path.read_bytes())):
        for item in document.get("items", [document]):
            if kind := kind_of(item["apiVersion"], item["kind"]):
                put_object(kind, store.table(kind), msgspec.json.encode(item))
    return store
