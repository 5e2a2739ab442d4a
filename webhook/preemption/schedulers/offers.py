"""kube-scheduler offers a set of victims on each of some nodes; podrank answers with the one best node.

The scheduler does not check the answer, so a set is passed whole, replaced by one that fits, or dropped.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Protocol

from webhook.model.meta import Record
from webhook.model.pod import Pod
from webhook.preemption.judging.occupant import Occupant, eviction_order
from webhook.preemption.judging.preemptor import Preemptor, pod_preemptor
from webhook.preemption.judging.reasons import Reason
from webhook.preemption.judging.verdicts import Verdict, judge
from webhook.preemption.searching.attempt import Attempt, Choice
from webhook.preemption.searching.gap import gaps
from webhook.preemption.searching.node_view import NodeView
from webhook.preemption.searching.score import score
from webhook.preemption.searching.search import Search, Steps
from webhook.preemption.state.cluster import Cluster


class Offer(Protocol):
    """Read only if the search reaches its node, which few of them do."""

    @property
    def victims(self) -> Sequence[str]:
        """UIDs."""

    @property
    def violations(self) -> int: ...


class Answer(Record):
    choice: Choice | None
    replaced: bool
    kept: list[Verdict]
    """Offered victims that may not go, on the nodes looked at: all of them if there is no choice."""
    unknown_nodes: int
    """Of those nodes, the ones dropped because the offer was empty or named a pod unknown there."""

    @property
    def refused(self) -> dict[Reason, int]:
        return dict(sorted(Counter(verdict.reason for verdict in self.kept).items()))


def answer(pod: Pod, offers: Mapping[str, Offer], cluster: Cluster, at: float) -> Steps[Answer]:
    """Makes no promise itself. The cluster must not change between steps if the caller is to make one."""
    cluster.advance(at)
    preemptor = pod_preemptor(pod, cluster.ranker)
    attempt = Attempt(at)
    kept: list[Verdict] = []
    replaced, unknown = set(), set()

    def work_out(node: str) -> Choice | None:
        if not (victims := _resolve(node, offers[node], cluster)):
            unknown.add(node)
            return None
        victims.sort(key=eviction_order, reverse=True)
        refusals = [verdict for verdict in judge(preemptor, victims, at) if not verdict.reason.allows]
        if not refusals:
            return Choice(score(node, victims, offers[node].violations), tuple(victims))
        kept.extend(refusals)
        replaced.add(node)
        may_replace = preemptor.may_preempt and not cluster.unchecked(pod, node)
        view = cluster.view(node, at) if may_replace else None
        return _replacement(preemptor, view, victims, attempt) if view else None

    choice = yield from Search(cluster.floors(preemptor, offers), work_out).best()
    return Answer(choice, choice is not None and choice.node in replaced, kept, len(unknown))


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
