"""Namespaces."""

from webhook.model.meta import NO_LABELS, Key, Labels, Metadata, NoAnnotations, Record, Wire


class NamespaceJson(Wire):
    metadata: Metadata[NoAnnotations]


class Namespace(Record):
    name: str
    labels: Labels = NO_LABELS

    @property
    def key(self) -> Key:
        return ("", self.name)


def named_namespace(name: str, labels: Labels | None) -> Namespace:
    """Adds the label that the API server gives every namespace, which a manifest lacks."""
    return Namespace(name, {**(labels or {}), "kubernetes.io/metadata.name": name})


def read_namespace(namespace: NamespaceJson) -> Namespace:
    return named_namespace(namespace.metadata.name, namespace.metadata.labels)
