"""The next step for an unschedulable pod or gang, from the cluster alone."""

import json

import pytest
from msgspec.structs import replace

from sandbox import objects
from tests.support.clusters import NOW, PROTECTED, ago, budget, running, terminating, waiting, with_metadata
from tests.support.reconciling import World, occupied
from webhook.controller.messages import about_preemptor
from webhook.model.pod import GANG_CONDITION, PLAN_CONDITION
from webhook.preemption import Assumption, Breaker, finish, pods_to_evict, rest_of_gang, still_holds

NEVER = {"podrank.io/preemption-policy": "Never"}
VERSION_1 = {"version": 1, "node": "n1", "began": NOW, "victims": ["low"]}
"""As this release stores it. Every later one must carry it on."""


def gang(name, **more):
    return {"podrank.io/gang": name, **more}


def recorded(message=None, **changes):
    condition = {
        "type": PLAN_CONDITION,
        "status": "True",
        "message": message or json.dumps(VERSION_1 | changes),
    }
    return waiting("p", status={"nominatedNodeName": "n1", "conditions": [condition]})


def evicted_world(grace=30):
    """`low` is terminating for `p`. `other` is the second-best victim."""
    low = running("low", terminationGracePeriodSeconds=grace)
    world = World(waiting("p"), low, running("other", 2, "n2"), nodes=(1, 1))
    assert world.settle("p") == ["nominate p n1", "evict low"]
    return world


def test_the_stored_plan():
    assert json.loads(evicted_world()["p"]["status"]["conditions"][0]["message"]) == VERSION_1


def test_a_new_leader_carries_on_though_a_cheaper_victim_has_come():
    world = World(recorded(), running("low", 5), running("cheaper", 1, "n2"), nodes=(1, 1))
    assert world.settle("p") == ["evict low"]


@pytest.mark.parametrize(
    "pod",
    [recorded(victims=["guarded"]), recorded("{"), recorded(version=2)],
    ids=["forged", "junk", "later"],
)
def test_a_record_permits_nothing(pod):
    assert World(pod, running("guarded", labels=PROTECTED), nodes=(1,)).settle("p") == ["clear p"]


def test_its_own_victim_is_waited_for_however_long_its_grace():
    world = evicted_world(grace=3600)
    world.at += 3629
    assert (world.settle("p"), world.decide("p").until) == ([], NOW + 3631)


def test_a_victim_that_outlasts_its_grace_is_given_up_on():
    world = evicted_world()
    world.at += 61
    assert world.settle("p") == ["clear p", "nominate p n2", "evict other"]


@pytest.mark.parametrize(
    "change",
    [
        pytest.param(
            lambda world: world.put(running("higher", 500, age=0)), id="a higher pod takes the room"
        ),
        pytest.param(
            lambda world: world.put(waiting("higher", 500, status={"nominatedNodeName": "n1"})),
            id="or is nominated",
        ),
        pytest.param(lambda world: world.drop("n1"), id="the node goes"),
        pytest.param(lambda world: world.put(objects.node("n1", cpu=1, unschedulable=True)), id="cordoned"),
    ],
)
def test_room_lost_through_no_fault_of_the_schedulers_leads_to_a_new_plan_at_once(change):
    world = evicted_world()
    world.drop("low")
    change(world)
    assert world.settle("p") == ["clear p", "nominate p n2", "evict other"]


def test_a_pod_that_slips_into_free_room_costs_one_more_victim_and_no_wait():
    world = World(waiting("p", cpu=2), running("low"), nodes=(2,))
    assert world.settle("p") == ["nominate p n1", "evict low"]
    world.put(running("quick"))
    assert world.settle("p") == ["clear p", "nominate p n1", "evict quick"]


def test_each_fruitless_plan_doubles_the_wait():
    world = World(waiting("p"), running("v0"), nodes=(1,))
    for number in range(3):
        assert world.settle("p") == ["nominate p n1", f"evict v{number}"]
        world.drop(f"v{number}")
        world.put(running(f"v{number + 1}"))
        assert world.decide("p").fruitless
        assert world.settle("p") == ["clear p"]
        world.at += 60 * 2**number - 1
        assert (world.settle("p"), world.decide("p").state) == ([], "CoolingDown")
        world.at += 1


def test_waiting_for_room_that_was_coming_does_not_end_a_cool_down():
    world = evicted_world()
    world.drop("low")
    world.put(running("intruder"))
    assert world.settle("p") == ["clear p"]
    world.put(terminating(running("intruder")))
    assert world.settle("p") == ["nominate p n1"]
    world.drop("intruder")
    world.put(running("next"))
    assert (world.settle("p"), world.decide("p").until) == (["clear p"], NOW + 60)


@pytest.mark.parametrize(
    ("node", "overdue", "done"),
    [("n2", 0, []), ("n2", 3600, ["clear p"]), ("n1", -3600, ["clear p"])],
    ids=["a replica's victim is slower", "but not stuck", "a neighbour of its own is no replica's victim"],
)
def test_a_pod_with_a_spread_keeps_unused_room_only_for_a_replicas_sake(node, overdue, done):
    spread = {"maxSkew": 9, "topologyKey": "kubernetes.io/hostname", "whenUnsatisfiable": "DoNotSchedule"}
    pod = recorded()
    pod["spec"]["topologySpreadConstraints"] = [spread | {"labelSelector": {}}]
    leaving = with_metadata(running("leaving", node=node), deletionTimestamp=ago(overdue))
    world = World(pod, waiting("replica", status={"nominatedNodeName": "n2"}), leaving, nodes=(2, 1))
    assert world.settle("p") == []
    world.at += 30
    assert world.settle("p") == done


def nominate_another(node):
    def change(cache):
        cache.store.pods.put(replace(cache.pods["q"], nominated_node=node))

    return change


def evict_for_another(uid):
    return lambda cache: cache.assume("other", Assumption(NOW, NOW + 60, (uid,)))


@pytest.mark.parametrize(
    ("change", "holds"),
    [
        pytest.param(nominate_another("n2"), True, id="another node is taken"),
        pytest.param(nominate_another("n1"), False, id="its node is, and the watch shows that already"),
        pytest.param(evict_for_another("web-1"), False, id="its victim is taken"),
        pytest.param(evict_for_another("web-2"), False, id="its budget is spent"),
        pytest.param(lambda cache: cache.store.nodes.drop(("", "n1")), False, id="its node goes"),
    ],
)
def test_a_plan_during_which_others_were_made(change, holds):
    web = [running(f"web-{n}", n, f"n{n}", labels={"app": "web"}) for n in (1, 2)]
    counted = waiting("counted", status={"nominatedNodeName": "n1"})
    world = World(waiting("p"), waiting("q"), counted, *web, budget("web", 1, desired=1), nodes=(2, 1))
    decision, cache = world.decide("p"), world.cache()
    made_on = finish(cache.snapshot(NOW))
    change(cache)
    assert still_holds(decision, made_on, cache, NOW) == holds


def test_room_that_the_scheduler_does_not_use_is_given_up():
    world = evicted_world()
    world.drop("low")
    assert world.settle("p") == []
    world.at += 30
    decision = world.decide("p")
    assert (decision.fruitless, [pod.nominated_node for pod in decision.actions[0].pods]) == (True, [""])


def test_audit_mode_clears_the_nomination():
    world = evicted_world()
    world.policy["mode"] = "Audit"
    assert world.settle("p") == ["clear p"]


def test_nobody_goes_while_podrank_sees_room():
    world = World(waiting("p"), running("low"), nodes=(2,))
    assert (world.settle("p"), world.decide("p").state) == ([], "HasRoom")
    world.at += 12
    assert (world.settle("p"), world.decide("p").state) == ([], "Unexplained")


def test_room_that_is_coming_is_kept_for_it():
    world = World(waiting("p"), terminating(running("old")), running("low", node="n2"), nodes=(1, 1))
    assert world.settle("p") == ["nominate p n1"]


def test_a_refused_victim_gives_way_to_the_next():
    world = World(waiting("p"), running("low"), running("other", 2, "n2"), nodes=(1, 1))
    world.unevictable = {"low"}
    assert world.settle("p") == ["refused low", "nominate p n2", "evict other"]


def test_a_pause_stops_evictions():
    world = World(waiting("p"), running("low"), nodes=(1,))
    world.paused_until = NOW + 1
    assert (world.settle("p"), world.decide("p").state) == ([], "Paused")


@pytest.mark.parametrize(
    ("namespaces", "pauses"), [("aaaaaaaaaaaaaaaaaabb", False), ("abcabcabc", False), ("abcabcabca", True)]
)
def test_it_takes_ten_fruitless_plans_of_several_namespaces_to_pause(namespaces, pauses):
    breaker = Breaker()
    for namespace in namespaces:
        breaker.failed(namespace, NOW)
    assert (breaker.paused_until == NOW + 300) == pauses


def test_a_refusal_counts_the_guards_and_says_when_to_look_again():
    victims = running("a", labels=PROTECTED), running("b", age=10), running("c", labels={"app": "web"})
    world = World(waiting("p"), *victims, budget("web", 0), nodes=(3,), victims={"minRuntime": "1m"})
    decision = world.decide("p")
    assert about_preemptor(decision).text.endswith("kept: 1 DisruptionBudget, 1 MinRuntime, 1 Protected.")
    assert decision.until == NOW + 50


@pytest.mark.parametrize(
    ("labels", "done"), [({}, ["nominate p n1", "evict spare"]), (NEVER, [])], ids=["by default", "by label"]
)
def test_only_a_default_never_may_take_a_placeholder(labels, done):
    pod = objects.pod("p", priority=100, cpu=1, labels=labels)
    pod["metadata"]["uid"] = "p"
    assert World(pod, running("spare", -1), nodes=(1,)).settle("p") == done


def test_a_pod_takes_a_reservation_by_the_same_steps():
    world = World(waiting("p", cpu=2), *occupied("low"))
    world.policy["reservations"]["podsMayPreempt"] = True
    assert world.settle("p") + world.settle() == ["nominate p n1", "label low", "evict low-0"]
    world.finish_leaving()
    assert world.settle("p") == ["delete low"]


def member(name, age=10, **options):
    return with_metadata(waiting(name, labels=gang("new"), **options), creationTimestamp=ago(age))


def test_nobody_goes_for_the_first_pods_of_a_gang_that_is_still_being_created():
    world = World(member("x"), member("y", age=1), running("a"), running("b"), nodes=(2,))
    assert (world.settle("x"), world.decide("x").until) == ([], NOW + 1)
    world.put(member("z", age=0))
    world.at += 2
    assert (world.settle("x"), world.decide("x").state) == ([], "NoPlan")


@pytest.mark.parametrize(
    "pod",
    [member("x", age=0, annotations={"podrank.io/gang-minimum": "1"}), member("x", age=-3600)],
    ids=["it states its size", "its timestamp is from a clock that is ahead"],
)
def test_a_new_gang_is_served_at_once(pod):
    assert World(pod, running("low"), nodes=(1,)).settle("x") == ["nominate x n1", "evict low"]


def two_gangs(nodes=(1, 1, 1), **labels):
    lesser = [running(f"old-{n}", node=f"n{n}", labels=gang("old", **labels)) for n in (1, 2, 3)]
    return World(member("x"), member("y"), *lesser, nodes=nodes)


def test_a_gang_is_nominated_whole_before_another_goes_whole():
    assert two_gangs().settle("x") == [
        "nominate x n1",
        "nominate y n2",
        "evict old-1",
        "evict old-2",
        "evict old-3",
    ]


def test_a_gang_that_was_half_nominated_evicts_nobody_until_all_are():
    world = two_gangs()
    untouched = {name: world[name] for name in ("old-1", "old-2", "old-3")}
    world.settle("x")
    world.put(*untouched.values(), member("y"))
    assert world.settle("x") == ["nominate y n2", "evict old-1", "evict old-2", "evict old-3"]


@pytest.mark.parametrize(
    ("more", "going"),
    [
        pytest.param(
            [waiting("old-4", labels=gang("old"))], {"old-1", "old-2"}, id="but not its replacements"
        ),
        pytest.param([], None, id="unless it is whole again"),
    ],
)
def test_the_rest_of_a_marked_gang_goes(more, going):
    world = two_gangs()
    mark = {"type": GANG_CONDITION, "status": "True", "lastTransitionTime": ago(3600)}
    world["old-1"]["status"]["conditions"].append(mark)
    world.put(running("old-3", node="n3", age=1, labels=gang("old")), *more)
    cache = world.cache()
    rest = rest_of_gang(cache.gang(cache.pods["old-1"].membership.group), cache)
    assert (rest and {pod.uid for pod in pods_to_evict(rest.victims)}) == going


def test_a_volume_that_is_slow_to_make_does_not_make_a_plan_fruitless():
    annotations = {"volume.kubernetes.io/selected-node": "n1"}
    storage = {
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {"name": "slow"},
        "provisioner": "disk",
        "volumeBindingMode": "WaitForFirstConsumer",
    }
    claim = {
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": "data", "namespace": "default", "annotations": annotations},
        "spec": {"storageClassName": "slow"},
    }
    pod = recorded()
    pod["spec"]["volumes"] = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    world = World(pod, storage, claim, nodes=(1,))
    assert world.settle("p") == []
    world.at += 599
    assert world.settle("p") == []
