"""Admission of a new pod in an opted-in namespace."""

from functools import lru_cache

from msgspec.structs import replace

from webhook.admission.outcome import Outcome, Patched, Refused, Unchanged, audited
from webhook.admission.patch import diff, present, reason_change
from webhook.model import names
from webhook.model.meta import Record
from webhook.model.pod_json import NO_METADATA, PodJson
from webhook.model.priority_request import read_priority_request
from webhook.policy.catalog import PrioritySpec
from webhook.policy.managed import base_in
from webhook.policy.rank import Refusal, stock_fields
from webhook.policy.ranker import NamespacePolicy, Ranker

REMEMBERED_PATCHES = 8192


class Arrival(Record):
    """All that a patch depends on in the pod as it came."""

    class_name: str | None
    priority: int | None
    preemption_policy: str | None
    has_metadata: bool
    has_annotations: bool


def admit_pod(pod: PodJson, terms: NamespacePolicy, ranker: Ranker) -> Outcome:
    if pod.status is not None and pod.status.qos_class:
        pod = replace(pod, status=None)  # pasted from another pod: the API server is about to drop it
    spec, metadata, ask = pod.spec, pod.metadata, read_priority_request(pod)
    arrival = Arrival(
        spec.priority_class_name,
        spec.priority,
        spec.preemption_policy,
        metadata is not NO_METADATA,
        metadata.annotations is not None,
    )
    ranked = ranker.rank(ask, terms, spec)
    outcome: Outcome
    if isinstance(ranked, Refusal):
        outcome = Refused(ranked.message)
    else:
        relabel = (
            ranked.base.name if ranked.lowered and ask.tier_label not in (None, ranked.base.name) else None
        )
        outcome = _rewrite(arrival, ranked.fields, ranked.reason, ranked.warnings, relabel)
    if not ranker.policy.audits:
        return outcome
    if base_in(ask.class_name) is None:
        return audited(outcome)
    # Left alone, a managed class would be a way around the quotas on its base.
    fields = stock_fields(ranker.catalog.base(ask.class_name), ranker.catalog)
    return _rewrite(
        arrival, fields, "in Audit mode a managed class stands for its base", audited(outcome).warnings, None
    )


@lru_cache(maxsize=REMEMBERED_PATCHES)
def _rewrite(
    arrival: Arrival, fields: PrioritySpec, reason: str, warnings: tuple[str, ...], tier_label: str | None
) -> Unchanged | Patched:
    old_spec = present(
        priorityClassName=arrival.class_name or None,
        priority=arrival.priority,
        preemptionPolicy=arrival.preemption_policy,
    )
    new_spec = present(
        priorityClassName=fields.class_name or None,
        priority=fields.priority,
        preemptionPolicy=fields.preemption_policy,
    )
    if old_spec == new_spec:
        return Unchanged(reason, warnings)
    came_with = f"class {arrival.class_name}" if arrival.class_name else "no class"
    old_metadata, new_metadata = reason_change(arrival.has_annotations, f"{reason}; came with {came_with}")
    if tier_label is not None:
        old_metadata["labels"], new_metadata["labels"] = {}, {names.TIER: tier_label}
    before = present(spec=old_spec, metadata=old_metadata if arrival.has_metadata else None)
    return Patched(diff(before, {"spec": new_spec, "metadata": new_metadata}), reason, warnings, fields)
