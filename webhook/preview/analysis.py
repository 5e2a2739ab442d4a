"""Compares what pods have stored today with what their replacements would be given."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from webhook.model import names
from webhook.model.namespace import named_namespace
from webhook.model.priority_request import PriorityRequest
from webhook.model.quantity import add_into
from webhook.model.text import counted
from webhook.policy import rank
from webhook.policy.catalog import PrioritySpec
from webhook.policy.ranker import Ranker
from webhook.preemption.state.cluster import Cluster
from webhook.preview.conflicts import find_conflicts
from webhook.preview.exposure import Exposure
from webhook.preview.origins import Origins
from webhook.preview.report import Change, Effect, Level, Rank, Report
from webhook.preview.workloads import Workload, find_workloads

_DANGER = {effect: position for position, effect in enumerate(Effect)}


def preview(
    cluster: Cluster, origins: Origins, opting_in: Collection[str], at: float, only: str | None = None
) -> Report:
    """Labels `opting_in` in the cluster's store. `only` keeps one namespace's workloads and their victims."""
    ranker, namespaces = cluster.ranker, cluster.store.namespaces
    for name in opting_in:
        known = namespaces.get(name)
        namespaces.put(named_namespace(name, {**(known.labels if known else {}), names.OPT_IN: "true"}))
    workloads = find_workloads(ranker, origins)
    exposure = Exposure(workloads, cluster, at)
    shown = [
        each
        for each in workloads
        if only in (None, each.namespace) or exposure.is_threatened_from(each, only or "")
    ]
    changes = [change for each in shown if (change := _change(each, exposure)).effects]
    return Report(
        tuple(sorted(opting_in)),
        sum(len(each.pods) for each in workloads),
        len(workloads),
        tuple(sorted(changes, key=_danger)),
        tuple(find_conflicts([each for each in workloads if only in (None, each.namespace)], ranker)),
        tuple(_notes(workloads, ranker, opting_in, only)),
        _levels(workloads),
    )


def _rank(fields: PrioritySpec) -> Rank:
    return Rank(fields.class_name, fields.priority, fields.preemption_policy)


def _change(workload: Workload, exposure: Exposure) -> Change:
    before, after = _rank(workload.before), _rank(workload.after) if workload.after else None
    risk, new_victims, ranked = exposure.risk(workload), exposure.new_victims(workload), workload.ranked
    happens = {
        Effect.VICTIM: risk is not None,
        Effect.REFUSED: after is None,
        Effect.PREEMPTOR: new_victims > 0,
        Effect.LOSES_PREEMPTION: after and before.preempts and not after.preempts,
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
    )


def _danger(change: Change) -> tuple[int, ...]:
    risk = change.risk
    exposed = (-risk.unguarded, risk.until_restarted, -risk.pods) if risk else (0, 0, 0)
    lost = change.victims_today if Effect.LOSES_PREEMPTION in change.effects else 0
    return (_DANGER[change.effects[0]], *exposed, -change.new_victims, -lost, -len(change.pods))


def _levels(workloads: Sequence[Workload]) -> tuple[Level, ...]:
    totals: defaultdict[tuple[int | None, bool], tuple[dict[str, int], dict[str, int]]]
    totals = defaultdict(lambda: ({}, {}))
    for workload in workloads:
        requests: dict[str, int] = {}
        for pod in workload.pods:
            add_into(requests, pod.requests)
        for side, fields in enumerate((workload.before, workload.after) if requests else ()):
            key = (fields.priority, fields.preemption_policy == names.PREEMPT) if fields else (None, False)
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
