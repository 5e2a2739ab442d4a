import weakref

from sandbox import objects
from tests.support.clusters import read
from webhook.model.sharing import REMEMBERED_BYTES, shared


def test_replicas_share_their_labels_and_only_while_one_is_left():
    first, second = (read(objects.pod(name, labels={"revision": "only-here"})) for name in "ab")
    assert first.labels == {"revision": "only-here"}
    assert first.labels is second.labels

    labels = weakref.ref(first.labels)
    del first, second
    assert labels() is None


def test_a_huge_value_is_not_remembered():
    def same(length):
        return shared("x" * length) is shared("x" * length)

    assert same(100)
    assert not same(REMEMBERED_BYTES)
