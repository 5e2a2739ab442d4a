"""`podrank serve`, registered with a real API server."""

from contextlib import contextmanager

from sandbox import objects
from sandbox.kube import ApiError
from sandbox.podrank import Podrank
from sandbox.registration import register_webhook
from sandbox.waiting import wait_for
from tests.support.ranks import rank_of


@contextmanager
def registered_webhook(control_plane, **options):
    options.setdefault("kubeconfig", control_plane.kubeconfig)
    with Podrank("serve", control_plane.directory, **options) as server:
        configuration = register_webhook(control_plane.kube, server)
        yield server
        control_plane.kube.delete(configuration)


@contextmanager
def existing(kube, *manifests):
    """Cluster-wide objects that must not outlast one test."""
    try:
        yield kube.create_all(*manifests)
    finally:
        for manifest in manifests:
            kube.delete(manifest)


def wait_for_rank(kube, pod, expected):
    """Until every cache on the way agrees: dry runs of `pod` come back with this rank."""

    def check():
        assert rank_of(kube.create(pod, dry_run=True)) == expected
        return True

    wait_for(check, "the rank", ignore=(ApiError, AssertionError))


def refusal(kube, pod):
    """Why a dry run of `pod` is refused, or "" if it is not."""
    try:
        kube.create(pod, dry_run=True)
    except ApiError as error:
        return error.message
    return ""


def wait_for_class(kube, name):
    return wait_for(lambda: kube.find(objects.ref("PriorityClass", name)), f"the class {name}")
