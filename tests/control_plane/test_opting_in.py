"""What worked before a namespace opted in still works. Each case runs on both sides of the opt-in."""

import json
import subprocess
from functools import partial

import pytest

from sandbox import objects
from sandbox.kube import ApiError
from sandbox.objects import pod, priority_class, quota
from sandbox.podrank import OWN_NAMESPACE
from sandbox.registration import install_admission_policy
from sandbox.waiting import wait_for
from tests.support.commands import answer
from tests.support.live import existing, refusal, registered_webhook, wait_for_class, wait_for_rank
from tests.support.ranks import NEVER, OWN_POLICY, OWN_TIER, PENDING, PREEMPT, REASON, UNRANKED, rank_of
from webhook.cli.connection import Connection
from webhook.cli.doctor.admission import check_managed_names
from webhook.cli.doctor.installation import discover
from webhook.cli.doctor.ranking import check_policy

PREEMPT_FOR = "--preempt-for=default-scheduler"
HIGH, MANAGED_HIGH = ("high", 1000, PREEMPT), ("podrank.high.1000.never", 1000, NEVER)
MAY_PREEMPT = {OWN_POLICY: PREEMPT}
LIMITED = {"env": "limited"}
POLICY = {
    "rules": [
        {
            "name": "limited",
            "namespaceSelector": {"matchLabels": LIMITED},
            "maxPriority": 1000,
            "allowPreemption": False,
        },
        {
            "namespaceSelector": {"matchLabels": {"env": "lowered"}},
            "maxPriority": 100,
            "defaultClass": "calm",
            "onExcess": "Lower",
        },
    ]
}


@pytest.fixture(scope="module", autouse=True)
def webhook(control_plane, kube):
    kube.create_all(
        priority_class("placeholder", -1),
        priority_class("calm", 50, policy=NEVER),
        priority_class("high", 1000),
        priority_class("agents", 1_000_000),
    )
    install_admission_policy(kube)
    with registered_webhook(control_plane, policy=POLICY, flags=[PREEMPT_FOR]) as server:
        wait_for(lambda: "could not give" in refusal(kube, pod("a", labels={PENDING: "x"})), "the policy")
        yield server


@pytest.fixture(params=[True, False], ids=["opted in", "not opted in"])
def opted_in(request):
    return request.param


@pytest.fixture
def namespace(new_namespace, opted_in):
    return new_namespace(enabled=opted_in)


@pytest.fixture
def kubectl(control_plane, tool):
    def run(*arguments, manifest):
        connection = [f"--kubeconfig={control_plane.kubeconfig}", f"--cache-dir={control_plane.directory}"]
        command = [tool("kubectl"), *connection, *arguments, "--filename=-", "--validate=false"]
        subprocess.run(command, input=json.dumps(manifest), text=True, check=True)

    return run


def held_by_quota(kube, namespace, opted_in=True):
    kube.create_with_status(quota("cap", namespace, pods=10, classes=["high"]))
    expected = ("high", 1000, NEVER) if opted_in else HIGH
    wait_for_rank(kube, pod("probe", namespace, priority_class="high"), expected)


def test_kubectl_applies_an_unchanged_manifest_again(kube, kubectl, namespace, opted_in):
    manifest = pod("a", namespace, priority_class="high")
    kubectl("apply", manifest=manifest)
    kubectl("apply", manifest=manifest)
    assert rank_of(kube.get(manifest)) == (MANAGED_HIGH if opted_in else HIGH)


def test_helm_upgrades_a_release_with_a_pod(control_plane, kube, namespace, opted_in, tool, tmp_path):
    manifest = pod("a", namespace, priority_class="high", labels={"revision": "r{{ .Release.Revision }}"})
    (tmp_path / "templates").mkdir()
    (tmp_path / "templates" / "pod.yaml").write_text(json.dumps(manifest))
    (tmp_path / "Chart.yaml").write_text("{apiVersion: v2, name: app, version: 1.0.0}")
    for verb in ("install", "upgrade"):
        where = [f"--kubeconfig={control_plane.kubeconfig}", f"--namespace={namespace}"]
        subprocess.run(
            [tool("helm"), verb, "app", tmp_path, *where], check=True, env={"HOME": str(tmp_path.parent)}
        )
    stored = kube.get(manifest)
    assert (rank_of(stored), stored["metadata"]["labels"]["revision"]) == (
        MANAGED_HIGH if opted_in else HIGH,
        "r2",
    )


@pytest.mark.parametrize(
    ("env", "options"),
    [
        pytest.param("", {"priority_class": "high"}, id="a class"),
        pytest.param(
            "", {"priority_class": "high", "preemptionPolicy": PREEMPT}, id="its policy spelled out"
        ),
        pytest.param("", {"priority": 0}, id="no class, and a priority of 0"),
        pytest.param("lowered", {"priority_class": "high"}, id="lowered to an ordinary class"),
    ],
)
def test_a_manifest_is_applied_again_on_the_server(kube, new_namespace, opted_in, env, options):
    manifest = pod("a", new_namespace(enabled=opted_in, labels={"env": env}), **options)
    first = kube.apply(manifest)
    manifest["metadata"]["labels"] = {"version": "2"}
    second = kube.apply(manifest)
    assert (rank_of(second), second["metadata"]["labels"]) == (rank_of(first), {"version": "2"})


def test_a_real_change_of_class_is_still_refused(kube, namespace):
    stored = kube.create(pod("a", namespace, priority_class="high"))
    with pytest.raises(ApiError, match="pod updates may not change fields"):
        kube.patch(stored, {"spec": {"priorityClassName": "agents"}})


def test_an_ordinary_update_does_not_call_podrank(kube, new_namespace, webhook):
    stored = kube.create(pod("a", new_namespace(), priority_class="high"))
    calls = webhook.metric("podrank_admissions_total")
    kube.patch(stored, {"metadata": {"labels": {"a": "b"}}})
    assert webhook.metric("podrank_admissions_total") == calls


@pytest.mark.parametrize(
    ("options", "on_its_base"),
    [({"priority_class": "high"}, HIGH), ({"labels": {OWN_TIER: "koord-mid"}}, UNRANKED)],
    ids=["a class", "a tier"],
)
def test_a_backed_up_pod_is_restored(kube, new_namespace, namespace, opted_in, options, on_its_base):
    backup = kube.create(pod("a", new_namespace(), **options))
    kept = {key: backup["metadata"].get(key) for key in ("labels", "annotations")}
    restored = kube.create(pod("a", namespace, **kept) | {"spec": backup["spec"]})
    assert rank_of(restored) == (rank_of(backup) if opted_in else on_its_base)


def test_a_pod_that_a_quota_keeps_on_its_class_still_gets_never(kube, new_namespace, opted_in):
    held_by_quota(kube, namespace := new_namespace(enabled=opted_in, labels=LIMITED), opted_in)
    manifest = pod("a", namespace, priority_class="high", labels=MAY_PREEMPT)
    stored = kube.apply(manifest)
    assert rank_of(stored) == ("high", 1000, NEVER if opted_in else PREEMPT)
    assert stored["metadata"]["labels"] == MAY_PREEMPT
    assert len(stored.warnings) == opted_in
    assert kube.get(quota("cap", namespace))["status"]["used"] == {"pods": "1"}
    assert rank_of(kube.apply(manifest)) == rank_of(stored)


@pytest.mark.parametrize("forged", ["first-round", "second-round", "other"])
@pytest.mark.parametrize("held", [True, False], ids=["held back", "not held back"])
def test_a_forged_mark_never_stores_a_pod_that_preempts(kube, new_namespace, forged, held):
    namespace = new_namespace(labels=LIMITED)
    if held:
        held_by_quota(kube, namespace)
    manifest = pod("a", namespace, priority_class="high", labels={PENDING: forged})
    if held and forged == "second-round":
        assert "PreemptionPolicy (Never) must not be provided" in refusal(kube, manifest)
    else:
        stored = kube.create(manifest)
        assert (rank_of(stored)[2], stored["metadata"].get("labels", {})) == (NEVER, {})


def test_a_held_back_pod_that_misses_its_second_round_is_refused(kube, new_namespace):
    held_by_quota(kube, namespace := new_namespace())
    manifest = pod("a", namespace, priority_class="high")
    [configuration] = kube.list("MutatingWebhookConfiguration")
    change = {"op": "replace", "path": "/webhooks/0/reinvocationPolicy"}
    kube.patch(configuration, [change | {"value": "Never"}])
    try:
        wait_for(lambda: "could not give this pod preemptionPolicy Never" in refusal(kube, manifest))
    finally:
        kube.patch(configuration, [change | {"value": "IfNeeded"}])
        wait_for_rank(kube, manifest, ("high", 1000, NEVER))


@pytest.mark.parametrize("scheduler", ["volcano", "kai-scheduler"])
@pytest.mark.parametrize(("named", "expected"), [(None, UNRANKED), ("high", HIGH)])
def test_the_pods_of_another_scheduler_are_stored_as_they_came(kube, namespace, scheduler, named, expected):
    stored = kube.create(pod("a", namespace, cpu=1, schedulerName=scheduler, priority_class=named))
    assert (rank_of(stored), stored["metadata"].get("annotations")) == (expected, None)


def test_a_pod_of_kueue_keeps_the_priority_of_its_template(kube, namespace):
    assert rank_of(kube.create(pod("a", namespace, cpu=1, labels={"kueue.x-k8s.io/podset": "main"})))[1] == 0


@pytest.mark.parametrize("claim", ["scheduler", "kueue", "owner"])
def test_no_exemption_gets_past_a_limit(kube, new_namespace, claim):
    def claiming(class_name):
        manifest = pod("a", namespace, priority_class=class_name, labels=dict(MAY_PREEMPT))
        if claim == "scheduler":
            manifest["spec"]["schedulerName"] = "mine"
        elif claim == "kueue":
            manifest["metadata"]["labels"]["kueue.x-k8s.io/managed"] = "true"
        else:
            owner = {
                "apiVersion": "apps/v1",
                "kind": "DaemonSet",
                "name": "a",
                "uid": "a",
                "controller": True,
            }
            manifest["metadata"]["ownerReferences"] = [owner]
        return manifest

    namespace = new_namespace(labels=LIMITED)
    assert "rule limited allows at most 1000" in refusal(kube, claiming("agents"))
    assert rank_of(kube.create(claiming("high"))) == MANAGED_HIGH


def test_a_pod_finds_the_annotations_of_the_class_that_it_named(kube, namespace):
    def on_its_class():
        stored = kube.create(pod("a", namespace, priority_class="annotated"), dry_run=True)
        return wait_for_class(kube, rank_of(stored)[0])["metadata"].get("annotations", {})

    key, base = "yunikorn.apache.org/allow-preemption", priority_class("annotated", 7)
    base["metadata"]["annotations"] = {key: "false", "example.com/old": "1"}
    with existing(kube, base):
        wait_for(lambda: on_its_class().get(key) == "false", ignore=(ApiError,))
        kube.patch(base, {"metadata": {"annotations": {key: "true", "example.com/old": None}}})
        wait_for(lambda: on_its_class()[key] == "true")
        assert "example.com/old" not in on_its_class()


def test_a_variant_keeps_its_own_annotations_and_takes_none_that_would_get_it_pruned(kube):
    variant = wait_for_class(kube, "podrank.agents.1000000.never")
    kube.patch(variant, {"metadata": {"annotations": {"example.com/own": "1"}}})
    added = {"example.com/base": "1", "argocd.argoproj.io/tracking-id": "a", "meta.helm.sh/release-name": "a"}
    kube.patch(objects.ref("PriorityClass", "agents"), {"metadata": {"annotations": added}})
    wait_for(lambda: "example.com/base" in kube.get(variant)["metadata"]["annotations"])
    assert set(kube.get(variant)["metadata"]["annotations"]) == {
        "example.com/own",
        "example.com/base",
        "podrank.io/copied-annotations",
    }


def test_a_pod_that_may_preempt_is_stored_as_never(kube, new_namespace):
    stored = kube.create(pod("a", new_namespace(), priority_class="high", labels=MAY_PREEMPT))
    assert rank_of(stored) == MANAGED_HIGH
    assert "through podrank" in stored["metadata"]["annotations"][REASON]


def test_preview_and_doctor_find_a_policy_that_refuses_the_managed_names(
    control_plane, kube, new_namespace, opted_in
):
    kube.create(pod("db", namespace := new_namespace(enabled=False), priority_class="high"))
    if opted_in:
        kube.patch(objects.namespace(namespace), {"metadata": {"labels": objects.OPT_IN}})
    known_names = objects.ref("ValidatingAdmissionPolicy", "known-names") | {
        "spec": {
            "matchConstraints": {
                "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
                "resourceRules": [
                    {
                        "apiGroups": [""],
                        "apiVersions": ["v1"],
                        "operations": ["CREATE"],
                        "resources": ["pods"],
                    }
                ],
            },
            "validations": [{"expression": "object.spec.?priorityClassName.orValue('high') == 'high'"}],
        }
    }
    binding = objects.ref("ValidatingAdmissionPolicyBinding", "known-names") | {
        "spec": {"policyName": "known-names", "validationActions": ["Deny"]}
    }
    advice = "allow podrank.high.1000.never wherever it allows high"
    flags = (
        "preview",
        f"--kubeconfig={control_plane.kubeconfig}",
        PREEMPT_FOR,
        "--opt-in",
        namespace,
        "-n",
        namespace,
    )
    assert answer(*flags)["conflicts"] == []
    with existing(kube, known_names, binding):
        [conflict] = wait_for(lambda: answer(*flags)["conflicts"], "the policy")
        assert (conflict["kind"], conflict["name"]) == ("AdmissionPolicy", namespace)
        assert "known-names" in conflict["message"]
        assert advice in conflict["message"]
        if opted_in:
            [finding] = doctor_finds(control_plane, partial(check_managed_names, chosen=namespace))
            assert finding.status == "failure"
            assert "podrank.high.1000.never wherever it allows high" in finding.fix


def doctor_finds(control_plane, check):
    """The servers here run from no Deployment, so doctor takes podrank to preempt for no scheduler."""

    async def run(api):
        return [finding async for finding in check(await discover(api, OWN_NAMESPACE))]

    return Connection(control_plane.kubeconfig).run(run)


def test_doctor_warns_of_placeholders_that_nothing_will_preempt(control_plane, kube):
    kube.apply(objects.namespace(OWN_NAMESPACE, enabled=False))
    installed = objects.ref("ConfigMap", "podrank-policy", OWN_NAMESPACE)
    for policy, warns in (("{}", True), ("preemptionPolicy: {default: Keep}", False)):
        with existing(kube, installed | {"data": {"policy.yaml": policy}}):
            messages = [finding.message for finding in doctor_finds(control_plane, check_policy)]
        assert any("cannot displace those of placeholder" in each for each in messages) == warns


def test_the_probe_label_spares_only_a_dry_run(kube, namespace, opted_in):
    manifest = pod(
        "a", namespace, priority_class="podrank.koord-mid.7500.preempt", labels={"podrank.io/probe": "true"}
    )
    assert rank_of(kube.create(manifest, dry_run=True)) == ("podrank.koord-mid.7500.preempt", 7500, PREEMPT)
    assert rank_of(kube.create(manifest)) == (
        ("podrank.koord-mid.7500.never", 7500, NEVER) if opted_in else UNRANKED
    )
