"""Renders the chart. `python -m sandbox.manifests` rewrites the files that are made from it."""

import json
import re
import subprocess

import msgspec
import yaml

from sandbox.binaries import ROOT, binary
from sandbox.chart_values import values_schema
from sandbox.objects import Manifest
from sandbox.podrank import OWN_NAMESPACE
from webhook.cli.rights import RULES

CHART = ROOT / "manifests" / "chart"
SCHEMA = CHART / "values.schema.json"
RIGHTS = CHART / "files" / "rights.yaml"
INSTALL = ROOT / "manifests" / "install.yaml"

PREAMBLE = f"""\
# Rendered from manifests/chart with its default values by `make manifests`. Do not edit.
apiVersion: v1
kind: Namespace
metadata:
  name: {OWN_NAMESPACE}
  labels:
    app.kubernetes.io/name: podrank
    pod-security.kubernetes.io/enforce: restricted
"""

APPLY_LAST = ["ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding", "MutatingWebhookConfiguration"]
"""The guard on managed classes comes before the webhook that hands them out."""


class InvalidValues(Exception):
    """Helm's own message."""


def render_text(values: Manifest | None = None, namespace: str = OWN_NAMESPACE) -> str:
    command = [str(binary("helm")), "template", "podrank", str(CHART), f"--namespace={namespace}"]
    result = subprocess.run(
        [*command, "--kube-version=1.30.0", "--values=-"],
        input=json.dumps(values or {}),
        capture_output=True,
        text=True,
        check=False,
    )
    if result.returncode:
        raise InvalidValues(result.stderr)
    # Helm releases differ in their blank lines, and in where they sort the admission kinds.
    documents = re.split(r"^---\n", re.sub(r"^(# Source: .*)?\n", "", result.stdout, flags=re.M), flags=re.M)
    return "".join(f"---\n{document}" for document in sorted(filter(None, documents), key=_turn))


def render(values: Manifest | None = None, namespace: str = OWN_NAMESPACE) -> list[Manifest]:
    return list(yaml.safe_load_all(render_text(values, namespace)))


def rights_text() -> str:
    rules = {"rules": msgspec.json.decode(msgspec.json.encode(RULES))}
    header = "# Every right that the chart can grant. Made from webhook/cli/rights.py by `make manifests`.\n"
    return header + yaml.safe_dump(rules, sort_keys=False, default_flow_style=None)


def install_text() -> str:
    return PREAMBLE + render_text()


def _turn(document: str) -> int:
    kind = yaml.safe_load(document)["kind"]
    return APPLY_LAST.index(kind) if kind in APPLY_LAST else -1


if __name__ == "__main__":
    SCHEMA.write_bytes(values_schema())
    RIGHTS.write_text(rights_text())
    INSTALL.write_text(install_text())
