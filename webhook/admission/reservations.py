"""Admission of a new Reservation. Koordinator reads only a number, so a class or tier is turned into one."""

from webhook.admission.outcome import Outcome, Patched, Unchanged, audited
from webhook.admission.patch import diff, reason_change
from webhook.model import names
from webhook.model.meta import NO_LABELS
from webhook.model.reservation import ReservationJson, stated_priority
from webhook.policy.catalog import Catalog

_NO_PRIORITY = (
    "this Reservation has no priority, so it cannot be preempted: give its template a priority, "
    f"an existing priorityClassName or the label {names.TIER}"
)


def class_names_in(reservation: ReservationJson) -> list[str]:
    """The names that could give it a priority, the strongest first."""
    template = reservation.spec.template
    if template is None:
        return []
    # In Koordinator, a Reservation's own labels overlay its template's.
    labels = {**(template.metadata.labels or {}), **(reservation.metadata.labels or {})}
    return [name for name in (template.spec.priority_class_name, labels.get(names.TIER)) if name]


def admit_reservation(reservation: ReservationJson, catalog: Catalog) -> Outcome:
    if (reservation.metadata.labels or NO_LABELS).get(names.PREEMPTIBLE) != "true":
        return Unchanged("it is not marked preemptible")
    if stated_priority(reservation) is not None:
        return Unchanged("it has a priority")
    if not catalog.policy.priority.enabled:
        return Unchanged("the priority transformer is off")
    base = next(filter(None, map(catalog.base, class_names_in(reservation))), None)
    if base is None:
        return Unchanged("it names no class or tier", (_NO_PRIORITY,))
    reason = f"the template asks for {base.name}"
    old_metadata, new_metadata = reason_change(reservation.metadata.annotations is not None, reason)
    before = {"metadata": old_metadata, "spec": {"template": {"spec": {}}}}
    after = {"metadata": new_metadata, "spec": {"template": {"spec": {"priority": base.value}}}}
    outcome = Patched(diff(before, after), reason)
    return audited(outcome) if catalog.policy.audits else outcome
