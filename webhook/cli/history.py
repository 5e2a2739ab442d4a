"""Past preemptions, pieced together from Events, and their table."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime

from webhook.cli.events import Event, Events
from webhook.cli.terminal import table
from webhook.model import event_names
from webhook.model.meta import Ref, Wire, parse_integer, rfc3339

REACH = "This reaches back as far as the cluster keeps Events: one hour, unless its --event-ttl differs."


class Preemption(Wire):
    """One victim's eviction."""

    at: datetime
    victim: Ref
    workload: str | None
    """Kind/name of its controller. A scheduler records neither this nor how long it ran."""
    node: str | None
    ran_seconds: int | None
    evicted_by: str
    preemptor: Ref | None
    why: str


class Total(Wire):
    """What preemption has cost one namespace."""

    namespace: str
    evictions: int
    lost_seconds: int
    """The run time of those victims for which it is known."""


def preemptions_in(events: Events) -> list[Preemption]:
    """Newest first."""
    by_reason: defaultdict[str, list[Event]] = defaultdict(list)
    for event in events.found.values():
        by_reason[event.reason].append(event)
    preemptors = {
        plan: event.about
        for event in by_reason[event_names.PREEMPTING]
        if (plan := event.annotations.get(event_names.PREEMPTION))
    }
    bypassed = {(each.about, each.uid): each.message for each in by_reason[event_names.GUARD_BYPASSED]}
    found = {}
    # A victim goes only once. If it has two Events, podrank's says more.
    for event in sorted(by_reason[event_names.PREEMPTED], key=_is_ours):
        victim = (event.about, event.uid)
        # Kueue says Preempted of its Workloads, and podrank of a Reservation that it may yet let off.
        if event.about.kind != "Pod":
            continue
        if _is_ours(event):
            found[victim] = _by_podrank(event, preemptors)
        else:
            found[victim] = _by_scheduler(event, bypassed.get(victim), events.whole_cluster)
    return sorted(found.values(), key=lambda each: (-each.at.timestamp(), each.victim))


def _is_ours(event: Event) -> bool:
    return event.component == event_names.COMPONENT


def _by_podrank(event: Event, preemptors: dict[str, Ref]) -> Preemption:
    noted = event.annotations
    ran = parse_integer(noted.get(event_names.RAN_SECONDS), 32)
    return Preemption(
        event.first,
        event.about,
        noted.get(event_names.WORKLOAD),
        noted.get(event_names.NODE),
        ran if ran is None else max(ran, 0),
        event.component,
        preemptors.get(noted.get(event_names.PREEMPTION, "")),
        noted.get(event_names.WHY, event.message),
    )


def _by_scheduler(event: Event, bypassed: str | None, whole_cluster: bool) -> Preemption:
    """Its message is "Preempted by pod UID on node NAME", and `related` is the preemptor."""
    scheduler, preemptor = event.component or "a scheduler", event.related
    if preemptor and not (whole_cluster or preemptor.namespace == event.about.namespace):
        preemptor = None
    _, on_node, node = event.message.rpartition(" on node ")
    why = f"{scheduler} evicted it for a pod of higher priority. {bypassed or ''}".strip()
    return Preemption(
        event.first, event.about, None, node if on_node else None, None, scheduler, preemptor, why
    )


def totals_of(preemptions: Sequence[Preemption]) -> list[Total]:
    """The worst hit first."""
    lost: defaultdict[str, list[int]] = defaultdict(list)
    for each in preemptions:
        lost[each.victim.namespace].append(each.ran_seconds or 0)
    totals = (Total(namespace, len(seconds), sum(seconds)) for namespace, seconds in lost.items())
    return sorted(totals, key=lambda each: (-each.evictions, each.namespace))


def duration(seconds: int | None) -> str:
    """In its two largest units, as in 3h12m."""
    if seconds is None:
        return "-"
    units = {"d": seconds // 86400, "h": seconds // 3600 % 24, "m": seconds // 60 % 60, "s": seconds % 60}
    first = next((position for position, count in enumerate(units.values()) if count), 3)
    return "".join(f"{count}{unit}" for unit, count in list(units.items())[first : first + 2])


def print_preemptions(preemptions: Sequence[Preemption], with_namespace: bool = False) -> None:
    rows = [
        {
            "NAMESPACE": each.victim.namespace or "-",
            "WHEN": rfc3339(each.at.timestamp()),
            "VICTIM": _as_kubectl(each.victim.kind, each.victim.name),
            "WORKLOAD": _as_kubectl(*each.workload.split("/", 1)) if each.workload else "-",
            "NODE": each.node or "-",
            "RAN": duration(each.ran_seconds),
            "PREEMPTOR": _preemptor(each.preemptor) if each.preemptor else "-",
            "WHY": each.why,
        }
        for each in preemptions
    ]
    shown = {"NAMESPACE": with_namespace, "PREEMPTOR": any(each.preemptor for each in preemptions)}
    header = [title for title in rows[0] if shown.get(title, True)]
    table(header, ([row[title] for title in header] for row in rows))


def _as_kubectl(kind: str, *path: str) -> str:
    return "/".join((kind.lower(), *filter(None, path)))


def _preemptor(ref: Ref) -> str:
    return _as_kubectl(ref.kind, ref.namespace, ref.name)
