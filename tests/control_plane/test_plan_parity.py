"""With podrank's guards off, a plan names the pods that a real kube-scheduler goes on to evict.

Many small clusters share one control plane, each with its own namespace and labelled nodes. Start times all
differ, so only a pod that fits on several nodes as they are meets a tie. Set CLUSTERS for a longer run.
"""

import os
import random
from concurrent.futures import ThreadPoolExecutor

from sandbox import objects
from sandbox.waiting import wait_for
from tests.support.clusters import ago

CLUSTERS = int(os.environ.get("CLUSTERS", "200"))
PRIORITIES = (-5, 0, 1, 2, 3, 10, 50)
GPU = "example.com/gpu"


def container(name, cpu, **fields):
    resources = {"requests": {"cpu": f"{cpu}m"}}
    return {"name": name, "image": "example.invalid/app", "resources": resources, **fields}


def random_spec(rng, cpu):
    """Takes `cpu` millicores in all, stated in one of the ways that the scheduler has to add up."""
    half, sidecar = cpu // 2, {"restartPolicy": "Always"}
    spec = rng.choice(
        [
            {"containers": [container("main", cpu)]},
            {"containers": [container("main", half), container("second", half)]},
            {"containers": [container("main", half)], "initContainers": [container("init", cpu)]},
            {"containers": [container("main", half)], "initContainers": [container("side", half, **sidecar)]},
            {
                "containers": [container("main", 10)],
                "initContainers": [container("side", half, **sidecar), container("init", half)],
            },
            {"containers": [container("main", 10)], "resources": {"requests": {"cpu": f"{cpu}m"}}},
            {"containers": [container("main", cpu - 250)], "runtimeClassName": "heavy"},
        ]
    )
    main = spec["containers"][0]
    if rng.random() < 0.4:
        main["resources"]["requests"]["memory"] = rng.choice(["512Mi", "1Gi", "1.5G"])
    if rng.random() < 0.12:
        main["resources"]["limits"] = {GPU: "1"}
    if rng.random() < 0.1:
        main["ports"] = [{"containerPort": 80, "hostPort": 80}]
    return spec


def random_node(rng, space, name, ages, resizes):
    pods, used = [], 0
    for number in range(rng.randint(2, 5)):
        cpu = rng.choice([500, 1000, 1000, 2000])
        status = objects.running_status(since=ago(next(ages)), ready=rng.random() < 0.9)
        spec = random_spec(rng, cpu)
        if any("ports" in pod["spec"]["containers"][0] for pod in pods):
            # A kubelet runs no second holder of a port, and the scheduler would miscount one.
            spec["containers"][0].pop("ports", None)
        if spec.keys() == {"containers"} and rng.random() < 0.3 and resizes:
            # It is shrinking, and still holds more than its spec asks for.
            status["containerStatuses"] = [container("main", cpu + 500)]
            cpu += 500
        options = {"labels": {"app": rng.choice("abc")}, "priority_class": f"p{rng.choice(PRIORITIES)}x"}
        pods.append(objects.pod(f"{name}-{number}", space, node=name, status=status, **options, **spec))
        used += cpu
    node = objects.node(
        name,
        cpu=f"{used + rng.choice([0, 0, 0, 500, 1000])}m",
        memory=rng.choice(["3Gi", "8Gi"]),
        pods=rng.choice([len(pods), 110, 110]),
        extended={GPU: rng.choice("012")},
        labels={"cluster": space},
        taints=[{"key": "special", "effect": "NoSchedule"}] * (rng.random() < 0.1),
    )
    return [node, *pods]


def random_cluster(seed, resizes):
    """Its namespace has not opted in, which turns every guard off and leaves budgets a preference."""
    rng, space = random.Random(seed), f"c{seed}"
    ages = iter(rng.sample(range(10_000), 20))
    manifests = [objects.namespace(space, enabled=False)]
    for number in range(rng.randint(1, 4)):
        manifests += random_node(rng, space, f"{space}-n{number}", ages, resizes)
    for app in rng.sample("abc", rng.randint(0, 2)):
        status = {"disruptionsAllowed": rng.randint(0, 2), "observedGeneration": 1}
        manifests.append(objects.pdb(app, space, selector={"app": app}, min_available=0, status=status))
    spec = random_spec(rng, rng.choice([1500, 2000, 2500, 3000]))
    preemptor = objects.pod(
        "preemptor",
        space,
        priority_class=f"p{rng.choice([3, 10, 50, 50])}x",
        nodeSelector={"cluster": space},
        **spec,
    )
    return [*manifests, preemptor]


def create(kube, manifests):
    for manifest in manifests:
        (kube.create if manifest["kind"] == "Node" else kube.create_with_status)(manifest)


def is_settled(pod):
    """Bound, or found unschedulable with nobody to preempt."""
    status = pod["status"]
    return pod["spec"].get("nodeName") or (status.get("conditions") and not status.get("nominatedNodeName"))


def test_a_plan_matches_what_kube_scheduler_evicts(control_plane, kube, run_podrank):
    kube.create_all(*(objects.priority_class(f"p{value}x", value) for value in PRIORITIES))
    runtime = objects.ref("RuntimeClass", "heavy", api_version="node.k8s.io/v1")
    kube.create(runtime | {"handler": "heavy", "overhead": {"podFixed": {"cpu": "250m"}}})
    # Before 1.33 no kubelet reports a resize, and the scheduler would ignore one.
    resizes = int(kube.call("GET", "/version")["minor"]) >= 33
    clusters = {f"c{seed}": random_cluster(seed, resizes) for seed in range(CLUSTERS)}
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda manifests: create(kube, manifests), clusters.values()))

    sidecar, plans = run_podrank("decide", kubeconfig=control_plane.kubeconfig), {}
    for space in clusters:
        reply = sidecar.https.post(
            "/v1/plan", {"preemptor": {"kind": "Pod", "namespace": space, "name": "preemptor"}}
        )
        assert reply.status == 200, reply.text
        plans[space] = reply.json()
    sidecar.kill()

    def settled():
        pods = kube.list("Pod", fields="metadata.name=preemptor")
        return all(map(is_settled, pods)) and {pod["metadata"]["namespace"]: pod for pod in pods}

    with control_plane.start_scheduler():
        preemptors = wait_for(settled, "every preemptor to be bound or given up on", timeout=300)
    left = {pod["metadata"]["name"] for pod in kube.list("Pod")}

    ours, theirs = {}, {}
    for space, manifests in clusters.items():
        evicted = {each["metadata"]["name"] for each in manifests if each["kind"] == "Pod"} - left
        node = preemptors[space]["spec"].get("nodeName")
        theirs[space] = (bool(node), evicted and node, evicted)
        (placement,) = plans[space]["placements"] or [{"victims": []}]
        victims = {victim["name"] for victim in placement["victims"]}
        ours[space] = (plans[space]["feasible"], victims and placement["node"], victims)
    assert ours == theirs

    counts = [len(evicted) for _, _, evicted in theirs.values()]
    print(f"{sum(map(bool, counts))} of {CLUSTERS} clusters evicted {sum(counts)} pods")
    assert sum(count > 0 for count in counts) > CLUSTERS / 2
    assert sum(count > 1 for count in counts) > CLUSTERS / 5
