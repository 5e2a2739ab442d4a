import io
import json

import pytest
import yaml

from sandbox import objects
from webhook.files.documents import MAX_LOOSE_JSON_BYTES, InvalidFile, read_documents, read_file, read_stream

A, B = objects.pod("a", labels={"note": "café"}), objects.pod("b")
LIST = {"apiVersion": "v1", "items": [A, B], "kind": "List"}


def read(content):
    return list(read_documents(content if isinstance(content, bytes) else content.encode(), "f"))


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(yaml.safe_dump_all([A, B]), id="stream"),
        pytest.param(f"# top\n---\n---\n{yaml.safe_dump_all([A, None, B])}---\n# end", id="empty documents"),
        pytest.param(yaml.safe_dump(LIST), id="YAML List"),
        pytest.param(yaml.safe_dump(LIST, default_flow_style=True), id="flow style"),
        pytest.param(yaml.safe_dump(LIST).replace("\n", "\r\n").encode("utf-16"), id="PowerShell YAML"),
        pytest.param(json.dumps(LIST, indent=4), id="JSON List"),
        pytest.param(json.dumps(LIST, indent="\t").encode("utf-8-sig"), id="byte-order mark"),
        pytest.param(json.dumps(LIST, indent=4, ensure_ascii=False).encode("utf-16"), id="PowerShell JSON"),
        pytest.param(f"\n{json.dumps(A, indent=2)}\n{json.dumps(B)}\n", id="JSON values in a row"),
        pytest.param(json.dumps(A) + json.dumps(B), id="with nothing between"),
        pytest.param(f"{json.dumps(A)}\n---\n{json.dumps(B)}", id="JSON as YAML documents"),
        pytest.param(json.dumps(LIST, indent=1).replace("\n}", ",\n} # end"), id="comma and comment in JSON"),
        pytest.param(json.dumps([A, B]), id="array"),
        pytest.param(json.dumps({**LIST, "items": [LIST]}), id="List in a List"),
    ],
)
def test_every_form_gives_the_same_objects(content):
    assert [(each.kind, each.tree()) for each in read(content)] == [("Pod", A), ("Pod", B)]


def test_braces_in_a_string_do_not_end_a_json_object():
    values = [{"a": '}{"b', "c": "} {"}, {"d": "}{"}]
    assert [each.tree() for each in read("".join(map(json.dumps, values)))] == values


def test_an_anchor_may_be_defined_again_or_on_an_item():
    documents = read("apiVersion: v1\nkind: List\nitems:\n- &a {x: 1}\n- *a\n- &a {x: 2}\n- {<<: *a}")
    assert [each.tree()["x"] for each in documents] == [1, 1, 2, 2]


def test_the_items_of_a_raw_list_take_its_kind():
    (pod,) = read(json.dumps({"apiVersion": "v1", "kind": "PodList", "items": [{"metadata": {}}]}))
    assert (pod.api_version, pod.kind) == ("v1", "Pod")


@pytest.mark.parametrize("items", ["[]", "null"])
def test_an_empty_list_holds_nothing(items):
    assert read(f"apiVersion: v1\nkind: List\nitems: {items}") == []


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("n", False),
        ("On", True),
        ("oN", "oN"),
        ("010", 8),
        ("0x10", 16),
        ("1_000", 1000),
        ("1e3", 1000),
        ("5e45678", "5e45678"),
        (".5", 0.5),
        ("500m", "500m"),
        ("22:30", "22:30"),
        ("=", "="),
        ("2027-01-02T03:04:05Z", "2027-01-02T03:04:05Z"),
        ("'true'", "true"),
        ("!!str 1", "1"),
    ],
)
def test_unquoted_values_read_as_in_kubectl(text, value):
    found = read(f"x: {text}")[0].tree()["x"]
    assert (found, type(found)) == (value, type(value))


def test_anchors_merge_and_the_last_of_a_repeated_label_wins():
    (document,) = read("a: &a {p: 1, q: 1}\nb: {q: 2, <<: [*a, {p: 3, r: 3}], s: 1, s: 2}")
    assert document.tree()["b"] == {"p": 1, "q": 2, "r": 3, "s": 2}


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        pytest.param("a: 1\nb: [1\nc: 2\n", "f: line 3: not valid YAML", id="YAML"),
        pytest.param('{\n"a": 1,\n"b" 2}', "f: line 3: not valid YAML or JSON", id="JSON"),
        pytest.param('{\n"a": [1,\n', "f: line 3: not valid YAML or JSON", id="cut short"),
        pytest.param(
            '{"a": "' + "x" * MAX_LOOSE_JSON_BYTES, "f: Input data was truncated", id="large, cut short"
        ),
        pytest.param("kind: Pod\nspec: {}\nkind: Pod\n", "line 3.* --- missing", id="files run together"),
        pytest.param("kind: Pod\nname: {{ .Values.name }}\n", "line 2.*helm template", id="unrendered chart"),
        pytest.param(b"a: 1\nb: \xff\n", "line 2.*UTF-8", id="not UTF-8"),
        pytest.param("- " * 5000, "nested more than", id="deep YAML"),
        pytest.param(
            "spec:\n\u00a0\u00a0priority: 1\n", "line 2.*no-break space", id="pasted from a web page"
        ),
        pytest.param("a:\u00a01\nb: 2\n", "line 2.*no-break space", id="no-break space after a key"),
        pytest.param("```yaml\na: 1\n```", "line 1.*Markdown", id="pasted from Markdown"),
    ],
)
def test_a_file_that_cannot_be_parsed_is_named_with_its_line(content, expected):
    with pytest.raises(InvalidFile, match=expected):
        read(content)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InvalidFile, match=r"gone\.yaml: No such file"):
        read_file(tmp_path / "gone.yaml")


def test_a_file_past_the_limit_is_refused():
    with pytest.raises(InvalidFile, match="larger than"):
        read_stream(io.BytesIO(b"#" * 11), "f", limit=10)
