"""Which pods are spared podrank's guesses, what each may still do, and that no limit is spared with them."""

import pytest

from sandbox.objects import pod, priority_class, quota, ref
from tests.support.admission import admit, ranker_for
from tests.support.clusters import read
from tests.support.ranks import (
    BATCH,
    FREE,
    MID,
    NEVER,
    OWN_POLICY,
    OWN_TIER,
    POLICY,
    PREEMPT,
    PROD,
    QOS,
    REASON,
    TIER,
    UNCLASSED,
    UNRANKED,
    rank_of,
)
from webhook.admission.outcome import Refused
from webhook.policy.effective import effective_priority

CLASSES = [
    priority_class("high", 1000),
    priority_class("spare", -10),
    priority_class("calm", 50, policy=NEVER),
]
HIGH, MANAGED_HIGH = ("high", 1000, PREEMPT), ("podrank.high.1000.never", 1000, NEVER)
KUEUE = {"kueue.x-k8s.io/managed": "true"}
MAY_PREEMPT = {OWN_POLICY: PREEMPT}
DEFAULT = ["default-scheduler"]
MEMBER = {"schedulingGroup": {"podGroupName": "train"}}


def rule(**keys):
    return {"rules": [{"name": "dev", **keys}]}


def group(**spec):
    return ref("PodGroup", "train", "default", api_version="scheduling.k8s.io/v1beta1") | {"spec": spec}


def admitted(policy=None, cluster=(), preempt_for=(), daemon=False, **options):
    """The pod as stored, or why it is refused, and the ranker."""
    ranker, manifest = ranker_for(policy, *CLASSES, *cluster, preempt_for=preempt_for), pod("a", **options)
    if daemon:
        manifest["metadata"]["ownerReferences"] = [{"kind": "DaemonSet", "name": "a", "controller": True}]
    named = ranker.catalog.classes.get(options.get("priority_class")) or ranker.catalog.unnamed
    manifest["spec"] |= {"priority": named.value, "preemptionPolicy": named.preemption_policy}
    outcome, after = admit(manifest, ranker)
    return outcome.reason if isinstance(outcome, Refused) else after, ranker


def case(name, expected, policy=None, **options):
    return pytest.param(options | {"policy": policy}, expected, id=name)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        case("Koordinator's scheduler gets the guesses", BATCH, schedulerName="koord-scheduler"),
        case("so does one that podrank preempts for", BATCH, schedulerName="own", preempt_for=["own"]),
        case("another scheduler does not", UNRANKED, schedulerName="volcano"),
        case("nor does Kueue", HIGH, labels=KUEUE, priority_class="high"),
        case("but podrank still preempts for it", UNCLASSED, labels=KUEUE, preempt_for=DEFAULT),
        case(
            "a label applies there", MID, schedulerName="kai", labels={OWN_TIER: "koord-mid", POLICY: NEVER}
        ),
        case("so does a rule", FREE, rule(defaultClass="koord-free", preemptionPolicy=NEVER), labels=KUEUE),
        case("a DaemonSet keeps its class", HIGH, daemon=True, priority_class="high"),
        case("with none, it is not best-effort and gains no right to preempt", PROD, daemon=True),
        case("unless its label says so", BATCH, daemon=True, labels={QOS: "BE"}),
        case("or the rule allows nothing else", BATCH, rule(maxPriority=5999), daemon=True),
        case("podrank's tier label comes first", MID, labels={OWN_TIER: "koord-mid", TIER: "koord-free"}),
        case("so does its policy label", HIGH, priority_class="high", labels=MAY_PREEMPT | {POLICY: NEVER}),
        case("a listed class", HIGH, {"preemptionPolicy": {"preempting": ["high"]}}, priority_class="high"),
        case(
            "a rule comes before the list",
            MANAGED_HIGH,
            {"preemptionPolicy": {"preempting": ["high"]}} | rule(preemptionPolicy=NEVER),
            priority_class="high",
        ),
        case(
            "a label before the rule",
            HIGH,
            rule(preemptionPolicy=NEVER),
            priority_class="high",
            labels=MAY_PREEMPT,
        ),
        case("a PodGroup with no class", UNRANKED, rule(defaultClass="high"), cluster=[group()], **MEMBER),
        case(
            "a PodGroup's class",
            HIGH,
            cluster=[group(priorityClassName="high")],
            priority_class="calm",
            **MEMBER,
        ),
        case("a PodGroup still to come", UNRANKED, labels={OWN_TIER: "koord-mid"}, **MEMBER),
        case(
            "a member of a preempt-for scheduler", UNCLASSED, cluster=[group()], preempt_for=DEFAULT, **MEMBER
        ),
        case(
            "a PodGroup whose policy must match too",
            HIGH,
            cluster=[group(priorityClassName="high", preemptionPolicy=PREEMPT)],
            preempt_for=DEFAULT,
            **MEMBER,
        ),
        case(
            "a system pod never depends on the sidecar",
            ("system-node-critical", 2_000_001_000, PREEMPT),
            priority_class="system-node-critical",
            preempt_for=DEFAULT,
        ),
        case("Audit mode", HIGH, {"mode": "Audit"}, priority_class="high", preempt_for=DEFAULT),
        case(
            "a class of its own is between it and Koordinator",
            MANAGED_HIGH,
            priority_class="high",
            labels={QOS: "BE"},
        ),
    ],
)
def test_the_stored_rank(options, expected):
    assert rank_of(admitted(**options)[0]) == expected


CLAIMS = {
    "another scheduler": {"schedulerName": "mine"},
    "a Kueue label": {"labels": KUEUE},
    "a forged owner": {"daemon": True},
    "a PodGroup that does not exist": MEMBER,
}


@pytest.mark.parametrize("claim", CLAIMS.values(), ids=CLAIMS)
def test_no_claim_gets_past_a_limit(claim):
    assert "allows at most 999" in admitted(rule(maxPriority=999), priority_class="high", **claim)[0]
    assert "allows at most -1" in admitted(rule(maxPriority=-1), **claim)[0]
    assert "choose one of spare" in admitted(rule(allowedClasses=["spare"]), **claim)[0]
    stored, ranker = admitted(rule(allowPreemption=False), priority_class="high", **claim)
    assert rank_of(stored) == MANAGED_HIGH
    effective = effective_priority(read(stored), ranker)
    assert (effective.preemption_policy, effective.never_by_default) == (NEVER, False)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        case(
            "a PodGroup past a limit cannot be lowered",
            "the PodGroup's priorityClassName",
            rule(maxPriority=100, defaultClass="calm", onExcess="Lower"),
            cluster=[group(priorityClassName="high")],
            **MEMBER,
        ),
        case(
            "a PodGroup that must preempt",
            "its PodGroup preempts and rule dev forbids",
            rule(allowPreemption=False),
            cluster=[group(preemptionPolicy=PREEMPT)],
            **MEMBER,
        ),
        case(
            "BE in the prod band", "BE at priority 9500", rule(defaultClass="koord-prod"), labels={QOS: "BE"}
        ),
        case("BE in no band", "BE at priority 1000", labels={QOS: "BE", OWN_TIER: "high"}),
        case(
            "a tier label that Koordinator lacks",
            f"unless its label {TIER}",
            labels={QOS: "BE", TIER: "high"},
        ),
        case(
            "LSR lowered out of the prod band",
            f"LSR unless its label {TIER} is koord-prod",
            rule(maxPriority=5999, defaultClass="koord-batch", onExcess="Lower"),
            labels={QOS: "LSR", TIER: "koord-prod"},
        ),
    ],
)
def test_a_refusal_names_its_cause(options, expected):
    assert expected in admitted(**options)[0]


KOORD_PROD = [priority_class("koord-prod", 9000)]


@pytest.mark.parametrize("preempt_for", [[], DEFAULT], ids=["the scheduler preempts", "podrank preempts"])
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        case("nothing asked", (9500, NEVER, "never_by_default from_tier ranked_by_qos"), cpu=1),
        case("a policy label", (5500, PREEMPT, "from_tier ranked_by_qos"), labels=MAY_PREEMPT),
        case("a tier label", (9500, NEVER, "never_by_default from_tier"), labels={OWN_TIER: "koord-prod"}),
        case("a class", (1000, NEVER, "never_by_default names_own_class"), priority_class="high"),
        case("a class that never preempts", (50, NEVER, "names_own_class"), priority_class="calm"),
        case("a placeholder", (-10, NEVER, "never_by_default"), priority_class="spare"),
        case(
            "a rule's Never",
            (1000, NEVER, "names_own_class"),
            rule(preemptionPolicy=NEVER),
            priority_class="high",
        ),
        case(
            "Keep", (1000, PREEMPT, "names_own_class"), rule(preemptionPolicy="Keep"), priority_class="high"
        ),
        case("a DaemonSet", (1000, PREEMPT, "names_own_class"), daemon=True, priority_class="high"),
        case("Kueue's pod is judged by the guess it was spared", (9500, PREEMPT, ""), labels=KUEUE, cpu=1),
        case("so is Volcano's", (5500, PREEMPT, ""), schedulerName="volcano"),
        case(
            "held back by a quota",
            (1000, PREEMPT, "names_own_class"),
            cluster=[quota("cap", classes=["high"])],
            priority_class="high",
            labels=MAY_PREEMPT,
        ),
        case(
            "a guess at a class with a tier's name",
            (9000, PREEMPT, "from_tier ranked_by_qos"),
            cluster=KOORD_PROD,
            cpu=1,
            labels=MAY_PREEMPT,
        ),
        case(
            "the same class, named",
            (9000, PREEMPT, "from_tier"),
            cluster=KOORD_PROD,
            priority_class="koord-prod",
            labels=MAY_PREEMPT,
        ),
    ],
)
def test_what_the_sidecar_reads_from_the_stored_pod(options, expected, preempt_for):
    stored, ranker = admitted(preempt_for=preempt_for, **options)
    found = effective_priority(read(stored), ranker)
    flags = ("never_by_default", "from_tier", "ranked_by_qos", "names_own_class")
    assert (
        found.effective,
        found.preemption_policy,
        " ".join(f for f in flags if getattr(found, f)),
    ) == expected


def test_the_reason_says_who_preempts():
    stored, _ = admitted(priority_class="high", labels=MAY_PREEMPT, preempt_for=DEFAULT)
    assert rank_of(stored) == MANAGED_HIGH
    assert f"{PREEMPT} by label, through podrank" in stored["metadata"]["annotations"][REASON]
