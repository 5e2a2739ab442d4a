"""The list-and-watch loop against a real API server."""

import asyncio
import tracemalloc
from collections import deque
from contextlib import asynccontextmanager
from dataclasses import replace

import pytest

from sandbox import objects
from sandbox.api_servers import TwoApiServers
from sandbox.proxy import Proxy
from tests.support.watching import QUICK, eventually, following
from webhook.cluster.api import connect
from webhook.cluster.listing import Paging, list_into
from webhook.model.kinds import NAMESPACES, PODS
from webhook.model.store import Table


@pytest.fixture
def proxy(control_plane):
    with Proxy(control_plane.port) as running:
        yield running


@asynccontextmanager
async def watching(control_plane, proxy, kind):
    async with (
        connect(control_plane.write_kubeconfig("proxied", server=proxy.url)) as api,
        following(api, kind, replace(QUICK, paging=Paging(objects=3))) as watch,
    ):
        await eventually(lambda: watch.synced)
        yield watch


def names(watch):
    return {record.name for record in watch.table}


async def test_pages_then_changes(control_plane, kube, proxy, new_namespace):
    namespace = new_namespace()
    pods = kube.create_all(*(objects.pod(f"p{number}", namespace) for number in range(10)))
    async with watching(control_plane, proxy, PODS) as watch:
        assert names(watch) >= {f"p{number}" for number in range(10)}
        kube.delete(pods[0])
        kube.patch(pods[1], {"metadata": {"labels": {"a": "b"}}})
        await eventually(lambda: watch.table.get("p1", namespace).labels == {"a": "b"})
        assert watch.table.get("p0", namespace) is None


@pytest.mark.parametrize("fault", ["stall", "cut"])
async def test_a_broken_watch_misses_nothing(control_plane, kube, proxy, new_namespace, fault):
    async with watching(control_plane, proxy, NAMESPACES) as watch:
        seen = new_namespace()
        await eventually(lambda: seen in names(watch))
        getattr(proxy, fault)()
        in_the_gap = new_namespace()
        await eventually(lambda: in_the_gap in names(watch) and watch.fresh)
        assert watch.failures >= 1
        assert watch.lists == 1


async def test_a_restart_of_the_api_server(control_plane, kube, proxy, new_namespace):
    [doomed] = kube.create_all(objects.pod("doomed", namespace := new_namespace()))
    async with watching(control_plane, proxy, PODS) as watch:
        proxy.refusing = True
        proxy.cut()
        await eventually(lambda: not watch.fresh)
        kube.delete(doomed)
        # The new process keeps no history from before it started, so the old version gets a 410.
        await asyncio.to_thread(control_plane.restart_api_server)
        proxy.refusing = False
        await eventually(lambda: watch.table.get("doomed", namespace) is None and watch.fresh)
        assert watch.lists >= 2


async def test_a_tenants_deeply_nested_pod_stops_neither_list_nor_watch(control_plane, kube, proxy):
    def create_nested(name):
        fields = '{"f:a":' * 3000 + "{}" + "}" * 3000
        entry = '{"manager":"m","operation":"Update","apiVersion":"v1","fieldsType":"FieldsV1","fieldsV1":%s}'
        patch = '{"metadata":{"managedFields":[%s]}}' % (entry % fields)
        path = kube.path(kube.create(objects.pod(name)))
        reply = kube.http.request(
            "PATCH", path, patch.encode(), {"Content-Type": "application/merge-patch+json"}
        )
        assert fields in reply.text

    create_nested("listed")
    async with watching(control_plane, proxy, PODS) as watch:
        create_nested("watched")
        kube.create(objects.pod("after"))
        await eventually(lambda: {"listed", "watched", "after"} <= names(watch))
        assert (watch.lists, watch.table.get("listed", "default").parse_error) == (
            1,
            watch.table.get("after", "default").parse_error,
        )


async def test_a_list_of_very_large_pods_never_holds_many_at_once(control_plane, kube, new_namespace):
    namespace = new_namespace()
    for number in range(16):
        pod = objects.pod(f"large-{number}", namespace)
        pod["spec"]["containers"][0]["args"] = ["x" * 1_200_000]
        kube.create(pod)
    table = Table()
    async with connect(control_plane.kubeconfig) as api:
        tracemalloc.start()
        await list_into(api, PODS, table, namespace=namespace, paging=Paging(most_bytes=3 << 20))
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    kube.call("DELETE", f"/api/v1/namespaces/{namespace}/pods")

    assert len(table) == 16
    assert peak < 12 << 20


@pytest.fixture(scope="module")
def servers(control_plane):
    with TwoApiServers(control_plane) as running:
        yield running


@pytest.mark.parametrize("fault", ["etcd stall", "etcd cut"])
async def test_a_server_that_has_lost_etcd_is_not_believed_and_is_left(
    control_plane, servers, new_namespace, fault
):
    balancer = servers.balancer
    balancer.targets = deque([servers.second_port])
    async with connect(servers.kubeconfig) as api, following(api, NAMESPACES, QUICK) as watch:
        await eventually(lambda: watch.fresh)
        with servers.fault(fault):
            unseen = new_namespace()
            await eventually(lambda: not watch.fresh)
            failures = watch.failures
            await eventually(lambda: watch.fresh or watch.failures > failures)
            assert (watch.fresh, unseen in names(watch)) == (False, False)

            balancer.targets.append(control_plane.port)

            await eventually(lambda: watch.fresh)
            assert unseen in names(watch)
