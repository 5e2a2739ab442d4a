"""Whether the serving certificate is valid, renewed and trusted."""

from collections.abc import AsyncIterator, Iterator
from datetime import datetime, timedelta

from certs.issuing import (
    InvalidCertificate,
    check_dates,
    check_pair,
    is_issued_by,
    names_of,
    parse_certificates,
)
from certs.layout import Data, is_ours, pair_in, read_keyring
from webhook.cli.doctor.findings import Finding, failure, ok, warning
from webhook.cli.doctor.installation import Installation
from webhook.cluster.ca_bundle import Configuration
from webhook.cluster.certificate_secret import CertificateSecret

OVERDUE = timedelta(days=10)
"""A leaf is renewed with 15 days left, by podrank and by the chart's cert-manager Certificate alike."""


async def check_certificates(podrank: Installation) -> AsyncIterator[Finding]:
    if (webhook := podrank.workload("serve")) is None:
        return
    volumes = webhook.pod_spec.get("volumes", ())
    mounted = [volume.get("secret", {}).get("secretName") for volume in volumes if volume["name"] == "certs"]
    own = webhook.flag("--cert-secret")
    if not (name := own or next(iter(mounted), None)):
        yield warning("The certificate does not come from a Secret.", "Check its expiry yourself.")
        return
    secret = CertificateSecret(podrank.api, podrank.namespace, name)
    stored = await secret.read()
    if own:
        fix = f"A running replica repairs this within seconds. See why none has: {podrank.read_logs}"
    else:
        fix = f"See: kubectl -n {podrank.namespace} describe certificate {name}"
    if not stored.exists:
        yield failure(f"{secret.title} does not exist.", fix)
        return
    try:
        for finding in _judge(stored.data, podrank.configuration, podrank.api.date(), fix):
            yield finding
        if own and is_ours(stored.data) and (keyring := read_keyring(stored.data)).successor:
            yield warning(
                f"A new CA takes over at {keyring.next_step:%Y-%m-%d %H:%M} UTC.",
                "Before then, give each scheduler new files from: podrank certificate client",
            )
    except InvalidCertificate as error:
        yield failure(f"{secret.title}: {error}.", fix)


def _judge(data: Data, configuration: Configuration | None, now: datetime, fix: str) -> Iterator[Finding]:
    """`now` is the API server's time, by which it judges the certificate too."""
    pair = pair_in(data)
    leaf = check_pair(pair, at=now)
    chain = parse_certificates(pair.certificate, "tls.crt")
    left = leaf.not_valid_after_utc - now
    problems = [f"The certificate has {left.days} days left and was not renewed."] if left < OVERDUE else []
    for webhook in configuration.webhooks if configuration else ():
        service, bundle = webhook.client_config.service, webhook.client_config.ca_bundle
        if service and (name := f"{service.name}.{service.namespace}.svc") not in names_of(leaf):
            problems.append(f"The certificate is not valid for {name}.")
        trusted = parse_certificates(bundle, f"the caBundle of {webhook.name}") if bundle else []
        issuers = [each for each in trusted if any(is_issued_by(link, each) for link in chain)]
        if issuers:
            valid = (each for each in issuers if each.not_valid_before_utc <= now < each.not_valid_after_utc)
            check_dates(next(valid, issuers[0]), "the CA in the caBundle", at=now)
        else:
            problems.append(f"The caBundle of {webhook.name} lacks the certificate's CA.")
    for problem in dict.fromkeys(problems):
        yield failure(problem, fix)
    if not problems:
        yield ok(f"The certificate is good until {leaf.not_valid_after_utc:%Y-%m-%d}.")
