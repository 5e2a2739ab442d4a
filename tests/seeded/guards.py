"""Who may go: protection, budgets, gangs, Reservations, and pods that free nothing or are going anyway."""

from sandbox import objects
from tests.oracle.guards import MIRROR, OVERRIDE
from tests.seeded.draft import container, name_of, rank, requested
from tests.support.clusters import CAN_PREEMPT, MARKED, PROTECTED, ago


def _victims(draft, **settings):
    draft.policy.setdefault("victims", {}).update(settings)


def protection(draft):
    for pod in draft.some(draft.running, 0.2):
        pod["metadata"]["labels"] |= PROTECTED


def min_runtime(draft):
    _victims(draft, minRuntime="1200s")


def override(draft):
    for pod in draft.waiting:
        pod["spec"] |= {"priority": OVERRIDE, "priorityClassName": "system-cluster-critical"}


def mirror_pods(draft):
    for pod in draft.some(draft.running, 0.25):
        pod["metadata"]["annotations"] = {MIRROR: "hash"}


def terminations(draft):
    """Each is well to one side of the limits on room that is coming."""
    for pod in draft.some(draft.running, 0.25):
        pod["metadata"]["deletionTimestamp"] = ago(draft.rng.choice([-110, -1, 1, 25, 35, -130]))


def budgets(draft):
    rng = draft.rng
    _victims(draft, disruptionBudgets=rng.choice(["Strict", "Strict", "Strict", "Prefer"]))
    for pod in draft.some(draft.running, 0.15):
        pod["status"]["conditions"][1]["status"] = "False"
    for namespace in (draft.home, draft.away):
        for key, value in draft.some([("app", "a"), ("app", "b"), ("revision", "1")], 0.6):
            covered = [
                pod
                for pod in draft.running_in(namespace)
                if pod["metadata"]["labels"][key] == value and "deletionTimestamp" not in pod["metadata"]
            ]
            healthy = sum(pod["status"]["conditions"][1]["status"] == "True" for pod in covered)
            desired = max(0, healthy - rng.choice([-1, 0, 1, 1, 2, 2]))
            # Now and then the status lags behind the pods.
            reported = max(0, healthy + rng.choice([0, 0, 0, 0, -1, 1]))
            status = {"currentHealthy": reported, "desiredHealthy": desired}
            status["disruptionsAllowed"] = max(0, reported - desired)
            budget = objects.pdb(f"{key}-{value}", namespace, selector={key: value}, status=status)
            if draft.chance(0.3):
                budget["spec"]["unhealthyPodEvictionPolicy"] = "AlwaysAllow"
            draft.others.append(budget)


def join(draft, name, pods, minimum, dialect):
    """Makes a gang of `pods`, and returns its PodGroup if the dialect has one."""
    group, link = None, {"labels": {"podrank.io/gang": name}}
    if dialect == "label":
        link["annotations"] = {} if minimum == len(pods) else {"podrank.io/gang-minimum": str(minimum)}
    else:
        job_class = f"p{draft.rng.choice([1, 2, 5, 50])}" if dialect == objects.VOLCANO else None
        namespace = pods[0]["metadata"]["namespace"]
        group = objects.pod_group(
            name, namespace, min_member=minimum, priority_class=job_class, api_version=dialect
        )
        draft.others.append(group)
        link = objects.member_of(group)
    by_volcano = dialect == objects.VOLCANO and draft.chance(0.7)
    for pod in pods:
        pod["spec"]["schedulerName"] = "volcano" if by_volcano else "default-scheduler"
        for field, entries in link.items():
            pod["metadata"].setdefault(field, {}).update(entries)
    return group


def _ungrouped(pods):
    return [pod for pod in pods if "schedulerName" not in pod["spec"]]


def gangs(draft):
    rng = draft.rng
    _victims(draft, gangs=rng.choice(["Whole"] * 4 + ["Surplus", "Ignore"]))
    draft.policy["jobs"] = {"enablePreemptable": draft.chance(0.8)}
    for name, namespace in (("g", draft.home), ("h", draft.home), ("i", draft.away)):
        free = _ungrouped(draft.running_in(namespace))
        if members := rng.sample(free, min(len(free), rng.randint(2, 4))):
            dialect = rng.choice(["label", objects.VOLCANO, objects.SCHEDULER_PLUGINS])
            join(draft, name, members, max(1, len(members) - rng.choice([-1, 0, 0, 0, 1, 1, 2])), dialect)
        for pod in members if draft.chance(0.7) else ():
            rank(pod, members[0]["spec"]["priority"])
    if len(draft.waiting) == 1 and draft.chance(0.3):
        join(draft, "own", [draft.question], 1, objects.VOLCANO)


def group_asks(draft):
    """The waiting pods, some of them alike, become a gang. It may have running pods already."""
    rng = draft.rng
    for before, pod in zip(draft.waiting, draft.waiting[1:], strict=False):
        if draft.chance(0.3):
            pod["spec"], pod["metadata"]["labels"] = dict(before["spec"]), dict(before["metadata"]["labels"])
    running = draft.some(_ungrouped(draft.running_in(draft.home)), 0.15)
    minimum = len(running) + max(1, len(draft.waiting) - rng.choice([0, 0, 0, 1]))
    dialect = rng.choice([objects.VOLCANO, objects.SCHEDULER_PLUGINS])
    draft.question = join(draft, "own", [*running, *draft.waiting], minimum, dialect)


def _reservation(draft, name, *, age, labels, **options):
    rng = draft.rng
    terms = {
        "allocateOnce": draft.chance(0.3),
        "allocatePolicy": rng.choice(["Aligned", "Restricted"]),
        "ttl": "10s" if draft.chance(0.1) else "86400s",
    }
    owners = [{"labelSelector": {"matchLabels": {"revision": rng.choice("12")}}}]
    reservation = objects.reservation(name, labels=CAN_PREEMPT | labels, owners=owners, spec=terms, **options)
    reservation["metadata"] |= {"uid": name, "creationTimestamp": ago(age)}
    draft.others.append(reservation)
    return reservation


def _hold_room(draft, name, node, free):
    rng = draft.rng
    requests = {"cpu": str(rng.randint(1, 4))} | ({"memory": "2"} if draft.chance(0.3) else {})
    options = {
        "labels": MARKED if draft.chance(0.85) else {},
        "priority": rng.choice([None, 0, 1, 2, 3, 5, 50]),
    }
    held = _reservation(draft, name, age=rng.randrange(1000, 1006), requests=requests, **options)
    owners = [
        free.pop() for _ in range(min(len(free), rng.randint(0, 1 if held["spec"]["allocateOnce"] else 2)))
    ]
    held["status"] = objects.available_status(name_of(node), requests, owners)
    if draft.chance(0.1):
        held["metadata"]["deletionTimestamp"] = ago(1)
    if draft.chance(0.1):
        container(held["spec"]["template"])["ports"] = [
            {"containerPort": 80, "hostPort": 80, "protocol": "TCP"}
        ]
    room = node["status"]["allocatable"]
    for resource, amount in (requests | {"pods": "1"}).items():
        room[resource] = str(int(room[resource]) + max(0, int(amount) - requested(owners, resource)))


def _may_own(pod):
    """A plan does not wait for a host port that a Reservation's terminating owner holds."""
    leaving_a_port = "deletionTimestamp" in pod["metadata"] and "ports" in container(pod)
    return not leaving_a_port and MIRROR not in pod["metadata"].get("annotations", {})


def reservations(draft, counts=(0, 1, 1, 2)):
    draft.policy["reservations"] = {"requireMark": draft.chance(0.7), "podsMayPreempt": draft.chance(0.5)}
    for node in draft.nodes:
        free = list(filter(_may_own, draft.pods_on(node)))
        for number in range(draft.rng.choice(counts)):
            _hold_room(draft, f"{name_of(node)}-r{number}", node, free)


def reservation_asks(draft):
    """A Reservation with the waiting pod's spec takes its place."""
    reservations(draft, counts=(1, 2, 3))
    draft.question = _reservation(draft, "preemptor-0", age=1, labels={})
    draft.question["spec"]["template"]["spec"] = draft.waiting.pop()["spec"]
