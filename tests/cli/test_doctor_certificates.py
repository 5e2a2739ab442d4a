"""What doctor makes of certificates, by the clock of a scripted API server."""

from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from types import SimpleNamespace

import msgspec
import pytest
from aiohttp import web

from certs.issuing import Authority, certificates_pem
from tests.support.watching import write_kubeconfig
from webhook.cli.doctor.certificates import check_certificates
from webhook.cluster.api import connect
from webhook.cluster.ca_bundle import ClientConfig, Webhook

THERE = datetime(2001, 1, 1, tzinfo=UTC)


@pytest.mark.parametrize(
    ("ca_days_ahead", "leaf_days_ahead", "said"),
    [
        (0, 0, "The certificate is good until 2001-01-31"),
        (0, 16, "tls.crt is not valid until 2001-01-16 23:00 UTC"),
        (16, 0, "the CA in the caBundle is not valid until 2001-01-16 23:00 UTC"),
    ],
)
async def test_dates_are_judged_by_the_api_servers_clock(
    aiohttp_raw_server, tmp_path, ca_days_ahead, leaf_days_ahead, said
):
    authority = Authority.create(at=THERE + timedelta(ca_days_ahead))
    pair = authority.issue_server(["a.test"], at=THERE + timedelta(leaf_days_ahead), lifetime=timedelta(30))
    secret = {
        "metadata": {"resourceVersion": "1"},
        "data": {"tls.crt": pair.certificate, "tls.key": pair.key},
    }

    async def answer(_request):
        return web.Response(body=msgspec.json.encode(secret), headers={"Date": format_datetime(THERE, True)})

    server = await aiohttp_raw_server(answer)
    webhook = Webhook("pods", ClientConfig(ca_bundle=certificates_pem([authority.certificate])))
    async with connect(write_kubeconfig(tmp_path, {"server": str(server.make_url(""))}, "token")) as api:
        podrank = SimpleNamespace(
            api=api,
            namespace="podrank-system",
            read_logs="",
            configuration=SimpleNamespace(webhooks=[webhook]),
            workload=lambda _: SimpleNamespace(pod_spec={}, flag=lambda _: "podrank-certs"),
        )
        [finding] = [each async for each in check_certificates(podrank)]

    assert said in str(finding)
