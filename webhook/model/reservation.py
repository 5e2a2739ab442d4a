"""Koordinator Reservations: capacity held on a node for pods that are yet to come."""

import math
from datetime import datetime

from msgspec import field
from msgspec.structs import replace

from webhook.model import names
from webhook.model.duration import parse_duration
from webhook.model.errors import Unreadable
from webhook.model.meta import (
    NO_LABELS,
    Condition,
    Key,
    Labels,
    Metadata,
    Record,
    Ref,
    Wire,
    epoch,
    parse_int32,
)
from webhook.model.node import HELD_TAINT
from webhook.model.placement import Toleration, read_placement
from webhook.model.pod import Pod, read_pod, read_protection
from webhook.model.pod_json import NO_STATUS, PodJson
from webhook.model.priority_request import read_tier_label
from webhook.model.quantity import Quantity, Resources, parse_resources
from webhook.model.requests import HostPort, effective_requests, host_ports
from webhook.model.selector import Selector, SelectorJson, read_selector

DEFAULT_TTL = "24h"
"""The default in Koordinator's CRD."""

KOORDINATOR_SCHEDULER = "koord-scheduler"
PLAN_ANNOTATION = "podrank.io/preemption-plan"


class ObjectReference(Wire):
    """An empty field matches anything."""

    api_version: str = ""
    kind: str = ""
    namespace: str = ""
    name: str = ""
    uid: str = ""


class OwnerJson(Wire):
    object: ObjectReference | None = None
    controller: ObjectReference | None = None
    label_selector: SelectorJson | None = None


class ReservationSpec(Wire):
    template: PodJson | None = None
    owners: tuple[OwnerJson, ...] | None = None
    ttl: str | None = None
    expires: datetime | None = None
    allocate_once: bool | None = None
    allocate_policy: str | None = None
    unschedulable: bool | None = None
    taints: tuple[Wire, ...] | None = None


class ReservationStatus(Wire):
    phase: str = ""
    node_name: str = ""
    allocatable: dict[str, Quantity] | None = None
    current_owners: tuple[ObjectReference, ...] | None = None
    conditions: tuple[Condition, ...] | None = None


class ReservationAnnotations(Wire):
    reason: str | None = field(default=None, name=names.REASON)
    plan: str | None = field(default=None, name=PLAN_ANNOTATION)


class ReservationJson(Wire):
    metadata: Metadata[ReservationAnnotations]
    spec: ReservationSpec
    status: ReservationStatus | None = None


class OwnerRule(Record):
    pod: ObjectReference | None
    controller: ObjectReference | None
    selector: Selector

    def matches(self, pod: Pod) -> bool:
        if self.pod is not None and not _agree(
            (self.pod.namespace, pod.namespace), (self.pod.name, pod.name), (self.pod.uid, pod.uid)
        ):
            return False
        if (wanted := self.controller) is not None and not (
            (actual := pod.controller) is not None
            and _agree(
                (wanted.namespace, pod.namespace),
                (wanted.api_version, actual.api_version),
                (wanted.kind, actual.kind),
                (wanted.name, actual.name),
                (wanted.uid, actual.uid),
            )
        ):
            return False
        return self.selector.matches(pod.labels)


def _agree(*pairs: tuple[str, str]) -> bool:
    return all(wanted in ("", actual) for wanted, actual in pairs)


class Reservation(Record):
    """A Reservation, as far as preemption depends on it."""

    name: str
    uid: str
    requests: Resources
    labels: Labels = NO_LABELS
    """Its template's, overlaid by its own."""
    own_labels: Labels = NO_LABELS
    priority: int | None = None
    """As it states it."""
    class_names: tuple[str, ...] = ()
    """The class and the tier that could give it a priority instead, the stronger first."""
    can_preempt: bool = False
    marked: bool = False
    protection: str = ""
    phase: str = ""
    node: str = ""
    failure: str | None = None
    """What the scheduler said, if it tried to place it and could not."""
    leaves_at: float | None = None
    created_at: float = math.inf
    expires_at: float = math.inf
    owner_rules: tuple[OwnerRule, ...] = ()
    owners: tuple[ObjectReference, ...] = ()
    takes_owners: bool = False
    closed: bool = False
    """Its `spec.unschedulable`."""
    allocate_once: bool = True
    restricted: bool = False
    """Its owners may not spill onto the node for the resources that it reserves."""
    ports: tuple[HostPort, ...] = ()
    template: Pod | None = None
    """Read only while it has no node."""
    recorded_plan: str | None = None
    parse_error: str = ""

    @property
    def key(self) -> Key:
        return ("", self.name)

    @property
    def ref(self) -> Ref:
        return Ref("Reservation", "", self.name)

    @property
    def terminating(self) -> bool:
        return self.leaves_at is not None

    @property
    def own_toleration(self) -> Toleration:
        """Of the taint with which podrank holds a node for it."""
        return Toleration(HELD_TAINT, "Equal", self.uid, "NoSchedule")

    def as_pod(self) -> Pod:
        """What koord-scheduler places for it."""
        pod = self.template or Pod("default", "", "", {})
        # A node is held only for moments, and the plans of all Reservations share one simulation.
        tolerations = (*pod.placement.tolerations, Toleration(HELD_TAINT, "Exists"))
        placement = replace(pod.placement, tolerations=tolerations)
        return replace(
            pod,
            name=self.ref.kind + "/" + self.name,
            uid=self.uid,
            requests=self.requests,
            labels=self.labels,
            ask=replace(pod.ask, scheduler=KOORDINATOR_SCHEDULER),
            membership=None,
            placement=placement,
        )

    @property
    def keeps_owners(self) -> bool:
        """Otherwise they are ordinary pods, as they are once it expires."""
        return self.phase == "Available" and not self.terminating

    def holds_capacity(self, at: float) -> bool:
        return self.phase == "Available" and bool(self.node) and at < self.expires_at

    def is_owned_by(self, pod: Pod) -> bool:
        """By UID where there is one: a later pod may reuse an owner's name."""
        for owner in self.owners:
            if owner.uid == pod.uid if owner.uid else (owner.namespace, owner.name) == pod.key:
                return True
        return False

    def welcomes(self, pod: Pod) -> bool:
        return self.takes_owners and any(rule.matches(pod) for rule in self.owner_rules)


def stated_priority(reservation: ReservationJson) -> int | None:
    template = reservation.spec.template
    if template is not None and template.spec.priority is not None:
        return template.spec.priority
    return parse_int32((reservation.metadata.labels or NO_LABELS).get(names.RESERVATION_PRIORITY))


def read_reservation(reservation: ReservationJson) -> Reservation:
    metadata, spec, status = reservation.metadata, reservation.spec, reservation.status or ReservationStatus()
    if spec.template is None:
        raise Unreadable("spec.template is missing")
    labels = metadata.labels or NO_LABELS
    overlaid = {**(spec.template.metadata.labels or {}), **labels}
    priority = stated_priority(reservation)
    requests = effective_requests(spec.template.spec, NO_STATUS)
    if status.phase == "Available":
        requests |= parse_resources(status.allocatable)
    owners = status.current_owners or ()
    failures = (
        each.message
        for each in status.conditions or ()
        if each.type == "Scheduled" and each.reason == "Unschedulable"
    )
    allocate_once = spec.allocate_once is not False
    used_up = allocate_once and bool(owners)
    return Reservation(
        name=metadata.name,
        uid=metadata.uid or metadata.name,
        requests=requests,
        labels=overlaid,
        own_labels=labels,
        priority=priority,
        class_names=tuple(filter(None, (spec.template.spec.priority_class_name, read_tier_label(overlaid)))),
        can_preempt=labels.get(names.CAN_PREEMPT) == "true",
        marked="true" in (labels.get(names.PREEMPTIBLE), labels.get(names.QUOTA_PREEMPTIBLE)),
        protection=read_protection(overlaid),
        phase=status.phase,
        node=status.node_name,
        failure=next(failures, None),
        leaves_at=epoch(metadata.deletion_timestamp),
        created_at=epoch(metadata.creation_timestamp) or math.inf,
        expires_at=_expiry(reservation),
        owner_rules=tuple(
            OwnerRule(owner.object, owner.controller, read_selector(owner.label_selector or SelectorJson()))
            for owner in spec.owners or ()
        ),
        owners=owners,
        # Tolerating a Reservation's taints takes an annotation that podrank reports as unchecked.
        takes_owners=not (used_up or spec.unschedulable or spec.taints or metadata.deletion_timestamp),
        closed=bool(spec.unschedulable),
        allocate_once=allocate_once,
        restricted=spec.allocate_policy == "Restricted",
        ports=host_ports(spec.template.spec),
        template=None if status.node_name else _read_template(spec.template),
        recorded_plan=metadata.annotations.plan if metadata.annotations else None,
    )


def _read_template(template: PodJson) -> Pod:
    pod, placement = read_pod(template), read_placement(template)
    # The claims are those of the pods to come, and koord-scheduler treats them in ways of its own.
    claims = {"volumes": pod.volumes, "resourceClaims": template.spec.resource_claims}
    unchecked = (*placement.unchecked, *(name for name, present in claims.items() if present))
    return replace(
        pod, node="", placement=replace(placement, unchecked=unchecked), volumes=None, device_claims=()
    )


def _expiry(reservation: ReservationJson) -> float:
    """As in Koordinator, a `ttl` of zero turns `expires` off too."""
    ttl = parse_duration(reservation.spec.ttl or DEFAULT_TTL)
    if ttl == 0:
        return math.inf
    created_at = epoch(reservation.metadata.creation_timestamp) or math.inf
    expires_at = epoch(reservation.spec.expires)
    return min(created_at + ttl, math.inf if expires_at is None else expires_at)
