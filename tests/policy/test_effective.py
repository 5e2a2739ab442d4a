"""The rank of pods that already exist."""

import pytest

from sandbox import objects
from tests.support.clusters import MAY_PREEMPT, cluster_of, read, running
from tests.support.ranks import NEVER, PREEMPT, TIER
from webhook.policy.effective import effective_priority

HIGH = objects.priority_class("high", 1000)
KEEP = {"preemptionPolicy": {"default": "Keep"}}


def default(value):
    return objects.priority_class("usual", value, global_default=True)


def case(name, pod, expected, *others, policy=None):
    return pytest.param(pod, others, policy, expected, id=name)


@pytest.mark.parametrize(
    ("pod", "others", "policy", "expected"),
    [
        case("no class: the tier for its QoS", running("a", 0), (0, 9500, NEVER, True)),
        case("best effort", running("a", 0, cpu=None), (0, 5500, NEVER, True)),
        case("its tier label", running("a", 0, labels={TIER: "koord-free"}), (0, 3500, NEVER, True)),
        case(
            "its rule's default",
            running("a", 0),
            (0, 1000, NEVER, False),
            HIGH,
            policy={"rules": [{"defaultClass": "high"}]},
        ),
        case(
            "a class keeps its stored value",
            running("a", 7, priority_class="high"),
            (7, 7, NEVER, False),
            HIGH,
        ),
        case("a class that is gone", running("a", 7, priority_class="high"), (7, 7, NEVER, False)),
        case(
            "a chosen class of 0",
            running("a", 0, priority_class="nil"),
            (0, 0, NEVER, False),
            objects.priority_class("nil", 0),
        ),
        case(
            "a global default of 0",
            running("a", 0, priority_class="usual"),
            (0, 9500, NEVER, True),
            default(0),
        ),
        case(
            "another global default",
            running("a", 5, priority_class="usual"),
            (5, 5, NEVER, False),
            default(5),
        ),
        case("older than the global default", running("a", 0), (0, 5, NEVER, False), default(5)),
        case(
            "today's label",
            running("a", 7, labels=MAY_PREEMPT, preemptionPolicy=NEVER),
            (7, 7, PREEMPT, False),
        ),
        case("Keep", running("a", 7, priority_class="high"), (7, 7, PREEMPT, False), HIGH, policy=KEEP),
        case(
            "a system class",
            running("a", 2 * 10**9, priority_class="system-cluster-critical"),
            (2 * 10**9, 2 * 10**9, PREEMPT, False),
        ),
        case(
            "a tier that has changed",
            running("a", 9000, priority_class="podrank.koord-prod.9000.never"),
            (9000, 9000, NEVER, True),
        ),
        case(
            "a tier that is gone",
            running("a", 50, priority_class="podrank.gold.50.never"),
            (50, 50, NEVER, True),
        ),
        case(
            "a variant of a class",
            running("a", 1000, priority_class="podrank.high.1000.never"),
            (1000, 1000, NEVER, False),
            HIGH,
        ),
        case(
            "one that admission would refuse",
            running("a", 0),
            (0, 0, NEVER, False),
            policy={"rules": [{"maxPriority": 10}]},
        ),
        case(
            "not opted in",
            running("a", 0),
            (0, 0, PREEMPT, False),
            objects.namespace("default", enabled=False),
        ),
        case(
            "Keep, with no class",
            objects.pod("a", preemptionPolicy=NEVER),
            (5500, 5500, NEVER, True),
            policy=KEEP,
        ),
        case("a manifest, as it would be admitted", objects.pod("a", cpu=1), (9500, 9500, NEVER, True)),
        case(
            "a manifest with a class",
            objects.pod("a", priority_class="high"),
            (1000, 1000, NEVER, False),
            HIGH,
        ),
    ],
)
def test_stored_and_effective_priority_policy_and_whether_it_is_a_tier(pod, others, policy, expected):
    found = effective_priority(read(pod), cluster_of(*others, policy=policy).ranker)
    assert (found.stored, found.effective, found.preemption_policy, found.from_tier) == expected
