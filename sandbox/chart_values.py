"""The shape of the chart's values, from which values.schema.json is made. Defaults are in values.yaml."""

# ruff: noqa: RUF012 (msgspec copies an empty default for each instance)

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from webhook.policy.schema import Policy, Section

Port = Annotated[int, Meta(ge=1024, le=65535, description="Above 1023, since podrank is not root.")]
Replicas = Annotated[int, Meta(ge=1, le=100)]
Name = Annotated[str, Meta(min_length=1)]
SchedulerName = Annotated[str, Meta(pattern="^[A-Za-z0-9]([-A-Za-z0-9._/]*[A-Za-z0-9])?$", max_length=253)]
Strings = dict[str, str]
Passed = dict[str, Any]
"""Handed to Kubernetes as it is, and checked there."""


class Image(Section):
    repository: Name
    tag: str
    digest: Annotated[str, Meta(pattern="^(sha256:[0-9a-f]{64})?$")]
    pull_policy: Literal["Always", "IfNotPresent", "Never"]
    pull_secrets: list[Strings]


class Autoscaling(Section):
    enabled: bool
    max_replicas: Replicas
    target: Annotated[int, Meta(ge=1)] = msgspec.field(name="targetCPUUtilization")


class Server(Section):
    replicas: Replicas
    port: Port
    probe_port: Port
    resources: Passed


class Webhook(Server):
    failure_policy: Literal["Fail", "Ignore"]
    timeout_seconds: Annotated[int, Meta(ge=4, le=30, description="podrank may wait 3 s for a new class.")]
    autoscaling: Autoscaling


class Decide(Server, kw_only=True):
    enabled: bool
    separate: bool
    client_names: list[Name]
    token_secret: str
    cluster_ip: str = msgspec.field(name="clusterIP")
    preempt_for: list[SchedulerName] = []


class CertManager(Section):
    enabled: bool
    issuer_ref: Strings


class NetworkPolicy(Section):
    enabled: bool
    webhook_from: list[Passed]
    decide_from: list[Passed]
    metrics_from: list[Passed]


class Monitoring(Section):
    service_monitor: bool
    alerts: bool
    dashboard: bool
    labels: Strings


class Values(Section, kw_only=True):
    """Values of the podrank chart."""

    image: Image
    log_level: Literal["debug", "info", "warning", "error"]
    webhook: Webhook
    decide: Decide
    service_port: Annotated[int, Meta(ge=1, le=65535)]
    shutdown_delay_seconds: Annotated[int, Meta(ge=0, le=300)]
    host_network: bool
    priority_class_quota: bool
    cert_manager: CertManager
    network_policy: NetworkPolicy
    monitoring: Monitoring
    # Helm removes a key that is set to null, so each of these may be absent.
    policy: Policy = Policy()
    priority_class_name: str = ""
    extra_env: list[Passed] = []
    node_selector: Strings = {}
    tolerations: list[Passed] = []
    affinity: Passed = {}
    pod_annotations: Strings = {}
    pod_labels: Strings = {}
    pod_security_context: Passed = {}
    # Helm passes this to a subchart.
    shared: Passed = msgspec.field(default_factory=dict, name="global")


def values_schema() -> bytes:
    return msgspec.json.format(msgspec.json.encode(msgspec.json.schema(Values))) + b"\n"
