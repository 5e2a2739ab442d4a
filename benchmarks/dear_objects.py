"""The dearest objects that a namespace's administrator can create, for each kind that the sidecar watches.

An object is dear by being as large as the API server allows, or by being one of many that are each just small
enough for podrank to read in full. The other kinds are cluster-scoped, or closed to that role.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from sandbox import objects, storage
from sandbox.objects import Manifest

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
PREEMPTING_CLASS = "urgent"
MAY_PREEMPT = {"podrank.io/preemption-policy": "PreemptLowerPriority"}
LARGE = 1_200_000
"""Bytes of JSON. etcd takes 1.5 MiB."""


@dataclass(frozen=True)
class Tenant:
    """One namespace, and how hard it tries."""

    namespace: str
    nodes: Sequence[str]
    scale: float = 1

    def times(self, count: int) -> range:
        return range(max(1, round(count * self.scale)))

    def bound(self, number: int, **options: Any) -> Manifest:
        """A pod that names its node, and so needs neither room nor a scheduler."""
        node = self.nodes[number % len(self.nodes)]
        return objects.pod(f"bound-{number}", self.namespace, node=node, **options)

    def gated(self, number: int, **options: Any) -> Manifest:
        gates = [{"name": "example.invalid/hold"}]
        return objects.pod(f"gated-{number}", self.namespace, schedulingGates=gates, **options)

    def budget(self, number: int, selector: Manifest) -> Manifest:
        head = objects.ref("PodDisruptionBudget", f"budget-{number}", self.namespace)
        return head | {"spec": {"maxUnavailable": 1, "selector": selector}}


def absent_labels(count: int, prefix: str = "k") -> Manifest:
    """A selector that every pod matches, and only after all of its terms."""
    return {"matchExpressions": [{"key": f"{prefix}{n}", "operator": "DoesNotExist"} for n in range(count)]}


def anti_affinity(count: int, prefix: str) -> Manifest:
    """Different terms that match nothing, and that require no label by which an index could skip them."""
    nowhere = {"matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": "DoesNotExist"}]}
    selectors = (absent_labels(1, f"{prefix}-{n}-") for n in range(count))
    terms = [
        {"labelSelector": each, "namespaceSelector": nowhere, "topologyKey": HOSTNAME} for each in selectors
    ]
    return {"podAntiAffinity": {REQUIRED: terms}}


def long_budgets(tenant: Tenant) -> Iterator[Manifest]:
    yield from (tenant.gated(n, labels={"n": str(n)}) for n in tenant.times(2000))
    yield from (tenant.budget(n, absent_labels(999, f"k{n}-")) for n in tenant.times(80))


def many_budgets(tenant: Tenant) -> Iterator[Manifest]:
    yield from (tenant.bound(n, labels={"n": str(n)}) for n in tenant.times(500))
    yield from (tenant.budget(n, absent_labels(4, f"k{n}-")) for n in tenant.times(1000))


def long_anti_affinities(tenant: Tenant) -> Iterator[Manifest]:
    return (tenant.bound(n, affinity=anti_affinity(5000, f"a{n}")) for n in tenant.times(30))


def many_anti_affinities(tenant: Tenant) -> Iterator[Manifest]:
    return (tenant.bound(n, affinity=anti_affinity(200, f"b{n}")) for n in tenant.times(750))


def wide_anti_affinities(tenant: Tenant) -> Iterator[Manifest]:
    for number in tenant.times(200):
        names = [f"{number}-{n}" for n in range(150)]
        selector = {"matchExpressions": [{"key": "app", "operator": "In", "values": names}]}
        term = {"labelSelector": selector, "namespaces": names, "topologyKey": HOSTNAME}
        yield tenant.bound(number, affinity={"podAntiAffinity": {REQUIRED: [term]}})


def waiting_pods(tenant: Tenant) -> Iterator[Manifest]:
    """Unlike preemptors that fit nowhere. Half have all the constraints that podrank evaluates, half more."""
    for number in tenant.times(200):
        terms = 250 if number % 2 else 16
        avoided = [
            {
                "labelSelector": absent_labels(4, f"w{number}-{n}-"),
                "namespaceSelector": {},
                "topologyKey": ZONE,
            }
            for n in range(terms)
        ]
        yield objects.pod(
            f"waiting-{number}",
            tenant.namespace,
            cpu=1,
            priority_class=PREEMPTING_CLASS,
            labels=MAY_PREEMPT,
            affinity={"podAntiAffinity": {REQUIRED: avoided}},
        )


def large_pods(tenant: Tenant) -> Iterator[Manifest]:
    """Each has one part of the most elements that fit."""

    def parts(prefix: str) -> list[Callable[[int], Manifest]]:
        def names(bytes_each: int) -> list[str]:
            return [f"{prefix}-{n}" for n in range(LARGE // bytes_each)]

        def container(name: str, **fields: Any) -> Manifest:
            return {"name": name, "image": "i", **fields}

        return [
            lambda n: tenant.bound(n, labels=dict.fromkeys(names(40), "")),
            lambda n: tenant.gated(n, tolerations=[{"key": k, "operator": "Exists"} for k in names(42)]),
            lambda n: tenant.gated(n, nodeSelector=dict.fromkeys(names(20), "")),
            lambda n: tenant.bound(n, limits={f"example.invalid/{k}": "1" for k in names(130)}),
            lambda n: tenant.bound(n, volumes=storage.mounting(*names(180))),
            lambda n: tenant.bound(n, containers=[container(k) for k in names(400)]),
            lambda n: tenant.bound(
                n,
                containers=[
                    container(
                        "c", ports=[{"containerPort": p, "hostPort": p} for p in range(1, LARGE // 180)]
                    )
                ],
            ),
            lambda n: tenant.bound(n, annotations={"scheduling.k8s.io/group-name": prefix + "g" * 250_000}),
            lambda n: tenant.bound(n, containers=[container("c", args=["a" * LARGE])]),
            lambda n: tenant.gated(n, affinity=anti_affinity(LARGE // 250, prefix)),
        ]

    for number in tenant.times(50):
        makers = parts(f"p{number}")
        yield makers[number % len(makers)](number)


def large_claims(tenant: Tenant) -> Iterator[Manifest]:
    for n in tenant.times(10):
        yield storage.claim(f"selecting-{n}", tenant.namespace, selector=absent_labels(LARGE // 50, f"k{n}-"))
        yield storage.claim(f"naming-{n}", tenant.namespace, volumeName=f"{n}" + "v" * LARGE)


def large_groups(tenant: Tenant) -> Iterator[Manifest]:
    return (
        objects.pod_group(f"g{n}", tenant.namespace, queue=f"{n}" + "q" * LARGE) for n in tenant.times(20)
    )


def large_resource_claims(tenant: Tenant) -> Iterator[Manifest]:
    """Their status is closed to the tenant, and their spec has a limit on everything."""
    for n in tenant.times(20):
        claim = storage.resource_claim(f"devices-{n}", tenant.namespace)
        claim["metadata"]["labels"] = {f"k{label}": "" for label in range(LARGE // 40)}
        yield claim


CASES: dict[str, Callable[[Tenant], Iterator[Manifest]]] = {
    "2,000 gated pods and 80 PDBs of 999 terms": long_budgets,
    "500 bound pods that each match 1,000 PDBs": many_budgets,
    "150,000 anti-affinity terms in 30 pods": long_anti_affinities,
    "150,000 anti-affinity terms in 750 pods": many_anti_affinities,
    "200 anti-affinities of 150 namespaces by 150 values": wide_anti_affinities,
    "50 pods of up to 1.2 MB": large_pods,
    "20 volume claims of 1.2 MB": large_claims,
    "20 PodGroups of 1.2 MB": large_groups,
    "20 ResourceClaims of 30,000 labels": large_resource_claims,
    "200 preemptors with dear anti-affinities": waiting_pods,
}
