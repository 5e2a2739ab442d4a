"""Whole jobs give way to whole jobs, beside a real kube-scheduler. The test plays the kubelet."""

from contextlib import ExitStack

import pytest

from sandbox import objects
from sandbox.crds import all_crds
from sandbox.podrank import Podrank
from sandbox.waiting import wait_for
from tests.support.refusals import refuse_evictions

URGENT = {"podrank.io/preemption-policy": "PreemptLowerPriority"}
PROTECTED = {"podrank.io/preemptible": "false"}


def declared(api):
    def dialect(kube, namespace, name, minimum):
        group = kube.create(objects.pod_group(name, namespace, min_member=minimum, api_version=api))
        return lambda _number: objects.member_of(group)

    return dialect


def stated(member):
    return lambda _kube, _namespace, name, minimum: lambda number: member(name, str(minimum), number)


SIZED = {
    "Volcano": declared(objects.VOLCANO),
    "scheduler-plugins": declared(objects.SCHEDULER_PLUGINS),
    "Koordinator": stated(
        lambda name, size, _: {
            "annotations": {
                "gang.scheduling.koordinator.sh/name": name,
                "gang.scheduling.koordinator.sh/min-available": size,
            }
        }
    ),
    "podrank": stated(
        lambda name, size, _: {
            "labels": {"podrank.io/gang": name},
            "annotations": {"podrank.io/gang-minimum": size},
        }
    ),
}
"""Their minimum can be below their number of pods."""
DIALECTS = SIZED | {
    "Kueue": stated(
        lambda name, size, _: {
            "labels": {"kueue.x-k8s.io/pod-group-name": name},
            "annotations": {"kueue.x-k8s.io/pod-group-total-count": size},
        }
    ),
    "LeaderWorkerSet": stated(
        lambda name, size, number: {
            "labels": {
                "leaderworkerset.sigs.k8s.io/group-key": name,
                "leaderworkerset.sigs.k8s.io/worker-index": str(number),
            },
            "annotations": {"leaderworkerset.sigs.k8s.io/size": size},
        }
    ),
    "JobSet": stated(lambda name, *_: {"labels": {"jobset.sigs.k8s.io/jobset-name": name}}),
}
LED = {
    "Spark": stated(
        lambda name, _, number: {
            "labels": {"spark-app-selector": name, "spark-role": "executor" if number else "driver"}
        }
    ),
    "Ray": stated(
        lambda name, _, number: {
            "labels": {"ray.io/cluster": name, "ray.io/node-type": "worker" if number else "head"}
        }
    ),
}


@pytest.fixture(scope="module")
def sidecar(control_plane, kube, tool, tmp_path_factory):
    tool("kube-scheduler")
    kube.install_crds(all_crds())
    for name, value in (("lesser", 10), ("urgent", 1000)):
        kube.create(objects.priority_class(name, value) | {"preemptionPolicy": "Never"})
    control_plane.start_scheduler()
    running, stack = [], ExitStack()

    def start():
        directory = tmp_path_factory.mktemp("decide")
        running.append(
            stack.enter_context(
                Podrank(
                    "decide",
                    directory,
                    kubeconfig=control_plane.kubeconfig,
                    flags=["--preempt-for=default-scheduler"],
                )
            )
        )
        wait_for(lambda: running[-1].metric("podrank_leader"), "the Lease", timeout=60)

    with stack:
        start()
        yield running, start


class Pool:
    """Nodes of one CPU that only one namespace's pods use."""

    def __init__(self, kube, namespace, dialect, nodes):
        self.kube, self.namespace, self.dialect = kube, namespace, dialect
        self.nodes = [f"{namespace}-{number}" for number in range(nodes)]
        kube.create_all(*(objects.node(name, cpu=1, labels={"pool": namespace}) for name in self.nodes))

    def run(self, name, size, minimum=None, first_node=0, guarded=()):
        member = self.dialect(self.kube, self.namespace, name, minimum or size)
        for number in range(size):
            options = _with_labels(member(number), PROTECTED if number in guarded else {})
            pod = objects.pod(
                f"{name}-{number}",
                self.namespace,
                cpu=1,
                priority_class="lesser",
                node=self.nodes[first_node + number],
                status=objects.running_status(),
                **options,
            )
            self.kube.create_with_status(pod)

    def submit(self, size, dialect=None, **spec):
        member = (dialect or self.dialect)(self.kube, self.namespace, "urgent", size)
        spec = {"nodeSelector": {"pool": self.namespace}} | spec
        for number in range(size):
            self.kube.create(
                objects.pod(
                    f"urgent-{number}",
                    self.namespace,
                    cpu=1,
                    priority_class="urgent",
                    **_with_labels(member(number), URGENT),
                    **spec,
                )
            )

    def running(self):
        return {
            pod["metadata"]["name"]
            for pod in self.kube.list("Pod", self.namespace)
            if pod["spec"].get("nodeName")
        }

    def wait_until_running(self, *names):
        wait_for(lambda: self.running() == set(names), f"{names} to run in {self.namespace}", timeout=60)

    def event(self, name, reason):
        fields = f"involvedObject.name={name},reason={reason}"
        return wait_for(
            lambda: self.kube.list("Event", self.namespace, fields=fields), f"a {reason} Event", timeout=60
        )[0]["message"]


def _with_labels(options, labels):
    return options | {"labels": options.get("labels", {}) | labels}


@pytest.fixture
def pool(sidecar, kube, new_namespace):
    return lambda dialect, nodes: Pool(kube, new_namespace(), dialect, nodes)


@pytest.mark.parametrize("name", DIALECTS)
def test_a_job_goes_whole_or_not_at_all(pool, name):
    enough, too_small, guarded = (pool(DIALECTS[name], 3) for _ in range(3))
    for each, size, kept in ((enough, 2, ()), (too_small, 4, ()), (guarded, 2, (2,))):
        each.run("old", 3, guarded=kept)
        each.submit(size)

    enough.wait_until_running("urgent-0", "urgent-1")
    assert "Its gang" in enough.event("old-2", "Preempted")
    assert "Protected" in guarded.event("urgent-1", "PreemptionRefused")
    too_small.event("urgent-3", "PreemptionRefused")
    assert too_small.running() == guarded.running() == {"old-0", "old-1", "old-2"}


@pytest.mark.parametrize("name", DIALECTS)
def test_surplus_goes_before_a_whole_job(pool, name):
    nodes = pool(DIALECTS[name], 6)
    nodes.run("tight", 2)
    nodes.dialect = SIZED.get(name, SIZED["podrank"])
    nodes.run("loose", 4, minimum=2, first_node=2)

    nodes.submit(2, DIALECTS[name])

    wait_for(lambda: {"urgent-0", "urgent-1"} <= nodes.running(), "the urgent job", timeout=60)
    assert sorted(each.split("-")[0] for each in nodes.running()) == sorted(["loose", "tight", "urgent"] * 2)


@pytest.mark.parametrize("name", LED)
def test_a_worker_goes_alone_and_a_leader_only_with_its_workers(pool, name):
    anywhere, pinned, guarded = (pool(LED[name], 3) for _ in range(3))
    for each, kept in ((anywhere, ()), (pinned, ()), (guarded, (2,))):
        each.run("old", 3, guarded=kept)
        on_the_leaders_node = {"nodeSelector": {"kubernetes.io/hostname": each.nodes[0]}}
        each.submit(1, **({} if each is anywhere else on_the_leaders_node))

    pinned.wait_until_running("urgent-0")
    wait_for(lambda: "urgent-0" in anywhere.running(), "the urgent pod", timeout=60)
    assert (len(anywhere.running()), "old-0" in anywhere.running()) == (3, True)
    guarded.event("urgent-0", "PreemptionRefused")
    assert guarded.running() == {"old-0", "old-1", "old-2"}


def test_a_gang_left_half_evicted_is_finished_by_the_next_leader_though_its_preemptor_has_gone(
    pool, sidecar, kube
):
    nodes, (running, start) = pool(SIZED["podrank"], 3), sidecar
    nodes.run("old", 3)
    refusal = refuse_evictions(kube, objects.ref("Pod", "old-0", nodes.namespace), dry_runs=False)
    nodes.submit(1)
    assert "keeps trying" in nodes.event("old-0", "PreemptionBlocked")
    assert nodes.running() - {"urgent-0"} == {"old-0"}

    running[-1].terminate()
    kube.delete(objects.ref("Pod", "urgent-0", nodes.namespace))
    kube.delete(refusal)
    start()

    nodes.wait_until_running()
