"""What the chart renders. tests/control_plane/test_install.py runs it."""

import subprocess
from importlib.metadata import version

import pytest
import yaml

from sandbox.binaries import ROOT
from sandbox.chart_values import values_schema
from sandbox.manifests import CHART, INSTALL, SCHEMA, InvalidValues, install_text, render, render_text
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


def test_by_default_one_pod_holds_both_and_only_the_webhook_decides_readiness():
    manifests = render()
    spec = find(manifests, "Deployment")["spec"]
    probed = {name: "readinessProbe" in each for name, each in containers(manifests).items()}

    assert probed == {"webhook": True, "decide": False}
    assert (spec["replicas"], spec["strategy"]["rollingUpdate"]["maxUnavailable"]) == (2, 0)
    assert find(manifests, "Service", "podrank-decide")["spec"]["sessionAffinity"] == "ClientIP"


def test_a_separate_sidecar_takes_its_rights_with_it():
    manifests = render({"decide": {"separate": True}})
    configurations = "mutatingwebhookconfigurations.admissionregistration.k8s.io"

    assert (list(containers(manifests)), list(containers(manifests, "podrank-decide"))) == (
        ["webhook"],
        ["decide"],
    )
    assert rights(manifests, "podrank") == watching(ADMISSION_KINDS) | {
        ("get", "namespaces"),
        *((verb, "priorityclasses.scheduling.k8s.io") for verb in ("get", "create")),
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


@pytest.mark.parametrize(
    ("action", "verbs", "more"),
    [
        ("Report", [], []),
        ("Label", ["patch"], []),
        ("Evict", ["patch", "delete"], [("create", "pods/eviction")]),
    ],
)
def test_the_reservation_action_decides_the_write_rights(action, verbs, more):
    granted = rights(render({"policy": {"reservations": {"action": action}}}), "podrank")
    expected = {(verb, "reservations.scheduling.koordinator.sh") for verb in verbs} | set(more)
    assert granted - rights(render(), "podrank") == expected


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
        ({"hostNetwork": True}, "10250 is the kubelet's"),
        ({"decide": {"probePort": 8080}}, "must all differ"),
        ({"decide": {"clientNames": []}}, "no callers"),
        ({"webhook": {"replicas": 9, "autoscaling": {"enabled": True}}}, "maxReplicas"),
    ],
)
def test_a_bad_value_is_named(values, named):
    with pytest.raises(InvalidValues, match=named):
        render(values)
