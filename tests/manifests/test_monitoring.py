"""Alerts, the dashboard, doctor and the manual may use only metrics that the servers really have."""

import json
import re
import time
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
import yaml
from prometheus_client import CollectorRegistry, generate_latest

from sandbox import objects
from sandbox.binaries import ROOT
from sandbox.manifests import CHART, render
from sandbox.podrank import Podrank
from webhook.server.decide.decisions import decision_service
from webhook.server.policy_file import PolicyFile
from webhook.server.serve.admission import admission_service
from webhook.server.service import Context

USERS = [
    CHART / "files" / "alerts.yaml",
    CHART / "files" / "dashboard.json",
    ROOT / "webhook" / "cli" / "doctor" / "sidecar.py",
    ROOT / "docs" / "operations.md",
]


@pytest.fixture(scope="module")
def exposed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("servers")
    (folder / "snapshot.json").write_text(json.dumps(objects.namespace("shop")))
    (folder / "token").write_text("token")
    with ExitStack() as stack:
        servers = [
            stack.enter_context(Podrank(command, folder, snapshot=folder / "snapshot.json", flags=flags))
            for command, flags in (("serve", []), ("decide", [f"--token-file={folder}/token"]))
        ]
        text = "".join(server.probes.get("/metrics").text for server in servers)
    # Some metrics exist only with a cluster. Nothing is run here, so a clock will do for one.
    for build in (admission_service, decision_service):
        registry = CollectorRegistry()
        build(Context(PolicyFile(None, registry), api=SimpleNamespace(now=time.time), registry=registry))
        text += generate_latest(registry).decode()
    families = re.findall(r"^# TYPE (\S+) (\S+)", text, re.M)
    return {name for name, _ in families} | {
        f"{name}_bucket" for name, kind in families if kind == "histogram"
    }


@pytest.mark.parametrize("path", USERS, ids=lambda path: path.name)
def test_every_metric_used_exists(exposed, path):
    used = set(re.findall(r"\b(?:podrank|process)_[a-z_]+", path.read_text()))
    assert used
    assert used - exposed == set()


def test_the_chart_carries_the_files_unchanged(tool):
    tool("helm")
    options = {"serviceMonitor": True, "alerts": True, "dashboard": True, "labels": {"release": "metrics"}}
    added = {
        each["kind"]: each
        for each in render({"monitoring": options})
        if "release" in each["metadata"]["labels"]
    }

    assert set(added) == {"ServiceMonitor", "PrometheusRule", "ConfigMap"}
    assert added["PrometheusRule"]["spec"] == yaml.safe_load(USERS[0].read_text())
    assert json.loads(added["ConfigMap"]["data"]["podrank.json"]) == json.loads(USERS[1].read_text())
    assert added["ConfigMap"]["metadata"]["labels"]["grafana_dashboard"] == "1"
