"""`podrank mutate` against what a real API server, with the real webhook, stores."""

import subprocess

import pytest
import yaml

from sandbox import objects
from sandbox.kube import ApiError
from sandbox.registration import install_admission_policy
from sandbox.waiting import wait_for
from tests.support.commands import EXAMPLES, ON_EXAMPLES, answer, example, podrank
from tests.support.live import refusal, registered_webhook, wait_for_class
from tests.support.ranks import PROD, rank_of


@pytest.fixture(scope="module", autouse=True)
def example_cluster(control_plane, kube):
    kube.create_all(
        *(each for each in example("cluster.yaml") if each["kind"] in ("Namespace", "PriorityClass"))
    )
    with registered_webhook(control_plane, policy=(EXAMPLES / "policy.yaml").read_text()):
        wait_for_class(kube, PROD[0])
        yield


def predicted(result):
    return "refused" if result["outcome"] == "Refused" else rank_of({"spec": result})


def stored(kube, pod, dry_run=False):
    try:
        return rank_of(kube.create(pod, dry_run=dry_run))
    except ApiError as error:
        if error.status not in (403, 422):
            raise
        return "refused"


def test_every_example_pod(kube):
    results = answer("mutate", "-f", EXAMPLES / "pods.yaml", *ON_EXAMPLES)
    assert list(map(predicted, results)) == [stored(kube, pod) for pod in example("pods.yaml")]


def test_every_pod_of_the_example_cluster(kube):
    results = [
        each
        for each in answer("mutate", "-f", EXAMPLES / "cluster.yaml", *ON_EXAMPLES)
        if each["kind"] == "Pod"
    ]
    pods = [each for each in example("cluster.yaml") if each["kind"] == "Pod"]
    assert list(map(predicted, results)) == [stored(kube, pod, dry_run=True) for pod in pods]


def test_every_example_workload_as_its_controller_makes_it(control_plane, kube, tool):
    results = answer("mutate", "-f", EXAMPLES / "workloads.yaml", *ON_EXAMPLES)
    kube.create_all(*example("workloads.yaml"))
    kubectl = [tool("kubectl"), "--kubeconfig", control_plane.kubeconfig, "-n", "shop"]
    cache = f"--cache-dir={control_plane.directory / 'kubectl'}"
    subprocess.run(
        [*kubectl, cache, "create", "job", "nightly-export", "--from=cronjob/nightly-export"], check=True
    )

    def made_by(name):
        return next(
            (pod for pod in kube.list("Pod", "shop") if pod["metadata"]["name"].startswith(name)), None
        )

    with control_plane.start_controllers("deployment", "replicaset", "job"):
        for result in results:
            assert rank_of(wait_for(lambda name=result["name"]: made_by(name), "a pod")) == predicted(result)
    assert len(results) == 2


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*/*.yaml")), ids=lambda path: path.name)
def test_every_pod_of_the_other_examples(kube, path):
    documents = [each for each in example(path) if "kind" in each]
    if not documents:
        assert podrank("policy", "check", path).exit_code == 0
        return
    pods = [
        objects.ref("Pod", "a") | each.get("spec", {}).get("template", each)
        for each in documents
        if each["kind"] in ("Pod", "Deployment")
    ]
    for pod in pods:
        pod["metadata"] |= {"name": "other", "namespace": "shop"}
    results = answer("mutate", "-f", "-", *ON_EXAMPLES, stdin=yaml.safe_dump_all(pods))
    assert list(map(predicted, results)) == [stored(kube, pod, dry_run=True) for pod in pods]


def test_what_the_api_server_does_by_itself(kube):
    install_admission_policy(kube)
    outsider = objects.pod("a", "kube-system", priority_class=PROD[0])
    wait_for(lambda: refusal(kube, outsider), "the admission policy")
    limits = {"spec": {"limits": [{"type": "Container", "max": {"memory": "1Gi"}}]}}
    setting = [objects.ref("LimitRange", "l", "ml") | limits]
    kube.create_all(*setting)
    pods = [
        outsider,
        objects.pod("limited", "ml"),
        objects.pod("b", "shop", priority_class="absent"),
        objects.pod("c", "shop", priority=7),
        objects.pod("d", "shop", preemptionPolicy="Never"),
        objects.pod("e", "kube-system", cpu=1),
        objects.pod("f", "legacy", priority_class=PROD[0]),
    ]
    results = answer("mutate", "-f", "-", *ON_EXAMPLES, stdin=yaml.safe_dump_all([*setting, *pods]))
    assert list(map(predicted, results)) == [stored(kube, pod) for pod in pods]
    assert predicted(results[1]) == PROD


def test_koordinators_own_crd_accepts_the_example_reservations(kube, shared):
    kube.install_crds([yaml.safe_load((shared / "samples" / "koordinator-reservation-crd.yaml").read_text())])
    reservations = [each for each in example("cluster.yaml") if each["kind"] == "Reservation"]
    for reservation in reservations:
        created = kube.create_with_status(reservation)
        assert created["spec"].items() >= reservation["spec"].items()
        assert created["status"].items() >= reservation["status"].items()
    assert len(reservations) == 4
