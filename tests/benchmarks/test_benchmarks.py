"""The benchmarks' own inputs and checks. Nothing is timed here."""

import shutil
from collections import Counter
from xml.etree import ElementTree

import pytest

from benchmarks import chart, reviews
from benchmarks.cluster import LARGE, TRAINING, Cluster
from benchmarks.preemptions import Examiner, replayed_sidecar, wait_until_seen
from benchmarks.results import Outcome, Results, Row
from benchmarks.run import Run, WrongAnswer
from benchmarks.wrk import Load, write_bodies
from webhook.files.snapshot import load_snapshot

SMALL = LARGE.scaled(0.01)


@pytest.fixture
def run(tmp_path):
    return Run(seed=1, quick=True, scratch=tmp_path, review=None)


def test_the_seed_decides_the_cluster():
    first, again, other = (list(Cluster(seed, SMALL).objects("Pod")) for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize("seed", range(3))
def test_a_snapshot_reads_back_whole_with_every_node_full(seed, tmp_path):
    Cluster(seed, SMALL).write_snapshot(tmp_path / "snapshot.json")
    store = load_snapshot(tmp_path / "snapshot.json")
    assert len({pod.uid for pod in store.pods if not pod.parse_error}) == SMALL.pods + SMALL.waiting_gang
    used = Counter()
    for holder in (*store.pods, *store.reservations):
        used[holder.node] += holder.requests["cpu"]
    assert {0 <= node.allocatable["cpu"] - used[node.name] < 1000 for node in store.nodes} == {True}


@pytest.mark.parametrize(
    ("victims", "problem"),
    [
        pytest.param([], "would not fit", id="too few victims"),
        pytest.param([{"name": "elsewhere"}], "is not on", id="a victim from another node"),
    ],
)
def test_a_wrong_plan_is_caught(victims, problem):
    cluster = Cluster(1, SMALL)
    placement = {"preemptor": {"name": "any"}, "node": "node-00000", "victims": victims}
    plan = {"feasible": True, "message": "", "placements": [placement]}
    with pytest.raises(WrongAnswer, match=problem):
        Examiner(cluster).check_plan(cluster.preempting("any"), plan)


def test_a_plan_that_leaves_a_gang_in_part_is_caught():
    cluster = Cluster(1, TRAINING.scaled(0.01))
    victim = cluster.replica(0)
    placement = {"preemptor": {"name": "any"}, "node": victim.node, "victims": [victim.ref]}
    with pytest.raises(WrongAnswer, match="left in part"):
        Examiner(cluster).check_plan(
            cluster.preempting("any"), {"feasible": True, "message": "", "placements": [placement]}
        )


def test_a_third_of_the_pods_have_constraints_and_a_fifth_a_claim():
    pods = list(Cluster(1, SMALL).objects("Pod"))[: SMALL.pods]
    constrained = sum(b'"topologyKey"' in pod for pod in pods)
    claiming = sum(b'"claimName"' in pod for pod in pods)
    assert (constrained / SMALL.pods, claiming / SMALL.pods) == pytest.approx((1 / 3, 1 / 5), abs=0.02)


def test_the_sidecar_follows_the_replay_through_events_and_a_relist(run):
    cluster = Cluster(1, SMALL)
    with replayed_sidecar(run, cluster) as (sidecar, replay):
        Examiner(cluster).plan_gang(sidecar)
        wait_until_seen(sidecar, replay.churn(200))
        replay.force_relist()
        assert sidecar.metric("podrank_cache_lists_total", resource="pods") == 2
        assert sidecar.metric("podrank_cache_objects", resource="pods") == SMALL.pods + SMALL.waiting_gang


@pytest.mark.skipif(not shutil.which("wrk"), reason="needs wrk")
def test_load_counts_only_right_answers(run):
    review = reviews.ordinary(run)
    with run.podrank("serve", snapshot=reviews.write_snapshot(run, [])) as webhook:
        assert reviews.admitted(webhook.https, "/mutate", review) == reviews.pod_of(review)
        load = Load(f"{webhook.url}/mutate", write_bodies(run, [review]), "JSONPatch", 2, connections=1)
        with pytest.raises(WrongAnswer, match="lacked JSONPatch"):
            load(stop_at=10)


@pytest.mark.parametrize(
    ("row", "passed"),
    [
        pytest.param(Row("", 400, "/s", "peer", 100, at_least=4), True, id="a ratio on its target"),
        pytest.param(Row("", 399, "/s", "peer", 100, at_least=4), False, id="a ratio just under"),
        pytest.param(Row("", 10, "ms", "peer", 60, at_least=5, speedup=True), True, id="a shorter time"),
        pytest.param(Row("", 111, "MB", at_most=110), False, id="a figure over its limit"),
    ],
)
def test_a_miss_fails_the_run(row, passed):
    assert Results(1, False, "", "", {}, "", [Outcome("any", 1, [row])]).passed is passed


def test_a_wrong_answer_fails_even_a_quick_run():
    assert not Results(1, True, "", "", {}, "", [Outcome("any", 1, [], "wrong")]).passed


def test_bars_are_in_proportion():
    svg = ElementTree.fromstring(chart.draw([Row("a <b>", 400, "/s", "peer", 100)]))
    _, ours, theirs = svg.iterfind("{*}rect")
    assert float(ours.get("width")) == 4 * float(theirs.get("width"))
