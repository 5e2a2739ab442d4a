"""The shipped Volcano configuration, run through a model of how Volcano combines its plugins' votes."""

from itertools import product

import pytest
import yaml

from sandbox.extender import MANIFESTS

CONFIG_MAP = yaml.safe_load((MANIFESTS / "volcano.yaml").read_bytes())
[TIER] = yaml.safe_load(CONFIG_MAP["data"]["volcano-scheduler.conf"])["tiers"]
PLUGINS = {plugin["name"]: plugin for plugin in TIER["plugins"]}
CAN_VOTE = {
    "enablePreemptable": {"priority", "gang", "conformance", "drf", "extender"},
    "enableReclaimable": {"gang", "conformance", "drf", "proportion", "extender"},
}
VOTES = [set(), {"a"}, {"b"}, {"a", "b"}]
ABSTAINS = None


def voters(switch):
    return [name for name, plugin in PLUGINS.items() if name in CAN_VOTE[switch] and plugin.get(switch, True)]


def victims(switch, **votes):
    """As in pkg/scheduler/framework/session_plugins.go, where an empty intersection is like no vote."""
    allowed = set()
    for vote in (votes[name] for name in voters(switch) if votes[name] is not ABSTAINS):
        if not vote:
            return set()
        allowed = allowed & vote if allowed else vote
    return allowed


def test_reclaim_takes_only_what_every_voter_allows():
    for conformance, proportion, podrank in product(VOTES, VOTES, [*VOTES, ABSTAINS]):
        if podrank is ABSTAINS or podrank <= conformance:
            taken = victims(
                "enableReclaimable", conformance=conformance, proportion=proportion, extender=podrank
            )
            assert taken == proportion & (conformance if podrank is ABSTAINS else podrank)


def test_preemption_takes_only_what_podrank_allows_and_in_audit_mode_what_volcano_would():
    for priority, conformance, podrank in product(VOTES, VOTES, [*VOTES, ABSTAINS]):
        taken = victims("enablePreemptable", priority=priority, conformance=conformance, extender=podrank)
        assert taken <= (priority & conformance if podrank is ABSTAINS else podrank)


@pytest.mark.parametrize("plugin", ["overcommit", "proportion"])
def test_a_job_gets_pods_in_a_full_cluster(plugin):
    assert PLUGINS[plugin]["enableJobEnqueued"] is False
