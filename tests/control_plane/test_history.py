"""`history` and `explain` as a tenant and as an administrator, after real evictions."""

import pytest
import yaml

from sandbox import objects
from sandbox.kube import ApiError
from sandbox.waiting import wait_for
from tests.support.commands import answer, error_of, podrank
from tests.support.scheduling import install_classes


@pytest.fixture(scope="module")
def control_plane_options():
    return {"users": {"dana": []}}


@pytest.fixture(scope="module", autouse=True)
def cluster(control_plane, kube):
    """dana has the built-in `view` role in shop, and nothing else."""
    install_classes(kube)
    binding = {
        "roleRef": {"kind": "ClusterRole", "name": "view"},
        "subjects": [{"kind": "User", "name": "dana"}],
    }
    kube.create_all(
        objects.namespace("shop"),
        objects.namespace("outside", enabled=False),
        objects.ref("RoleBinding", "dana", "shop") | binding,
    )
    with control_plane.start_controllers("clusterrole-aggregation", "deployment", "replicaset"):
        dana = control_plane.client(control_plane.tokens["dana"])
        wait_for(lambda: dana.list("Event", "shop") == [], "the view role", ignore=(ApiError,))
        yield


@pytest.fixture(scope="module")
def admin(control_plane):
    return "--kubeconfig", control_plane.kubeconfig


@pytest.fixture(scope="module")
def dana(control_plane):
    return "--kubeconfig", control_plane.write_kubeconfig("dana", token=control_plane.tokens["dana"])


def test_the_schedulers_own_victim_is_listed_and_only_an_administrator_sees_for_whom(stage, admin, dana):
    stage.occupy("old", "shop")
    stage.start_scheduler(extender=False)
    stage.kube.create(objects.pod("secret", "outside", cpu=1, priority_class="high"))
    (seen,) = wait_for(lambda: answer("history", "-n", "shop", *admin)["preemptions"], "the eviction")
    assert (seen["victim"]["name"], seen["node"], seen["evictedBy"]) == ("old", "old", "default-scheduler")
    assert seen["preemptor"] == {"kind": "Pod", "namespace": "outside", "name": "secret"}
    assert answer("history", "-n", "shop", *dana)["preemptions"] == [seen | {"preemptor": None}]


def test_impersonation_by_flag_and_by_kubeconfig(control_plane, admin, tmp_path):
    config = yaml.safe_load(control_plane.kubeconfig.read_text())
    config["users"][0]["user"]["as"] = "dana"
    (tmp_path / "k").write_text(yaml.safe_dump(config))
    for flags in ((*admin, "--as", "dana"), ("--kubeconfig", tmp_path / "k")):
        assert podrank("history", "-n", "shop", *flags).exit_code == 0
        assert "cannot list events across the cluster" in error_of("history", "-A", *flags)
    assert podrank("history", "-A", *admin, "--as", "dana", "--as-group", "system:masters").exit_code == 0
