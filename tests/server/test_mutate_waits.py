"""Admissions that have to wait for the cluster, while it and the policy go on changing."""

import asyncio
import json

import pytest
from prometheus_client import CollectorRegistry

from sandbox.objects import namespace, pod, priority_class, quota
from tests.support.admission import patched, put, review
from tests.support.ranks import BATCH, NEVER, PREEMPT, TIER, rank_of
from webhook.admission.outcome import Refused
from webhook.admission.review import read_review
from webhook.cluster.managed_classes import SETTLE_SECONDS
from webhook.model.store import Store
from webhook.server.http import Failure
from webhook.server.policy_file import PolicyFile
from webhook.server.serve.admitter import WAIT_SECONDS, Admitter
from webhook.server.service import Context


class Scene:
    """Stands in for the API server too: it has only `objects`, and runs `during_read` before it answers."""

    def __init__(self, policy_path):
        self.store = put(Store(), namespace("default"), priority_class("high", 1000))
        put(self.store, priority_class(BATCH[0], BATCH[1], policy=NEVER))
        self.now, self.objects = 0, {}
        self.reads, self.during_read = [], lambda: None
        self._path = policy_path
        self._path.write_text("{}")
        self._policy = PolicyFile(self._path, CollectorRegistry())
        self._admitter = Admitter(Context(self._policy, self, self.store), lambda: self.now)
        self.now += SETTLE_SECONDS

    async def get_or_none(self, path):
        self.reads.append(path)
        self.during_read()
        await asyncio.sleep(0)
        return json.dumps(self.objects[path]).encode() if path in self.objects else None

    def reload(self, policy):
        self._path.write_text(json.dumps(policy))
        self._policy.check()
        self._policy.check()

    async def admit(self, manifest):
        return await self._admitter.admit(read_review(json.dumps(review(manifest)).encode()))


@pytest.fixture
def scene(tmp_path):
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
    scene.now += SETTLE_SECONDS
    assert rank_of(patched(manifest, await admission)) == ("high", 1000, PREEMPT)


async def test_a_member_gets_the_class_of_its_pod_group_in_whichever_version_is_served(scene):
    """No release that has the kind runs in the sandbox."""
    path = "/apis/scheduling.k8s.io/v1alpha2/namespaces/default/podgroups/train"
    scene.objects[path] = {"metadata": {"name": "train"}, "spec": {"priorityClassName": "high"}}
    member = pod("a", cpu=1, schedulingGroup={"podGroupName": "train"})
    assert rank_of(patched(member, await scene.admit(member))) == ("high", 1000, PREEMPT)
    scene.reads.clear()
    await scene.admit(member)
    assert scene.reads == [path]


async def test_reads_and_waits_share_one_deadline(scene):
    scene.during_read = lambda: setattr(scene, "now", scene.now + WAIT_SECONDS)
    with pytest.raises(Failure, match=r"podrank\.high\.1000\.never is not ready"):
        # The clock stands still after the read, so a wait with a limit of its own would never end.
        await asyncio.wait_for(scene.admit(pod("a", priority_class="high", labels={TIER: "mistyped"})), 10)


@pytest.mark.parametrize("label", ["Gold", "a/../b", "a?watch=1", "a" * 254])
async def test_a_label_that_can_name_no_class_costs_the_api_server_nothing(scene, label):
    assert (await scene.admit(pod("a", labels={TIER: label}))).warnings
    assert scene.reads == []
