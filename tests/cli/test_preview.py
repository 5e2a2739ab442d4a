import random

import pytest

from sandbox import objects
from tests.support.commands import ON_EXAMPLES, answer, error_of, podrank, saved
from tests.support.ranks import BATCH, NEVER, POLICY, PREEMPT, PROD, REASON, TIER, rank_of

PREEMPTING = {"preemptionPolicy": {"default": PREEMPT}}
THROUGH_PODRANK = ("--preempt-for", "default-scheduler")
CLUSTER = (objects.namespace("shop", enabled=False), objects.namespace("legacy", enabled=False))


def running(name, namespace, owner=None, **options):
    options = {"cpu": 1, "priority": 0, "preemptionPolicy": PREEMPT, "node": "n1"} | options
    pod = objects.pod(name, namespace, status=objects.running_status(), **options)
    if owner:
        pod["metadata"]["ownerReferences"] = [{"kind": owner[0], "name": owner[1], "controller": True}]
    return pod


@pytest.fixture
def preview(tmp_path):
    def run(*manifests, policy=None, flags=("--opt-in", "shop")):
        snapshot, rules = saved(tmp_path / "s", *CLUSTER, *manifests), saved(tmp_path / "p", policy or {})
        report = answer("preview", "--snapshot", snapshot, "--policy", rules, *flags)
        return report | {"by_name": {change["name"]: change for change in report["changes"]}}

    return run


def test_the_classic_outage_is_named_with_its_cause(preview):
    report = preview(running("web", "shop"), running("db", "legacy"), policy=PREEMPTING)
    assert report["by_name"]["db"]["risk"] == {
        "pods": 1,
        "preemptors": ["shop/pod/web"],
        "preemptorCount": 1,
        "untilRestarted": False,
        "unguarded": 0,
        "guards": ["NotOptedIn"],
        "exposed": 1,
    }
    assert report["by_name"]["web"]["effects"] == ["PossibleVictim", "NewPreemptor", "Raised"]
    assert report["by_name"]["web"]["risk"]["untilRestarted"]


@pytest.fixture
def printed(tmp_path):
    def run(*manifests, policy=None, flags=()):
        snapshot, rules = saved(tmp_path / "s", *CLUSTER, *manifests), saved(tmp_path / "p", policy or {})
        return podrank(
            "preview", "--snapshot", snapshot, "--policy", rules, "--opt-in", "shop", *flags
        ).stdout

    return run


def test_a_pod_is_called_guarded_only_where_the_guards_bind(printed):
    pods = running("web", "shop"), running("db", "legacy")
    alone = printed(*pods, policy=PREEMPTING)
    assert "2 running pods would be newly at risk" in alone
    assert "not enforced (NotOptedIn)" in alone
    through_podrank = printed(*pods, policy=PREEMPTING, flags=THROUGH_PODRANK)
    assert "Nothing gets worse" in through_podrank
    assert "9500 preempts" in through_podrank


def test_the_headline_counts_a_database_that_loses_preemption_and_its_lead(printed):
    database = running("db", "shop", priority_class="high", priority=1000)
    headline = printed(objects.priority_class("high", 1000), database, running("web", "shop")).splitlines()[2]
    assert headline == (
        "1 workload would lose preemption, such as shop/pod/db. "
        "1 workload would no longer outrank another, such as shop/pod/db."
    )


def test_the_headline_counts_a_pod_that_waiting_pods_would_get_ahead_of(printed):
    pods = running("prod", "legacy"), running("web", "shop")
    assert "Nothing gets worse" in printed(*pods)
    waiting = objects.pod("more", "shop", cpu=1, priority=0)
    assert "1 pod could lose room to waiting pods on a restart, such as legacy/pod/prod." in printed(
        *pods, waiting
    )


def test_placeholders_are_out_of_reach_only_where_podrank_does_not_preempt(printed):
    spare = (
        objects.priority_class("spare", -1),
        running("spare", "legacy", priority_class="spare", priority=-1),
    )
    alone = printed(*spare, running("web", "shop"))
    assert "1 workload would lose preemption" in alone
    assert "no longer displace the 1 running pod of negative priority" in alone
    assert "Nothing gets worse" in printed(*spare, running("web", "shop"), flags=THROUGH_PODRANK)


def test_a_pod_that_preempts_through_podrank_today_does_not_change(preview):
    reason = {REASON: "the tier; PreemptLowerPriority by label, through podrank; came with no class"}
    stored = {"priority_class": PROD[0], "priority": 9500, "preemptionPolicy": NEVER}
    pod = running("web", "shop", labels={POLICY: PREEMPT}, annotations=reason, **stored)
    assert preview(pod, flags=("--opt-in", "shop", *THROUGH_PODRANK))["changes"] == []


def test_one_huge_name_does_not_widen_every_row(printed):
    pods = [running(f"p{number}", "shop") for number in range(20)]
    assert len(printed(running("a" * 2**20, "shop"), *pods, policy=PREEMPTING)) < 50_000


def test_by_default_nobody_is_at_risk_but_the_label_is_pointed_out(preview):
    report = preview(running("web", "shop"), running("db", "legacy"))
    assert [change["effects"] for change in report["changes"]] == [["LosesPreemption", "Raised"]]
    assert "above 1 running pod" in report["notes"][0]
    forbidding = {"rules": [{"allowPreemption": False}]}
    assert preview(running("web", "shop"), running("db", "legacy"), policy=forbidding)["notes"] == []


def test_lowering_a_workload_exposes_it_to_a_preemptor_that_does_not_change(preview):
    report = preview(
        objects.priority_class("top", 9000),
        objects.priority_class("middle", 6000),
        running("web", "shop", priority_class="top", priority=9000),
        running("batch", "legacy", priority_class="middle", priority=6000),
        policy={"rules": [{"maxPriority": 5999, "defaultClass": "koord-batch", "onExcess": "Lower"}]},
    )
    web = report["by_name"]["web"]
    assert (web["risk"]["preemptors"], web["risk"]["unguarded"]) == (["legacy/pod/batch"], 1)
    assert (web["victimsToday"], rank_of({"spec": web["after"]})) == (1, BATCH)


@pytest.mark.parametrize(("flags", "exposed"), [((), 3), (THROUGH_PODRANK, 1)])
def test_the_guards_let_go_only_what_a_budget_can_spare(preview, flags, exposed):
    labels = {"app": "db", TIER: "koord-free"}
    status = {"disruptionsAllowed": 1, "desiredHealthy": 2}
    report = preview(
        running("web", "shop", labels={POLICY: PREEMPT}),
        *(running(f"db-{n}", "shop", ("StatefulSet", "db"), labels=labels) for n in range(3)),
        objects.pdb("db", "shop", selector={"app": "db"}, status=status),
        flags=("--opt-in", "shop", *flags),
    )
    first = report["changes"][0]
    assert (first["pods"], first["risk"]["unguarded"]) == (["db-0", "db-1", "db-2"], 1)
    assert first["risk"]["guards"] == ["DisruptionBudget"]
    assert first["risk"]["exposed"] == exposed


def test_pods_are_grouped_by_deployment_and_by_cron_job_even_between_its_runs(preview):
    hashed = {"pod-template-hash": "abc"}
    done = running("night-1", "shop", ("Job", "night-29000000")) | {"status": {"phase": "Succeeded"}}
    report = preview(*(running(n, "shop", ("ReplicaSet", "web-abc"), labels=hashed) for n in "ab"), done)
    assert [(each["kind"], each["name"], each["pods"]) for each in report["changes"]] == [
        ("Deployment", "web", ["a", "b"]),
        ("CronJob", "night", []),
    ]


@pytest.mark.parametrize("annotations", [None, {REASON: "the tier; came with no class"}])
def test_a_ranked_pod_is_followed_by_one_that_asks_as_its_template_does(preview, annotations):
    pod = running(
        "web", "shop", annotations=annotations, priority_class=PROD[0], priority=9500, preemptionPolicy=NEVER
    )
    assert preview(pod)["changes"] == []
    (change,) = preview(pod, policy={"rules": [{"defaultClass": "koord-batch"}]})["changes"]
    assert rank_of({"spec": change["after"]}) == BATCH


def test_refusals_and_conflicts(preview):
    report = preview(
        objects.priority_class("high", 1000),
        objects.priority_class("koord-mid", 7000),
        objects.quota("q", "shop", classes=["high"]),
        running("counted", "shop", priority_class="high", priority=1000),
        running("orphan", "shop", priority_class="gone", priority=5),
        running("plain", "shop"),
        running("mid", "shop", labels={TIER: "koord-mid"}),
        policy={"rules": [{"allowedClasses": ["high", "koord-prod", "typo"]}]},
    )
    assert (report["changes"][0]["name"], report["changes"][0]["effects"]) == ("mid", ["Refused"])
    conflicts = {each["name"]: each["message"] for each in report["conflicts"]}
    assert list(conflicts) == ["shop/q", "gone", "typo", "koord-mid", "high"]
    assert "add podrank.high.1000.never" in conflicts["shop/q"]


def test_a_quota_is_a_conflict_when_it_gets_a_pod_refused_too(preview):
    report = preview(
        objects.priority_class("usual", 9000) | {"globalDefault": True},
        objects.quota("q", "shop", classes=["usual"]),
        running("web", "shop", labels={TIER: "koord-batch"}),
        policy={"rules": [{"maxPriority": 6000}]},
    )
    assert report["changes"][0]["effects"] == ["Refused"]
    assert [each["name"] for each in report["conflicts"]] == ["shop/q"]


def test_a_class_that_a_tier_only_equals_no_longer_outranks_it(preview):
    classes = objects.priority_class("level", 9500), objects.priority_class("above", 9501)
    assert [each["name"] for each in preview(*classes, running("web", "shop"))["conflicts"]] == ["level"]


def test_one_namespace_shows_its_workloads_and_their_victims(preview):
    pods = [running("web", "shop"), running("db", "legacy"), running("x", "ml", labels={POLICY: NEVER})]
    flags = ("--opt-in", "shop,ml", "-n")
    assert set(preview(*pods, policy=PREEMPTING, flags=(*flags, "shop"))["by_name"]) == {"web", "db", "x"}
    assert set(preview(*pods, policy=PREEMPTING, flags=(*flags, "ml"))["by_name"]) == {"x"}


@pytest.mark.parametrize("seed", range(20))
def test_pooling_agrees_with_comparing_every_pair(preview, seed):
    dice, values = random.Random(seed), {"low": -5, "mid": 4000, "top": 8000}
    pods = []
    for number in range(12):
        name = dice.choice([None, None, *values])
        labels = dice.choice([{}, {POLICY: PREEMPT}, {POLICY: PREEMPT, TIER: "koord-free"}])
        stored = {"priority_class": name, "priority": values.get(name, 0), "labels": labels}
        pods.append(running(f"p{number}", dice.choice(["shop", "legacy"]), **stored))
    report = preview(
        *pods,
        *(objects.priority_class(*each) for each in values.items()),
        policy={"rules": [{"maxPriority": 5999, "defaultClass": "koord-batch", "onExcess": "Lower"}]},
    )
    changes = report["by_name"]
    before = {pod["metadata"]["name"]: pod["spec"] for pod in pods}
    after = before | {name: change["after"] for name, change in changes.items()}
    for victim in before:
        lowest = min(before[victim]["priority"], after[victim]["priority"])
        expected = sum(
            after[name]["preemptionPolicy"] == PREEMPT
            and after[name]["priority"] > lowest
            and before[name]["priority"] <= before[victim]["priority"]
            for name in before
        )
        assert (changes.get(victim, {}).get("risk") or {}).get("preemptorCount", 0) == expected
    assert sum(each["newVictims"] for each in changes.values()) == sum(
        each["risk"]["preemptorCount"] for each in changes.values() if each["risk"]
    )
    for side in ("before", "after"):
        assert sum(level[side].get("cpu", 0) for level in report["levels"]) == 12_000


def test_the_terminal_shows_the_most_dangerous_first_and_says_what_it_cut():
    lines = podrank("preview", *ON_EXAMPLES, "--opt-in", "analytics", "--limit", "1").stdout.splitlines()
    start = lines.index("Possible victims (6)")
    assert lines[start + 2].split()[:3] == ["ml", "job/sweep", "3"]
    assert lines[start + 3].startswith("... and 5 more")


def test_an_unreadable_pod_is_a_warning_and_stays_out_of_the_json(tmp_path):
    odd = running("odd", "shop", cpu="lots")
    odd["metadata"]["uid"] = "from-a-cluster"
    snapshot = saved(tmp_path / "s", *CLUSTER, odd)
    result = podrank("preview", "--snapshot", snapshot, "-o", "json")
    assert result.stderr.startswith("warning: Pod shop/odd cannot be read")
    assert result.stdout.startswith("{")


def test_mistakes_never_read_as_no_risk(tmp_path):
    assert "did you mean analytics?" in error_of("preview", *ON_EXAMPLES, "--opt-in", "analitics")
    empty = saved(tmp_path / "s", *CLUSTER)
    assert "holds no pods" in error_of("preview", "--snapshot", empty)
    partial = saved(tmp_path / "pods", running("web", "shop"))
    assert "lacks the Namespace shop" in podrank("preview", "--snapshot", partial).stderr
    assert "would overwrite" in error_of("preview", "--snapshot", empty, "--html", empty)
