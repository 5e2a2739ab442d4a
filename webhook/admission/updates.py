"""Lets a ranked pod's manifest be applied again. The API server refuses any change to the three fields."""

from webhook.admission.outcome import Outcome, Patched, Unchanged
from webhook.admission.patch import diff, rank_fields
from webhook.model.pod_json import NO_ANNOTATIONS, PodJson
from webhook.policy.catalog import Catalog


def admit_update(new: PodJson, old: PodJson, catalog: Catalog) -> Outcome:
    """Puts the stored rank back where the update asks for what the pod first came with."""
    stored, sent = old.spec, new.spec
    before = rank_fields(sent.priority_class_name, sent.priority, sent.preemption_policy)
    after = rank_fields(stored.priority_class_name, stored.priority, stored.preemption_policy)
    if before == after:
        return Unchanged("the update keeps its rank")
    stored_class, sent_class = stored.priority_class_name or "", sent.priority_class_name or ""
    reason = (old.metadata.annotations or NO_ANNOTATIONS).reason or ""
    original = catalog.original_class(stored_class, reason)
    first = catalog.classes.get(original) or catalog.unnamed
    # An absent class stands for the global default. A merge leaves what the manifest does not mention.
    same_class = (
        sent_class == stored_class
        or catalog.original_class(sent_class, "") == original
        or (not sent_class and first.name == catalog.unnamed.name)
    )
    if not same_class or sent.priority not in (None, stored.priority, first.value):
        return Unchanged("the update asks for another rank, which the API server refuses")
    return Patched(diff({"spec": before}, {"spec": after}), "a stored pod keeps its rank")
