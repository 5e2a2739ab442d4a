import pytest

from sandbox import objects
from tests.support.commands import answer, error_of, podrank, saved
from tests.support.events import event, preempted, preempting
from webhook.cli.history import duration

BY_SCHEDULER = {
    "apiVersion": "events.k8s.io/v1",
    "kind": "Event",
    "metadata": {"name": "db-0.17", "namespace": "legacy"},
    "regarding": {"kind": "Pod", "namespace": "legacy", "name": "db-0", "uid": "uid-db-0"},
    "related": {"kind": "Pod", "namespace": "kube-system", "name": "dns"},
    "reason": "Preempted",
    "note": "Preempted by pod 04cded46 on node n2",
    "reportingController": "default-scheduler",
    "eventTime": "2027-01-02T15:30:00.123456Z",
    "deprecatedFirstTimestamp": None,
}
EVENTS = [
    preempted("web-5d-a", "shop", workload="ReplicaSet/web-5d"),
    preempted("cron", "shop", ran="35", plan="lost", at="2027-01-02T16:10:00+01:00"),
    preempting("train", "ml"),
    BY_SCHEDULER,
    event("GuardBypassed", "db-0", "legacy", message="It was protected."),
    event("Preempted", "batch", "shop", kind="Workload", source="kueue-admission"),
    event("Pulled", "web-5d-b", "shop", source="kubelet"),
]


@pytest.fixture
def snapshot(tmp_path):
    return "--snapshot", saved(tmp_path / "s", *EVENTS)


def test_each_victim_is_listed_newest_first_with_its_preemptor_and_totals(snapshot):
    assert [" ".join(line.split()) for line in podrank("history", *snapshot).stdout.splitlines()][:-1] == [
        "NAMESPACE WHEN VICTIM WORKLOAD NODE RAN PREEMPTOR WHY",
        "legacy 2027-01-02T15:30:00Z pod/db-0 - n2 - pod/kube-system/dns "
        "default-scheduler evicted it for a pod of higher priority. It was protected.",
        "shop 2027-01-02T15:10:00Z pod/cron - n1 35s - It ranked lowest.",
        "shop 2027-01-02T15:00:00Z pod/web-5d-a replicaset/web-5d n1 1h2m pod/ml/train It ranked lowest.",
        "",
        "Totals",
        "NAMESPACE EVICTIONS LOST RUN TIME",
        "shop 2 1h2m",
        "legacy 1 -",
        "The run time of 1 is unknown and left out: a scheduler does not record it.",
        "",
    ]


def test_one_namespace_and_a_limit_that_leaves_the_totals_whole(snapshot):
    totals = answer("history", *snapshot, "-n", "shop", "--limit", 1)["totals"]
    assert totals == [{"namespace": "shop", "evictions": 2, "lostSeconds": 3760}]
    assert "... and 1 more" in podrank("history", *snapshot, "-n", "shop", "--limit", 1).stdout
    assert podrank("history", *snapshot, "-n", "ml").stdout.startswith("No preemptions in namespace ml.")


def test_a_victim_with_two_events_counts_once(tmp_path):
    snapshot = saved(tmp_path / "s", preempted("db-0", "legacy"), BY_SCHEDULER)
    assert [each["evictedBy"] for each in answer("history", "--snapshot", snapshot)["preemptions"]] == [
        "podrank"
    ]


def test_whatever_an_event_holds_stays_text(tmp_path):
    odd = preempted("a\x1b[2J", "shop", workload="[red]", ran="9" * 5000, at="9999-12-31T23:59:59-23:00")
    output = podrank("history", "--snapshot", saved(tmp_path / "s", odd)).stdout
    assert "[red]" in output
    assert output.replace("\n", "").isprintable()


def test_a_file_without_events_is_not_a_quiet_cluster(tmp_path):
    assert "kubectl get events" in error_of("history", "--snapshot", saved(tmp_path / "s", objects.pod("a")))


@pytest.mark.parametrize(("seconds", "text"), [(0, "0s"), (60, "1m0s"), (3725, "1h2m"), (90_000, "1d1h")])
def test_durations(seconds, text):
    assert duration(seconds) == text
