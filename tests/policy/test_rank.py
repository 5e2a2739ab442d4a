"""The corners of ranking. The main cases run on a real API server, in tests/control_plane."""

import sys

import pytest

from sandbox.objects import namespace, pod, priority_class, quota
from tests.support.admission import admit, put, ranker_for
from tests.support.ranks import BATCH, FREE, HELD_UNCLASSED, MID, NEVER, POLICY, PREEMPT, PROD, TIER, rank_of
from webhook.admission.outcome import Refused
from webhook.policy.managed import base_in, managed_name

HIGH = priority_class("high", 1000)
STANDARD = priority_class("standard", 100, global_default=True)


def rule(**limits):
    return {"rules": [{"name": "dev", **limits}]}


def ranked(ranker, **options):
    outcome, after = admit(pod("a", **options), ranker)
    return outcome.reason if isinstance(outcome, Refused) else rank_of(after)


def case(name, expected, policy=None, cluster=(), **options):
    return pytest.param(policy, cluster, options, expected, id=name)


@pytest.mark.parametrize(
    ("policy", "cluster", "options", "expected"),
    [
        case(
            "a class comes before the tier of its name",
            ("podrank.koord-prod.9000.never", 9000, NEVER),
            cluster=[priority_class("koord-prod", 9000)],
            cpu=1,
        ),
        case(
            "the tier label may name a class",
            ("podrank.high.1000.never", 1000, NEVER),
            cluster=[HIGH],
            labels={TIER: "high"},
        ),
        case("the tier label may not name a system class", BATCH, labels={TIER: "system-node-critical"}),
        case(
            "naming the global default is no choice",
            MID,
            cluster=[STANDARD],
            priority_class="standard",
            labels={TIER: "koord-mid"},
        ),
        case(
            "of two global defaults the lower counts",
            ("podrank.standard.100.never", 100, NEVER),
            cluster=[priority_class("another", 200, global_default=True), STANDARD],
        ),
        case(
            "a variant from before its base changed",
            ("podrank.high.1000.never", 1000, NEVER),
            cluster=[HIGH],
            priority_class="podrank.high.5.never",
        ),
        case("a variant whose base is gone", BATCH, priority_class="podrank.gone.99999.never"),
        case(
            "Keep leaves a class as it is",
            ("high", 1000, PREEMPT),
            {"preemptionPolicy": {"default": "Keep"}},
            [HIGH],
            priority_class="high",
        ),
        case(
            "with the transformer off, the label is ignored too",
            ("high", 1000, PREEMPT),
            {"preemptionPolicy": {"enabled": False}},
            [HIGH],
            priority_class="high",
            labels={POLICY: NEVER},
        ),
        case(
            "a system class ignores the label",
            ("system-cluster-critical", 2_000_000_000, PREEMPT),
            priority_class="system-cluster-critical",
            labels={POLICY: NEVER},
        ),
        case("the ceiling itself is allowed", BATCH, rule(maxPriority=5500)),
        case(
            "a missing default class does not fall through to the QoS tier",
            ("podrank.none.0.never", 0, NEVER),
            rule(defaultClass="gone"),
            cpu=1,
        ),
        case(
            "the first rule that matches applies",
            FREE,
            {
                "rules": [
                    {"namespaceSelector": {"matchLabels": {"env": "prod"}}, "defaultClass": "koord-prod"},
                    {"defaultClass": "koord-free"},
                    {"defaultClass": "koord-mid"},
                ]
            },
        ),
        case(
            "a quota on the class that was asked for does not hold a lowered pod",
            FREE,
            rule(defaultClass="koord-free", allowedClasses=["koord-free"], onExcess="Lower"),
            [HIGH, quota("cap", classes=["high"])],
            priority_class="high",
        ),
    ],
)
def test_rank(policy, cluster, options, expected):
    assert ranked(ranker_for(policy, *cluster), **options) == expected


@pytest.mark.parametrize(
    ("policy", "cluster", "options", "expected"),
    [
        case("the QoS tier is over the ceiling", "koord-batch has priority 5500", rule(maxPriority=5499)),
        case(
            "a system class cannot be made not to preempt",
            "always preempts",
            rule(allowPreemption=False),
            priority_class="system-node-critical",
        ),
        case(
            "a quota does not lift a pod over a negative ceiling",
            "a pod with no class has priority 0",
            {"priority": {"tiers": {"scrap": -20}}} | rule(defaultClass="scrap", maxPriority=-1),
            [quota("cap", classes=["scrap"])],
        ),
    ],
)
def test_refusal(policy, cluster, options, expected):
    assert expected in ranked(ranker_for(policy, *cluster), **options)


def test_remembered_ranks_follow_the_cluster():
    rules = rule(namespaceSelector={"matchLabels": {"env": "dev"}}, defaultClass="koord-free")
    ranker = ranker_for(rules)
    store = ranker.store

    def now():
        return ranked(ranker, cpu=1, priority=0, preemptionPolicy=PREEMPT)

    assert now() == PROD
    put(store, quota("cap", classes=["koord-prod"]))
    assert now() == HELD_UNCLASSED
    store.quotas.drop(("default", "cap"))
    assert now() == PROD
    put(store, priority_class("koord-prod", 9000, policy=NEVER))
    assert now() == ("koord-prod", 9000, NEVER)
    put(store, namespace("default", labels={"env": "dev"}))
    assert now() == FREE
    ranker.use(ranker_for(rule(defaultClass="koord-mid")).policy)
    assert now() == MID


@pytest.mark.parametrize(
    ("base", "value", "policy", "name"),
    [
        ("high", 1000, NEVER, "podrank.high.1000.never"),
        ("a.b.1", -10, PREEMPT, "podrank.a.b.1.minus10.preempt"),
        ("x" * 47, 1, NEVER, f"podrank.{'x' * 47}.1.never"),
        ("x" * 48, 1, NEVER, f"podrank.{'x' * 20}-23b3634e27.1.never"),
    ],
)
def test_managed_names_never_change(base, value, policy, name):
    """Pods and quotas store these."""
    assert managed_name(base, value, policy) == name
    assert base_in(name) == name.removeprefix("podrank.").rsplit(".", 2)[0]


@pytest.mark.parametrize("name", ["high", "podrank.high", "podrank.high.ten.never", "my.podrank.a.1.never"])
def test_other_names_are_not_managed(name):
    assert base_in(name) is None


def test_a_deleted_quota_is_not_kept_alive_by_a_remembered_rank():
    ranker = ranker_for(None, HIGH, quota("cap", classes=["high"]))
    ranked(ranker, priority_class="high")
    deleted = ranker.store.quotas.get("cap", "default")
    ranker.store.quotas.drop(deleted.key)
    assert sys.getrefcount(deleted) == 2  # this variable, and the argument
