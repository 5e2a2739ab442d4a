"""Real `helm install`, `upgrade` and `uninstall`, and the chart's other shapes."""

import json
import subprocess
from datetime import UTC, datetime, timedelta

import pytest

from certs.issuing import Authority, certificates_pem
from sandbox import objects
from sandbox.manifests import CHART, render
from sandbox.podrank import OWN_NAMESPACE
from sandbox.waiting import wait_for
from tests.support.installation import CONFIGURATION, Installation, encoded, verdict
from tests.support.traffic import PREEMPTS

EVERYTHING = {
    "image": {"digest": "sha256:" + "0" * 64, "pullSecrets": [{"name": "pull"}]},
    "hostNetwork": True,
    "webhook": {"port": 10260, "failurePolicy": "Ignore", "autoscaling": {"enabled": True}},
    "decide": {"tokenSecret": "podrank-token"},
    "extraEnv": [{"name": "NO_PROXY", "value": "127.0.0.0/8"}],
    "policy": {"reservations": {"action": "Evict"}},
    "networkPolicy": {"enabled": True, "webhookFrom": [{"ipBlock": {"cidr": "127.0.0.0/8"}}]},
    "monitoring": {"dashboard": True, "labels": {"release": "metrics"}},
    "podLabels": {"team": "platform"},
    "podAnnotations": {"note": "a: b"},
}


@pytest.fixture
def helm(tool, control_plane, tmp_path):
    def run(*arguments, values=None):
        command = [
            tool("helm"),
            f"--kubeconfig={control_plane.kubeconfig}",
            "--namespace=elsewhere",
            *arguments,
        ]
        subprocess.run(command, input=json.dumps(values or {}), text=True, check=True, env={"HOME": tmp_path})

    return run


def test_helm_installs_upgrades_and_uninstalls_and_keeps_the_bundle(helm, kube):
    bundle = encoded({"ca": certificates_pem([Authority.create(at=datetime.now(UTC)).certificate])})["ca"]

    helm("install", "podrank", CHART, "--create-namespace")
    kube.patch(CONFIGURATION, [{"op": "add", "path": "/webhooks/0/clientConfig/caBundle", "value": bundle}])
    helm("upgrade", "podrank", CHART, "--values=-", values=EVERYTHING)

    webhook = kube.get(CONFIGURATION)["webhooks"][0]
    assert (webhook["failurePolicy"], webhook["clientConfig"]["caBundle"]) == ("Ignore", bundle)
    for manifest in render(EVERYTHING, "elsewhere"):  # no unknown field, and nothing deprecated
        path = f"{kube.path(manifest)}?dryRun=All&fieldValidation=Strict&fieldManager=strict&force=true"
        assert kube.call("PATCH", path, manifest, "application/apply-patch+yaml").warnings == []

    def may_release_nodes():
        rules = kube.get(objects.ref("ClusterRole", "podrank-decide"))["rules"]
        return any(rule["resources"] == ["nodes"] and "patch" in rule["verbs"] for rule in rules)

    helm("upgrade", "podrank", CHART, "--reset-values")
    assert may_release_nodes(), "the upgrade that turns Evict off may find a node held"
    helm("upgrade", "podrank", CHART, "--reset-values")
    assert not may_release_nodes()

    helm("uninstall", "podrank")
    assert kube.find(CONFIGURATION) is None


def test_a_separate_sidecar_with_a_token_and_mounted_certificates(control_plane, kube, new_namespace):
    """This test does what cert-manager would: it fills the Secret and injects the CA."""
    values = {"certManager": {"enabled": True}, "decide": {"separate": True, "tokenSecret": "podrank-token"}}
    namespace, now = new_namespace(), datetime.now(UTC)
    with Installation(control_plane, values) as podrank:
        [wanted] = [each["spec"] for each in render(values) if "dnsNames" in each.get("spec", {})]
        authority = Authority.create(at=now)
        pair = authority.issue_server(wanted["dnsNames"], at=now, lifetime=timedelta(days=30))
        files = {"tls.crt": pair.certificate, "tls.key": pair.key}
        files = encoded(files | {"ca.crt": certificates_pem([authority.certificate])})
        kube.create(objects.ref("Secret", wanted["secretName"], OWN_NAMESPACE) | {"data": files})
        kube.create(
            objects.ref("Secret", "podrank-token", OWN_NAMESPACE) | {"stringData": {"token": "t0ken"}}
        )
        injection = {"op": "add", "path": "/webhooks/0/clientConfig/caBundle", "value": files["ca.crt"]}
        kube.patch(CONFIGURATION, [injection])

        pods = [podrank.start_pod("podrank"), podrank.start_pod("podrank-decide")]
        for pod in pods:
            pod.wait_until_ready()

        podrank.wait_until_ranking(namespace)
        rivals = kube.create_all(
            objects.pod("high", namespace, labels=PREEMPTS), objects.pod("low", namespace)
        )
        sidecar = podrank.sidecar(headers={"Authorization": "Bearer t0ken"})
        wait_for(lambda: verdict(sidecar, *rivals) == "LowerPriority")
        assert verdict(podrank.sidecar(), *rivals) == 401
        assert not any('"level":"warning"' in pod.log() for pod in pods)
