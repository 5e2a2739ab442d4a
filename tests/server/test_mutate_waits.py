"""Admissions that have to wait for the cluster, while it and the policy go on changing."""

import asyncio
import json
from types import SimpleNamespace

import pytest
from prometheus_client import CollectorRegistry

from sandbox.objects import namespace, pod, priority_class, quota
from tests.support.admission import patched, put, review
from tests.support.ranks import BATCH, NEVER, PREEMPT, TIER, rank_of
from webhook.admission.outcome import Refused
from webhook.admission.review import read_review
from webhook.cluster import managed_classes
from webhook.cluster.errors import ClusterError
from webhook.model.store import Store
from webhook.server.http import Failure
from webhook.server.policy_file import PolicyFile
from webhook.server.serve import admitter
from webhook.server.service import Context


class Scene:
    """Stands in for the API server too: it has no object, and runs `during_read` before it says so."""

    def __init__(self, policy_path):
        self.store = put(Store(), namespace("default"), priority_class("high", 1000))
        put(self.store, priority_class(BATCH[0], BATCH[1], policy=NEVER))
        self.reads, self.during_read = [], lambda: None
        self._path = policy_path
        self._path.write_text("{}")
        self._policy = PolicyFile(self._path, CollectorRegistry())
        self._admitter = admitter.Admitter(Context(self._policy, self, self.store))

    async def call(self, _method, path, **_options):
        self.reads.append(path)
        self.during_read()
        await asyncio.sleep(0)
        raise ClusterError("not found", 404)

    def reload(self, policy):
        self._path.write_text(json.dumps(policy))
        self._policy.check()
        self._policy.check()

    async def admit(self, manifest):
        return await self._admitter.admit(read_review(json.dumps(review(manifest)).encode()))


@pytest.fixture
def scene(tmp_path, monkeypatch):
    monkeypatch.setattr(managed_classes, "SETTLE_SECONDS", 0)
    return Scene(tmp_path / "policy.yaml")


async def test_a_rule_that_was_replaced_during_a_wait_is_neither_used_nor_remembered(scene):
    scene.reload({"rules": [{"maxPriority": 9999}]})
    scene.during_read = lambda: scene.reload({"rules": [{"maxPriority": 10}]})
    manifest = pod("a", labels={TIER: "mistyped"})
    assert [type(await scene.admit(manifest)) for _ in range(2)] == [Refused, Refused]


async def test_a_quota_that_arrives_while_the_pod_waits_for_its_class_holds(scene):
    manifest = pod("a", priority_class="high")
    admission = asyncio.create_task(scene.admit(manifest))
    await asyncio.sleep(0)
    put(
        scene.store,
        quota("cap", classes=["high"]),
        priority_class("podrank.high.1000.never", 1000, policy=NEVER),
    )
    assert rank_of(patched(manifest, await admission)) == ("high", 1000, PREEMPT)


async def test_reads_and_waits_share_one_deadline(scene, monkeypatch):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(admitter, "time", clock)
    scene.during_read = lambda: setattr(clock, "now", admitter.WAIT_SECONDS)
    with pytest.raises(Failure, match=r"podrank\.high\.1000\.never is not ready"):
        # The clock stands still after the read, so a wait with a limit of its own would never end.
        await asyncio.wait_for(scene.admit(pod("a", priority_class="high", labels={TIER: "mistyped"})), 10)


@pytest.mark.parametrize("label", ["Gold", "a/../b", "a?watch=1", "a" * 254])
async def test_a_label_that_can_name_no_class_costs_the_api_server_nothing(scene, label):
    assert (await scene.admit(pod("a", labels={TIER: label}))).warnings
    assert scene.reads == []
