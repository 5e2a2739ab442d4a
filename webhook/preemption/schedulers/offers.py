"""kube-scheduler offers a set of victims on each of some nodes; podrank answers with the one best node.

The scheduler does not check the answer, so a set is passed whole, replaced by one that fits, or dropped.
"""

from collections import Counter
from collections.abc import Mapping, Sequence

from webhook.model.meta import Record
from webhook.model.pod import Pod
from webhook.preemption.judging.occupant import Occupant, eviction_order
from webhook.preemption.judging.preemptor import Preemptor, pod_preemptor
from webhook.preemption.judging.reasons import Reason
from webhook.preemption.judging.verdicts import Verdict, judge, refusal
from webhook.preemption.searching.attempt import Attempt, Choice
from webhook.preemption.searching.gap import gaps
from webhook.preemption.searching.node_view import NodeView
from webhook.preemption.searching.score import Score, free_score, score
from webhook.preemption.searching.search import Search, Steps
from webhook.preemption.state.cluster import Cluster

NODES_PER_STEP = 10
"""A node costs microseconds, or a good part of a millisecond if an event has just spoiled its view."""


class Offer(Record):
    victims: Sequence[str]
    """UIDs."""
    violations: int = 0


class Answer(Record):
    choice: Choice | None
    replaced: bool
    kept: list[Verdict]
    """Offered victims that may not go, on the nodes looked at: all of them if there is no choice."""
    unknown_nodes: int
    """Dropped because the offer was empty, or named a pod that the cache does not have there."""

    @property
    def refused(self) -> dict[Reason, int]:
        return dict(sorted(Counter(verdict.reason for verdict in self.kept).items()))


def answer(pod: Pod, offers: Mapping[str, Offer], cluster: Cluster, at: float) -> Steps[Answer]:
    """Makes no promise itself. The cluster must not change between steps if the caller is to make one."""
    cluster.advance(at)
    preemptor = pod_preemptor(pod, cluster.ranker)
    may_replace = preemptor.may_preempt and not cluster.unchecked(pod)
    offered: dict[str, list[Occupant]] = {}
    replaceable: dict[str, NodeView] = {}
    floors = []
    for position, (node, offer) in enumerate(offers.items()):
        if position % NODES_PER_STEP == 0:
            yield
        if not (victims := _resolve(node, offer, cluster)):
            continue
        offered[node] = victims
        floor = score(node, victims)
        doubtful = may_replace and any(each.limits or refusal(preemptor, each, at) for each in victims)
        # The scheduler goes by stored priorities, so a replacement can be better than what it offered.
        if doubtful and (view := cluster.view(node, at)) and (lowest := _floor(preemptor, view)):
            replaceable[node] = view
            floor = min(floor, lowest)
        floors.append(floor)

    attempt = Attempt(at)
    kept: list[Verdict] = []
    replaced = set()

    def work_out(node: str) -> Choice | None:
        victims = sorted(offered[node], key=eviction_order, reverse=True)
        refusals = [verdict for verdict in judge(preemptor, victims, at) if not verdict.reason.allows]
        if not refusals:
            return Choice(score(node, victims, offers[node].violations), tuple(victims))
        kept.extend(refusals)
        replaced.add(node)
        return _replacement(preemptor, replaceable[node], victims, attempt) if node in replaceable else None

    choice = yield from Search(floors, work_out).best()
    was_replaced = choice is not None and choice.node in replaced
    return Answer(choice, was_replaced, kept, len(offers) - len(offered))


def promise(pod: Pod, version: str, choice: Choice, cluster: Cluster, at: float) -> None:
    """Holds the room for `pod`, and the victims for this resource version of it."""
    cluster.promise(pod, choice.node, (), at)
    cluster.promise(_holder(pod, version), "", [victim.uid for victim in choice.victims], at)


def withdraw(pod: Pod, version: str, cluster: Cluster) -> None:
    """A new call replaces the last promise, unless the scheduler may have acted on it.

    Acting nominates the pod, which changes its version. If that room was then lost to another pod, the
    victims are gone all the same, and a late watch would count them as healthy again.
    """
    cluster.release(pod)
    cluster.release(_holder(pod, version))


def _holder(pod: Pod, version: str) -> Pod:
    return Pod(pod.namespace, pod.name, f"{pod.uid}@{version}", {})


def _resolve(node: str, offer: Offer, cluster: Cluster) -> list[Occupant] | None:
    victims = {}
    for uid in offer.victims:
        pod = cluster.pods.get(uid)
        if pod is None or pod.node != node:
            return None
        victims[uid] = cluster.pod_occupant(pod)
    return list(victims.values())


def _floor(preemptor: Preemptor, view: NodeView) -> Score | None:
    if any(preemptor.can_use(held.reservation) for held in view.held):
        return free_score(view.node.name)
    return view.floor(preemptor.subject.requests.items(), preemptor.effective)


def _replacement(
    preemptor: Preemptor, view: NodeView, offered: Sequence[Occupant], attempt: Attempt
) -> Choice | None:
    choice = attempt.choose(preemptor, view, pods_only=True)
    if choice is None or not choice.victims or not _agrees(preemptor, view, offered):
        return None
    # A pod promised a moment ago may be gone already, and one unknown UID fails the scheduler's whole call.
    uids = {victim.uid for victim in offered}
    present = tuple(each for each in choice.victims if each.terminating or not each.going or each.uid in uids)
    return Choice(choice.score, present or choice.victims, choice.via)


def _agrees(preemptor: Preemptor, view: NodeView, offered: Sequence[Occupant]) -> bool:
    """The scheduler's set makes room and has no needless victim. If it looks otherwise here, the cache has
    missed something, and a set of our own might evict too few pods to help, or more than it takes."""
    uids = {victim.uid for victim in offered}
    enough = False
    for gap in gaps(preemptor, view):
        theirs = [each for each in gap.pool if each.uid in uids]
        needed = gap.fewest(theirs)
        if needed is not None and len(needed) < len(theirs):
            return False
        enough |= gap.fewest([each for each in gap.pool if each.going or each.uid in uids]) is not None
    return enough
