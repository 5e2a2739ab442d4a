"""What is said when a scheduler evicts a pod by itself."""

from types import SimpleNamespace

import pytest
from prometheus_client import CollectorRegistry

from sandbox import objects
from tests.support.clusters import NOW, PROTECTED, budget, cluster_of, put, running, terminating
from webhook.controller.leader import Leader
from webhook.controller.reports import Reports
from webhook.preemption import Breaker, Reason

WEB = {"app": "web"}
KUBE_SCHEDULER = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}
VOLCANO = {"type": "Ready", "status": "False", "reason": "Evict"}
DRAIN = {"type": "DisruptionTarget", "status": "True", "reason": "EvictionByEvictionAPI"}
SCHEDULERS = pytest.mark.parametrize("mark", [KUBE_SCHEDULER, VOLCANO], ids=["kube-scheduler", "Volcano"])


def marked(pod, mark):
    others = [each for each in pod["status"]["conditions"] if each["type"] != mark["type"]]
    return pod | {"status": pod["status"] | {"conditions": [*others, mark]}}


def reported(manifests, changes, policy=None, preempt_for=()):
    """The pods that get an Event, and the count of each guard."""
    cache = cluster_of(objects.node("n1", cpu=9), *manifests, policy=policy, preempt_for=preempt_for)
    registry, told = CollectorRegistry(), []
    events = SimpleNamespace(emit=lambda about, reason, *_: told.append((about.name, reason)))
    Leader(
        None,
        cache,
        Reports(events, registry, lambda: NOW),
        Breaker(),
        lambda: None,
        lambda: NOW,
        "",
        registry,
    )
    put(cache, *changes)
    counts = {
        str(guard): registry.get_sample_value("podrank_guards_bypassed_total", {"reason": guard})
        for guard in Reason
    }
    assert {reason for _, reason in told} <= {"GuardBypassed"}
    return [name for name, _ in told], {guard: count for guard, count in counts.items() if count}


@SCHEDULERS
@pytest.mark.parametrize("mode", ["Enforce", "Audit"])
@pytest.mark.parametrize(
    ("guard", "options"),
    [
        ("Protected", {"labels": PROTECTED}),
        ("MinRuntime", {"age": 5}),
        ("DisruptionBudget", {"labels": WEB}),
        ("GangMinimum", {"labels": {"podrank.io/gang": "g"}}),
    ],
)
def test_a_guarded_victim_is_reported_once(mark, mode, guard, options):
    victim = running("victim", **options)
    cluster = [victim, running("partner", **options), budget("web", 0, desired=2)]
    changes = [marked(victim, mark), terminating(marked(victim, mark))]
    policy = {"mode": mode, "victims": {"minRuntime": "1m"}}
    assert reported(cluster, changes, policy) == (["victim"], {guard: 1})


@SCHEDULERS
def test_of_a_burst_only_those_past_the_budget_are_reported(mark):
    pods = [running(f"web-{n}", labels=WEB) for n in range(3)]
    changes = [marked(pod, mark) for pod in pods]
    assert reported([*pods, budget("web", 2, desired=1)], changes) == (["web-2"], {"DisruptionBudget": 1})


@pytest.mark.parametrize(
    ("victim", "mark", "preempt_for"),
    [
        pytest.param(running("v"), KUBE_SCHEDULER, (), id="no guard covers it"),
        pytest.param(running("v", namespace="other", labels=PROTECTED), VOLCANO, (), id="not opted in"),
        pytest.param(running("v", labels=PROTECTED), DRAIN, (), id="a drain"),
        pytest.param(running("v", labels=PROTECTED), KUBE_SCHEDULER, ["default-scheduler"], id="a standby"),
    ],
)
def test_nothing_is_reported(victim, mark, preempt_for):
    assert reported([victim], [marked(victim, mark)], preempt_for=preempt_for) == ([], {})
