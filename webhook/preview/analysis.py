"""Compares what pods have stored today with what their replacements would be given."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

from webhook.model import names
from webhook.model.namespace import named_namespace
from webhook.model.priority_request import PriorityRequest
from webhook.model.quantity import add_into
from webhook.model.text import counted
from webhook.policy import rank
from webhook.policy.catalog import PrioritySpec
from webhook.policy.managed import base_in
from webhook.policy.ranker import Ranker
from webhook.preview.conflicts import find_conflicts
from webhook.preview.exposure import Exposure
from webhook.preview.guards import Guards
from webhook.preview.order import Order
from webhook.preview.origins import Origins
from webhook.preview.report import Change, Effect, Level, Rank, Report, Swap
from webhook.preview.workloads import Workload, find_workloads

_DANGER = {effect: position for position, effect in enumerate(Effect)}


def preview(guards: Guards, origins: Origins, opting_in: Collection[str], only: str | None = None) -> Report:
    """Labels `opting_in` in the store. `only` keeps one namespace's workloads and their victims."""
    ranker, namespaces = guards.ranker, guards.ranker.store.namespaces
    for name in opting_in:
        known = namespaces.get(name)
        namespaces.put(named_namespace(name, {**(known.labels if known else {}), names.OPT_IN: "true"}))
    workloads = find_workloads(ranker, origins)
    exposure, order = Exposure(workloads, guards), Order(workloads)
    shown = [
        each
        for each in workloads
        if only in (None, each.namespace) or exposure.is_threatened_from(each, only or "")
    ]
    changes = [change for each in shown if (change := _change(each, exposure, order)).effects]
    return Report(
        tuple(sorted(opting_in)),
        tuple(sorted(ranker.preempt_for)),
        sum(len(each.pods) for each in workloads),
        len(workloads),
        tuple(sorted(changes, key=_danger)),
        tuple(find_conflicts([each for each in workloads if only in (None, each.namespace)], ranker)),
        tuple(_notes(workloads, ranker, opting_in, only)),
        _levels(workloads),
        _swaps(each for each in workloads if only in (None, each.namespace)),
    )


def _rank(fields: PrioritySpec, reach: float) -> Rank:
    through_podrank = fields.preemption_policy == names.NEVER and reach == fields.priority
    return Rank(fields.class_name, fields.priority, fields.preemption_policy, through_podrank)


def _change(workload: Workload, exposure: Exposure, order: Order) -> Change:
    before = _rank(workload.before, workload.reach_before)
    after = _rank(workload.after, workload.reach_after) if workload.after else None
    risk, new_victims, ranked = exposure.risk(workload), exposure.new_victims(workload), workload.ranked
    happens = {
        Effect.VICTIM: risk is not None,
        Effect.REFUSED: after is None,
        Effect.PREEMPTOR: new_victims > 0,
        Effect.LOSES_PREEMPTION: after and before.preempts and not after.preempts,
        Effect.INVERTED: order.inverted_by(workload),
        Effect.LOSES_ROOM: order.jumped_by(workload),
        Effect.LOWERED: after and after.priority < before.priority,
        Effect.RAISED: after and after.priority > before.priority,
        Effect.GAINS_PREEMPTION: after and after.preempts and not before.preempts,
    }
    reason = "podrank leaves its pods as they are"
    if ranked is not None:
        reason = ranked.reason if isinstance(ranked, rank.Rank) else ranked.message
    return Change(
        workload.namespace,
        workload.kind,
        workload.name,
        tuple(pod.name for pod in workload.pods),
        tuple(effect for effect, it_does in happens.items() if it_does),
        before,
        after,
        reason,
        tuple(each for each in ranked.warnings if each not in reason)
        if isinstance(ranked, rank.Rank)
        else (),
        risk,
        new_victims,
        exposure.victims_today(workload),
        exposure.victims_lost(workload),
        order.inverted_by(workload),
        order.jumped_by(workload),
    )


def _danger(change: Change) -> tuple[int, ...]:
    risk = change.risk
    exposed = (not risk.exposed, -risk.unguarded, risk.until_restarted, -risk.pods) if risk else (0, 0, 0, 0)
    lost = change.victims_today if Effect.LOSES_PREEMPTION in change.effects else 0
    return (_DANGER[change.effects[0]], *exposed, -change.new_victims, -lost, -len(change.pods))


def _swaps(workloads: Iterable[Workload]) -> tuple[Swap, ...]:
    swaps = {
        Swap(each.namespace, each.ask.class_name, each.after.class_name)
        for each in workloads
        if each.after and each.after.class_name != each.before.class_name and base_in(each.after.class_name)
    }
    return tuple(sorted(swaps))


def _levels(workloads: Sequence[Workload]) -> tuple[Level, ...]:
    totals: defaultdict[tuple[int | None, bool], tuple[dict[str, int], dict[str, int]]]
    totals = defaultdict(lambda: ({}, {}))
    for workload in workloads:
        requests: dict[str, int] = {}
        for pod in workload.pods:
            add_into(requests, pod.requests)
        sides = (workload.before, workload.reach_before), (workload.after, workload.reach_after)
        for side, (fields, reach) in enumerate(sides if requests else ()):
            key = (fields.priority, reach == fields.priority) if fields else (None, False)
            add_into(totals[key][side], requests)
    order = sorted(totals, key=lambda key: (key[0] is None, -(key[0] or 0), key[1]))
    return tuple(Level(*key, *(dict(sorted(side.items())) for side in totals[key])) for key in order)


def _notes(
    workloads: Sequence[Workload], ranker: Ranker, opting_in: Collection[str], only: str | None
) -> Iterator[str]:
    store = ranker.store
    if ranker.policy.audits:
        yield "The policy is in Audit mode, which changes nothing. This shows it as if enforced."
    if only is not None and ranker.namespace_policy(only) is None:
        yield f"Namespace {only} has not opted in. To see what that would do, add --opt-in {only}."
    elif not any(ranker.namespace_policy(namespace.name) for namespace in store.namespaces):
        yield "No namespace has opted in. To see what that would do, add --opt-in NAME."
    if unreadable := sum(bool(pod.parse_error) for pod in store.pods):
        yield f"Left out: {counted(unreadable, 'pod')} that could not be read."
    if any(each.reach_before >= 0 > each.reach_after for each in workloads if each.after) and (
        placeholders := sum(len(each.evictable) for each in workloads if each.before.priority < 0)
    ):
        yield (
            f"Some new pods could no longer displace the {counted(placeholders, 'running pod')} of negative "
            "priority. The default Never spares them that only where podrank preempts (--preempt-for); "
            "elsewhere set preemptionPolicy.default: Keep."
        )

    # Pods that do not exist yet are in no workload, and a tenant can ask for the right to preempt.
    asking = PriorityRequest(policy_label=names.PREEMPT)
    ranks = {
        name: ranker.rank(asking, terms)
        for name in sorted(opting_in)
        if (terms := ranker.namespace_policy(name))
    }
    reach = {
        name: ranked.fields.priority
        for name, ranked in ranks.items()
        if isinstance(ranked, rank.Rank) and ranked.fields.preemption_policy == names.PREEMPT
    }
    if reach:
        name = max(reach, key=reach.__getitem__)
        outside = [each for each in workloads if ranker.namespace_policy(each.namespace) is None]
        if below := sum(len(each.evictable) for each in outside if each.lowest < reach[name]):
            yield (
                f"A new pod in {name} can rank {reach[name]}, above {counted(below, 'running pod')} in "
                "namespaces that have not opted in, and may preempt them with the label "
                f"{names.PREEMPTION_POLICY}: {names.PREEMPT}. A rule with allowPreemption: false stops that."
            )
