import pytest
from prometheus_client import CollectorRegistry

from webhook.policy.parse import InvalidPolicy
from webhook.server.policy_file import PolicyFile

RULES = "rules: [{name: dev, maxPriority: 10}]\n"


def after_change(path, change):
    path.write_text(RULES)
    registry = CollectorRegistry()
    file = PolicyFile(path, registry)
    change(path)
    file.check()
    file.check()
    return len(file.current.rules), registry.get_sample_value("podrank_policy_valid")


@pytest.mark.parametrize(
    "change",
    [
        pytest.param(lambda path: path.write_text("rules: ["), id="broken"),
        pytest.param(lambda path: path.unlink(), id="deleted"),
    ],
)
def test_the_rules_outlive_an_accident(tmp_path, change):
    assert after_change(tmp_path / "policy.yaml", change) == (1, 0)


@pytest.mark.parametrize("content", [b"", b"\n", b" \r\n", b"\xef\xbb\xbf", b"\xff\xfe\r\0\n\0", bytes(40)])
def test_an_emptied_file_is_refused_on_reload_and_on_restart(tmp_path, content):
    path = tmp_path / "policy.yaml"
    assert after_change(path, lambda path: path.write_bytes(content)) == (1, 0)

    with pytest.raises(InvalidPolicy, match=r"policy\.yaml: it is empty; for the defaults, write {}"):
        PolicyFile(path, CollectorRegistry())


def test_the_defaults_can_be_asked_for(tmp_path):
    assert after_change(tmp_path / "policy.yaml", lambda path: path.write_text("{}")) == (0, 1)
