"""The upkeep of managed classes, and admission while podrank's cache is behind the cluster."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from sandbox import objects
from sandbox.objects import pod, priority_class
from sandbox.podrank import Podrank
from sandbox.proxy import Proxy
from sandbox.waiting import wait_for
from tests.support.admission import review
from tests.support.live import existing, refusal, registered_webhook, wait_for_class, wait_for_rank
from tests.support.ranks import BATCH, FREE, NEVER, PREEMPT, TIER, rank_of


@pytest.fixture(scope="module")
def proxy(control_plane):
    with Proxy(control_plane.port) as running:
        yield running


@pytest.fixture(scope="module", autouse=True)
def webhook(control_plane, proxy):
    """The replica that is called, and a second one that races it to create each class."""
    control_plane.start_controllers("garbagecollector")
    kubeconfig = control_plane.write_kubeconfig("proxied", server=proxy.url)
    with (
        registered_webhook(control_plane, kubeconfig=kubeconfig) as server,
        Podrank("serve", control_plane.directory, kubeconfig=control_plane.kubeconfig),
    ):
        yield server


@pytest.fixture
def lagging(proxy):
    proxy.delay = 0.2
    yield
    proxy.delay = 0


def managed_classes(kube):
    return {
        one["metadata"]["name"]: (one["value"], one["preemptionPolicy"])
        for one in kube.list("PriorityClass", labels="app.kubernetes.io/managed-by=podrank")
    }


def test_each_tier_has_both_variants_ahead_of_need(kube):
    expected = {
        f"podrank.koord-{tier}.{value}.{suffix}": (value, policy)
        for tier, value in {"prod": 9500, "mid": 7500, "batch": 5500, "free": 3500}.items()
        for suffix, policy in {"never": NEVER, "preempt": PREEMPT}.items()
    }
    wait_for(lambda: expected.items() <= managed_classes(kube).items())


def test_a_deleted_class_comes_back(kube, new_namespace):
    old = wait_for_class(kube, FREE[0])
    kube.delete(old)
    assert wait_for_class(kube, FREE[0])["metadata"]["uid"] != old["metadata"]["uid"]
    wait_for_rank(kube, pod("a", new_namespace(), labels={TIER: "koord-free"}), FREE)


def test_a_variant_is_owned_by_its_base_and_goes_with_it(kube):
    with existing(kube, priority_class("brief", 7)) as [base]:
        variant = wait_for_class(kube, "podrank.brief.7.never")
        assert [owner["uid"] for owner in variant["metadata"]["ownerReferences"]] == [base["metadata"]["uid"]]
    wait_for(lambda: not kube.find(variant), "garbage collection")


@pytest.mark.parametrize("value", [20, 21])
def test_a_recreated_base_gets_a_variant_of_its_own(kube, new_namespace, value):
    name = f"again{value}"
    with existing(kube, priority_class(name, 20)):
        wait_for_class(kube, f"podrank.{name}.20.never")
    uid = kube.create(priority_class(name, value))["metadata"]["uid"]
    variant = f"podrank.{name}.{value}.never"
    wait_for(lambda: wait_for_class(kube, variant)["metadata"]["ownerReferences"][0]["uid"] == uid)
    wait_for_rank(kube, pod("a", new_namespace(), priority_class=name), (variant, value, NEVER))


def test_the_longest_class_name_gets_a_variant_that_a_quota_can_name(kube, new_namespace):
    kube.create(priority_class(name := "a" * 19 + "." + "b" * 233, -(2**31)))
    namespace = new_namespace()
    wait_for(lambda: not refusal(kube, pod("a", namespace, priority_class=name)))
    variant, value, _ = rank_of(kube.create(pod("a", namespace, priority_class=name)))
    assert value == -(2**31)
    kube.create_with_status(objects.quota("cap", namespace, classes=[variant], operator="In"))
    wait_for_rank(kube, pod("b", namespace, priority_class=variant), (name, value, NEVER))


def test_a_brand_new_class_under_200_concurrent_pods(kube, new_namespace):
    namespace = new_namespace()
    pods = [pod(f"p{number}", namespace, labels={TIER: "fresh"}) for number in range(200)]
    with ThreadPoolExecutor(50) as pool:
        list(pool.map(lambda _: kube.list("Pod", namespace), pods))  # opens the connections first
        kube.create(priority_class("fresh", 42))
        ranks = {rank_of(stored) for stored in pool.map(kube.create, pods)}
    assert ranks == {("podrank.fresh.42.never", 42, NEVER)}


@pytest.mark.usefixtures("lagging")
def test_a_class_applied_together_with_its_pod(kube, new_namespace):
    manifest = pod("a", new_namespace(), priority_class="together")
    kube.create(priority_class("together", 43))
    # The API server checks the class against a cache of its own, before it calls any webhook.
    wait_for(lambda: "no PriorityClass" not in refusal(kube, pod("a", priority_class="together")), interval=0)
    assert rank_of(kube.create(manifest)) == ("podrank.together.43.never", 43, NEVER)


@pytest.mark.usefixtures("lagging")
def test_a_namespace_that_podrank_has_not_seen_yet(kube, new_namespace):
    assert rank_of(kube.create(pod("a", new_namespace()))) == BATCH


def test_a_namespace_and_its_quota_while_the_watches_are_silent(kube, proxy, new_namespace):
    kube.create(priority_class("capped", 44))
    wait_for_rank(
        kube, pod("a", new_namespace(), priority_class="capped"), ("podrank.capped.44.never", 44, NEVER)
    )
    proxy.stall(until_used=True)
    try:
        kube.create_with_status(objects.quota("cap", namespace := new_namespace(), classes=["capped"]))
        wait_for(
            lambda: "exceeded quota" in refusal(kube, pod("a", namespace, priority_class="capped")),
            timeout=10,
        )
    finally:
        proxy.cut()


def test_a_class_that_only_has_the_right_name_is_never_used(kube, new_namespace):
    manifest = pod("a", new_namespace(), priority_class="taken")
    with existing(kube, priority_class("podrank.taken.5.never", 999)):
        kube.create(priority_class("taken", 5))
        wait_for(lambda: "podrank.taken.5.never has another value" in refusal(kube, manifest))
    wait_for_rank(kube, manifest, ("podrank.taken.5.never", 5, NEVER))


def test_with_no_rights_it_is_unready_and_with_too_few_it_says_so(control_plane, kube, tmp_path):
    kube.create(objects.ref("ServiceAccount", "reader", "default"))
    token = control_plane.service_account_token("default", "reader")
    kubeconfig = control_plane.write_kubeconfig("reader", token=token)
    policy = {"priority": {"tiers": {"extra": 1}}}
    body = review(pod("a", labels={TIER: "extra"}), namespace="podrank-canary")
    # No pods: however many the cluster has, they cost admission nothing.
    reads = {
        "apiGroups": ["", "scheduling.k8s.io"],
        "resources": ["namespaces", "resourcequotas", "priorityclasses"],
        "verbs": ["get", "list", "watch"],
    }
    binding = {
        "roleRef": {"kind": "ClusterRole", "name": "reader"},
        "subjects": [{"kind": "ServiceAccount", "name": "reader", "namespace": "default"}],
    }
    server = Podrank("serve", tmp_path, kubeconfig=kubeconfig, policy=policy)
    server.wait_for_log("watch_failed")
    server.wait_for_log("listening")
    assert (server.is_ready(), server.https.post("/mutate", body).status) == (False, 503)
    kube.create(objects.ref("ClusterRole", "reader") | {"rules": [reads]})
    kube.create(objects.ref("ClusterRoleBinding", "reader") | binding)
    with server:
        server.wait_for_log("managed_class_not_created")
        reply = server.https.post("/mutate", body)
        assert reply.status == 500
        assert re.search(r"podrank\.extra\.1\.never could not be created: .*forbidden", reply.text)
        assert server.metric("podrank_managed_classes_missing") == 2
