import itertools

import pytest

from sandbox import objects
from sandbox.control_plane import ControlPlane
from tests.support.scheduling import Stage

_serial = itertools.count(1)


@pytest.fixture(scope="module")
def control_plane_options():
    """Override this in a module to pass `users` or `flags` to its control plane."""
    return {}


@pytest.fixture(scope="module")
def control_plane(tool, tmp_path_factory, control_plane_options):
    tool("etcd")
    tool("kube-apiserver")
    with ControlPlane(tmp_path_factory.mktemp("control-plane"), **control_plane_options) as running:
        yield running


@pytest.fixture(scope="module")
def kube(control_plane):
    return control_plane.kube


@pytest.fixture(scope="module")
def new_namespace(kube):
    """Creates a namespace with a fresh name, opted in unless `enabled=False`, and returns the name."""

    def create(**options):
        return kube.create(objects.namespace(f"test-{next(_serial)}", **options))["metadata"]["name"]

    return create


@pytest.fixture
def stage(control_plane, tmp_path):
    with Stage(control_plane, tmp_path) as stage:
        yield stage
