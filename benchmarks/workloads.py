"""What runs in a generated cluster: the sizes, classes and constraints of its workloads."""

import random
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from benchmarks.bodies import Workload
from sandbox import objects
from sandbox.objects import Manifest
from webhook.model import names
from webhook.policy.managed import managed_name
from webhook.policy.schema import DEFAULT_TIERS

HOST = "kubernetes.io/hostname"
CLASSES = {"scavenger": -10, "reports": 1000, "internal": 6000, "standard": 8000, "urgent": 20_000}
CLASSES |= {"critical": 100_000}

_BASES = DEFAULT_TIERS | CLASSES
_BASE_WEIGHTS = (25, 15, 20, 10, 3, 7, 8, 8, 3, 1)
_MILLICPU, _MILLICPU_WEIGHTS = (100, 250, 500, 1000, 2000, 4000), (25, 25, 20, 18, 9, 3)


def draw_workloads(
    chance: random.Random, pods: int, gangs: int, namespaces: Sequence[str], opted_in: Collection[str]
) -> Iterator[Workload]:
    """A third of the pods have a spread or an anti-affinity, and a fifth a claim."""
    left, number, constrained, claiming = pods, 0, 0, 0
    while left:
        gang = number < gangs
        # Most workloads are small, and most pods belong to the few large ones.
        wanted = chance.choice((4, 8, 8, 16, 32)) if gang else int(chance.lognormvariate(2, 1.2)) + 1
        replicas = min(wanted, left, max(2, pods // 50))
        namespace, name = chance.choice(namespaces), f"{'train' if gang else 'app'}-{number:05}"
        workload = replace(
            _draw(chance, namespace, name, namespace in opted_in), replicas=replicas, gang=gang
        )
        left, number = left - replicas, number + 1
        if constrained < (pods - left) / 3:
            workload = replace(workload, spread=number % 3 != 0, apart=HOST if number % 3 != 1 else "")
            constrained += replicas
        if claiming < (pods - left) / 5:
            workload = replace(workload, claims=True)
            claiming += replicas
        yield workload


def _draw(chance: random.Random, namespace: str, name: str, opted_in: bool) -> Workload:
    [base] = chance.choices(list(_BASES), _BASE_WEIGHTS)
    [millicpu] = chance.choices(_MILLICPU, _MILLICPU_WEIGHTS)
    labels = {names.TIER: base} if base in DEFAULT_TIERS else {}
    if chance.random() < 0.03:
        labels[names.PREEMPTIBLE] = "false"
    rank: tuple[str, int, str] = managed_name(base, _BASES[base], names.NEVER), _BASES[base], names.NEVER
    if not opted_in or chance.random() < 0.1:
        rank = "", 0, names.PREEMPT
    mebibytes = millicpu * chance.choice((1, 2, 3))
    variables = chance.randint(4, 20)
    return Workload(namespace, name, 1, millicpu, mebibytes, *rank, labels, variables)


def priority_classes() -> Iterator[Manifest]:
    """The user's own, and those that podrank would have made."""
    for base, value in _BASES.items():
        yield objects.priority_class(managed_name(base, value, names.NEVER), value, policy=names.NEVER)
        yield objects.priority_class(
            base if base in CLASSES else managed_name(base, value, names.PREEMPT), value
        )
