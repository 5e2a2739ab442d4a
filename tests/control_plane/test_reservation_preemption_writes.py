"""No write lands on a cluster that has moved on from the cache."""

import asyncio

import pytest
import yaml
from prometheus_client import CollectorRegistry

from sandbox import objects
from sandbox.crds import reservation_crd
from tests.support.clusters import PROTECTED, read
from tests.support.reserving import Scene
from tests.support.watching import eventually
from webhook.cluster.api import connect
from webhook.cluster.reservations import Outdated, ReservationWriter
from webhook.policy.schema import Policy, ReservationsSection
from webhook.preemption.reservations.moves import Delete, marking
from webhook.server.decide.reservations import ReservationPreemption
from webhook.server.decide.sidecar import Sidecar
from webhook.server.policy_file import PolicyFile
from webhook.server.service import Context


@pytest.fixture
def scene(kube, new_namespace):
    kube.install_crds([reservation_crd()])
    scene = Scene(kube, new_namespace())
    yield scene
    scene.clear()


@pytest.fixture
async def api(control_plane):
    async with connect(control_plane.kubeconfig) as connected:
        yield connected


@pytest.fixture
def writer(api):
    return ReservationWriter(api, lambda: None)


async def test_a_later_pod_of_the_same_name_is_not_evicted(scene, kube, api, writer):
    scene.hold("low", 1)
    old = read(kube.get(scene.pod("low-0")))

    def replace_at_the_last_moment():
        kube.delete(scene.pod("low-0"))
        kube.mark_running(kube.create(objects.pod("low-0", scene.namespace, node="low")))

    with pytest.raises(Outdated, match="UID"):
        await ReservationWriter(api, replace_at_the_last_moment).evict(old)
    assert not await writer.evict(old)

    assert scene.staying() == {"low-0"}


async def test_a_pod_that_has_just_been_protected_is_not_evicted(scene, kube, writer):
    scene.hold("low", 1)
    old = read(kube.get(scene.pod("low-0")))
    kube.patch(scene.pod("low-0"), {"metadata": {"labels": PROTECTED}})

    with pytest.raises(Outdated):
        await writer.evict(old)

    assert scene.staying() == {"low-0"}


async def test_a_later_reservation_of_the_same_name_is_not_touched(scene, kube, writer):
    old, high = read(scene.hold("low", 1, owners=0)), read(scene.want())
    for kind in ("Reservation", "Node"):
        kube.delete(objects.ref(kind, "low"))
    new = scene.hold("low", 1, owners=0)

    with pytest.raises(Outdated):
        await writer.mark(marking(old, high))
    with pytest.raises(Outdated):
        await writer.delete(Delete(old, high))

    assert scene.reservation("low") == new


async def test_nothing_is_done_for_a_preemptor_that_has_been_placed(scene, kube, writer):
    low, high = scene.hold("low", 1, owners=0), scene.want()
    kube.patch_status(high, objects.available_status("elsewhere", {}))

    with pytest.raises(Outdated):
        await writer.mark(marking(read(low), read(high)))
    with pytest.raises(Outdated):
        await writer.delete(Delete(read(low), read(high)))

    assert scene.reservation("low") == low


async def test_an_owner_that_the_cache_has_missed_stops_the_deletion(scene, kube, writer):
    move = Delete(read(scene.hold("low", 1)), read(scene.want()))
    with pytest.raises(Outdated, match="still owns"):
        await writer.delete(move)

    kube.delete(scene.pod("low-0"))
    await writer.delete(move)

    assert scene.reservations() == {"high"}


async def test_an_objection_stops_the_write(scene, api):
    move = Delete(read(scene.hold("low", 1, owners=0)), read(scene.want()))

    with pytest.raises(Outdated, match="no Lease"):
        await ReservationWriter(api, lambda: "no Lease").delete(move)

    assert scene.reservations() == {"high", "low"}


async def test_a_leader_whose_cache_goes_stale_does_nothing_and_steps_down(scene, api, monkeypatch):

    low, high = scene.hold("low", 1), scene.want()
    registry = CollectorRegistry()
    sidecar = Sidecar(Context(PolicyFile(None, registry), api, registry=registry))
    sidecar.cluster.use(Policy(reservations=ReservationsSection(action="Evict")))
    job = ReservationPreemption(sidecar, api)
    tasks = [asyncio.create_task(run()) for run in (job.lead, *(watch.run for watch in sidecar.watches.all))]
    try:
        await eventually(lambda: registry.get_sample_value("podrank_reservation_leader"))
        with monkeypatch.context() as stale:
            stale.setattr(sidecar.watches, "unusable", lambda: "the cache is stale: pods")
            tasks.append(asyncio.create_task(job.run()))
            await eventually(lambda: not registry.get_sample_value("podrank_reservation_leader"))
            assert (scene.reservation("low"), scene.reservation("high")) == (low, high)
        await eventually(lambda: scene.reservations() == {"high"})
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)


async def test_koordinators_own_schema_keeps_the_marks(scene, kube, writer, shared):
    kube.delete(reservation_crd())
    await eventually(lambda: kube.find(reservation_crd()) is None)
    kube.install_crds([yaml.safe_load((shared / "samples" / "koordinator-reservation-crd.yaml").read_text())])
    low, high = scene.hold("low", 1), read(scene.want())

    await writer.mark(marking(read(low), high, close=True))
    assert not read(scene.reservation("low")).takes_owners
    await writer.mark(marking(read(scene.reservation("low")), None))

    assert read(scene.reservation("low")) == read(low)
