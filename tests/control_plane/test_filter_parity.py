"""Plans and the oracle against a real kube-scheduler, on seeded clusters that mix every filter.

Set FILTER_CLUSTERS for a longer run. Each 300 get a control plane of their own.
"""

import os
import time
from collections import Counter
from typing import NamedTuple

import pytest

from sandbox.control_plane import ControlPlane
from sandbox.podrank import Podrank
from tests.oracle.cluster import Cluster
from tests.oracle.fit import FILTERS, fits
from tests.oracle.search import best, importance
from tests.seeded.draft import priority_classes
from tests.seeded.mixes import filtered
from tests.support.clusters import NOW
from tests.support.scheduler_runs import PREEMPTOR, Outcome, carry_out, create, schedule

BATCH = 300
CLUSTERS = int(os.environ.get("FILTER_CLUSTERS", BATCH))
FIELDS = (
    "namespaceSelector",
    "minDomains",
    "matchLabelKeys",
    "nodeAffinityPolicy",
    "nodeTaintsPolicy",
    "nominatedNodeName",
)


class Case(NamedTuple):
    """One cluster as it was stored, and what podrank and then the scheduler made of it."""

    seed: int
    cluster: Cluster
    ours: Outcome
    theirs: Outcome

    @property
    def pod(self):
        return self.cluster.get("Pod", PREEMPTOR, f"c{self.seed}-home")


def pods_named(cluster, names):
    return {pod for pod in cluster.pods if pod.name in names}


def ask(sidecar, draft):
    reference = {"kind": "Pod", "namespace": draft.home, "name": PREEMPTOR}
    reply = sidecar.https.post("/v1/plan", {"preemptor": reference})
    assert reply.status == 200, reply.text
    for placement in reply.json()["placements"]:
        return Outcome(placement["node"], frozenset(victim["name"] for victim in placement["victims"]))
    return Outcome(None, frozenset())


@pytest.fixture(scope="module", params=range(0, CLUSTERS, BATCH))
def seeds(request):
    return range(request.param, request.param + BATCH)


@pytest.fixture(scope="module")
def control_plane(seeds, tool, tmp_path_factory):
    tool("etcd")
    tool("kube-apiserver")
    with ControlPlane(tmp_path_factory.mktemp(f"from-{seeds.start}-")) as running:
        running.kube.create_all(*priority_classes())
        yield running


@pytest.fixture(scope="module")
def cases(control_plane, seeds):
    drafts = [filtered(seed, f"c{seed}") for seed in seeds]
    stored = [Cluster(manifests, time.time()) for manifests in create(control_plane.kube, drafts)]
    with Podrank("decide", control_plane.directory, kubeconfig=control_plane.kubeconfig) as sidecar:
        plans = [ask(sidecar, draft) for draft in drafts]
    return list(map(Case, seeds, stored, plans, schedule(control_plane, drafts)))


def test_the_oracle_accepts_what_the_scheduler_did(cases):
    def accepts(case):
        cluster, pod = case.cluster, case.pod
        node = cluster.get("Node", case.theirs.node)
        return fits(cluster, {pod: node}, pods_named(cluster, case.theirs.victims))

    assert {case.seed: case.theirs for case in cases if case.theirs.node and not accepts(case)} == {}


def test_the_oracle_refuses_what_the_scheduler_refused(cases):
    """The scheduler tries each node as it is, and then without any lower pod."""
    accepted = {}
    for case in (case for case in cases if case.theirs.victims or not case.theirs.node):
        cluster, pod = case.cluster, case.pod
        for node in cluster.nodes:
            lower = {
                each for each in cluster.running if each.node == node.name and each.priority < pod.priority
            }
            refused = [set()] if case.theirs.node else [set(), lower]
            if any(fits(cluster, {pod: node}, victims) for victims in refused):
                accepted[case.seed] = node
    assert accepted == {}


def test_we_find_room_wherever_the_scheduler_does_and_our_victims_are_no_more_important(cases):
    worse = {}
    for case in (case for case in cases if case.theirs.node):
        ours, theirs = (
            importance(pods_named(case.cluster, each.victims)) for each in (case.ours, case.theirs)
        )
        if not case.ours.node or ours > theirs:
            worse[case.seed] = case.ours, case.theirs
    assert worse == {}


def test_the_scheduler_binds_the_pod_once_our_victims_are_gone(cases, control_plane):
    """Where it did just what we planned, it has shown that. Each other plan is tried on a fresh copy."""
    others = [case for case in cases if case.ours.node and case.ours != case.theirs]
    copies, plans = [filtered(case.seed, f"d{case.seed}") for case in others], []
    create(control_plane.kube, copies)
    for case, copy in zip(others, copies, strict=True):
        plans.append(
            Outcome(f"d{case.ours.node[1:]}", frozenset(f"d{name[1:]}" for name in case.ours.victims))
        )
        carry_out(control_plane.kube, copy, plans[-1])
    assert schedule(control_plane, copies) == plans
    print(f"{sum(bool(case.ours.node) for case in cases)} plans, {len(others)} of them tried on a copy")


def _without(field, value):
    if isinstance(value, dict):
        return {key: _without(field, each) for key, each in value.items() if key != field}
    return [_without(field, each) for each in value] if isinstance(value, list) else value


def best_names(manifests, filters=FILTERS):
    cluster = Cluster(manifests, NOW)
    found = best(cluster, cluster.get("Pod", PREEMPTOR, "c-home"), filters)
    return found and sorted(victim.name for victim in found[1])


def test_every_filter_and_field_decides_some_clusters(cases):
    """A filter or a field decides a cluster if the best victims would be others without it."""
    decided = Counter()
    for case in cases:
        manifests = filtered(case.seed).manifests
        answer, text = best_names(manifests), str(manifests)
        for left_out in FILTERS:
            decided[left_out.__name__] += answer != best_names(
                manifests, [f for f in FILTERS if f is not left_out]
            )
        for field in FIELDS:
            decided[field] += field in text and answer != best_names(_without(field, manifests))
    evictions = Counter(min(len(case.theirs.victims), 2) if case.theirs.node else None for case in cases)
    print(f"decided: {dict(decided)}; clusters by victims: {dict(evictions)}")
    assert min(decided.values()) > 0, decided
    assert min(evictions[count] for count in (None, 0, 1, 2)) > BATCH / 20, evictions
