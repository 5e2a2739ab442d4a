"""Stand-ins for other projects' CRDs: the right names and scope, and a schema that keeps anything."""

from sandbox.objects import POD_GROUP_APIS, RESERVATION_API, VOLCANO, Manifest, ref


def reservation_crd() -> Manifest:
    return _crd("Reservation", RESERVATION_API, "Cluster")


def pod_group_crd(api_version: str = VOLCANO) -> Manifest:
    return _crd("PodGroup", api_version, "Namespaced")


def priority_class_crd() -> Manifest:
    """For an API server whose own `scheduling.k8s.io` is turned off."""
    return _crd("PriorityClass", "scheduling.k8s.io/v1", "Cluster")


def all_crds() -> list[Manifest]:
    return [reservation_crd(), *map(pod_group_crd, POD_GROUP_APIS)]


def _crd(kind: str, api_version: str, scope: str) -> Manifest:
    group, version = api_version.split("/")
    plural = kind.lower() + ("es" if kind.endswith("s") else "s")
    # The API server refuses a CRD under k8s.io that lacks this annotation.
    approval = {"api-approved.kubernetes.io": "unapproved, for local testing"}
    served = {
        "name": version,
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}},
    }
    names = {"kind": kind, "plural": plural}
    return ref("CustomResourceDefinition", f"{plural}.{group}", annotations=approval) | {
        "spec": {"group": group, "scope": scope, "names": names, "versions": [served]}
    }
