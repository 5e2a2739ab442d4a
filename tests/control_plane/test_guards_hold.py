"""The default chart beside a stock scheduler, with no extender."""

import itertools

import pytest

from sandbox import objects
from sandbox.api_proxy import ApiProxy
from sandbox.cluster import Cluster
from sandbox.waiting import wait_for
from tests.support.history import name_of
from tests.support.preempting import GRACE, LOW, PROTECTED, Scene, on

RULES = [
    {"name": "patient", "namespaceSelector": {"matchLabels": {"rule": "patient"}}, "minRuntime": "1h"},
    {"name": "surplus", "namespaceSelector": {"matchLabels": {"rule": "surplus"}}, "gangs": "Surplus"},
]


@pytest.fixture(scope="module")
def cluster(control_plane):
    with Cluster(control_plane, {"policy": {"rules": RULES}}) as cluster:
        yield cluster


@pytest.fixture
def scene(cluster):
    with Scene(cluster) as scene:
        yield scene


def guarded_pods(scene):
    """One pod for each guard, alone on a node of its name."""

    def alone(name, *arguments, **options):
        return scene.occupy(name, scene.node(name), *arguments, **options)

    older = scene.namespace(enabled=False)
    pods = {
        "Protected": alone("protected", labels=PROTECTED),
        "DisruptionBudget": alone("budgeted", labels={"app": "budgeted"}),
        "MinRuntime": alone("young", scene.namespace(labels={"rule": "patient"})),
        "GangMinimum": alone("member", labels={"podrank.io/gang": "pair"}),
        "NotOptedIn": alone("outsider", scene.namespace(enabled=False)),
        "NotLowerPriority": alone("older", older, labels={"podrank.io/tier": "koord-prod"}),
        "SystemCritical": alone("network", "kube-system"),
    }
    alone("partner", labels={"podrank.io/gang": "pair", **PROTECTED})
    scene.callback(scene.kube.delete, pods["SystemCritical"], grace=0)
    scene.kube.apply(objects.namespace(older))
    scene.budget("budgeted", keeps=1, spares=0)
    scene.wait_until_running()
    return {guard: name_of(pod) for guard, pod in pods.items()}


def test_each_guard_holds_and_an_unguarded_pod_goes(scene):
    guarded = guarded_pods(scene)
    plain = scene.occupy("plain", scene.node("plain"))
    scene.start_leader()
    tenant = scene.namespace()

    preemptors = {
        guard: scene.preemptor(f"for-{node}", tenant, **on(node)) for guard, node in guarded.items()
    }
    lucky = scene.preemptor("lucky", tenant, **on("plain"))

    assert scene.wait_until_bound(lucky) == "plain"
    for guard, preemptor in preemptors.items():
        message = scene.wait_until_told(preemptor, "PreemptionRefused")
        assert guard in message
        assert f"{scene.home}/" not in message
    assert scene.history.removed("kube-system", *scene.namespaces) == {"plain"}
    assert scene.nominated() == set()
    assert "plain" not in scene.wait_until_told(lucky, "Preempting").replace("node plain", "")
    assert "lucky" not in scene.wait_until_told(plain, "Preempted")


@pytest.mark.parametrize(
    ("guard", "watch_delay", "silent"),
    [
        pytest.param("budget", 0, set(), id="a budget"),
        pytest.param("budget", 2, set(), id="a budget, with the watch 2 s late"),
        pytest.param("budget", 0, {"poddisruptionbudgets"}, id="a budget created while its watch is silent"),
        pytest.param("gang", 2, set(), id="a gang's surplus, with the watch 2 s late"),
    ],
)
def test_a_burst_of_30_with_5_to_spare_evicts_5(scene, control_plane, guard, watch_delay, silent):
    lab = scene.namespace(labels={"rule": "surplus"})
    labels = {"app": "web"} if guard == "budget" else {"podrank.io/gang": "web"}
    for n in range(30):
        scene.occupy(
            f"web-{n}",
            scene.node(f"node-{n}"),
            lab,
            labels=labels,
            annotations={"podrank.io/gang-minimum": "25"},
        )
    scene.wait_until_running()
    proxy = scene.enter_context(ApiProxy(control_plane))
    scene.start_leader(proxy.port)
    proxy.watch_delay, proxy.silent = watch_delay, silent
    if guard == "budget":
        scene.budget("web", keeps=25, spares=5, namespace=lab)

    names = {name_of(scene.preemptor(f"burst-{n}")) for n in range(30)}

    def bound():
        return names & {name_of(pod) for pod in scene.pods(fields="spec.nodeName!=")}

    def answered():
        return bound() | set(scene.told("PreemptionRefused")) | set(scene.told("PreemptionBlocked"))

    wait_for(lambda: len(bound()) >= 5 and answered() == names, "every preemptor's outcome", interval=0.3)
    proxy.silent = set()
    wait_for(lambda: not scene.nominated(), "the nominations to be cleared")
    assert (len(scene.evicted()), len(bound())) == (5, 5)


def test_slow_victims_that_are_replaced_at_once_are_evicted_only_once(scene, kube):
    for n in range(6):
        scene.node(f"node-{n}", cpu=4)
    kube.create(objects.deployment("batch", scene.home, replicas=48, labels=LOW, cpu=1, **GRACE))
    wait_for(lambda: len(scene.pods(fields="status.phase=Running")) == 24, "a full cluster", interval=0.3)
    # These rank as high as the preemptors and have waited longer, but may not preempt.
    kube.create(objects.deployment("web", scene.home, replicas=12, cpu=1))
    wait_for(lambda: len(scene.pods(fields="spec.nodeName=")) == 36, "the waiting pods", interval=0.3)
    turns = itertools.count(1)
    scene.cluster.kubelet.stops_in = lambda: next(turns) * 10 / 12
    scene.start_leader()

    preemptors = [scene.preemptor(f"large-{n}", cpu=3) for n in range(4)]

    assert len({scene.wait_until_bound(pod) for pod in preemptors}) == 4
    assert len(scene.evicted()) == 4 * 3
    assert "batch" in wait_for(lambda: "".join(scene.told("PodPreempted")), "the controller's Event")


def test_a_burst_may_spend_all_of_one_budget(scene):
    for n in range(20):
        node = scene.node(f"node-{n}", cpu=3)
        for m in range(3):
            scene.occupy(f"web-{n}-{m}", node, labels={"app": "web"})
    scene.budget("web", keeps=0, spares=60)
    sidecar = scene.start_leader()

    preemptors = [scene.preemptor(f"large-{n}", cpu=3) for n in range(20)]

    assert len({scene.wait_until_bound(pod) for pod in preemptors}) == 20
    assert len(scene.evicted()) == 60
    assert "action_failed" not in sidecar.log()


def test_with_the_sidecar_down_only_ranked_preemptors_wait(scene, kube):
    for name in ("first", "second"):
        scene.occupy(name, scene.node(name))
    ranked = scene.preemptor("ranked", **on("second"))
    critical = objects.pod(
        "critical", scene.home, cpu=1, priority_class="system-node-critical", **on("first")
    )

    assert scene.wait_until_bound(kube.create(critical)) == "first"
    ordinary = kube.create(objects.pod("ordinary", scene.home, cpu=1, **on(scene.node("empty"))))
    assert scene.wait_until_bound(ordinary) == "empty"
    assert scene.evicted() == {"first"}

    scene.start_sidecar()
    assert scene.wait_until_bound(ranked) == "second"


def test_with_preempt_for_empty_every_guard_fails(scene, cluster, kube):
    """Last, since it changes the installation."""
    cluster.podrank.apply(decide={"preemptFor": []})
    cluster.podrank.start_pod().wait_until_ready()
    cluster.webhook.terminate()
    guarded = guarded_pods(scene)
    scene.start_sidecar()

    for preemptor in [scene.preemptor(f"for-{node}", **on(node)) for node in guarded.values()]:
        scene.wait_until_bound(preemptor)

    assert scene.history.removed("kube-system", *scene.namespaces) == set(guarded.values())
