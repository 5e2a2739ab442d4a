"""Admission of a new pod.

The API server checks a pod's policy against its class after the first round of webhooks, and not after the
second. So a pod that a quota keeps on a preempting class gets Never in three steps, by a label that is never
stored: `admit_pod` adds it; a second webhook entry changes it, which earns a second round; `admit_pod` then
writes Never and removes it. Forging the label gains nothing: a Never written in the first round is refused,
and so, by a ValidatingAdmissionPolicy, is a pod that still bears it.
"""

from functools import lru_cache
from typing import Any

from msgspec.structs import replace

from webhook.admission.outcome import Outcome, Patched, Refused, Unchanged, audited
from webhook.admission.patch import diff, present, rank_fields
from webhook.model import names
from webhook.model.meta import NO_LABELS, Record
from webhook.model.pod_json import NO_METADATA, PodJson
from webhook.model.priority_request import read_priority_request
from webhook.policy.catalog import Catalog, PrioritySpec
from webhook.policy.managed import base_in
from webhook.policy.rank import GroupRank, Rank, Refusal, stock_fields
from webhook.policy.ranker import NamespacePolicy, Ranker

REMEMBERED_PATCHES = 8192

_FIRST_ROUND, _SECOND_ROUND = "first-round", "second-round"

LabelChanges = tuple[tuple[str, str | None], ...]
"""Keys and their new values. None removes a label."""

ASK_FOR_SECOND_ROUND = Patched(
    diff(
        {"metadata": {"labels": {names.PENDING_POLICY: _FIRST_ROUND}}},
        {"metadata": {"labels": {names.PENDING_POLICY: _SECOND_ROUND}}},
    ),
    "its policy is written in the second round",
)


class Arrival(Record):
    """All that a patch depends on in the pod as it came."""

    class_name: str | None
    priority: int | None
    preemption_policy: str | None
    has_metadata: bool
    has_annotations: bool
    has_labels: bool


def admit_pod(
    pod: PodJson,
    governing: NamespacePolicy,
    ranker: Ranker,
    group: GroupRank | None = None,
    *,
    in_one_step: bool = False,
) -> Outcome:
    """For a pod in an opted-in namespace. `in_one_step` gives what all the rounds together would store."""
    if pod.status is not None and pod.status.qos_class:
        pod = replace(pod, status=None)  # pasted from another pod: the API server is about to drop it
    ranked = ranker.rank(read_priority_request(pod), governing, pod.spec, group)
    audits = ranker.policy.audits
    outcome: Outcome
    if isinstance(ranked, Refusal):
        outcome = Refused(ranked.message)
    else:
        outcome = _give(ranked, pod, ranker.catalog, in_one_step or audits)
    if not audits:
        return outcome
    if base_in(pod.spec.priority_class_name or "") is None:
        return audited(outcome)
    return put_back_on_base(pod, ranker.catalog, "in Audit mode", audited(outcome).warnings)


def put_back_on_base(
    pod: PodJson, catalog: Catalog, where: str = "outside opted-in namespaces", warnings: tuple[str, ...] = ()
) -> Outcome:
    """For an unranked pod that names a managed class. Left alone, it would escape its base's quotas."""
    fields = stock_fields(catalog.base(pod.spec.priority_class_name or ""), catalog)
    return _rewrite(_arrival(pod), fields, f"{where} a managed class stands for its base", warnings, ())


def _give(ranked: Rank, pod: PodJson, catalog: Catalog, in_one_step: bool) -> Outcome:
    labels, fields = pod.metadata.labels or NO_LABELS, ranked.fields
    changes: LabelChanges = ()
    if ranked.lowered:
        tier, keys = ranked.base.name, (names.TIER, names.KOORDINATOR_TIER)
        changes = tuple((key, tier) for key in keys if labels.get(key, tier) != tier)
    step = labels.get(names.PENDING_POLICY)
    is_due = step == _SECOND_ROUND and fields.class_name == (pod.spec.priority_class_name or "")
    if ranked.unlike_its_class and not (is_due or in_one_step):
        fields = stock_fields(ranked.base, catalog)
        changes += ((names.PENDING_POLICY, _FIRST_ROUND),)
    elif step is not None:
        changes += ((names.PENDING_POLICY, None),)
    # The first round's reason knows what the pod came with.
    keep_reason = is_due and ranked.unlike_its_class
    return _rewrite(_arrival(pod), fields, ranked.reason, ranked.warnings, changes, keep_reason)


def _arrival(pod: PodJson) -> Arrival:
    spec, metadata = pod.spec, pod.metadata
    return Arrival(
        spec.priority_class_name,
        spec.priority,
        spec.preemption_policy,
        metadata is not NO_METADATA,
        metadata.annotations is not None,
        metadata.labels is not None,
    )


@lru_cache(maxsize=REMEMBERED_PATCHES)
def _rewrite(
    arrival: Arrival,
    fields: PrioritySpec,
    reason: str,
    warnings: tuple[str, ...],
    labels: LabelChanges,
    keep_reason: bool = False,
) -> Unchanged | Patched:
    old_spec = rank_fields(arrival.class_name, arrival.priority, arrival.preemption_policy)
    new_spec = rank_fields(fields.class_name, fields.priority, fields.preemption_policy)
    if old_spec == new_spec and not labels:
        return Unchanged(reason, warnings)
    # What is left out of the old metadata becomes an `add`, which overwrites any earlier value.
    old: dict[str, Any] = {}
    new: dict[str, Any] = {}
    if not keep_reason:
        came_with = f"class {arrival.class_name}" if arrival.class_name else "no class"
        new["annotations"] = {names.REASON: f"{reason}; came with {came_with}"}
        if arrival.has_annotations:
            old["annotations"] = {}
    if labels:
        new["labels"] = {key: value for key, value in labels if value is not None}
        if arrival.has_labels:
            old["labels"] = {key: "" for key, value in labels if value is None}
    before = present(spec=old_spec, metadata=old if arrival.has_metadata else None)
    return Patched(diff(before, {"spec": new_spec, "metadata": new}), reason, warnings, fields)
