import json
import subprocess
import sys

import jsonpatch
import pytest
import yaml

from sandbox import objects
from tests.support.clusters import MAY_PREEMPT
from tests.support.commands import EXAMPLES, ON_EXAMPLES, answer, error_of, podrank, saved
from tests.support.ranks import BATCH, MARKED, MID, PROD, TIER, UNRANKED, rank_of


def mutate(*manifests, flags=()):
    return answer("mutate", "-f", "-", *flags, stdin=yaml.safe_dump_all(manifests))


def ranks(results):
    return [rank_of({"spec": result}) for result in results]


def test_the_table_names_each_pod_and_a_refusal_fails_the_run():
    result = podrank("mutate", "-f", EXAMPLES / "pods.yaml", *ON_EXAMPLES)
    rows = {line.split()[1]: line.split()[2:5] for line in result.stdout.splitlines()}
    assert rows["pod/web"] == list(map(str, (*PROD[1:], PROD[0])))
    assert rows["pod/impostor"] == ["REFUSED", "-", "-"]
    assert result.exit_code == 1
    assert podrank("mutate", "-f", EXAMPLES / "workloads.yaml").exit_code == 0


def test_templates_are_found_in_any_workload_and_other_kinds_are_passed_over():
    template = {"spec": objects.pod_spec(cpu=1)}
    results = mutate(
        objects.deployment("web", labels={TIER: "koord-mid"}),
        objects.ref("CronJob", "night") | {"spec": {"jobTemplate": objects.job("x")}},
        objects.ref("Service", "web"),
        objects.ref("Job", "train", api_version="batch.volcano.sh/v1alpha1")
        | {"spec": {"tasks": [{"template": template}] * 2}},
    )
    assert ranks(results) == [MID, BATCH, PROD, PROD]
    assert results[3]["template"] == "spec.tasks[1].template"


def test_classes_namespaces_quotas_and_limit_ranges_count_wherever_they_stand_in_the_input():
    limits = {"spec": {"limits": [{"type": "Container", "default": {"cpu": 1}}]}}
    quota = objects.quota("q", "", classes=["high"])
    results = mutate(
        objects.pod("counted", "", priority_class="high"),
        objects.pod("outside", "legacy"),
        objects.pod("system", "kube-system"),
        objects.pod("defaulted", "limited"),
        objects.priority_class("high", 1000),
        objects.namespace("legacy", enabled=False),
        objects.ref("LimitRange", "l", "limited") | limits,
        quota,
        flags=["-n", "shop"],
    )
    assert ranks(results) == [("high", 1000, "Never"), UNRANKED, UNRANKED, PROD]
    assert "ResourceQuota q" in results[0]["warnings"][0]


@pytest.mark.parametrize(
    ("pod", "why"),
    [
        (objects.pod("a", priority_class="gone"), "there is no PriorityClass gone"),
        (objects.pod("a", priority=5), "remove spec.priority"),
        (objects.pod("a", "kube-system", priority_class=PROD[0]), "only for namespaces that have opted in"),
    ],
)
def test_what_the_api_server_would_refuse_is_refused(pod, why):
    (result,) = mutate(pod)
    assert result["outcome"] == "Refused"
    assert why in result["reason"]


def test_a_namespace_in_the_input_keeps_the_labels_that_the_cluster_has_for_it(tmp_path):
    cluster = saved(tmp_path / "s", objects.namespace("shop", labels={"env": "prod"}))
    rule = {"namespaceSelector": {"matchLabels": {"env": "dev"}}, "defaultClass": "koord-mid"}
    flags = ["--snapshot", cluster, "--policy", saved(tmp_path / "p", {"rules": [rule]})]
    applied = objects.namespace("shop", enabled=False, labels={"env": "dev"})
    assert ranks(mutate(applied, objects.pod("a", "shop"), flags=flags)) == [MID]


def test_an_empty_snapshot_is_not_an_empty_cluster(tmp_path):
    flags = ("-f", EXAMPLES / "workloads.yaml", "--snapshot", saved(tmp_path / "s"))
    assert f"there is no Kubernetes object in {tmp_path / 's'}" in error_of("mutate", *flags)


def test_a_pattern_that_only_looks_like_a_template_does_not_stop_the_run():
    pattern = {"spec": {"template": {"spec": {"containers": [{"resources": {"limits": {"memory": "?*"}}}]}}}}
    policy = objects.ref("ClusterPolicy", "limits", api_version="kyverno.io/v1")
    manifests = [policy | {"spec": {"rules": [{"validate": {"pattern": pattern}}]}}, objects.pod("a")]
    result = podrank("mutate", "-f", "-", stdin=yaml.safe_dump_all(manifests))
    assert (result.exit_code, len(result.stdout.splitlines())) == (0, 2)
    assert "passed over" in result.stderr


def test_audit_mode_says_what_it_withholds(tmp_path):
    (result,) = mutate(objects.pod("a"), flags=["--policy", saved(tmp_path / "p", {"mode": "Audit"})])
    assert ranks([result]) == [UNRANKED]
    assert BATCH[0] in result["reason"]


def test_a_reservation_is_not_ranked():
    reservation = objects.reservation("r", labels=MARKED | {TIER: "koord-mid"})
    assert [each["kind"] for each in mutate(reservation, objects.pod("a"))] == ["Pod"]


def test_the_patch_applies_to_the_pod_in_the_file():
    pod = objects.pod("a", cpu=1)
    patch = podrank("mutate", "-f", "-", "-o", "patch", stdin=json.dumps(pod)).stdout
    assert rank_of(jsonpatch.apply_patch(pod, patch)) == PROD


@pytest.mark.parametrize(("operation", "outcome"), [("CREATE", "Patched"), ("UPDATE", "Unchanged")])
def test_an_admission_review(operation, outcome):
    request = {"uid": "1", "kind": {"kind": "Pod"}, "operation": operation, "namespace": "shop"}
    head = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}
    (result,) = mutate(head | {"request": request | {"object": objects.pod("a", "")}})
    assert (result["namespace"], result["outcome"]) == ("shop", outcome)


def test_a_real_admission_review(shared):
    (result,) = answer("mutate", "-f", shared / "samples" / "admission-review.json")
    assert result["outcome"] == "Patched"


def test_helm_output(tool):
    chart = EXAMPLES.parent / "manifests" / "chart"
    rendered = subprocess.check_output([tool("helm"), "template", "podrank", chart, "-n", "podrank-system"])
    results = answer("mutate", "-f", "-", stdin=rendered)
    assert {(each["kind"], each["outcome"]) for each in results} >= {("Deployment", "Unchanged")}


def test_a_folder_says_what_it_passes_over(tmp_path):
    (tmp_path / "more").mkdir()
    saved(tmp_path / "a.yml", objects.pod("a"))
    saved(tmp_path / "more" / "b.yaml", objects.pod("b"))
    saved(tmp_path / "values.yaml", {"replicas": 1})
    result = podrank("mutate", "-f", tmp_path)
    assert "add -R" in result.stderr
    assert "values.yaml" in result.stderr
    assert [each["name"] for each in answer("mutate", "-R", "-f", tmp_path)] == ["a", "b"]


DEPLOYMENT = """\
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  template:
    metadata:
      annotations:
      labels:
        version: "1.10"
    spec:
      containers:
      - resources: {requests: {cpu: 0.5}}
"""


def test_nulls_and_bare_numbers():
    assert ranks(answer("mutate", "-f", "-", stdin=DEPLOYMENT.encode("utf-16"))) == [PROD]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            DEPLOYMENT.replace('"1.10"', "1.10"),
            'line 9: Deployment "web": spec.template.metadata.labels.version: without quotes this is the num',
        ),
        (DEPLOYMENT.replace("0.5", "1 core"), "cpu: '1 core' is not a quantity"),
        (DEPLOYMENT.replace("- resources", "  resources"), "got `object` - at `$.spec.containers`"),
        (DEPLOYMENT.replace("kind: Deployment\n", ""), "expected a Kubernetes object"),
        ("", "there is no Kubernetes object"),
    ],
)
def test_a_bad_manifest_is_named(text, expected):
    assert expected in error_of("mutate", "-f", "-", stdin=text)


@pytest.mark.parametrize("form", ["table", "json", "yaml"])
def test_names_and_labels_cannot_act_on_a_terminal(form):
    pod = objects.pod("[red]a\x1b]0;x\x07\x9b\u202e", labels={TIER: "\x1b[2J\n"})
    output = podrank("mutate", "-f", "-", "-o", form, stdin=json.dumps(pod)).output
    assert "[red]a" in output
    assert output.replace("\n", "").isprintable()


@pytest.mark.parametrize("arguments", [["--help"], ["mutate", "-f", EXAMPLES / "workloads.yaml"]])
def test_the_slow_libraries_are_not_imported(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "webhook", *arguments]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "typer" in imports
    assert not [name for name in ("kubernetes_asyncio", "aiohttp", "cryptography") if name in imports]


def test_a_template_is_found_by_its_shape_under_any_key(tmp_path):
    worker = {"spec": objects.pod_spec(priority_class="system-node-critical")}
    leader_worker_set = objects.ref("LeaderWorkerSet", "serve", api_version="leaderworkerset.x-k8s.io/v1") | {
        "spec": {"leaderWorkerTemplate": {"size": 2, "workerTemplate": worker}}
    }
    ray = objects.ref("RayCluster", "ray", api_version="ray.io/v1") | {
        "spec": {"workerGroupSpecs": [{"anyKey": {"spec": objects.pod_spec(cpu=1)}}]}
    }
    policy = saved(tmp_path / "p", {"rules": [{"maxPriority": 9999}]})
    results = mutate(leader_worker_set, ray, flags=["--policy", policy])
    assert [(each["template"], each["outcome"]) for each in results] == [
        ("spec.leaderWorkerTemplate.workerTemplate", "Refused"),
        ("spec.workerGroupSpecs[0].anyKey", "Patched"),
    ]


def test_a_repeated_key_is_a_warning_and_the_last_counts_as_in_kubectl():
    result = podrank("mutate", "-f", "-", stdin=f"{DEPLOYMENT}metadata: {{name: other}}\n")
    assert result.exit_code == 0
    assert "deployment/other" in result.stdout
    assert 'standard input: line 13: the key "metadata" appears twice' in result.stderr


def test_a_pod_that_podrank_preempts_for_is_stored_as_never():
    pod = objects.pod("a", cpu=1, labels=MAY_PREEMPT)
    (stock,), (ours,) = mutate(pod), mutate(pod, flags=["--preempt-for", "default-scheduler"])
    assert (stock["preemptionPolicy"], ours["preemptionPolicy"]) == ("PreemptLowerPriority", "Never")
    assert "through podrank" in ours["reason"]
