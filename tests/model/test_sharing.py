import weakref

from sandbox import objects
from tests.support.clusters import read
from webhook.model.sharing import REMEMBERED_BYTES, REMEMBERED_READINGS, shared


def test_replicas_share_their_labels_and_none_outlive_their_pods_for_long():
    first, second = (read(objects.pod(name, labels={"revision": "only-here"})) for name in "ab")
    assert first.labels == {"revision": "only-here"}
    assert first.labels is second.labels

    labels = weakref.ref(first.labels)
    del first, second
    for number in range(REMEMBERED_READINGS):
        read(objects.pod("later", labels={"revision": f"later-{number}"}))
    assert labels() is None


def test_a_replica_keeps_what_is_its_own():
    resizing = {"conditions": [{"type": "PodResizePending", "status": "True", "reason": "Infeasible"}]}
    held = {"containerStatuses": [{"name": "main", "resources": {"requests": {"cpu": "1"}}}]}
    pods = [
        objects.pod("a", cpu=2, node="n1", status=held),
        objects.pod("b", cpu=2, node="n2", status=held | resizing),
        objects.pod("c", cpu=2, status=held, tolerations=[{"operator": "Exists"}]),
    ]

    assert [
        (pod.name, pod.node, pod.requests["cpu"], len(pod.placement.tolerations)) for pod in map(read, pods)
    ] == [("a", "n1", 2000, 0), ("b", "n2", 1000, 0), ("c", "", 2000, 1)]


def test_a_huge_value_is_not_remembered():
    def same(length):
        return shared("x" * length) is shared("x" * length)

    assert same(100)
    assert not same(REMEMBERED_BYTES)
