"""kube-scheduler offers a set of victims on each of some nodes; podrank answers with the one best node.

The scheduler does not check the answer, so a set is passed whole, replaced by one that fits, or dropped.
"""

from collections import Counter
from collections.abc import Mapping, Sequence

from webhook.model.meta import Record
from webhook.model.pod import Pod
from webhook.preemption.attempt import Attempt, Choice
from webhook.preemption.cluster import Cluster
from webhook.preemption.gap import gaps
from webhook.preemption.node_view import NodeView
from webhook.preemption.occupant import Occupant, eviction_order
from webhook.preemption.preemptor import Preemptor, pod_preemptor
from webhook.preemption.reasons import Reason
from webhook.preemption.score import score
from webhook.preemption.search import Search, Steps
from webhook.preemption.verdicts import Verdict, judge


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
    offered = {node: victims for node, offer in offers.items() if (victims := _resolve(node, offer, cluster))}
    may_replace = preemptor.may_preempt and not cluster.unchecked(pod)
    attempt = Attempt(at)
    kept: list[Verdict] = []
    replaced = set()

    def work_out(node: str) -> Choice | None:
        victims = sorted(offered[node], key=eviction_order, reverse=True)
        refusals = [verdict for verdict in judge(preemptor, victims, at) if not verdict.reason.allows]
        if not refusals:
            return Choice(score(node, victims, offers[node].violations), tuple(victims))
        kept.extend(refusals)
        view = cluster.view(node, at) if may_replace else None
        if view is None or _sees_more_room(preemptor, view, victims):
            return None
        replaced.add(node)
        choice = attempt.choose(preemptor, view, pods_only=True)
        return choice if choice and choice.victims else None

    choice = yield from Search([score(node, victims) for node, victims in offered.items()], work_out).best()
    was_replaced = choice is not None and choice.node in replaced
    return Answer(choice, was_replaced, kept, len(offers) - len(offered))


def _resolve(node: str, offer: Offer, cluster: Cluster) -> list[Occupant] | None:
    victims = []
    for uid in offer.victims:
        pod = cluster.pods.get(uid)
        if pod is None or pod.node != node:
            return None
        victims.append(cluster.pod_occupant(pod))
    return victims


def _sees_more_room(preemptor: Preemptor, view: NodeView, offered: Sequence[Occupant]) -> bool:
    """The scheduler offers no needless victim. If one looks needless here, it knows of a pod or a constraint
    that the cache does not, and a set of our own might evict without making room."""
    uids = {victim.uid for victim in offered}
    for gap in gaps(preemptor, view):
        needed = gap.fewest([each for each in gap.pool if each.uid in uids])
        if needed is not None and len(needed) < sum(each.uid in uids for each in gap.pool):
            return True
    return False
