"""How much of a node a pod takes, and what is kept of it."""

import pytest

from sandbox import objects
from tests.support.clusters import read

INFEASIBLE = [{"type": "PodResizePending", "status": "True", "reason": "Infeasible"}]


def container(cpu, name="main", **fields):
    return {"name": name, "resources": {"requests": {"cpu": cpu}}, **fields}


def sidecar(cpu):
    return container(cpu, "side", restartPolicy="Always")


def resized(actual, allocated, name="main", key="containerStatuses"):
    return {key: [container(actual, name, allocatedResources={"cpu": allocated})]}


def whole_pod(actual, allocated):
    return {"resources": {"requests": {"cpu": actual}}, "allocatedResources": {"cpu": allocated}}


SWAPPED = [container(1, "a"), container(3, "b")]
BEFORE_THE_SWAP = {"containerStatuses": [container(3, "a"), container(1, "b")]}


def requests(**pod):
    found = dict(read(objects.pod("a", **pod)).requests)
    assert found.pop("pods") == 1000
    return found


@pytest.mark.parametrize(
    ("pod", "millicores"),
    [
        pytest.param({"containers": [container("1"), container("250m", "b")]}, 1250, id="containers add up"),
        pytest.param({"cpu": 1, "initContainers": [container(3), container(2)]}, 3000, id="the largest init"),
        pytest.param({"cpu": 4, "initContainers": [container(3)]}, 4000, id="a smaller init"),
        pytest.param({"cpu": 1, "initContainers": [sidecar(2)]}, 3000, id="a sidecar keeps running"),
        pytest.param(
            {"cpu": 1, "initContainers": [sidecar(2), container(4)]}, 6000, id="an init after a sidecar"
        ),
        pytest.param(
            {"cpu": 1, "initContainers": [container(4), sidecar(2)]}, 4000, id="an init before a sidecar"
        ),
        pytest.param(
            {"cpu": 1, "initContainers": [container(2)], "overhead": {"cpu": "100m"}}, 2100, id="overhead"
        ),
        pytest.param({"limits": {"cpu": "2"}}, 2000, id="a limit alone"),
        pytest.param({"cpu": 1, "limits": {"cpu": "2"}}, 1000, id="a limit beside a request"),
        pytest.param(
            {"cpu": 1, "resources": {"requests": {"cpu": 3}}, "overhead": {"cpu": 1}}, 4000, id="pod level"
        ),
        pytest.param({"resources": {"limits": {"cpu": 3}}}, 3000, id="a pod-level limit alone"),
        pytest.param(
            {"cpu": 1, "resources": {"limits": {"cpu": 3}}}, 1000, id="a pod-level limit over requests"
        ),
        pytest.param({"cpu": 3, "status": resized(1, 1)}, 3000, id="growing"),
        pytest.param({"cpu": 1, "status": resized(3, 1)}, 3000, id="shrinking"),
        pytest.param({"cpu": 1, "status": resized(2, 3)}, 3000, id="allocated but not applied"),
        pytest.param(
            {"cpu": 9, "status": resized(1, 2) | {"conditions": INFEASIBLE}}, 2000, id="an infeasible resize"
        ),
        pytest.param(
            {"initContainers": [sidecar(1)], "status": resized(3, 1, "side", "initContainerStatuses")},
            3000,
            id="a sidecar shrinking",
        ),
        pytest.param(
            {
                "initContainers": [container(1, "init")],
                "status": resized(3, 3, "init", "initContainerStatuses"),
            },
            1000,
            id="an init is not resized where the pod reports no totals",
        ),
        pytest.param(
            {"containers": SWAPPED, "status": BEFORE_THE_SWAP}, 6000, id="a swap, container by container"
        ),
        pytest.param(
            {"containers": SWAPPED, "status": BEFORE_THE_SWAP | whole_pod(4, 4)},
            4000,
            id="a swap, where the pod reports its totals",
        ),
        pytest.param(
            {"resources": {"requests": {"cpu": 1}}, "status": whole_pod(3, 1)}, 3000, id="a pod shrinking"
        ),
        pytest.param(
            {"resources": {"requests": {"cpu": 5}}, "status": whole_pod(3, 3)}, 5000, id="a pod growing"
        ),
        pytest.param(
            {"resources": {"requests": {"cpu": 9}}, "status": whole_pod(1, 2) | {"conditions": INFEASIBLE}},
            2000,
            id="an infeasible resize of a pod",
        ),
        pytest.param(
            {"initContainers": [container(1, "init")], "status": whole_pod(3, 1)},
            3000,
            id="an init shrinking, where the pod reports its totals",
        ),
        pytest.param({"cpu": "0.0001"}, 1, id="rounded up"),
    ],
)
def test_cpu(pod, millicores):
    assert requests(**pod) == {"cpu": millicores}


def test_pod_level_figures_replace_only_what_they_name_and_may_name():
    own = {"cpu": "1", "memory": "1k", "nvidia.com/gpu": "1"}
    found = requests(
        requests=own, resources={"requests": {"memory": "2k", "hugepages-2Mi": "4", "nvidia.com/gpu": "8"}}
    )
    assert found == {"cpu": 1000, "memory": 2_000_000, "hugepages-2Mi": 4000, "nvidia.com/gpu": 1000}


def test_memory_is_rounded_up_to_a_byte_and_zero_is_no_request():
    assert requests(requests={"memory": "1500m", "cpu": "0"}) == {"memory": 2000}
