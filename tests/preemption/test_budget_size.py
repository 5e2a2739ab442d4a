import pytest

from tests.support.clusters import budget, cluster_of, reasons, running, waiting
from webhook.model.budget import MAX_SELECTOR_SIZE


@pytest.mark.parametrize(
    ("terms", "reason"),
    [
        pytest.param(MAX_SELECTOR_SIZE, "LowerPriority", id="at the limit it covers what it selects"),
        pytest.param(MAX_SELECTOR_SIZE + 1, "DisruptionBudget", id="past it, it errs towards keeping pods"),
    ],
)
def test_a_huge_selector_is_not_evaluated(terms, reason):
    huge = budget("huge", 0, selector={f"key-{number}": "x" for number in range(terms)})

    assert reasons(cluster_of(huge, running("a")), waiting(), running("a")) == [reason]
