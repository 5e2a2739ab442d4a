"""doctor's reading of the sidecar's metrics, in the cases that a control plane on loopback cannot give."""

import json

import pytest
from prometheus_client.samples import Sample

from sandbox import objects
from sandbox.registration import shipped
from webhook.cli.doctor.installation import Installation
from webhook.cli.doctor.sidecar import CLIENT_EXPIRY, DAY, FRESH, LAST_CALL, PAUSED, SidecarMetrics, judge

NOW = 1_000 * DAY
CALLED = Sample(LAST_CALL, {"scheduler": "volcano"}, NOW - 120)


def expiring(days):
    return Sample(CLIENT_EXPIRY, {"caller": "kube-scheduler"}, NOW + days * DAY)


@pytest.mark.parametrize(
    ("samples", "status", "words"),
    [
        ([expiring(31)], "ok", "volcano last called the extender 2 min ago"),
        ([expiring(29)], "warning", "29 days left"),
        ([expiring(-0.1)], "failure", "has expired"),
        pytest.param([expiring(3), expiring(365)], "ok", "volcano", id="another replica saw the renewed one"),
        ([Sample(FRESH, {"resource": "pods"}, fresh) for fresh in (1, 0)], "failure", "cache of pods"),
        ([Sample(PAUSED, {}, 1)], "failure", "Evictions are paused"),
        ([Sample(FRESH, {"resource": "persistentvolumes"}, 0)], "warning", "cannot read persistentvolumes"),
    ],
)
def test_the_first_finding(samples, status, words):
    first = next(judge(SidecarMetrics([CALLED, *samples]), now=NOW))
    assert first.status == status
    assert words in first.message


async def test_every_running_replica_is_read_through_the_pod_proxy():
    """A real API server refuses to proxy to a loopback address."""
    _, deployment = shipped("Deployment")
    labels = deployment["spec"]["template"]["metadata"]["labels"]
    phases = {"idle": "Running", "called": "Running", "starting": "Pending"}
    pods = [objects.pod(name, labels=labels, status={"phase": phase}) for name, phase in phases.items()]
    root = "/api/v1/namespaces/podrank-system/pods"
    pages = {
        root: json.dumps({"items": pods}),
        f"{root}/idle:8081/proxy/metrics": f'{LAST_CALL}{{scheduler="volcano"}} 0\n',
        f"{root}/called:8081/proxy/metrics": f'{LAST_CALL}{{scheduler="volcano"}} 5\n',
    }

    class Api:
        async def call(self, _method, path, query=None):
            return pages.pop(path).encode()

        async def get_or_none(self, path, query=None):
            return await self.call("GET", path)

    podrank = Installation(Api(), "podrank-system", None, [deployment], None, None)

    assert [finding.status async for finding in SidecarMetrics().check(podrank, None)] == ["ok"]
    assert pages == {}
