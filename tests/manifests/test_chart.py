"""What the chart renders. tests/control_plane/test_install.py runs it."""

import subprocess
from importlib.metadata import version

import pytest
import yaml

from sandbox.binaries import ROOT
from sandbox.chart_values import values_schema
from sandbox.manifests import (
    CHART,
    INSTALL,
    RIGHTS,
    SCHEMA,
    InvalidValues,
    install_text,
    render,
    render_text,
    rights_text,
)
from webhook.cli.installation import find_workload, schedulers_of
from webhook.model.kinds import ADMISSION_KINDS, ALL_KINDS
from webhook.policy.parse import parse_policy


@pytest.fixture(autouse=True)
def _helm(tool):
    tool("helm")


def find(manifests, kind, name="podrank"):
    [found] = [each for each in manifests if (each["kind"], each["metadata"]["name"]) == (kind, name)]
    return found


def containers(manifests, deployment="podrank"):
    spec = find(manifests, "Deployment", deployment)["spec"]["template"]["spec"]
    return {container["name"]: container for container in spec["containers"]}


def rights(manifests, account):
    """(verb, resource) for all that is bound to a ServiceAccount."""
    bindings = [each for each in manifests if each.get("subjects", [{}])[0].get("name") == account]
    roles = [find(manifests, each["roleRef"]["kind"], each["roleRef"]["name"]) for each in bindings]
    return {
        (verb, f"{resource}.{group}".rstrip("."))
        for rule in (rule for role in roles for rule in role["rules"])
        for group in rule["apiGroups"]
        for resource in rule["resources"]
        for verb in rule["verbs"]
    }


def watching(kinds):
    return {(verb, kind.resource) for kind in kinds for verb in ("list", "watch")}


def test_the_generated_files_are_in_step():
    assert RIGHTS.read_text() == rights_text(), "run `make manifests`"
    assert INSTALL.read_text() == install_text(), "run `make manifests`"
    assert SCHEMA.read_bytes() == values_schema(), "run `make manifests`"


def test_the_chart_has_the_packages_version():
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert chart["version"] == chart["appVersion"] == version("podrank")


def test_helm_finds_nothing_to_lint(tool):
    subprocess.run([tool("helm"), "lint", "--strict", "--kube-version=1.30.0", CHART], check=True)


def test_the_kustomization_builds_the_same_objects(tool):
    built = subprocess.check_output([tool("kustomize"), "build", ROOT / "manifests"])
    shipped = list(yaml.safe_load_all(INSTALL.read_text()))
    objects = list(yaml.safe_load_all(built))
    assert len(objects) == len(shipped)
    assert all(each in objects for each in shipped)


@pytest.mark.parametrize("values", [{}, {"certManager": {"enabled": True}}])
def test_a_render_is_repeatable_and_holds_no_key_or_bundle(values):
    text = render_text(values)
    assert text == render_text(values)
    assert not any(word in text for word in ("caBundle:", "kind: Secret\n", "BEGIN"))


def probes(container):
    return {key for key in container if key.endswith("Probe")}


def test_by_default_the_sidecar_has_pods_of_its_own():
    manifests = render()
    spec = find(manifests, "Deployment")["spec"]

    assert "readinessProbe" in probes(containers(manifests)["webhook"])
    assert probes(containers(manifests, "podrank-decide")["decide"]) == {"startupProbe", "livenessProbe"}
    assert (spec["replicas"], spec["strategy"]["rollingUpdate"]["maxUnavailable"]) == (2, 0)
    assert find(manifests, "Service", "podrank-decide")["spec"]["sessionAffinity"] == "ClientIP"


def test_no_probe_of_a_sidecar_in_the_webhooks_pod_can_make_it_unready():
    manifests = render({"decide": {"separate": False}})

    assert probes(containers(manifests)["decide"]) == set()
    assert rights(manifests, "podrank") == rights(render(), "podrank") | rights(render(), "podrank-decide")


@pytest.mark.parametrize(
    ("decide", "schedulers"),
    [
        ({"preemptFor": ["default-scheduler", "koord-scheduler"]}, {"default-scheduler", "koord-scheduler"}),
        ({}, {"default-scheduler"}),
        ({"preemptFor": []}, set()),
        ({"preemptFor": None}, set()),
        ({"preemptFor": ["default-scheduler"], "enabled": False}, set()),
    ],
)
def test_both_servers_are_told_whom_podrank_preempts_for(decide, schedulers):
    deployments = [each for each in render({"decide": decide}) if each["kind"] == "Deployment"]
    for command in ("serve", "decide"):
        assert schedulers_of(find_workload(deployments, command)) == schedulers


def test_extra_variables_reach_both_servers():
    variables = [{"name": "PODRANK_PREEMPT_FOR", "value": "a b"}]
    manifests = render({"extraEnv": variables, "decide": {"preemptFor": []}})
    deployments = [each for each in manifests if each["kind"] == "Deployment"]
    for command in ("serve", "decide"):
        assert schedulers_of(find_workload(deployments, command)) == {"a", "b"}


ONLY_ANSWERS = {"preemptFor": [], "clientNames": [], "tokenSecret": "token"}


def test_each_server_has_only_its_own_rights():
    manifests = render({"decide": ONLY_ANSWERS})
    configurations = "mutatingwebhookconfigurations.admissionregistration.k8s.io"

    assert (list(containers(manifests)), list(containers(manifests, "podrank-decide"))) == (
        ["webhook"],
        ["decide"],
    )
    assert rights(manifests, "podrank") == watching(ADMISSION_KINDS) | {
        ("get", "namespaces"),
        *((verb, "priorityclasses.scheduling.k8s.io") for verb in ("get", "create", "patch")),
        ("get", "podgroups.scheduling.k8s.io"),
        *((verb, configurations) for verb in ("get", "patch")),
        *((verb, "secrets") for verb in ("get", "patch", "create")),
    }
    assert rights(manifests, "podrank-decide") == watching(ALL_KINDS) | {
        ("get", "secrets"),
        *((verb, "events") for verb in ("create", "patch")),
        *((verb, "leases.coordination.k8s.io") for verb in ("get", "create", "patch")),
    }


def test_without_the_sidecar_nothing_of_it_is_left():
    assert "decide" not in render_text({"decide": {"enabled": False}}).replace(
        "--cert-name=podrank-decide", ""
    )


RESERVATIONS = "reservations.scheduling.koordinator.sh"
EVICTING = {("get", "pods"), ("delete", "pods"), ("patch", "pods/status"), ("create", "pods/eviction")}
HOLDING = {("get", "nodes"), ("patch", "nodes")}


@pytest.mark.parametrize(
    ("decide", "action", "more"),
    [
        ({"preemptFor": ["default-scheduler"]}, "Report", EVICTING),
        ({"clientNames": ["kube-scheduler"]}, "Report", {("patch", "pods/status")}),
        ({}, "Label", {("patch", RESERVATIONS)}),
        ({}, "Evict", {("patch", RESERVATIONS), ("delete", RESERVATIONS), *EVICTING, *HOLDING}),
    ],
)
def test_write_rights_come_only_with_what_needs_them(decide, action, more):
    values = {"decide": ONLY_ANSWERS | decide, "policy": {"reservations": {"action": action}}}
    least = rights(render({"decide": ONLY_ANSWERS}), "podrank-decide")
    assert rights(render(values), "podrank-decide") - least == more


def test_with_cert_manager_podrank_can_touch_no_secret_and_no_webhook():
    manifests = render({"certManager": {"enabled": True}})
    injected = find(manifests, "MutatingWebhookConfiguration")["metadata"]["annotations"]

    assert not any(
        resource.startswith(("secrets", "mutating")) for _, resource in rights(manifests, "podrank")
    )
    assert injected["cert-manager.io/inject-ca-from"] == "podrank-system/podrank-tls"
    assert find(manifests, "Certificate", "podrank-tls")["spec"]["issuerRef"] == {"name": "podrank-ca"}


def test_the_policy_arrives_intact_and_restarts_nothing():
    policy = {
        "victims": {"overridePriority": 2_000_000_000, "minRuntime": "10m"},
        "rules": [
            {"name": "a: {{ b }}", "namespaceSelector": {"matchLabels": {"on": "true"}}, "maxPriority": -1}
        ],
    }
    manifests = render({"policy": policy})
    text = find(manifests, "ConfigMap", "podrank-policy")["data"]["policy.yaml"]

    assert yaml.safe_load(text) == policy
    assert parse_policy(text.encode()).victims.override_priority == 2_000_000_000
    assert find(manifests, "Deployment") == find(render(), "Deployment")


def test_another_namespace_is_used_and_left_alone_throughout():
    text = render_text({"monitoring": {"serviceMonitor": True}}, namespace="123")
    selector = find(list(yaml.safe_load_all(text)), "MutatingWebhookConfiguration")["webhooks"][0]

    assert "podrank-system" not in text
    assert selector["namespaceSelector"]["matchExpressions"][0]["values"] == ["kube-system", "123"]


def test_an_autoscaler_owns_the_replica_count():
    manifests = render({"webhook": {"autoscaling": {"enabled": True}}})
    assert "replicas" not in find(manifests, "Deployment")["spec"]
    assert find(manifests, "HorizontalPodAutoscaler")["spec"]["minReplicas"] == 2


def test_user_ids_can_be_left_to_openshift():
    manifests = render({"podSecurityContext": {"runAsUser": None, "runAsGroup": None}})
    context = find(manifests, "Deployment")["spec"]["template"]["spec"]["securityContext"]
    assert context == {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"webhook": {"replica": 3}}, "replica"),
        ({"webhook": {"failurePolicy": "ignore"}}, "failurePolicy"),
        ({"webhook": {"port": 443}}, "port"),
        ({"policy": {"priority": {"tears": {}}}}, "tears"),
        ({"policy": {"reservations": {"action": "evict"}}}, "action"),
        ({"decide": {"preemptFor": ["a b"]}}, "preemptFor"),
        ({"hostNetwork": True}, "10250 is the kubelet's"),
        ({"decide": {"probePort": 8080}}, "must all differ"),
        ({"decide": {"clientNames": []}}, "no callers"),
        ({"webhook": {"replicas": 9, "autoscaling": {"enabled": True}}}, "maxReplicas"),
    ],
)
def test_a_bad_value_is_named(values, named):
    with pytest.raises(InvalidValues, match=named):
        render(values)
