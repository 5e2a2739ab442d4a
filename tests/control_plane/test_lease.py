"""Leader election against a real API server."""

import asyncio
import time
from contextlib import AsyncExitStack

import pytest

from sandbox import objects
from sandbox.proxy import Proxy
from tests.support.watching import eventually
from webhook.cluster.api import connect
from webhook.cluster.errors import ClusterError
from webhook.cluster.lease import Lease, NotLeader, Timing

QUICK = Timing(duration=3, acting=2, retry=0.1)
NEVER_LAPSES = Timing(duration=3600, acting=3000, retry=0.1)


class Contender:
    def __init__(self, api, namespace, timing, clock):
        self.namespace, self.rounds = namespace, 0
        self.lease = Lease(api, "leader", timing, clock)
        self.task = asyncio.create_task(self.lease.keep(self.wanted_in))

    def wanted_in(self):
        self.rounds += 1
        return self.namespace

    async def tried(self):
        """Returns once a whole round has begun and ended."""
        goal = self.rounds + 2
        await eventually(lambda: self.rounds >= goal)

    async def stop(self):
        self.task.cancel()
        await asyncio.wait([self.task])


@pytest.fixture
def namespace(new_namespace):
    return new_namespace()


@pytest.fixture
def stored(kube, namespace):
    return lambda: kube.find(objects.ref("Lease", "leader", namespace))


@pytest.fixture
async def contend(control_plane, namespace):
    async with AsyncExitStack() as stack:

        async def start(
            timing, kubeconfig=control_plane.kubeconfig, namespace=namespace, clock=time.monotonic
        ):
            contender = Contender(
                await stack.enter_async_context(connect(kubeconfig)), namespace, timing, clock
            )
            stack.push_async_callback(contender.stop)
            return contender

        yield start


async def renewed(stored, times=3):
    for _ in range(times):
        before = stored()
        await eventually(lambda before=before: stored() not in (before, None))


async def test_one_of_many_leads_and_hands_over_on_exit(contend, stored):
    contenders = [await contend(NEVER_LAPSES) for _ in range(3)]
    for transitions in range(3):
        await renewed(stored)
        [leader] = [each for each in contenders if each.lease.held]
        spec = stored()["spec"]
        assert (spec["holderIdentity"], spec["leaseTransitions"]) == (leader.lease.identity, transitions)
        await leader.stop()
    assert "holderIdentity" not in stored()["spec"]


async def test_a_leader_that_is_cut_off_stops_before_another_starts(contend, control_plane):
    with Proxy(control_plane.port) as proxy:
        first = await contend(QUICK, control_plane.write_kubeconfig("cut-off", server=proxy.url))
        await eventually(lambda: first.lease.held)
        second = await contend(QUICK)

        proxy.paused = True
        await eventually(lambda: second.lease.held)

        assert not first.lease.held
        proxy.paused = False
        await second.stop()
        await eventually(lambda: first.lease.held)
        await first.stop()


async def test_the_holders_clock_does_not_matter(contend, kube, namespace, stored):
    long_ago = {
        "holderIdentity": "other",
        "leaseDurationSeconds": 3600,
        "renewTime": "2001-01-01T00:00:00.000000Z",
    }
    kube.create(objects.ref("Lease", "leader", namespace) | {"spec": long_ago})
    contender = await contend(QUICK)
    await contender.tried()
    assert stored()["spec"] == long_ago

    kube.patch(stored(), {"spec": {"leaseDurationSeconds": 1, "renewTime": "2999-01-01T00:00:00.000000Z"}})

    await eventually(lambda: contender.lease.held)


async def test_a_deleted_lease_stays_with_its_holder(contend, kube, stored):
    first = await contend(NEVER_LAPSES)
    await eventually(lambda: first.lease.held)
    second = await contend(Timing(retry=0.01))
    await renewed(stored, 10)

    kube.delete(stored())
    await renewed(stored)

    assert (first.lease.held, second.lease.held) == (True, False)


async def test_it_is_held_only_while_it_is_wanted(contend, namespace, stored):
    contender = await contend(NEVER_LAPSES, namespace=None)
    await contender.tried()
    assert stored() is None

    contender.namespace = namespace
    await eventually(lambda: contender.lease.held)
    contender.namespace = None

    await eventually(lambda: "holderIdentity" not in stored()["spec"])
    assert not contender.lease.held


async def test_it_is_given_back_only_once_the_write_in_flight_has_ended(contend, stored):
    leader = await contend(NEVER_LAPSES)
    await eventually(lambda: leader.lease.held)

    async with leader.lease.writing():
        leader.namespace = None
        await eventually(lambda: not leader.lease.held)
        with pytest.raises(NotLeader):
            async with leader.lease.writing():
                pass
        await leader.tried()  # it has given up waiting for this write
        assert stored()["spec"]["holderIdentity"] == leader.lease.identity

    leader.namespace = stored()["metadata"]["namespace"]
    await eventually(lambda: leader.lease.held)
    async with leader.lease.writing():
        leader.namespace = None
        await eventually(lambda: not leader.lease.held)
    await eventually(lambda: "holderIdentity" not in stored()["spec"])


@pytest.mark.parametrize(("status", "given_back"), [(0, False), (504, False), (429, True)])
async def test_it_is_left_to_lapse_while_the_server_may_yet_make_a_write(contend, stored, status, given_back):
    leader = await contend(NEVER_LAPSES)
    await eventually(lambda: leader.lease.held)

    with pytest.raises(ClusterError):
        async with leader.lease.writing():
            raise ClusterError("as scripted", status)
    await leader.stop()

    assert ("holderIdentity" not in stored()["spec"]) == given_back


async def test_a_killed_leader_is_replaced_15_s_after_it_was_last_seen_whatever_the_pauses(
    contend, kube, namespace
):
    killed = {"holderIdentity": "killed", "leaseDurationSeconds": Timing().duration}
    kube.create(objects.ref("Lease", "leader", namespace) | {"spec": killed})
    now = 0
    follower = await contend(Timing(retry=0.01), clock=lambda: now)
    await follower.tried()
    follower.namespace = None  # as when its cache is stale for a moment
    await follower.tried()

    now, follower.namespace = 14.9, namespace
    await follower.tried()
    assert not follower.lease.held
    now = 15
    await eventually(lambda: follower.lease.held)
