"""Verdicts on any mix of pods, Reservations and PodGroups."""

from collections.abc import Sequence

from msgspec.structs import replace

from webhook.model.group import Dialect, PodGroup
from webhook.model.pod import Pod
from webhook.model.priority_request import PriorityRequest
from webhook.preemption.judging.jobs import job_of
from webhook.preemption.judging.occupant import Occupant
from webhook.preemption.judging.preemptor import Preemptor
from webhook.preemption.judging.verdicts import Verdict, judge
from webhook.preemption.state.cluster import Cluster, Subject


def verdicts_on(
    subject: Subject, victims: Sequence[Subject], cluster: Cluster, at: float
) -> tuple[Preemptor, list[Verdict]]:
    cluster.advance(at)
    preemptor = _spokesman(subject, cluster) if isinstance(subject, PodGroup) else cluster.preemptor(subject)
    return preemptor, judge(preemptor, [cluster.occupant(victim) for victim in victims], at)


def _spokesman(group: PodGroup, cluster: Cluster) -> Preemptor:
    """A job preempts as its most important waiting pod would. With no pods yet, only its class is known."""
    members = [cluster.preemptor(pod, group) for pod in cluster.members(group) if not pod.finished]
    if members:
        return max(members, key=lambda each: (not each.subject.node, each.effective, each.subject.name))
    job = job_of(group, cluster.ranker)
    priority = job.priority if job else 0
    stand_in = Pod(
        group.namespace, group.name, "", {}, ask=PriorityRequest(group.class_name), priority=priority
    )
    preemptor = cluster.preemptor(stand_in, group)
    terms = cluster.ranker.namespace_policy(group.namespace)
    may_preempt = not group.parse_error and (terms is None or terms.rule.allow_preemption)
    return replace(preemptor, effective=priority, may_preempt=may_preempt, overrides=False)


def verdicts_for_volcano(
    evictor: Pod, uids: Sequence[str], cluster: Cluster, at: float, reclaiming: bool
) -> tuple[Preemptor, list[Verdict]]:
    """A task gets no verdict, and so stays, if the cache lacks its pod or the PodGroup that it names."""
    cluster.advance(at)
    preemptor = replace(cluster.preemptor(evictor), ignores_priority=reclaiming)
    known = [cluster.pod_occupant(cluster.pods[uid]) for uid in uids if uid in cluster.pods]
    return preemptor, judge(preemptor, [each for each in known if not _lacks_its_job(each)], at)


def _lacks_its_job(occupant: Occupant) -> bool:
    membership = occupant.subject.membership if isinstance(occupant.subject, Pod) else None
    return membership is not None and membership.group[0] is Dialect.BATCH and occupant.job is None
