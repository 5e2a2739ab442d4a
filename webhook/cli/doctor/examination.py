"""Runs every check. One that cannot run is reported, and does not stop the rest."""

from collections.abc import AsyncIterator

from msgspec.structs import replace

from webhook.cli.doctor.admission import check_managed_names, check_webhook
from webhook.cli.doctor.certificates import check_certificates
from webhook.cli.doctor.findings import Finding, failure
from webhook.cli.doctor.guards import check_guards
from webhook.cli.doctor.installation import check_parts, discover
from webhook.cli.doctor.ranking import check_classes, check_overtaken, check_policy, check_quotas
from webhook.cli.doctor.rights import check_rights
from webhook.cli.doctor.sidecar import SidecarMetrics
from webhook.cluster.api import Api
from webhook.cluster.errors import ClusterError


async def examine(
    api: Api, own_namespace: str, namespace: str | None, metrics_url: str | None
) -> list[Finding]:
    podrank = await discover(api, own_namespace)
    checks: dict[str, AsyncIterator[Finding]] = {"install": check_parts(podrank)}
    if podrank.workload("serve"):
        checks |= {
            "webhook": check_webhook(podrank, namespace),
            "certificate": check_certificates(podrank),
            "rbac": check_rights(podrank),
            "policy": check_policy(podrank),
        }
        if not podrank.policy_error:
            checks |= {
                "classes": check_classes(podrank),
                "names": check_managed_names(podrank, namespace),
                "quotas": check_quotas(podrank),
                "tiers": check_overtaken(podrank),
            }
        metrics = SidecarMetrics()
        checks |= {"extender": metrics.check(podrank, metrics_url), "guards": check_guards(podrank, metrics)}
    findings = []
    for name, check in checks.items():
        try:
            async for finding in check:
                findings.append(replace(finding, check=name))
        except ClusterError as error:
            fix = "Run doctor as a cluster administrator." if error.status == 403 else "Try again."
            findings.append(replace(failure(f"This check could not run: {error}", fix), check=name))
    return findings
