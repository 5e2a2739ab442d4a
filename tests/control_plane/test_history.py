"""`history` and `explain` as a tenant and as an administrator, after real evictions."""

import subprocess
from functools import partial

import pytest
import yaml

from sandbox import objects
from sandbox.kube import ApiError
from sandbox.waiting import wait_for
from tests.support.clusters import MAY_PREEMPT
from tests.support.commands import answer, error_of, podrank
from tests.support.installation import Installation
from tests.support.scheduling import install_classes
from webhook.files.snapshot import SNAPSHOT_COMMAND

VALUES = {
    "decide": {"separate": True, "preemptFor": ["default-scheduler"]},
    "nodeSelector": {"elsewhere": "true"},  # or the chart's own pods would compete for the one node
}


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
        objects.namespace("research"),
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


@pytest.fixture(scope="class")
def victim(control_plane, kube):
    """research/train has taken the node of shop's one replica of web, whose replacement now waits."""
    with Installation(control_plane, VALUES) as installation, control_plane.start_scheduler():
        installation.start_pod().wait_until_ready()
        installation.start_sidecar()
        installation.wait_until_ranking("shop")
        kube.create_all(
            objects.node("n1", cpu=1), objects.deployment("web", "shop", cpu=1, priority_class="low")
        )
        (pod,) = wait_for(
            lambda: [each for each in kube.list("Pod", "shop") if each["spec"].get("nodeName")], "web"
        )
        kube.mark_running(pod)
        train = kube.create(
            objects.pod("train", "research", cpu=1, labels=MAY_PREEMPT, priority_class="high")
        )
        wait_for(lambda: kube.get(train)["spec"].get("nodeName"), "train to be bound")
        for namespace, fields in (
            ("shop", "reason=Preempted,source=podrank"),
            ("research", "reason=Preempting"),
            ("shop", "reason=FailedScheduling"),
        ):
            wait_for(partial(kube.list, "Event", namespace, fields=fields), fields)
        yield pod["metadata"]["name"]


class TestAfterPodrankHasEvicted:
    """A class, so that the installation lasts only for these."""

    def test_a_viewer_learns_what_when_and_why_and_nothing_of_another_namespace(self, victim, dana):
        found = answer("history", "-n", "shop", *dana)["preemptions"]
        (seen,) = (each for each in found if each["victim"]["name"] == victim)
        assert (seen["node"], seen["evictedBy"], seen["preemptor"]) == ("n1", "podrank", None)
        assert seen["workload"] == f"ReplicaSet/{victim.rpartition('-')[0]}"
        assert "priority" in seen["why"]
        for command in (["history"], ["explain", "pod", victim], ["explain", "deployment/web"]):
            text = podrank(*command, "-n", "shop", *dana).output
            assert all(each in text for each in (victim, seen["at"], seen["why"]))
            assert not any(each in text for each in ("research", "train", "outside", "secret"))

    def test_an_administrator_also_sees_the_preemptor_and_the_installation(self, victim, admin):
        (seen,) = answer("explain", "pod", victim, "-n", "shop", *admin)["preempted"]
        assert seen["preemptor"] == {"kind": "Pod", "namespace": "research", "name": "train"}
        found = answer("explain", "pod/train", "-n", "research", *admin)
        assert (found["evictsForIt"], found["notSeen"]) == ("podrank, within the guards", [])

    def test_a_viewer_learns_why_a_pod_waits_and_what_could_not_be_seen(self, victim, dana):
        found = answer("explain", "deployment", "web", "-n", "shop", *dana)
        (waiting,) = (each["example"] for each in found["groups"])
        assert (waiting["state"], waiting["stored"]["priority"], waiting["plan"]) == ("Pending", 10, None)
        assert any("Insufficient cpu" in each["message"] for each in waiting["events"])
        unseen = "; ".join(found["notSeen"])
        assert all(each in unseen for each in ("beyond namespace shop", "nodes", "policy", "Deployments"))
        assert "permission to list pods in research" in error_of(
            "explain", "pod/train", "-n", "research", *dana
        )

    def test_the_snapshot_command_gives_the_same_history(self, victim, admin, tool, tmp_path):
        _, *arguments = SNAPSHOT_COMMAND.partition(" > ")[0].split()
        kubectl = [tool("kubectl"), *admin, "--cache-dir", tmp_path]
        (tmp_path / "s").write_bytes(subprocess.check_output([*kubectl, *arguments]))
        for command in (["history", "-A"], ["explain", "pod", victim, "-A"]):
            assert answer(*command, "--snapshot", tmp_path / "s") == answer(*command, *admin)
