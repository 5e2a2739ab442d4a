"""Who may be a victim, alone and in a set."""

from typing import NamedTuple

from tests.oracle.cluster import Reservation, dig
from tests.oracle.labels import selects
from tests.oracle.reservations import holder_of, welcomes, with_owners

OVERRIDE = 2_000_000_000
MIRROR = "kubernetes.io/config.mirror"
VOLCANO_GROUP = "scheduling.k8s.io/group-name"


class Gang(NamedTuple):
    """A job's running pods, and how many of them it needs."""

    members: frozenset
    minimum: int


def _opted_in(cluster, each):
    return cluster.get("Namespace", each.namespace).labels.get("podrank.io/enabled") == "true"


def _setting(cluster, section, name, default):
    return dig(cluster.policy, section, name, default=default)


def overrides(preemptor):
    return not isinstance(preemptor, Reservation) and preemptor.priority >= OVERRIDE


def group_of(cluster, pod):
    name = pod.annotations.get(VOLCANO_GROUP) or pod.labels.get("scheduling.x-k8s.io/pod-group")
    return cluster.get("PodGroup", name, pod.namespace)


def gangs(cluster):
    """Every gang, by its PodGroup or by its namespace and label."""
    members = {}
    for pod in (pod for pod in cluster.running if not pod.terminating):
        label = pod.labels.get("podrank.io/gang")
        if key := group_of(cluster, pod) or (label and (pod.namespace, label)):
            members.setdefault(key, []).append(pod)

    def minimum(key, pods):
        if isinstance(key, tuple):
            return int(pods[0].annotations.get("podrank.io/gang-minimum", len(pods)))
        return key.spec["minMember"]

    return {key: Gang(frozenset(pods), minimum(key, pods)) for key, pods in members.items()}


def guarded_gangs(cluster):
    if _setting(cluster, "victims", "gangs", "Whole") == "Ignore":
        return []
    return [g for g in gangs(cluster).values() if g.minimum > 1 and _opted_in(cluster, next(iter(g.members)))]


def _job_priority(cluster, pod):
    if VOLCANO_GROUP not in pod.annotations or pod.spec.get("schedulerName") != "volcano":
        return None
    return cluster.get("PriorityClass", group_of(cluster, pod).spec["priorityClassName"]).manifest["value"]


def _outranks(cluster, preemptor, victim):
    ours, theirs = _job_priority(cluster, preemptor), _job_priority(cluster, victim)
    same_job = group_of(cluster, preemptor) is group_of(cluster, victim)
    if ours is None or same_job or not _setting(cluster, "jobs", "enablePreemptable", True):
        return victim.priority < preemptor.priority
    return (victim.priority if theirs is None else theirs) < ours


def _kinds_allow(cluster, preemptor, victim):
    if not isinstance(victim, Reservation):
        return not isinstance(preemptor, Reservation)
    marked = victim.labels.get("podrank.io/preemptible") == "true"
    return (
        (isinstance(preemptor, Reservation) or _setting(cluster, "reservations", "podsMayPreempt", False))
        and victim.priority is not None
        and (marked or not _setting(cluster, "reservations", "requireMark", True))
    )


def whole_gangs(cluster, victims):
    return [gang for gang in guarded_gangs(cluster) if gang.members <= victims]


def may_take(cluster, preemptor, victim, with_its_gang=False):
    if MIRROR in victim.annotations:
        return False
    if victim.terminating:
        return victim.due
    if isinstance(victim, Reservation) and any(owner.stuck for owner in victim.owners):
        return False
    if not _kinds_allow(cluster, preemptor, victim) or not _outranks(cluster, preemptor, victim):
        return False
    if overrides(preemptor):
        return True
    holder = None if with_its_gang else holder_of(cluster, victim)
    if (isinstance(victim, Reservation) and victim.expired) or (holder and not welcomes(holder, preemptor)):
        return False
    min_runtime = int(_setting(cluster, "victims", "minRuntime", "0s").removesuffix("s"))
    guarded = [pod for pod in with_owners([victim]) if _opted_in(cluster, pod) and not pod.terminating]
    return not any(
        pod.labels.get("podrank.io/preemptible") == "false" or pod.age < min_runtime for pod in guarded
    )


def _within_budget(cluster, budget, gone):
    """As the Eviction API decides, but with the healthy pods counted afresh."""
    covered = {
        pod
        for pod in cluster.running
        if pod.namespace == budget.namespace and not pod.terminating
        if selects(budget.spec["selector"], pod.labels)
    }
    desired, healthy = budget.status["desiredHealthy"], sum(pod.ready for pod in covered)
    unready_are_free = (
        budget.spec.get("unhealthyPodEvictionPolicy") == "AlwaysAllow" or healthy >= desired > 0
    )
    spent = sum(pod.ready or not unready_are_free for pod in covered & gone)
    return spent <= max(0, min(budget.status["disruptionsAllowed"], healthy - desired))


def within_limits(cluster, preemptor, victims):
    if overrides(preemptor):
        return True
    gone, whole = with_owners(victims), _setting(cluster, "victims", "gangs", "Whole") == "Whole"
    for members, minimum in guarded_gangs(cluster):
        if members & gone and len(members - gone) < minimum and not (whole and members <= victims):
            return False
    if _setting(cluster, "victims", "disruptionBudgets", "Strict") == "Prefer":
        return True
    budgets = (budget for budget in cluster.all("PodDisruptionBudget") if _opted_in(cluster, budget))
    return all(_within_budget(cluster, budget, gone) for budget in budgets)
