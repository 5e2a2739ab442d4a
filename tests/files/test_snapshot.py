import json

import pytest
import yaml

from sandbox import objects, storage
from webhook.files.documents import InvalidFile
from webhook.files.snapshot import load_snapshot
from webhook.model.kinds import STORAGE_KINDS


@pytest.fixture
def load(tmp_path):
    def load(*items, dump=yaml.safe_dump):
        text = (
            items[0]
            if isinstance(items[0], str)
            else dump({"apiVersion": "v1", "items": items, "kind": "List"})
        )
        (tmp_path / "snapshot").write_text(text)
        return load_snapshot(tmp_path / "snapshot")

    return load


def indented_json(value):
    return json.dumps(value, indent=4)


def test_each_kind_reaches_its_table_and_others_are_passed_over(load):
    store = load(
        objects.namespace("shop"),
        objects.node("n1"),
        objects.pod("a", "shop"),
        objects.deployment("web"),
        objects.ref("Node", "theirs", api_version="longhorn.io/v1beta2"),
        objects.reservation("r"),
        objects.pod_group("g"),
    )
    tables = (store.namespaces, store.nodes, store.pods, store.reservations, store.group_tables[0])
    assert [[each.name for each in table] for table in tables] == [["shop"], ["n1"], ["a"], ["r"], ["g"]]


def test_nulls_and_bare_numbers_read_like_a_clean_file(load):
    store = load("""
apiVersion: v1
kind: Pod
metadata:
  name: a
  namespace:
  labels:
spec:
  containers:
  - resources: {requests: {cpu: 0.5, memory: }, limits: }
status:
  phase:
""")
    pod = store.pods.get("a", "default")
    assert (pod.requests["cpu"], pod.parse_error) == (500, "")


@pytest.mark.parametrize("dump", [yaml.safe_dump, indented_json])
@pytest.mark.parametrize(
    ("mistyped", "key"),
    [
        (objects.pod("b", labels={"app": "b", "a.io/b": True}), 'metadata.labels["a.io/b"]'),
        (objects.pod("b", annotations={"volcano.sh/preemptable": True}), '["volcano.sh/preemptable"]'),
        (objects.pod("b", nodeSelector={"gpu": True}), "spec.nodeSelector.gpu"),
        (objects.namespace("b", labels={"podrank.io/enabled": True}), '["podrank.io/enabled"]'),
        (objects.reservation("b", labels={"marked": True}), "metadata.labels.marked"),
        (objects.reservation("b", template_labels={"x": True}), "spec.template.metadata.labels.x"),
    ],
)
def test_an_unquoted_label_value_is_an_error_with_its_key_and_line(load, tmp_path, dump, mistyped, key):
    with pytest.raises(InvalidFile) as caught:
        load(objects.pod("a"), mistyped, dump=dump)
    lines = (tmp_path / "snapshot").read_text().splitlines()
    line = next(number for number, text in enumerate(lines, 1) if ": true" in text)
    place = "snapshot" if dump is indented_json else f"line {line}"
    assert f'{place}: {mistyped["kind"]} "b": ' in str(caught.value)
    assert f"{key}: without quotes this is the boolean true" in str(caught.value)


def stored(manifest):
    manifest["metadata"]["uid"] = "1"
    return manifest


@pytest.mark.parametrize(
    "odd",
    [
        pytest.param(objects.reservation("r", cpu="lots"), id="bad quantity"),
        pytest.param(objects.reservation("r", spec={"template": None}), id="no template"),
        pytest.param(stored(objects.reservation("r", priority="high")), id="a stored template has no schema"),
    ],
)
def test_an_odd_object_is_kept_in_its_cautious_form(load, odd):
    store = load(odd, objects.pod("a"))
    assert store.reservations.get("r").parse_error
    assert len(store.pods) == 1


def test_a_tenants_deeply_nested_object_does_not_spoil_a_json_snapshot(load):
    text = json.dumps([objects.pod_group("g", min_member=3, junk="HERE"), objects.pod("a")])
    store = load(text.replace('"HERE"', "[" * 5000 + "]" * 5000))
    assert (store.group_tables[0].get("g", "default").minimum, len(store.pods)) == (3, 1)


def test_a_whole_number_may_be_written_as_helm_writes_it(load):
    store = load("apiVersion: scheduling.k8s.io/v1\nkind: PriorityClass\nmetadata: {name: a}\nvalue: 1e+06")
    assert store.priority_classes.get("a").value == 1_000_000


def test_a_junk_label_is_only_text(load):
    store = load(objects.reservation("r", labels={"koordinator.sh/priority": "abc"}))
    assert store.reservations.get("r").priority is None


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("apiVersion: v1\nitems:\n- {apiVersion: v1, kind: Namespace, metadata: {name: a}}\n", "cut short"),
        ("NAME   READY\nweb    1/1\n", "expected a Kubernetes object"),
        ("apiVersion: v1\nkind: Pod.\n", 'line 2: kind: "Pod." of "v1" is not a kind'),
        ("apiVersion: v1\nkind: pod\n", "write apiVersion: v1 and kind: Pod"),
        ("apiVersion: policy/v1beta1\nkind: PodDisruptionBudget\n", "write apiVersion: policy/v1 "),
        ("apiVersion: v1\nkind: Namespace\nmetadata: {}\n", "it has no name"),
        (
            "apiVersion: v1\nkind: Pod\nmetadata: {name: a}\nspec: {containers: {a: b}}",
            r"Pod .a.: Expected `array.* at `\$\.spec\.containers`",
        ),
    ],
)
def test_nothing_is_lost_silently(load, text, expected):
    with pytest.raises(InvalidFile, match=expected):
        load(text)


def test_a_cluster_info_dump_is_refused_with_the_command_that_makes_a_snapshot(load):
    nodes = indented_json({"kind": "NodeList", "apiVersion": "v1", "items": [objects.node("n1")]})
    logs = "==== START logs for container a of pod shop/a ====\nready\n==== END logs ====\n"
    with pytest.raises(InvalidFile, match="make a snapshot with `kubectl get namespaces,"):
        load(f"{nodes}\n{nodes}\n{logs}")


def test_two_yaml_lists_that_ran_together_do_not_lose_the_first(load):
    with pytest.raises(InvalidFile, match="appears twice"):
        load(2 * yaml.safe_dump({"apiVersion": "v1", "items": [objects.pod("a")], "kind": "List"}))


def test_a_family_of_kinds_that_was_left_out_is_unknown_rather_than_empty(load):
    for volumes, known in (([], False), (storage.bound_pair("data"), True)):
        store = load(objects.pod("a"), *volumes)
        assert {store.table(kind).known for kind in STORAGE_KINDS} == {known}
