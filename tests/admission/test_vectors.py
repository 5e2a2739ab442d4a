"""Koordinator's answers. Each difference is on purpose, and is listed in docs/admission.md."""

import json

from sandbox.objects import priority_class
from tests.support.admission import admit, ranker_for
from tests.support.ranks import PREEMPT, rank_of


def cases(shared, name):
    return json.loads((shared / "vectors" / f"{name}.json").read_text())


def admitted(pod, policy=None):
    """The API server accepts a priority only from a class, so a case with a bare number is given one."""
    value = pod["spec"].get("priority")
    if value and "priorityClassName" not in pod["spec"]:
        pod["spec"]["priorityClassName"] = "own"
    return admit(pod, ranker_for(policy, priority_class("own", value or 0)))[1]


def test_priorities_agree(shared):
    vectors = cases(shared, "priority")
    assert {case["name"]: rank_of(admitted(case["pod"]))[1] for case in vectors} == {
        case["name"]: case["expect_priority"] for case in vectors
    }


def test_tiers_agree_where_the_pod_brings_no_priority(shared):
    vectors = [case for case in cases(shared, "priority") if not case["pod"]["spec"].get("priority")]
    assert {case["name"]: rank_of(admitted(case["pod"]))[0].split(".")[1] for case in vectors} == {
        case["name"]: case["expect_class"] for case in vectors
    }


def test_policies_agree_except_for_system_classes(shared):
    vectors = cases(shared, "preemption_policy")
    ours = {
        case["name"]: rank_of(
            admitted(case["pod"], {"preemptionPolicy": {"default": case["default"] or "Keep"}})
        )[2]
        for case in vectors
    }
    # Where Koordinator leaves the field unset, the API server's default applies.
    theirs = {case["name"]: case["expect_policy"] or PREEMPT for case in vectors}
    assert ours == theirs | {"system-critical-not-exempt": PREEMPT}
