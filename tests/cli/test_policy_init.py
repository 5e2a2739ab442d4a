"""`podrank policy init`."""

import random

import pytest
import yaml

from sandbox import objects
from tests.support.commands import answer, podrank, saved
from tests.support.ranks import NEVER, OWN_POLICY, PREEMPT, QOS, TIER

SYSTEM = objects.priority_class("system-cluster-critical", 2_000_000_000)


def stored(name, namespace, of_class=None, node="n1", **options):
    fields = {"priority": 0, "preemptionPolicy": PREEMPT}
    if of_class:
        fields = {"priority": of_class["value"], "preemptionPolicy": of_class["preemptionPolicy"]}
        fields["priority_class"] = of_class["metadata"]["name"]
    status = objects.running_status() if node else None
    return objects.pod(name, namespace, node=node, status=status, **fields, **options)


def generated_cluster(dice):
    names = dice.sample(["a", "b", "on", "1.5", "none", "koord-prod", "koord-batch"], dice.randint(1, 5))
    default = dice.choice([None, None, names[0]])
    classes = [
        objects.priority_class(
            name,
            dice.choice([-10, -1, 0, 1, 5, 1000, 6000, 9500, 10**6, 10**9]),
            policy=dice.choice([PREEMPT, PREEMPT, NEVER]),
            global_default=name == default,
        )
        for name in names
    ]
    unnamed = classes[0] if default else None
    pods = [
        stored(
            f"p{number}",
            dice.choice(["shop", "lab", "no", "kube-system"]),
            dice.choice([unnamed, unnamed, *classes, *([SYSTEM] if number == 0 else [])]),
            dice.choice(["n1", "n1", None]),
            cpu=dice.choice([None, 1]),
            labels=dice.choice([{}, {}, {TIER: "koord-mid"}, {QOS: "BE"}]),
            schedulerName=dice.choice([None, None, "volcano"]),
        )
        for number in range(20)
    ]
    return [
        *(objects.namespace(name, enabled=False) for name in ("shop", "lab", "no", "kube-system")),
        *classes,
        *pods,
    ]


@pytest.fixture
def init(tmp_path):
    def run(*manifests):
        snapshot, policy = saved(tmp_path / "s", *manifests), tmp_path / "policy.yaml"
        result = podrank("policy", "init", "--snapshot", snapshot)
        assert result.exit_code == 0, result.stderr
        policy.write_text(result.stdout)
        return result, ("--snapshot", snapshot, "--policy", policy)

    return run


@pytest.mark.parametrize("seed", range(30))
def test_a_preview_under_it_finds_nothing_worse(init, seed):
    result, flags = init(*generated_cluster(random.Random(seed)))
    assert "would" not in result.stderr
    for opting in ("--opt-in-all", "--opt-in=shop"):
        for preempt_for in ("default-scheduler", ""):
            assert answer("preview", *flags, opting, "--preempt-for", preempt_for)["changes"] == []


def test_tenants_are_kept_off_the_system_classes(init, tmp_path):
    namespaces = objects.namespace("shop"), objects.namespace("cni")
    _, flags = init(*namespaces, stored("web", "shop"), stored("agent", "cni", SYSTEM))
    pods = (objects.pod("a", name, priority_class="system-node-critical") for name in ("shop", "cni"))
    results = answer("mutate", "-f", saved(tmp_path / "pods", *pods), *flags)
    assert [each["outcome"] for each in results] == ["Refused", "Unchanged"]


def test_the_tiers_that_it_suggests_stay_below_the_clusters_classes(init):
    classes = objects.priority_class("high", 1000), objects.priority_class("calm", 2000, policy=NEVER)
    policy = yaml.safe_load(init(objects.namespace("shop"), *classes, stored("web", "shop"))[0].stdout)
    assert list(policy["priority"]["tiers"].values()) == [800, 600, 400, 200]
    assert policy["preemptionPolicy"]["preempting"] == ["high"]


def test_it_says_what_it_could_not_reconcile(init):
    high = objects.priority_class("high", 1000)
    result, _ = init(
        objects.namespace("shop", enabled=False),
        high,
        objects.quota("cap", "shop", classes=["high"]),
        stored("db", "shop", high, labels={OWN_POLICY: NEVER}),
    )
    for problem in ("1 workload would lose preemption", "ResourceQuota shop/cap"):
        assert f"warning: not reconciled: {problem}" in result.stderr
        assert f"# - {problem}" in result.stdout
