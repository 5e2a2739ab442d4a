import os
from contextlib import ExitStack

import pytest
from hypothesis import HealthCheck, settings

from sandbox.binaries import ROOT, MissingBinary, binary
from sandbox.podrank import Podrank

pytest.register_assert_rewrite("tests.support")

# The same examples on every run, and no limit that a busy machine could trip.
settings.register_profile(
    "repeatable", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("repeatable")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.is_relative_to(ROOT / "tests" / "control_plane"):
            item.add_marker(pytest.mark.control_plane)


def pytest_configure():
    """No test, and no process that it starts, can find the developer's cluster or settings.

    A fixture would be too late: kubernetes_asyncio reads KUBECONFIG on import.
    """
    for name in list(os.environ):
        if name.startswith(("PODRANK_", "KUBERNETES_SERVICE_")):
            del os.environ[name]
    os.environ["KUBECONFIG"] = str(ROOT / "tests" / "no-such-kubeconfig")


@pytest.fixture(scope="session")
def shared():
    """Upstream samples and vectors, which are kept beside the repository."""
    folder = ROOT.parent / "shared"
    if not (folder / "vectors").is_dir():
        pytest.skip("../shared is absent")
    return folder


@pytest.fixture(scope="session")
def tool():
    """`tool("helm")` is that program's path. If it cannot be had, the test fails and says why."""

    def find(name):
        try:
            return binary(name)
        except MissingBinary as error:
            problem = str(error)
        pytest.fail(problem, pytrace=False)

    return find


@pytest.fixture
def run_podrank(tmp_path):
    """`run_podrank("serve", snapshot=...)` returns a ready server that lasts as long as the test."""
    with ExitStack() as stack:

        def run(command, **options):
            server = stack.enter_context(Podrank(command, tmp_path, **options))
            stack.callback(lambda: print(server.log()))  # pytest shows it if the test failed
            return server

        yield run
