"""Plans for pods with volumes."""

import pytest

from sandbox import storage
from sandbox.objects import node
from sandbox.storage import (
    attachment,
    bound_pair,
    claim,
    csi_node,
    mounting,
    nodes_labelled,
    storage_class,
    volume,
)
from tests.support.clusters import (
    PROTECTED,
    cluster_of,
    drop,
    placements,
    plan_for,
    put,
    running,
    terminating,
    waiting,
    with_metadata,
)
from tests.support.two_zones import FIRST, GPU, NAMED, ON_SECOND, SECOND, TWO_ZONES, USER, ZONE, outcome
from webhook.model import kinds
from webhook.preemption.filters.volume_provisioning import MAX_UNBOUND_CLAIMS

OLD_ZONE = "failure-domain.beta.kubernetes.io/zone"
HOST = "kubernetes.io/hostname"
LOCAL = storage_class("local", provisioner="kubernetes.io/no-provisioner")
WANTS_LOCAL = claim("data", storage_class="local")
WANTS_NEW = claim("data", storage_class="fast")


def local(name, host, **options):
    return volume(name, storage_class="local", nodes=nodes_labelled(HOST, host), **options)


def only_in(zone):
    return [{"matchLabelExpressions": [{"key": ZONE, "values": [zone]}]}]


BY_NAME = {
    "nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n2"]}]}]
}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        pytest.param({}, FIRST, id="a volume that every node reaches"),
        pytest.param({"nodes": nodes_labelled(ZONE, "b")}, SECOND, id="node affinity"),
        pytest.param(
            {"nodes": nodes_labelled(ZONE, "c")}, {"volumeNodeAffinity"}, id="an affinity for no node"
        ),
        pytest.param({"nodes": BY_NAME}, FIRST, id="the scheduler ignores a volume's matchFields"),
        pytest.param({"labels": {ZONE: "b"}}, SECOND, id="a zone label"),
        pytest.param({"labels": {OLD_ZONE: "b"}}, SECOND, id="the old zone label"),
        pytest.param({"labels": {ZONE: "c__b"}}, SECOND, id="a regional disk"),
        pytest.param({"labels": {"topology.kubernetes.io/region": "r"}}, {"volumeZone"}, id="another region"),
    ],
)
def test_a_bound_volume_decides_the_node(options, expected):
    assert outcome(cluster_of(*TWO_ZONES, *bound_pair("data", **options))) == expected


def test_a_node_with_no_zone_takes_any_zonal_volume():
    assert outcome(cluster_of(node("n1"), *bound_pair("data", labels={ZONE: "b"}))) == ("n1", [])


BOUND, ITS_VOLUME = bound_pair("data")


@pytest.mark.parametrize(
    ("objects", "cause"),
    [
        pytest.param([], "volumeClaimMissing", id="no claim"),
        pytest.param(bound_pair("data", "elsewhere"), "volumeClaimMissing", id="another namespace's claim"),
        pytest.param([terminating(BOUND), ITS_VOLUME], "volumeClaimMissing", id="a claim being deleted"),
        pytest.param(
            [BOUND | {"status": {"phase": "Lost"}}, ITS_VOLUME], "volumeClaimMissing", id="a lost claim"
        ),
        pytest.param([BOUND], "volumeMissing", id="no volume"),
        pytest.param([WANTS_NEW], "volumeClaimUnbound", id="no class"),
        pytest.param(
            [WANTS_NEW, storage_class("fast", waits=False)], "volumeClaimUnbound", id="an Immediate class"
        ),
        pytest.param(
            [claim("data", storage_class="local", volumeName="pv"), LOCAL, local("pv", "n1")],
            "volumeClaimUnbound",
            id="a claim that names a volume, and is not yet bound to it",
        ),
    ],
)
def test_nobody_is_evicted_for_a_claim_that_is_not_ready(objects, cause):
    assert outcome(cluster_of(*TWO_ZONES, *objects)) == {cause}


@pytest.mark.parametrize(("owner", "expected"), [("preemptor", SECOND), ("other", {"volumeClaimMissing"})])
def test_an_ephemeral_volume_needs_a_claim_that_the_pod_owns(owner, expected):
    made, its_volume = bound_pair("preemptor-scratch", labels={ZONE: "b"})
    made = with_metadata(made, ownerReferences=[{"uid": owner, "controller": True}])
    pod = waiting(volumes=[{"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": {}}}}])
    assert outcome(cluster_of(*TWO_ZONES, made, its_volume), pod) == expected


@pytest.mark.parametrize(
    "unfit",
    [
        pytest.param(local("pv", "n1", size="1023Mi"), id="too small"),
        pytest.param(local("pv", "n1", mode="ReadOnlyMany"), id="another access mode"),
        pytest.param(local("pv", "n1", volumeMode="Block"), id="a block device"),
        pytest.param(local("pv", "n1", volumeAttributesClassName="gold"), id="other attributes"),
        pytest.param(local("pv", "n1", phase="Released"), id="released"),
        pytest.param(terminating(local("pv", "n1")), id="being deleted"),
        pytest.param(
            local("pv", "n1", claimRef={"namespace": "default", "name": "other"}), id="kept for another"
        ),
        pytest.param(volume("pv", storage_class="other"), id="another class"),
    ],
)
def test_an_unbound_claim_goes_where_a_volume_suits_it(unfit):
    assert outcome(cluster_of(*TWO_ZONES, LOCAL, WANTS_LOCAL, unfit, local("fit", "n2"))) == SECOND


def test_a_claim_selects_volumes_by_label():
    choosy = claim("data", storage_class="local", selector={"matchLabels": {"disk": "ssd"}})
    volumes = local("hdd", "n1"), local("ssd", "n2", labels={"disk": "ssd"})
    assert outcome(cluster_of(*TWO_ZONES, LOCAL, choosy, *volumes)) == SECOND


def test_a_volume_kept_for_the_claim_comes_before_any_other():
    kept = local("kept", "n2", claimRef={"namespace": "default", "name": "data"})
    assert outcome(cluster_of(*TWO_ZONES, LOCAL, WANTS_LOCAL, local("free", "n1"), kept)) == SECOND


def test_a_volume_is_free_only_until_it_is_bound_or_deleted():
    first, second = local("first", "n1"), local("second", "n2")
    cluster = cluster_of(*TWO_ZONES, LOCAL, WANTS_LOCAL, first, second)
    assert outcome(cluster) == FIRST
    assert outcome(put(cluster, local("first", "n1", phase="Bound", claimRef={"name": "other"}))) == SECOND
    assert outcome(drop(cluster, second)) == {"noVolumeAvailable"}


def test_a_gang_needs_a_local_volume_for_each_pod():
    gang = [waiting(name, labels={"podrank.io/gang": "g"}, volumes=mounting(name)) for name in "ab"]
    claims = (claim(name, storage_class="local") for name in "ab")
    cluster = cluster_of(node("n1", cpu=2), running("low", cpu=2), LOCAL, *claims, *gang, local("pv", "n1"))
    assert not plan_for(cluster, gang[0]).feasible
    assert len(placements(plan_for(put(cluster, local("more", "n1")), gang[0]))) == 2


def test_two_claims_need_two_volumes_and_the_smaller_takes_the_smaller():
    claims = WANTS_LOCAL, claim("large", storage_class="local", size="5Gi")
    volumes = local("alone", "n1", size="5Gi"), local("a", "n2", size="5Gi"), local("b", "n2")
    pod = waiting(volumes=mounting("large", "data"))
    assert outcome(cluster_of(*TWO_ZONES, LOCAL, *claims, *volumes), pod) == SECOND


def test_a_nominated_pod_keeps_the_only_local_volume():
    first = waiting("first", volumes=mounting("theirs"), status={"nominatedNodeName": "n1"})
    objects = node("n1"), LOCAL, WANTS_LOCAL, claim("theirs", storage_class="local"), local("pv", "n1")
    assert outcome(cluster_of(*objects)) == ("n1", [])
    assert outcome(cluster_of(*objects, first)) == {"noVolumeAvailable"}


REPORTING = (WANTS_NEW, storage_class("fast"), storage.csi_driver())


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        pytest.param([WANTS_NEW, storage_class("fast")], FIRST, id="anywhere"),
        pytest.param([WANTS_LOCAL, LOCAL], {"noVolumeAvailable"}, id="no provisioner"),
        pytest.param(
            [WANTS_NEW, storage_class("fast", allowedTopologies=only_in("b"))],
            SECOND,
            id="allowed topologies",
        ),
        pytest.param(
            [claim("data", storage_class="fast", selected_node="n2"), storage_class("fast")],
            SECOND,
            id="already begun on a node",
        ),
        pytest.param(REPORTING, {"storageCapacity"}, id="no capacity reported"),
        pytest.param(
            [*REPORTING, storage.csi_driver(reports_capacity=False)], FIRST, id="a driver that reports none"
        ),
        pytest.param(
            [
                *REPORTING,
                storage.capacity("a", "fast", {ZONE: "a"}, "1023Mi"),
                storage.capacity("b", "fast", {ZONE: "b"}, "1Gi"),
            ],
            SECOND,
            id="capacity in one zone",
        ),
        pytest.param(
            [*REPORTING, storage.capacity("a", "fast", {}, "9Gi", maximumVolumeSize="1Mi")],
            {"storageCapacity"},
            id="the largest volume counts before the total",
        ),
        pytest.param(
            [*REPORTING, storage.capacity("a", "slow", {}, "9Gi")],
            {"storageCapacity"},
            id="another class's capacity",
        ),
    ],
)
def test_a_new_volume_must_be_possible_on_the_node(objects, expected):
    assert outcome(cluster_of(*TWO_ZONES, *objects)) == expected


@pytest.mark.parametrize(("extra", "expected"), [(0, FIRST), (1, {"unchecked volumes"})])
def test_a_pod_with_too_many_unbound_claims_is_unchecked(extra, expected):
    names = [f"c{number}" for number in range(MAX_UNBOUND_CLAIMS + extra)]
    claims = (claim(name, storage_class="fast") for name in names)
    assert (
        outcome(cluster_of(*TWO_ZONES, storage_class("fast"), *claims), waiting(volumes=mounting(*names)))
        == expected
    )


def gce(name="disk", read_only=False):
    return {"gcePersistentDisk": {"pdName": name, "readOnly": read_only}}


def ebs(name="vol-1"):
    return {"awsElasticBlockStore": {"volumeID": name, "readOnly": True}}


def rbd(*monitors, image="image"):
    return {"rbd": {"monitors": monitors, "image": image}}


@pytest.mark.parametrize(
    ("theirs", "ours", "victims"),
    [
        pytest.param(gce(), gce(), ["holder"], id="two writers"),
        pytest.param(gce(), gce(read_only=True), ["holder"], id="a reader beside a writer"),
        pytest.param(gce(read_only=True), gce(), ["holder"], id="a writer beside a reader"),
        pytest.param(gce(read_only=True), gce(read_only=True), [], id="two readers"),
        pytest.param(gce(), gce("other"), [], id="two disks"),
        pytest.param(ebs(), ebs(), ["holder"], id="not even readers share EBS"),
        pytest.param({"iscsi": {"iqn": "q"}}, {"iscsi": {"iqn": "q"}}, ["holder"], id="iSCSI"),
        pytest.param(rbd("m1", "m2"), rbd("m2", "m3"), ["holder"], id="Ceph with a monitor in common"),
        pytest.param(rbd("m1"), rbd("m2"), [], id="another Ceph cluster"),
        pytest.param(rbd("m1"), rbd("m1", image="other"), [], id="another Ceph image"),
    ],
)
def test_the_holder_of_a_disk_goes(theirs, ours, victims):
    cluster = cluster_of(node("n1"), running("holder", volumes=[{"name": "v", **theirs}]))
    assert outcome(cluster, waiting(volumes=[{"name": "v", **ours}])) == ("n1", victims)


@pytest.mark.parametrize(
    ("mode", "holder", "expected"),
    [
        pytest.param(
            "ReadWriteOncePod", {}, ("n2", ["holder"]), id="its user goes, though another node is empty"
        ),
        pytest.param("ReadWriteOncePod", {"labels": PROTECTED}, {"readWriteOncePod"}, id="a protected user"),
        pytest.param("ReadWriteOncePod", {"namespace": "other"}, ("n1", []), id="a namesake elsewhere"),
        pytest.param("ReadWriteOnce", {}, ("n1", []), id="any other mode is shared"),
    ],
)
def test_a_claim_for_one_pod(mode, holder, expected):
    user = running("holder", 1, "n2", volumes=mounting("data"), **holder)
    assert (
        outcome(cluster_of(node("n1"), node("n2", cpu=1), user, *bound_pair("data", mode=mode))) == expected
    )


def at_limit(limit, *more, **mounts):
    """One roomy node. Each keyword is a pod and its volumes, from the least important up."""
    pods = [
        running(name, rank, volumes=mounting(*names)) for rank, (name, names) in enumerate(mounts.items(), 1)
    ]
    pairs = [each for name in ("data", "x", "y", "z") for each in bound_pair(name)]
    return cluster_of(node("n1", cpu=9), csi_node("n1", limit), *pairs, *pods, *more)


@pytest.mark.parametrize(
    ("limit", "mounts", "victims"),
    [
        pytest.param(2, {"a": ["x"]}, [], id="below the limit"),
        pytest.param(2, {"idle": [], "a": ["x"], "b": ["y"]}, ["a"], id="the lowest pod with a volume"),
        pytest.param(2, {"a": ["x"], "b": ["x"]}, [], id="a shared volume counts once"),
        pytest.param(1, {"a": ["x"], "b": ["x"]}, ["a", "b"], id="and goes only with its last pod"),
        pytest.param(2, {"a": ["x"], "b": ["y"], "c": ["x"]}, ["b"], id="so an unshared one is cheaper"),
        pytest.param(2, {"a": ["data"], "b": ["y"]}, [], id="its own volume is there already"),
        pytest.param(2, {"a": ["x", "y"], "b": ["z"]}, ["a"], id="one victim frees two"),
    ],
)
def test_attach_limits(limit, mounts, victims):
    assert outcome(at_limit(limit, **mounts)) == ("n1", victims)


def test_only_a_drivers_own_volumes_count_towards_its_limit():
    foreign = volume("x", phase="Bound", csi={"driver": "other.invalid", "volumeHandle": "x"})
    assert outcome(at_limit(1, foreign, a=["x"])) == ("n1", [])


def test_a_volume_yet_to_be_made_counts():
    assert outcome(at_limit(1, WANTS_NEW, storage_class("fast"), a=["x"])) == ("n1", ["a"])


def test_a_built_in_disk_counts_towards_the_driver_that_attaches_it():
    old = bound_pair("x", csi=None, **ebs("aws://a/vol-1"))
    cluster = at_limit(1, csi_node("n1", 1, "ebs.csi.aws.com"), *old, a=["x"])
    assert outcome(cluster, waiting(volumes=[{"name": "v", **ebs("vol-2")}])) == ("n1", ["a"])
    assert outcome(cluster, waiting(volumes=[{"name": "v", **ebs("vol-1")}])) == ("n1", [])


def test_a_victims_attachment_is_expected_to_go_with_it():
    assert outcome(at_limit(1, attachment("x", "n1"), a=["x"])) == ("n1", ["a"])


def test_nobody_is_evicted_in_place_of_a_volume_that_has_yet_to_be_detached():
    cluster = at_limit(2, attachment("x", "n1"), attachment("y", "n1"), a=["x"])
    assert outcome(cluster) == {"volumeLimit"}
    assert outcome(cluster, waiting(volumes=mounting("data"), status={"nominatedNodeName": "n1"})) == (
        "n1",
        [],
    )
    assert outcome(drop(cluster, attachment("y", "n1"))) == ("n1", [])


@pytest.mark.parametrize("kind", [*kinds.STORAGE_KINDS, *kinds.DEVICE_KINDS], ids=lambda kind: kind.plural)
def test_a_kind_that_cannot_be_read_stops_only_the_pods_that_need_it(kind):
    limits = csi_node("n1", 9), csi_node("n2", 9)
    everything = *REPORTING, storage.capacity("all", "fast", {}, "9Gi"), *limits, ON_SECOND
    cluster = cluster_of(*TWO_ZONES, *everything)
    cluster.store.table(kind).known = False
    needy = {kinds.RESOURCE_CLAIMS: NAMED, kinds.DEVICE_CLASSES: waiting(requests=GPU)}.get(kind, USER)
    assert outcome(cluster, needy) == {f"unchecked {kind.resource}"}
    assert outcome(cluster, waiting(volumes=[{"name": "tmp", "emptyDir": {}}])) == FIRST


def test_a_bound_claim_needs_nothing_that_provisioning_does():
    cluster = cluster_of(*TWO_ZONES, *bound_pair("data"))
    for kind in (kinds.STORAGE_CLASSES, kinds.CSI_DRIVERS, kinds.CAPACITIES, kinds.ATTACHMENTS):
        cluster.store.table(kind).known = False
    assert outcome(cluster) == FIRST
