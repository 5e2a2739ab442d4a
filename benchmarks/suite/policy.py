"""Admissions a second under a large policy, beside podrank on its default one.

The large side has 200 rules, 5,000 namespaces and 200 classes. It is sent 10,000 pods in turn, from every
namespace, that name a class, carry a tier label or do neither; some ask to preempt, and some exceed their
rule and are lowered. They are variations of the one pod that the default side is sent, so the bodies are
of a size. A sample is first checked against priorities worked out here. Load is as in the admission
benchmark; figures are medians of seven 3 s rounds.
"""

import copy
import random
from collections.abc import Iterator
from contextlib import contextmanager

from benchmarks import reviews
from benchmarks.results import Row
from benchmarks.run import Run, require
from benchmarks.wrk import Load, race, write_bodies
from sandbox import objects
from sandbox.objects import Manifest
from sandbox.podrank import Podrank
from webhook.model import names
from webhook.policy.schema import DEFAULT_TIERS

CHECKED_PODS = 300
ALLOWED = '"allowed":true'


class Tenants:
    def __init__(self, run: Run) -> None:
        self._chance = chance = random.Random(run.seed)
        rules, namespaces, classes = run.pick((200, 5000, 200), (20, 200, 20))
        self.classes = {f"class-{n}": chance.randrange(1, 12_000) for n in range(classes)}
        self.rules = [self._rule(f"unit-{n}") for n in range(rules)]
        self.rule_of = {f"tenant-{n}": chance.choice(self.rules) for n in range(namespaces)}

    def _rule(self, unit: str) -> Manifest:
        default = self._chance.choice(list(self.classes))
        return {
            "name": unit,
            "namespaceSelector": {
                "matchLabels": {"unit": unit},
                "matchExpressions": [{"key": "env", "operator": "NotIn", "values": ["sandbox"]}],
            },
            "defaultClass": default,
            "maxPriority": max(self.classes[default], self._chance.randrange(7000, 14_000)),
            "onExcess": "Lower",
            "allowPreemption": self._chance.random() < 0.7,
        }

    def manifests(self) -> list[Manifest]:
        return [
            *(objects.namespace(name, labels={"unit": rule["name"]}) for name, rule in self.rule_of.items()),
            *(objects.priority_class(name, value) for name, value in self.classes.items()),
        ]

    def review(self, model: Manifest, namespace: str) -> tuple[Manifest, int]:
        """A request, and the priority that its pod should get."""
        review, rule = copy.deepcopy(model), self.rule_of[namespace]
        metadata, spec = reviews.pod_of(review)["metadata"], reviews.pod_of(review)["spec"]
        review["request"]["namespace"] = metadata["namespace"] = namespace
        metadata["labels"].pop(names.KOORDINATOR_TIER, None)
        asked = default = self.classes[rule["defaultClass"]]
        way = self._chance.choice(("class", "tier", "neither"))
        if way == "class":
            spec["priorityClassName"], asked = self._chance.choice(list(self.classes.items()))
            spec["priority"] = asked
        elif way == "tier":
            metadata["labels"][names.TIER], asked = self._chance.choice(list(DEFAULT_TIERS.items()))
        if self._chance.random() < 0.2:
            metadata["labels"][names.PREEMPTION_POLICY] = names.PREEMPT
        return review, asked if asked <= rule["maxPriority"] else default


@contextmanager
def large_policy(run: Run) -> Iterator[tuple[Podrank, Load]]:
    """A webhook under the large policy, and the mixed pods to send it."""
    tenants, model = Tenants(run), reviews.ordinary(run)
    cases = [tenants.review(model, namespace) for namespace in 2 * list(tenants.rule_of)]
    snapshot = reviews.write_snapshot(run, tenants.manifests())
    with run.podrank("serve", snapshot=snapshot, policy={"rules": tenants.rules}) as podrank:
        for review, expected in cases[:CHECKED_PODS]:
            given = reviews.admitted(podrank.https, "/mutate", review)["spec"]["priority"]
            require(given == expected, f"a pod got priority {given} instead of {expected}")
        bodies = write_bodies(run, (review for review, _ in cases))
        yield podrank, Load(f"{podrank.url}/mutate", bodies, ALLOWED, run.pick(3, 1))


def measure(run: Run) -> Iterator[Row]:
    review = reviews.ordinary(run)
    snapshot = reviews.write_snapshot(run, [reviews.namespace_of(review)])
    with large_policy(run) as (_, mixed), run.podrank("serve", snapshot=snapshot) as plain:
        alike = Load(f"{plain.url}/mutate", write_bodies(run, [review]), ALLOWED, mixed.seconds)
        large, default = race(run, 7, {"large": mixed, "default": alike}).values()
    what = "Admissions under a large policy"
    yield Row(what, large.per_second, "/s", "default policy", default.per_second, at_least=0.85)
