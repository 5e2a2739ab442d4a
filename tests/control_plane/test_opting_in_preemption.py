"""Who evicts whom on both sides of the opt-in, with a stock scheduler and podrank preempting for it."""

import re

import pytest
import yaml

from sandbox import objects
from sandbox.binaries import ROOT
from sandbox.extender import RETRY_SOON
from sandbox.objects import pod, priority_class, quota
from sandbox.podrank import OWN_NAMESPACE, Podrank
from sandbox.waiting import wait_for
from tests.support.live import registered_webhook, wait_for_class, wait_for_rank
from tests.support.ranks import NEVER, OWN_POLICY, PREEMPT, rank_of

MAY_PREEMPT = {OWN_POLICY: PREEMPT}
LIMITED = {"env": "limited"}
POLICY = {"rules": [{"namespaceSelector": {"matchLabels": LIMITED}, "allowPreemption": False}]}


@pytest.fixture(scope="module", autouse=True)
def servers(control_plane, kube):
    kube.create_all(
        objects.namespace(OWN_NAMESPACE, enabled=False),
        priority_class("placeholder", -1),
        priority_class("low", 10),
        priority_class("high", 1000),
        priority_class("agents", 1_000_000),
    )
    options = {
        "kubeconfig": control_plane.kubeconfig,
        "policy": POLICY,
        "flags": ["--preempt-for=default-scheduler"],
    }
    with (
        registered_webhook(control_plane, **options) as webhook,
        Podrank("decide", control_plane.directory, **options) as sidecar,
        control_plane.start_scheduler(None, [RETRY_SOON]),
        control_plane.start_controllers("daemonset", "disruption"),
    ):
        wait_for_class(kube, "podrank.agents.1000000.never")
        yield webhook, sidecar


@pytest.fixture(autouse=True)
def empty_cluster(kube):
    yield
    kube.delete_all("DaemonSet", api_version="apps/v1")
    kube.delete_all("Pod")
    kube.delete_all("Node")


@pytest.fixture(params=[True, False], ids=["opted in", "not opted in"])
def opted_in(request):
    return request.param


@pytest.fixture
def namespace(new_namespace, opted_in):
    return new_namespace(enabled=opted_in)


def fill(kube, name, namespace, **options):
    """A running pod that fills a node of its own name."""
    kube.create(objects.node(name, cpu=1))
    return kube.mark_running(kube.create(pod(name, namespace, cpu=1, node=name, **options)))


def wait_until_bound(kube, manifest):
    return wait_for(lambda: kube.get(manifest)["spec"].get("nodeName"), "the pod to be bound")


def wait_for_event(kube, about, reason, saying=""):
    fields = f"reason={reason},involvedObject.uid={about['metadata']['uid']}"

    def said():
        events = kube.list("Event", about["metadata"]["namespace"], fields=fields)
        return any(saying in event["message"] for event in events)

    wait_for(said, f"an Event {reason} that says {saying!r}")


def daemon_set(name, namespace, **spec):
    template = {"metadata": {"labels": {"app": name}}, "spec": objects.pod_spec(**spec)}
    head = objects.ref("DaemonSet", name, namespace, api_version="apps/v1")
    return head | {"spec": {"selector": {"matchLabels": {"app": name}}, "template": template}}


def only_pod_of(kube, name, namespace):
    return wait_for(lambda: kube.list("Pod", namespace, labels=f"app={name}"), "the DaemonSet's pod")[0]


def test_a_pod_displaces_a_placeholder_and_nothing_else(kube, new_namespace, namespace):
    elsewhere = new_namespace(enabled=False)
    ordinary, placeholder = (
        fill(kube, "a", elsewhere),
        fill(kube, "b", elsewhere, priority_class="placeholder"),
    )
    assert wait_until_bound(kube, kube.create(pod("web", namespace, cpu=1))) == "b"
    assert (bool(kube.find(ordinary)), bool(kube.find(placeholder))) == (True, False)


def test_a_daemon_set_with_a_class_gets_onto_a_full_node(kube, namespace):
    application = fill(kube, "a", namespace)
    kube.create(daemon_set("agent", namespace, cpu=1, priority_class="agents"))
    assert wait_until_bound(kube, only_pod_of(kube, "agent", namespace)) == "a"
    assert kube.find(application) is None


def test_a_daemon_set_with_no_requests_ranks_with_the_applications(kube, namespace):
    application = fill(kube, "a", namespace)
    kube.create(daemon_set("agent", namespace))
    assert rank_of(only_pod_of(kube, "agent", namespace))[1] == rank_of(application)[1]


def test_a_quota_does_not_let_a_pod_evict_where_its_rule_forbids_that(kube, new_namespace, opted_in):
    victim = fill(kube, "a", new_namespace(), priority_class="low")
    kube.create_with_status(
        quota("cap", tenant := new_namespace(enabled=opted_in, labels=LIMITED), pods=5, classes=["high"])
    )
    manifest = pod("web", tenant, cpu=1, priority_class="high", labels=MAY_PREEMPT)
    wait_for_rank(kube, manifest, ("high", 1000, NEVER if opted_in else PREEMPT))
    preemptor = kube.create(manifest)
    if opted_in:
        wait_for_event(kube, preemptor, "FailedScheduling", "preemptionPolicy=Never")
        wait_for_event(kube, preemptor, "PreemptionNotAllowed")
    else:
        wait_until_bound(kube, preemptor)
    assert bool(kube.find(victim)) == opted_in


def test_a_pod_with_no_class_does_not_evict_one_whose_class_is_1000(kube, namespace, opted_in):
    database = fill(kube, "a", namespace, priority_class="high")
    preemptor = kube.create(pod("web", namespace, cpu=1, labels=MAY_PREEMPT))
    if opted_in:
        wait_for_event(kube, preemptor, "PreemptionRefused")
    else:
        wait_for_event(kube, preemptor, "FailedScheduling", "No preemption victims found")
    assert kube.find(database)


def use_policy(servers, policy):
    for server in servers:
        reloads = server.metric("podrank_policy_reloads_total", result="applied")
        server.write_policy(policy)
        wait_for(lambda s=server, n=reloads: s.metric("podrank_policy_reloads_total", result="applied") > n)


def test_the_example_in_the_docs(kube, new_namespace, servers):
    """Production may preempt batch, budgets hold, and CI is safe for ten minutes."""
    example = re.search(r"```yaml\n(.*?)```", (ROOT / "docs" / "policy.md").read_text(), re.DOTALL)[1]
    assert len(example.splitlines()) <= 12
    assert "koord" not in example
    use_policy(servers, yaml.safe_load(example))
    try:
        prod, ci, batch = (new_namespace(labels={"env": env}) for env in ("prod", "ci", "batch"))
        wait_for_class(kube, "podrank.batch.100.never")
        kept = [fill(kube, "build", ci), fill(kube, "queue", batch, labels={"app": "queue"})]
        budget = kube.create(objects.pdb("queue", batch, selector={"app": "queue"}, min_available=1))
        wait_for(lambda: kube.get(budget)["status"].get("currentHealthy"), "the disruption controller")
        fill(kube, "report", batch)

        assert wait_until_bound(kube, kube.create(pod("first", prod, cpu=1))) == "report"
        second = kube.create(pod("second", prod, cpu=1))
        for guard in ("MinRuntime", "DisruptionBudget"):
            wait_for_event(kube, second, "PreemptionRefused", guard)
        assert all(map(kube.find, kept))
    finally:
        use_policy(servers, POLICY)
