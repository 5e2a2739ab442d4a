import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from webhook.model.namespace import named_namespace
from webhook.model.priority_request import PriorityRequest
from webhook.model.store import Store
from webhook.policy.parse import MAX_POLICY_BYTES, InvalidPolicy, parse_policy
from webhook.policy.ranker import Ranker
from webhook.policy.schema import Policy, json_schema
from webhook.policy.validation import doubts

FULL = """\
# Every key.
mode: Audit
priority:
  enabled: true
  tiers: {koord-prod: 9000, gold: 12000}
preemptionPolicy: {enabled: true, default: Keep}
jobs: {enablePreemptable: false}
victims: {disruptionBudgets: Prefer, gangs: Ignore, minRuntime: 90s, overridePriority: 2000000000}
reservations: {requireMark: false, podsMayPreempt: true, action: Label}
rules:
  - name: dev
    namespaceSelector:
      matchLabels: {env: dev}
      matchExpressions: [{key: example.com/team, operator: NotIn, values: [a]}]
    defaultClass: koord-batch
    allowedClasses: [koord-batch, koord-free]
    maxPriority: 5999
    onExcess: Lower
    allowPreemption: false
    allowProtection: false
    minRuntime: 10m
"""


def parse(text):
    return parse_policy(text.encode())


def complaint(text):
    with pytest.raises(InvalidPolicy) as caught:
        parse_policy(text if isinstance(text, bytes) else text.encode())
    return str(caught.value)


def rule(body):
    return f"rules: [{{{body}}}]"


def test_every_key_is_read():
    policy = parse(FULL)
    assert policy.audits
    assert policy.tiers["gold"] == 12000
    assert policy.tiers["koord-free"] == 3500
    assert policy.rules[0].allowed_classes == {"koord-batch", "koord-free"}
    assert policy.rules[0].min_runtime == "10m"


@pytest.mark.parametrize(
    "text", ["", "# nothing\n", "---\n", "{}", "null", "victims:\nrules:\npriority:\n  tiers:\n"]
)
def test_a_blank_file_or_section_means_the_defaults(text):
    assert parse(text) == Policy()


@pytest.mark.parametrize(
    "saved",
    [
        pytest.param(FULL.replace("\n", "\r\n").encode(), id="CRLF"),
        pytest.param(FULL.encode("utf-8-sig"), id="byte-order mark"),
        pytest.param(FULL.replace("\n", "\r\n").encode("utf-16"), id="PowerShell"),
        pytest.param(f"---\n---\n{FULL}---\n# end\n".encode(), id="empty documents"),
        pytest.param(FULL.replace("true", "on").replace("false", "No").encode(), id="YAML 1.1 booleans"),
        pytest.param(FULL.replace("2000000000", "2e+09").encode(), id="as Helm writes large numbers"),
        pytest.param(FULL.replace("12000", "12_000").encode(), id="underscores"),
    ],
)
def test_a_resaved_file_is_the_same_policy(saved):
    assert parse_policy(saved) == parse(FULL)


def test_a_rule_can_be_merged_into_another():
    first, second = parse("rules:\n- &a {name: a, maxPriority: 5}\n- {name: b, <<: *a}").rules
    assert (first.name, second.name, second.max_priority) == ("a", "b", 5)


def test_an_error_gives_the_line_the_key_and_the_nearest_name():
    assert complaint(FULL.replace("maxPriority", "max_priority")) == (
        "line 17: rules[0].max_priority: unknown key; did you mean maxPriority?"
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("gangs: Ignore", "gangs: unknown key; it belongs under victims"),
        ("zzz: 1", "use one of mode, priority"),
        ("apiVersion: v1\nkind: ConfigMap", "not a Kubernetes object"),
        ("mode: audit", 'mode: "audit" is not valid; did you mean Audit?'),
        ("mode: off", "use one of Audit, Enforce"),
        ("mode:", "mode: it has no value"),
        ("mode:Audit", 'expected a map of `key: value` lines, but found "mode:Audit"'),
        ("mode: Audit\nmode: Enforce", 'line 2: the key "mode" appears twice'),
        ("victims:\n  gangs: Ignore\n  gangs: Surplus", 'line 3: the key "gangs" appears twice'),
        ("mode: Audit\n---\nrules: []", "line 3: a policy is one YAML document"),
        ("victims:\n\tgangs: Ignore", "line 2: not valid YAML"),
        ("victims:\n\tgangs: Ignore", "not tabs"),
        ("jobs: {enablePreemptable: 'false'}", "expected true or false, without quotes"),
        ("victims: {minRuntime: 600}", "write 600s"),
        ("victims: {minRuntime: 1d}", "victims.minRuntime: expected a duration"),
        ("victims: {minRuntime: 22:30}", 'but found "22:30"'),
        ("victims: {minRuntime: -5s}", "expected a duration"),
        ("priority: {tiers: {a: 010}}", 'priority.tiers.a: "010" is octal'),
        ("priority: {tiers: {a: 22:30}}", "expected a whole number"),
        ("priority: {tiers: {a: 9.5}}", "expected a whole number"),
        ("priority: {tiers: {a: yes}}", "expected a whole number"),
        ("priority: {tiers: {a: 1000000001}}", "to 1000000000"),
        ("priority: {tiers: {a: }}", "priority.tiers.a: it has no value"),
        ("priority: {tiers: {Gold: 1}}", "use lower-case letters"),
        ("priority: {tiers: {system-x: 1}}", "Kubernetes' own"),
        ("priority: {tiers: {none: 1}}", "a pod with no class"),
        ("priority: {tiers: {podrank.a.1.never: 1}}", "name its base, a"),
        (f"priority: {{tiers: {{{'a' * 64}: 1}}}}", "at most 63"),
        ("rules: {name: a}", "rules: expected a list"),
        ("rules:\n-\n", "rules[0]: it has no value"),
        ("rules: [{name: a}, {name: a}]", 'rules[1].name: rules[0] is called "a" too'),
        (rule('name: "a\\nb"'), "use one line"),
        (rule("minRuntime: ''"), "rules[0].minRuntime: expected a duration"),
        (rule("onExcess: Lower"), "add defaultClass"),
        (rule("defaultClass: ''"), "cannot name a class"),
        (rule("defaultClass: a, allowedClasses: [b]"), "a is not in this rule's allowedClasses"),
        (rule("defaultClass: koord-prod, maxPriority: 5999"), "koord-prod has priority 9500"),
        (rule("defaultClass: system-node-critical, allowPreemption: false"), "always preempts"),
        (rule("allowedClasses: []"), "refuses every pod"),
        (rule("allowedClasses: a"), "expected a list"),
        (rule("namespaceSelector: {env: dev}"), "use one of matchLabels, matchExpressions"),
        (
            rule("namespaceSelector: {matchLabels: {a.io/b: on}}"),
            '["a.io/b"]: without quotes this is the bool',
        ),
        (
            rule("namespaceSelector: {matchLabels: {v: 1.10}}"),
            "matchLabels.v: without quotes this is the num",
        ),
        (rule("namespaceSelector: {matchLabels: {env: 'a,b'}}"), "not a label value"),
        (rule("namespaceSelector: {matchLabels: {env=dev: x}}"), "not a label key"),
        (rule("namespaceSelector: {matchLabels: {env: !prod }}"), "as a tag"),
        (rule("namespaceSelector: {matchExpressions: [{key: a}]}"), "the key operator is missing"),
        (rule("namespaceSelector: {matchExpressions: [{key: a, operator: In}]}"), "needs a list of values"),
        (
            rule("namespaceSelector: {matchExpressions: [{key: a, operator: Exists, values: [b]}]}"),
            "takes no",
        ),
        (b"mode: Audit\n# caf\xe9\n", "line 2"),
    ],
)
def test_a_mistake_is_named(text, expected):
    assert expected in complaint(text)


@pytest.mark.parametrize(
    "key",
    ["allowedClasses", "maxPriority", "defaultClass", "allowPreemption", "minRuntime", "namespaceSelector"],
)
def test_a_blank_never_lifts_a_limit(key):
    assert complaint(f"rules:\n- name: a\n  {key}:\n").startswith(f"line 3: rules[0].{key}: it has no value")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        pytest.param("#" * (MAX_POLICY_BYTES + 1), "larger than 1 MiB", id="size"),
        pytest.param("- " * 500_000, "nested more than", id="nesting"),
        pytest.param("a: &a [*a]", "no finished anchor", id="cycle"),
        pytest.param(
            "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60)),
            "aliases expand",
            id="alias bomb",
        ),
        pytest.param(
            "a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(300)),
            "nested more than",
            id="nesting by alias",
        ),
    ],
)
def test_limits(text, expected):
    assert expected in complaint(text)


def test_doubts_name_a_shadowed_rule_and_a_likely_typo():
    policy = parse("rules: [{defaultClass: koord-bacth}, {name: late, defaultClass: my-class}]")
    assert [str(doubt) for doubt in doubts(policy)] == [
        "rules[0].defaultClass: koord-bacth is no tier, so it must be a class; did you mean koord-batch?",
        "rules[1]: it never applies: rules[0] matches every namespace",
    ]


def test_the_schema_takes_null_only_where_the_parser_does():
    schema = json.loads(json.dumps(json_schema()))
    assert schema["additionalProperties"] is False
    assert {"type": "null"} in schema["properties"]["victims"]["anyOf"]
    assert "null" not in json.dumps(schema["$defs"]["Rule"])


ODD_VALUES = ["", "~", "[]", "{}", "0", "-1", "1e99", "on", "''", "010", "none", "In", "Exists", "[a]", "5m"]
WORDS = FULL.split(" ")


@given(st.dictionaries(st.integers(0, len(WORDS) - 1), st.sampled_from(ODD_VALUES), max_size=2))
def test_a_damaged_policy_is_refused_or_can_rank(damage):
    # Each word keeps the punctuation after it, so that most results are still YAML.
    words = [
        damage[n] + word[len(word.rstrip(",}]\n:")) :] if word and n in damage else word
        for n, word in enumerate(WORDS)
    ]
    try:
        policy = parse(" ".join(words))
    except InvalidPolicy as error:
        refusal = str(error)
    else:
        ranker = Ranker(Store(), policy)
        terms = ranker.policy_for(named_namespace("a", {"podrank.io/enabled": "true", "env": "dev"}))
        assert ranker.rank(PriorityRequest(), terms) is not None
        assert list(ranker.catalog.variants())
        return
    assert refusal.startswith("line ")
