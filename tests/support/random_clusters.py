"""Small, crowded clusters from a seed, as plain data that the oracle reads and as manifests for podrank."""

import random
from dataclasses import dataclass, field

from sandbox import objects
from tests.support import clusters
from tests.support.clusters import ago, terminating, with_metadata

GPU = "example.com/gpu"
OVERRIDE = 2_000_000_000
MIN_RUNTIME = 600
NAMESPACES = ("default", "other")
"""Only the first has opted in."""


@dataclass(eq=False)
class Task:
    """A pod, or a Reservation."""

    name: str
    priority: int | None
    needs: dict
    node: str = ""
    namespace: str = "default"
    age: int = 1
    port: int = 0
    zone: str = ""
    tolerant: bool = False
    protected: bool = False
    terminating: bool = False
    ready: bool = True
    app: str = ""
    gang: str = ""
    claims: str = ""
    """The label by which Reservations know their owners."""
    nominated: str = ""


@dataclass(eq=False)
class Hold(Task):
    owners: list = field(default_factory=list)
    marked: bool = True
    expired: bool = False
    once: bool = False
    restricted: bool = False


@dataclass(eq=False)
class Machine:
    name: str
    room: dict
    zone: str
    tainted: bool


@dataclass
class World:
    nodes: list
    pods: list
    holds: list
    budgets: dict
    """By namespace and app: disruptions allowed, and pods desired."""
    gangs: dict
    """By namespace and name: minimum, priority (None in a dialect that has none)."""
    policy: dict
    preemptors: list
    group: str = ""


def _needs(rng):
    extra = {"memory": rng.choice([0, 0, 1, 2, 3]), GPU: rng.choice([0, 0, 0, 0, 1])}
    return {"cpu": rng.choice([1, 1, 1, 2, 3])} | {name: amount for name, amount in extra.items() if amount}


def _running(rng, name, node):
    return Task(
        name,
        rng.choice([-5, 1, 1, 2, 2, 3, 5, 8, 50]),
        _needs(rng),
        node,
        namespace=rng.choice(["default", "default", "default", "other"]),
        age=rng.choice([60, *range(1000, 1006)]),
        port=rng.choice([0] * 6 + [80, 81]),
        protected=rng.random() < 0.08,
        terminating=rng.random() < 0.08,
        ready=rng.random() < 0.85,
        app=rng.choice(["", "a", "a", "b"]),
        gang=rng.choice(["", "", "", "g", "h"]),
    )


def _hold(rng, name, node, pods):
    once = rng.random() < 0.3
    return Hold(
        name,
        rng.choice([None, 0, 1, 2, 3, 5, 50]),
        {"cpu": rng.randint(1, 4)} | ({"memory": 2} if rng.random() < 0.3 else {}),
        node,
        namespace="",
        age=rng.randrange(1000, 1006),
        port=rng.choice([0] * 9 + [80]),
        terminating=rng.random() < 0.1,
        claims=rng.choice("xy"),
        owners=[pods.pop() for _ in range(min(len(pods), rng.randint(0, 1 if once else 2)))],
        marked=rng.random() < 0.85,
        expired=rng.random() < 0.1,
        once=once,
        restricted=rng.random() < 0.4,
    )


def _machine(rng, name, pods, holds):
    """About as large as what it runs, and now and then smaller."""
    owners = [pod for hold in holds for pod in hold.owners]
    room = {}
    for resource in ("cpu", "memory", GPU):
        used = sum(pod.needs.get(resource, 0) for pod in pods if pod not in owners)
        for hold in holds:
            used += max(hold.needs.get(resource, 0), sum(pod.needs.get(resource, 0) for pod in hold.owners))
        room[resource] = max(0, used + rng.choice([-1, 0, 0, 0, 1, 2] if resource == "cpu" else [0, 1, 3, 6]))
    room["pods"] = len(pods) + len(holds) + rng.choice([0, 9, 9, 9])
    return Machine(name, room, rng.choice("pq"), rng.random() < 0.1)


def _waiting(rng, name, priority, kind=Task):
    return kind(
        name,
        priority,
        _needs(rng) | {"cpu": rng.randint(1, 4)},
        port=rng.choice([0] * 5 + [80]),
        zone=rng.choice([""] * 5 + ["p"]),
        tolerant=rng.random() < 0.5,
        claims=rng.choice(["", "x"]),
    )


def random_world(seed, asking):
    """`asking` is "pod", "reservation" or "group"."""
    rng = random.Random(f"{asking} {seed}")
    nodes, pods, holds = [], [], []
    for node in (f"n{number}" for number in range(rng.randint(1, 4))):
        here = [_running(rng, f"{node}-p{number}", node) for number in range(rng.randint(1, 6))]
        spare, count = list(here), rng.choice([1, 2, 3] if asking == "reservation" else [0, 0, 1, 2])
        held = [_hold(rng, f"{node}-r{number}", node, spare) for number in range(count)]
        nodes.append(_machine(rng, node, here, held))
        pods += here
        holds += held
        if rng.random() < 0.15:
            pods.append(_waiting(rng, f"{node}-nominee", rng.choice([1, 50])))
            pods[-1].nominated = node
    budgets = {(space, app): (rng.randint(0, 2), rng.randint(0, 2)) for space in NAMESPACES for app in "ab"}
    gangs = {
        (space, name): (rng.randint(1, 3), rng.choice([None, 1, 5, 50]))
        for space in NAMESPACES
        for name in "gh"
    }
    policy = {
        "jobs": {"enablePreemptable": rng.random() < 0.8},
        "victims": {
            "disruptionBudgets": rng.choice(["Strict", "Strict", "Prefer"]),
            "gangs": rng.choice(["Surplus", "Surplus", "Ignore"]),
            "minRuntime": rng.choice(["0s", f"{MIN_RUNTIME}s"]),
        },
        "reservations": {"requireMark": rng.random() < 0.7, "podsMayPreempt": rng.random() < 0.5},
    }
    world = World(nodes, pods, holds, budgets, gangs, policy, [])
    priority = rng.choice([3, 10, 10, 10, 10, OVERRIDE])
    if asking == "group":
        world.group = "g"
        for number in range(rng.randint(2, 5)):
            member = _waiting(rng, f"m{number}", priority)
            if number and rng.random() < 0.6:
                member = Task(**vars(world.preemptors[-1]) | {"name": member.name})
            member.gang = "g"
            world.preemptors.append(member)
        standing = sum((pod.namespace, pod.gang) == ("default", "g") for pod in pods)
        gangs["default", "g"] = (standing + rng.randint(1, 3), rng.choice([None, 5, 50]))
    else:
        world.preemptors = [_waiting(rng, "preemptor", priority, Hold if asking == "reservation" else Task)]
        world.preemptors[0].gang = rng.choice(["", "", "g"]) if asking == "pod" else ""
    return world


def _template(task):
    spec = {"cpu": None, "requests": {name: str(amount) for name, amount in task.needs.items()}}
    if task.zone:
        spec["nodeSelector"] = {"zone": task.zone}
    if task.tolerant:
        spec["tolerations"] = [{"operator": "Exists"}]
    return spec


def _finish(task, manifest, spec):
    if task.port:
        spec["containers"][0]["ports"] = [{"containerPort": 1, "hostPort": task.port}]
    return terminating(manifest) if task.terminating else manifest


def _group(world, namespace, name):
    minimum, priority = world.gangs[namespace, name]
    if priority is None:
        return objects.pod_group(name, namespace, min_member=minimum, api_version=objects.SCHEDULER_PLUGINS)
    return objects.pod_group(name, namespace, min_member=minimum, priority_class=f"job-{priority}")


def _pod(world, pod):
    link = objects.member_of(_group(world, pod.namespace, pod.gang)) if pod.gang else {}
    labels = {"app": pod.app, "claims": pod.claims, **link.get("labels", {})}
    options = _template(pod) | {
        "namespace": pod.namespace,
        "labels": labels | (clusters.PROTECTED if pod.protected else {}),
        "annotations": link.get("annotations"),
    }
    if pod.node:
        manifest = clusters.running(pod.name, pod.priority, pod.node, age=pod.age, ready=pod.ready, **options)
    else:
        status = {"nominatedNodeName": pod.nominated}
        manifest = clusters.waiting(pod.name, pod.priority, status=status, **options)
    # Between two worlds, a namesake of another age has been recreated, and one of the same age updated.
    manifest = with_metadata(manifest, uid=f"{pod.namespace}-{pod.name}-{pod.age}")
    return _finish(pod, manifest, manifest["spec"])


def _reservation(world, hold):
    options = _template(hold) | {
        "labels": clusters.CAN_PREEMPT | (clusters.MARKED if hold.marked else {}),
        "priority": hold.priority,
        "owners": [{"labelSelector": {"matchLabels": {"claims": hold.claims}}}],
        "spec": {
            "allocateOnce": hold.once,
            "allocatePolicy": "Restricted" if hold.restricted else "Aligned",
            "ttl": "10s" if hold.expired else "24h",
        },
    }
    if hold.node:
        owners = [_pod(world, pod) for pod in hold.owners]
        options["status"] = objects.available_status(hold.node, options["requests"], owners)
    manifest = objects.reservation(hold.name, **options)
    manifest = with_metadata(manifest, uid=hold.name, creationTimestamp=ago(hold.age))
    return _finish(hold, manifest, manifest["spec"]["template"]["spec"])


def manifest_of(world, task):
    return _reservation(world, task) if isinstance(task, Hold) else _pod(world, task)


def question_of(world):
    return _group(world, "default", world.group) if world.group else manifest_of(world, world.preemptors[0])


def _node(node):
    taints = [{"key": "special", "effect": "NoSchedule"}] if node.tainted else []
    room = {name: str(amount) for name, amount in node.room.items()}
    return objects.node(node.name, extended=room, labels={"zone": node.zone}, taints=taints)


def manifests_of(world):
    return [
        objects.namespace("default"),
        objects.namespace("other", enabled=False),
        *(objects.priority_class(f"job-{value}", value) for value in (1, 5, 50)),
        *map(_node, world.nodes),
        *(_group(world, *key) for key in world.gangs),
        *(
            clusters.budget(app, allowed, desired=desired, namespace=namespace)
            for (namespace, app), (allowed, desired) in world.budgets.items()
        ),
        *(manifest_of(world, task) for task in (*world.pods, *world.holds, *world.preemptors)),
    ]
