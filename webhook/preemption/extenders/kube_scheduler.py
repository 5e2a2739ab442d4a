"""kube-scheduler offers a set of victims on each of some nodes; podrank answers with the one best node.

The scheduler does not check the answer, so a set is passed whole, replaced by one that fits, or dropped.
"""

import heapq
from collections import Counter, OrderedDict
from collections.abc import Mapping, Sequence
from typing import Protocol

from msgspec.structs import replace

from webhook.model.meta import Record
from webhook.model.pod import Pod
from webhook.preemption.cache.assumed import ASSUMED_SECONDS, Assumption
from webhook.preemption.cache.cache import Cache
from webhook.preemption.cache.snapshot import Snapshot
from webhook.preemption.filters import Needs
from webhook.preemption.fruitless import Breaker, cool_down_seconds, is_excused
from webhook.preemption.guards.slow_termination import OVERDUE_SECONDS
from webhook.preemption.planner.lower_bounds import lower_bounds
from webhook.preemption.planner.reprieve import reprieve
from webhook.preemption.planner.score import free_score, score
from webhook.preemption.planner.search import Search
from webhook.preemption.planner.select_victims import Candidate, VictimSelector, selector_for
from webhook.preemption.planner.simulation import Simulation
from webhook.preemption.preemptor import Preemptor, pod_preemptor
from webhook.preemption.reasons import Reason
from webhook.preemption.steps import Steps
from webhook.preemption.verdicts import Verdict, judge_victims
from webhook.preemption.victim import Victim, eviction_order

REMEMBERED_APPROVALS = 10_000


class Offer(Protocol):
    """Read only if the search reaches its node, which few of them do."""

    @property
    def victims(self) -> Sequence[str]:
        """UIDs."""

    @property
    def violations(self) -> int: ...


class Answer(Record):
    """The node and victims that the scheduler is given, if any."""

    candidate: Candidate | None
    replaced: bool = False
    kept: Sequence[Verdict] = ()
    """Offered victims that may not go, on the nodes looked at: all of them if there is no candidate."""
    unknown_nodes: int = 0
    """Of those nodes, the ones dropped because the offer was empty or named a pod unknown there."""
    no_victims_until: float | None = None
    """Set if the preemptor is cooling down, or all evictions are paused."""
    fruitless: bool = False
    """This call showed that the victims of the last answer went in vain."""

    @property
    def refused(self) -> dict[Reason, int]:
        return dict(sorted(Counter(verdict.reason for verdict in self.kept).items()))


class _Approval(Record):
    """The last answer that a preemptor was given."""

    at: float
    node: str
    victims: tuple[str, ...]
    fruitless_plans: int
    cools_down_until: float = 0


class OfferReviewer:
    """Answers kube-scheduler, and remembers the answers until the watch shows what came of them."""

    def __init__(self, cache: Cache, breaker: Breaker) -> None:
        self._cache, self._breaker = cache, breaker
        self._approvals: OrderedDict[str, _Approval] = OrderedDict()
        cache.store.pods.subscribe(self._on_pod)

    def review(self, pod: Pod, version: str, offers: Mapping[str, Offer], at: float) -> Steps[Answer]:
        """Assumes its answer in the last step. Nothing else may use the cache between the steps.

        A new call replaces the last one's assumption, unless the pod's resource `version` has changed: the
        scheduler may then have acted, and a late watch would count those victims as healthy again.
        """
        cache = self._cache
        cache.forget((pod.uid, version))
        cache.drop_nomination(pod.uid)
        snapshot = yield from cache.snapshot(at)
        preemptor = pod_preemptor(pod, cache.ranker)
        fruitless = self._settle_last(preemptor, snapshot, at)
        last = self._approvals.get(pod.uid)
        answer = yield from _best_offer(preemptor, offers, cache, snapshot, at)
        candidate, until = (
            answer.candidate,
            max(self._breaker.paused_until, last.cools_down_until if last else 0),
        )
        if candidate is None:
            return replace(answer, fruitless=fruitless)
        evicted = tuple(victim.uid for victim in candidate.victims if not victim.terminating)
        if evicted and at < until:
            return Answer(None, no_victims_until=until, fruitless=fruitless)
        nominee = replace(pod, nominated_node=candidate.node)
        cache.assume((pod.uid, version), Assumption(at, at + ASSUMED_SECONDS, evicted, (nominee,)))
        if evicted:
            self._approvals[pod.uid] = _Approval(
                at, candidate.node, evicted, last.fruitless_plans if last else 0
            )
            if len(self._approvals) > REMEMBERED_APPROVALS:
                self._approvals.popitem(last=False)
        return replace(answer, fruitless=fruitless)

    def preview(self, pod: Pod, offers: Mapping[str, Offer], at: float) -> Steps[Answer]:
        """For Audit mode: assumes and remembers nothing."""
        snapshot = yield from self._cache.snapshot(at)
        return (
            yield from _best_offer(pod_preemptor(pod, self._cache.ranker), offers, self._cache, snapshot, at)
        )

    def _settle_last(self, preemptor: Preemptor, snapshot: Snapshot, at: float) -> bool:
        """The scheduler asks again only if the pod did not land. True if victims went for it all the same."""
        uid, pods = preemptor.pod.uid, self._cache.pods
        last = self._approvals.get(uid)
        if last is None or not last.victims:
            return False
        left = [pods[each] for each in last.victims if each in pods and not pods[each].finished]
        if not all(pod.terminating for pod in left):
            return False
        if is_excused(preemptor, snapshot.nodes.get(last.node), last.at):
            self._approvals[uid] = replace(last, victims=(), cools_down_until=0)
            return False
        if left:
            # It is too early to tell, and too early for other victims.
            overdue_at = max(pod.leaves_at or at for pod in left) + OVERDUE_SECONDS
            self._approvals[uid] = replace(last, cools_down_until=overdue_at)
            return False
        count = last.fruitless_plans + 1
        self._approvals[uid] = _Approval(at, "", (), count, at + cool_down_seconds(count))
        self._breaker.failed(preemptor.pod.namespace, at)
        return True

    def _on_pod(self, old: Pod | None, new: Pod | None) -> None:
        if old is not None and old.uid in self._approvals and not (new and new.waits):
            del self._approvals[old.uid]
            if new is not None and new.node:
                self._breaker.succeeded()


def _best_offer(
    preemptor: Preemptor, offers: Mapping[str, Offer], cache: Cache, snapshot: Snapshot, at: float
) -> Steps[Answer]:
    simulation = Simulation.of(snapshot, at).begin([preemptor], (), ())
    selector = yield from selector_for(preemptor, simulation, lambda victim: isinstance(victim.subject, Pod))
    kept: list[Verdict] = []
    replaced, unknown = set(), set()

    def try_node(node: str) -> Candidate | None:
        pods = [cache.pods.get(uid) for uid in dict.fromkeys(offers[node].victims)]
        victims = [cache.victim(pod) for pod in pods if pod is not None and pod.node == node]
        if not victims or len(victims) < len(pods):
            unknown.add(node)
            return None
        victims.sort(key=eviction_order, reverse=True)
        refusals = [each for each in judge_victims(preemptor, victims, simulation) if not each.reason.allows]
        if not refusals:
            return Candidate(score(node, victims, offers[node].violations), tuple(victims))
        kept.extend(refusals)
        replaced.add(node)
        return _replacement(selector, node, {victim.uid for victim in victims})

    # kube-scheduler takes reserved room for free, so where there is any its offer can beat a bound.
    table = snapshot.table
    bounds = lower_bounds(
        table, preemptor, offers, [*table.reserving, *simulation.changed], hopeless_too=True
    )
    strangers = map(free_score, sorted(set(offers).difference(table.rows)))
    candidate = yield from Search(heapq.merge(strangers, bounds)).best(try_node)
    return Answer(candidate, candidate is not None and candidate.node in replaced, kept, len(unknown))


def _replacement(selector: VictimSelector, node: str, offered: set[str]) -> Candidate | None:
    candidate = selector.select(node).candidate
    if candidate is None or not candidate.victims or not _agrees(selector, node, offered):
        return None

    def surely_there(victim: Victim) -> bool:
        return victim.terminating or not victim.going or victim.uid in offered

    # A pod evicted a moment ago may be gone already, and one unknown UID fails the scheduler's whole call.
    return replace(candidate, victims=tuple(filter(surely_there, candidate.victims)) or candidate.victims)


def _agrees(selector: VictimSelector, node: str, offered: set[str]) -> bool:
    """The scheduler's set makes room and has no needless victim. If it looks otherwise here, the cache has
    missed something, and a set of our own might evict too few pods to help, or more than it takes."""
    enough = False
    for entry in selector.entries(selector.simulation.snapshot.nodes[node]):
        if isinstance(needs := selector.filters.needs(entry), Needs):
            theirs = [each for each in entry.victims if each.uid in offered]
            needed = reprieve(needs, theirs)
            if needed is not None and len(needed) < len(theirs):
                return False
            with_those_going = [each for each in entry.victims if each.going or each.uid in offered]
            enough |= reprieve(needs, with_those_going) is not None
    return enough
