import pytest
from prometheus_client import CollectorRegistry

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
        pytest.param(lambda path: path.write_text(""), id="emptied"),
        pytest.param(lambda path: path.write_text("rules: ["), id="broken"),
        pytest.param(lambda path: path.unlink(), id="deleted"),
    ],
)
def test_the_rules_outlive_an_accident(tmp_path, change):
    assert after_change(tmp_path / "policy.yaml", change) == (1, 0)


def test_the_defaults_can_be_asked_for(tmp_path):
    assert after_change(tmp_path / "policy.yaml", lambda path: path.write_text("{}")) == (0, 1)
