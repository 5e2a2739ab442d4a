"""How many constraints podrank evaluates for one waiting pod. Each is tried on every node or workload."""

from collections.abc import Iterable

from webhook.model.affinity import AffinityTerm
from webhook.model.placement import Placement
from webhook.model.pod_volumes import Volumes
from webhook.model.selector import Requirement

MAX_POD_TERMS = 16
MAX_EXPRESSIONS = 64
VALUES_PER_EXPRESSION = 16
"""Comparing this many values takes as long as trying one more expression."""
MAX_TOLERATIONS = 128
MAX_CLAIMS = 128

BEYOND_LIMITS = Placement(unchecked=("sizeLimit",))
"""In place of the constraints of a pod that is past a limit, so that no plan is made for it."""


def too_many_constraints(
    placement: Placement, anti_affinity: tuple[AffinityTerm, ...], volumes: Volumes | None
) -> str:
    """Which limit the pod is past, or nothing."""
    terms = (*placement.affinity, *anti_affinity)
    selectors = [
        *(term.selector for term in terms),
        *(term.namespace_selector for term in terms),
        *(spread.selector for spread in placement.spread),
    ]
    on_pods = (each for selector in selectors if selector for each in selector.requirements)
    on_nodes = (
        each
        for term in placement.node_terms or ()
        for each in (*(term.match_expressions or ()), *(term.match_fields or ()))
    )
    counts = (
        (len(terms) + len(placement.spread), MAX_POD_TERMS, "affinity terms and spread constraints"),
        (_expressions(on_pods), MAX_EXPRESSIONS, "expressions in its pod selectors"),
        (
            max(_expressions(on_nodes), len(placement.node_terms or ())),
            MAX_EXPRESSIONS,
            "expressions in its node affinity",
        ),
        (len(placement.tolerations), MAX_TOLERATIONS, "tolerations"),
        (len(volumes.all_claims) if volumes else 0, MAX_CLAIMS, "volume claims"),
    )
    return next((f"it has more than {most} {what}" for count, most, what in counts if count > most), "")


def _expressions(requirements: Iterable[Requirement]) -> int:
    return sum(1 + len(each.values or ()) // VALUES_PER_EXPRESSION for each in requirements)
