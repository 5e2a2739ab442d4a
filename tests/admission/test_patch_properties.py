"""What holds for every pod, under any mix of rules, quotas and global defaults."""

import copy
from dataclasses import dataclass

from hypothesis import given, settings
from hypothesis import strategies as st

from sandbox import objects
from tests.support.admission import admit, patched, put, ranker_for
from tests.support.clusters import read
from tests.support.ranks import NEVER, OWN_POLICY, OWN_TIER, POLICY, PREEMPT, QOS, REASON, TIER, rank_of
from webhook.admission.outcome import Patched, Refused, Unchanged
from webhook.policy.effective import effective_priority
from webhook.policy.ranker import Ranker

TIERS = ["koord-prod", "koord-batch", "scrap"]
CLASSES = ["high", "standard", "koord-prod", "none", "x" * 60]
BASES = [*TIERS, *CLASSES, "missing"]
SCHEDULER = "default-scheduler"
DAEMON_SET = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "a", "controller": True}
FIELDS = ("priorityClassName", "priority", "preemptionPolicy")
VALUES = st.sampled_from([-10, 0, 1000, 9000])
POLICIES = st.sampled_from([NEVER, PREEMPT])


def some_of(**optional):
    return st.fixed_dictionaries({}, optional=optional)


def mostly(usual, rare):
    return st.sampled_from([usual, usual, usual, rare])


RULES = some_of(
    defaultClass=st.sampled_from(BASES),
    allowedClasses=st.lists(st.sampled_from(BASES), min_size=1, unique=True),
    maxPriority=st.sampled_from([-5, 1000, 5999]),
    onExcess=mostly("Lower", "Deny"),
    allowPreemption=st.booleans(),
    preemptionPolicy=st.sampled_from([NEVER, PREEMPT, "Keep"]),
)
POLICY_FILES = st.fixed_dictionaries(
    {
        "mode": mostly("Enforce", "Audit"),
        "priority": st.fixed_dictionaries({"enabled": mostly(True, False), "tiers": st.just({"scrap": -20})}),
        "preemptionPolicy": some_of(enabled=mostly(True, False), default=st.sampled_from([PREEMPT, "Keep"])),
        "rules": st.lists(RULES, max_size=1),
    }
)
LABELS = some_of(
    **{
        TIER: st.sampled_from([*BASES, "", "system-node-critical"]),
        POLICY: st.sampled_from([NEVER, PREEMPT, "never"]),
        QOS: st.sampled_from(["BE", "LS", "junk"]),
        OWN_TIER: st.sampled_from(BASES),
        OWN_POLICY: POLICIES,
        "kueue.x-k8s.io/managed": st.just("true"),
        "example.com/a~b": st.just(NEVER),
    }
)


@dataclass
class Scene:
    ranker: Ranker
    pod: dict
    quotas: list
    """Each an operator and its class names."""

    def counted_by(self, class_name):
        tests = {
            "In": lambda names: class_name in names,
            "NotIn": lambda names: class_name not in names,
            "Exists": lambda _: bool(class_name),
            "DoesNotExist": lambda _: not class_name,
        }
        return {number for number, (operator, names) in enumerate(self.quotas) if tests[operator](names)}


def by_priority_plugin(name, classes):
    """The three fields as the API server fills them in, both before podrank and after it."""
    chosen = classes[name] if name else next((one for one in classes.values() if one.global_default), None)
    return (chosen.name, chosen.value, chosen.preemption_policy) if chosen else (None, 0, PREEMPT)


@st.composite
def scenes(draw):
    default = draw(st.sampled_from([None, "standard"]))
    names = ["standard", *draw(st.lists(st.sampled_from(CLASSES), unique=True))]
    classes = [
        objects.priority_class(name, draw(VALUES), policy=draw(POLICIES), global_default=name == default)
        for name in names
    ]
    ranker = ranker_for(draw(POLICY_FILES), *classes, preempt_for=draw(st.sampled_from([[], [SCHEDULER]])))
    managed = [variant.fields for variant in ranker.catalog.variants()]
    for fields in managed:
        put(
            ranker.store,
            objects.priority_class(fields.class_name, fields.priority, policy=fields.preemption_policy),
        )

    scoped = st.lists(
        st.sampled_from(BASES + [fields.class_name for fields in managed]), min_size=1, max_size=4
    )
    term = st.tuples(st.sampled_from(["In", "NotIn"]), scoped) | st.tuples(
        st.sampled_from(["Exists", "DoesNotExist"]), st.none()
    )
    quotas = draw(st.lists(term, max_size=2))
    for number, (operator, values) in enumerate(quotas):
        put(ranker.store, objects.quota(f"q{number}", operator=operator, classes=values))

    pod = objects.pod(
        "a", cpu=draw(st.sampled_from([None, 1])), schedulerName=draw(mostly(SCHEDULER, "volcano"))
    )
    pod["metadata"]["ownerReferences"] = draw(mostly([], [DAEMON_SET]))
    annotations = st.sampled_from([None, {}, {"a/b~c": "kept"}, {REASON: "forged"}])
    pod["metadata"] |= draw(some_of(labels=LABELS | st.none(), annotations=annotations))
    named = draw(st.none() | st.sampled_from(sorted(ranker.catalog.classes)))
    filled = by_priority_plugin(named, ranker.catalog.classes)
    pod["spec"] |= objects.present(**dict(zip(FIELDS, filled, strict=True)))
    return Scene(ranker, pod, quotas)


def all_that_must_stay(pod):
    rest = copy.deepcopy(pod)
    rest["spec"] = {key: value for key, value in rest["spec"].items() if key not in FIELDS}
    metadata = rest["metadata"]
    metadata["annotations"] = {k: v for k, v in (metadata.get("annotations") or {}).items() if k != REASON}
    labels = metadata.get("labels") or {}
    metadata["labels"] = {key: "present" if key in (TIER, OWN_TIER) else labels[key] for key in labels}
    return rest


def changes_only_what_it_should(scene, outcome, after):
    assert all_that_must_stay(after) == all_that_must_stay(scene.pod)
    assert isinstance(outcome, Patched) == (after != scene.pod)
    if isinstance(outcome, Patched):
        assert after["metadata"]["annotations"][REASON] != "forged"
    for key, value in (scene.pod["metadata"].get("labels") or {}).items():
        if after["metadata"]["labels"][key] != value:
            [rule] = scene.ranker.policy.rules
            assert (rule.on_excess, after["metadata"]["labels"][key]) == ("Lower", rule.default_class)


def passes_the_priority_plugin(scene, outcome, _after):
    """It checks the pod only as it leaves the first round."""
    after = patched(scene.pod, outcome)
    assert rank_of(after) == by_priority_plugin(rank_of(after)[0], scene.ranker.catalog.classes)


def leaves_nothing_for_a_second_call(scene, _outcome, after):
    assert rank_of(admit(after, scene.ranker)[1]) == rank_of(after)
    if rank_of(after) == by_priority_plugin(rank_of(after)[0], scene.ranker.catalog.classes):
        assert isinstance(admit(after, scene.ranker)[0], Unchanged)


def escapes_no_quota(scene, _outcome, after):
    name = rank_of(after)[0]
    if name and name.startswith("podrank.") and (base := scene.ranker.catalog.base(name)):
        assert scene.counted_by(name) == scene.counted_by(base.name)


def obeys_the_rule(scene, _outcome, after):
    catalog, policy = scene.ranker.catalog, scene.ranker.policy
    name, priority, preemption_policy = rank_of(after)
    if policy.audits:
        came_with = rank_of(scene.pod)[0] or ""
        assert not (name or "").startswith("podrank.")
        assert after == scene.pod or came_with.startswith("podrank.")
        return
    for rule in policy.rules:
        assert rule.max_priority is None or priority <= rule.max_priority
        base = catalog.base(name or "")
        assert base is None or rule.allowed_classes is None or base.name in rule.allowed_classes
        assert rule.allow_preemption or preemption_policy == NEVER


def leaves_preemption_to_podrank(scene, _outcome, after):
    name, _, preemption_policy = rank_of(after)
    if after["spec"]["schedulerName"] in scene.ranker.preempt_for and not scene.ranker.policy.audits:
        assert preemption_policy == NEVER or name.startswith("system-")


def keeps_its_right_to_preempt_once_stored(scene, _outcome, after):
    ranker, before = scene.ranker, read(scene.pod)
    if not ranker.policy.audits:
        wanted = ranker.rank(before.ask, ranker.namespace_policy("default")).wanted_policy
        assert effective_priority(read(after), ranker).preemption_policy == wanted


@settings(max_examples=1000)
@given(scenes())
def test_every_patch(scene):
    outcome, after = admit(scene.pod, scene.ranker)
    if isinstance(outcome, Refused):
        assert scene.ranker.policy.rules or "Koordinator refuses" in outcome.reason
        assert not scene.ranker.policy.audits
        return
    changes_only_what_it_should(scene, outcome, after)
    passes_the_priority_plugin(scene, outcome, after)
    leaves_nothing_for_a_second_call(scene, outcome, after)
    escapes_no_quota(scene, outcome, after)
    obeys_the_rule(scene, outcome, after)
    leaves_preemption_to_podrank(scene, outcome, after)
    keeps_its_right_to_preempt_once_stored(scene, outcome, after)
