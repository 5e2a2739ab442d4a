"""Quotas, namespace rules, Audit mode and the ValidatingAdmissionPolicy, on a real API server."""

from contextlib import contextmanager

import pytest

from sandbox import objects
from sandbox.kube import ApiError
from sandbox.objects import pod, priority_class, quota
from sandbox.registration import install_admission_policy
from sandbox.waiting import wait_for
from tests.support.live import existing, refusal, registered_webhook, wait_for_class, wait_for_rank
from tests.support.ranks import BATCH, FREE, MID, NEVER, POLICY, PREEMPT, PROD, TIER, UNRANKED, rank_of

HIGH = ("high", 1000, PREEMPT)
MANAGED_HIGH = ("podrank.high.1000.never", 1000, NEVER)
LOW = ("podrank.low.10.never", 10, NEVER)


def rule(name, **limits):
    return {"name": name, "namespaceSelector": {"matchLabels": {"env": name}}, **limits}


RULES = {
    "rules": [
        rule("strict", defaultClass="low", allowedClasses=["low", "koord-batch"]),
        rule("gentle", defaultClass="koord-free", maxPriority=5999, onExcess="Lower", allowPreemption=False),
    ]
}


@pytest.fixture(scope="module", autouse=True)
def webhook(control_plane, kube):
    kube.create_all(priority_class("high", 1000), priority_class("low", 10))
    install_admission_policy(kube)
    with registered_webhook(control_plane, policy=RULES) as server:
        wait_for_class(kube, MANAGED_HIGH[0])
        yield server


@pytest.fixture
def with_quota(kube, new_namespace):
    """Returns a new namespace, once podrank and the API server both know of its quota."""

    def create(**scope):
        name = new_namespace()
        kube.create_with_status(quota("cap", name, **scope))
        # One watch carries both quotas, in order, so whoever has seen this one has seen the first.
        kube.create_with_status(quota("marker", marker := new_namespace(), classes=["low"]))
        wait_for(lambda: "exceeded quota" in refusal(kube, pod("a", marker, priority_class="low")))
        return name

    return create


@contextmanager
def policy_in_force(webhook, policy):
    def switch(to):
        reloads = webhook.metric("podrank_policy_reloads_total", result="applied")
        webhook.write_policy(to)
        wait_for(lambda: webhook.metric("podrank_policy_reloads_total", result="applied") > reloads)

    switch(policy)
    try:
        yield
    finally:
        switch(RULES)


@pytest.mark.parametrize("named", ["high", MANAGED_HIGH[0]])
@pytest.mark.parametrize(
    "scope",
    [
        pytest.param({"classes": ["high"]}, id="on the base"),
        pytest.param({"classes": ["high", MANAGED_HIGH[0]]}, id="on both"),
        pytest.param({"operator": "NotIn", "classes": [MANAGED_HIGH[0]]}, id="on all but the variant"),
        pytest.param({"operator": "Exists"}, id="on any class"),
        pytest.param({"operator": None}, id="unscoped"),
    ],
)
def test_no_pod_escapes_a_quota_of_zero(kube, with_quota, scope, named):
    with pytest.raises(ApiError, match="exceeded quota: cap"):
        kube.create(pod("a", with_quota(**scope), priority_class=named))


@pytest.mark.parametrize("options", [{}, {"labels": {TIER: "koord-prod"}}, {"priority_class": PROD[0]}])
def test_a_tier_does_not_lift_a_pod_out_of_the_quota_for_pods_with_no_class(kube, with_quota, options):
    assert "exceeded quota: cap" in refusal(kube, pod("a", with_quota(operator="DoesNotExist"), **options))


def test_a_tier_does_not_lift_a_pod_out_of_the_quota_on_the_global_default(kube, with_quota):
    namespace = with_quota(classes=["standard"])
    with existing(kube, priority_class("standard", 100, global_default=True)):
        wait_for(lambda: "exceeded quota: cap" in refusal(kube, pod("a", namespace)))
        assert "exceeded quota: cap" in refusal(kube, pod("a", namespace, labels={TIER: "koord-prod"}))
    wait_for_rank(kube, pod("a", namespace), BATCH)


def test_a_quota_keeps_the_base_class_until_its_advice_is_followed(kube, with_quota):
    namespace = with_quota(pods=2, classes=["high"])
    first = kube.create(pod("first", namespace, priority_class="high"))
    assert rank_of(first) == ("high", 1000, NEVER)
    assert first.warnings == [
        f"podrank: ResourceQuota cap keeps this pod from class {MANAGED_HIGH[0]}: "
        f"add {MANAGED_HIGH[0]} to its PriorityClass scope"
    ]

    addition = {
        "op": "add",
        "path": "/spec/scopeSelector/matchExpressions/0/values/-",
        "value": MANAGED_HIGH[0],
    }
    kube.patch(quota("cap", namespace), [addition])
    second = pod("second", namespace, priority_class="high")
    wait_for_rank(kube, second, MANAGED_HIGH)
    with_quota(operator=None)  # lets the API server's own cache catch up
    assert kube.create(second).warnings == []
    assert "exceeded quota" in refusal(kube, pod("third", namespace, priority_class="high"))


@pytest.mark.parametrize("options", [{"labels": {TIER: "koord-prod"}}, {"priority_class": PROD[0], "cpu": 1}])
def test_a_quota_on_a_tier_leaves_the_pod_with_no_class(kube, with_quota, options):
    stored = kube.create(pod("a", with_quota(classes=["koord-prod"]), **options))
    assert rank_of(stored) == (None, 0, NEVER)
    assert PROD[0] in stored.warnings[0]


def test_a_quota_that_would_not_count_the_pod_holds_nothing_back(kube, with_quota):
    namespace = with_quota(classes=["low"])
    only_jobs = quota("jobs", namespace, classes=["high"])
    only_jobs["spec"]["scopes"] = ["Terminating"]
    kube.create_with_status(only_jobs)
    job_pod = pod("a", namespace, priority_class="high", activeDeadlineSeconds=60)
    wait_for(lambda: "exceeded quota: jobs" in refusal(kube, job_pod))
    assert rank_of(kube.create(pod("a", namespace, priority_class="high"))) == MANAGED_HIGH


def test_a_managed_class_escapes_no_quota_where_podrank_does_not_rank(kube, new_namespace):
    escapee = pod("a", "kube-system", priority_class=MANAGED_HIGH[0])
    assert "is managed by podrank" in wait_for(lambda: refusal(kube, escapee))
    assert rank_of(kube.create(pod("a", "kube-system", priority_class="high"))) == HIGH

    kube.create_with_status(quota("cap", outside := new_namespace(enabled=False), classes=["high"]))
    wait_for(lambda: "exceeded quota" in refusal(kube, pod("a", outside, priority_class=MANAGED_HIGH[0])))


def test_a_ranked_pod_can_still_be_updated_after_its_namespace_opts_out(kube, new_namespace):
    stored = kube.create(pod("a", namespace := new_namespace()))
    kube.patch(objects.namespace(namespace), {"metadata": {"labels": {"podrank.io/enabled": None}}})
    wait_for_rank(kube, pod("b", namespace), UNRANKED)
    assert rank_of(kube.patch(stored, {"metadata": {"labels": {"a": "b"}}})) == BATCH


@pytest.mark.parametrize(
    "options",
    [
        {"priority_class": "high"},
        {"priority_class": MANAGED_HIGH[0]},
        {"priority_class": "system-node-critical"},
        {"labels": {TIER: "koord-prod", "env": "other"}},
    ],
)
def test_a_rule_denies(kube, new_namespace, options):
    with pytest.raises(ApiError, match=r"403.*rule strict does not allow.*one of koord-batch, low"):
        kube.create(pod("a", new_namespace(labels={"env": "strict"}), **options))


@pytest.mark.parametrize(
    ("env", "options", "expected", "label"),
    [
        pytest.param("strict", {"cpu": 1}, LOW, None, id="the default"),
        pytest.param("strict", {"labels": {TIER: "koord-batch"}}, BATCH, "koord-batch", id="an allowed tier"),
        pytest.param(
            "gentle", {"labels": {TIER: "koord-prod"}}, FREE, "koord-free", id="lowered and relabelled"
        ),
        pytest.param("gentle", {"priority_class": "system-node-critical"}, FREE, None, id="a system class"),
        pytest.param(
            "gentle",
            {"priority_class": "high", "labels": {POLICY: PREEMPT}},
            MANAGED_HIGH,
            None,
            id="forced Never",
        ),
    ],
)
def test_a_rule_ranks(kube, new_namespace, env, options, expected, label):
    stored = kube.create(pod("a", new_namespace(labels={"env": env}), **options))
    assert (rank_of(stored), stored["metadata"].get("labels", {}).get(TIER)) == (expected, label)


def test_the_default_of_a_rule_beats_the_global_default(kube, new_namespace):
    with existing(kube, priority_class("standard", 1000, global_default=True)):
        wait_for_rank(kube, pod("a", new_namespace()), ("podrank.standard.1000.never", 1000, NEVER))
        assert rank_of(kube.create(pod("a", new_namespace(labels={"env": "strict"})))) == LOW
    wait_for_rank(kube, pod("a"), UNRANKED)


def test_audit_changes_and_refuses_nothing_but_keeps_the_quotas(kube, new_namespace, with_quota, webhook):
    strict, capped = new_namespace(labels={"env": "strict"}), with_quota(classes=["high"])
    with policy_in_force(webhook, RULES | {"mode": "Audit"}):
        plain, excessive = kube.create_all(
            pod("plain", strict), pod("excessive", strict, priority_class="high")
        )
        assert (rank_of(plain), plain["metadata"].get("annotations")) == (UNRANKED, None)
        assert rank_of(excessive) == HIGH
        assert "would be refused" in excessive.warnings[0]
        assert webhook.metric("podrank_admissions_total", outcome="would_patch") == 1
        assert webhook.metric("podrank_admissions_total", outcome="would_refuse") == 1
        assert "exceeded quota" in refusal(kube, pod("a", capped, priority_class=MANAGED_HIGH[0]))
        assert rank_of(kube.create(pod("a", capped, priority_class=MID[0]))) == UNRANKED


@pytest.mark.parametrize(
    ("off", "expected"),
    [
        ("priority", [("podrank.none.0.never", 0, NEVER), MANAGED_HIGH]),
        ("preemptionPolicy", [("podrank.koord-batch.5500.preempt", 5500, PREEMPT), HIGH]),
    ],
)
def test_each_transformer_has_its_own_switch(kube, new_namespace, webhook, off, expected):
    namespace = new_namespace()
    with policy_in_force(webhook, {off: {"enabled": False}}):
        stored = kube.create_all(pod("a", namespace), pod("b", namespace, priority_class="high"))
    assert [rank_of(one) for one in stored] == expected
