"""Claims, volumes, storage classes and attach limits."""

from sandbox import storage
from tests.seeded.draft import ZONE, name_of

SHARED = "ReadWriteMany"
UNBOUND = {"unbound": "true"}
"""A label on the claims and volumes that a test's volume controller has to look at."""


def _fresh_name(draft):
    return f"{draft.name}-storage-{len(draft.others)}"


def _add(draft, manifest):
    draft.others.append(manifest)
    return name_of(manifest)


def _unbound_claim(draft, storage_class, **options):
    claim = storage.claim(_fresh_name(draft), draft.home, storage_class=storage_class, mode=SHARED, **options)
    claim["metadata"]["labels"] = UNBOUND
    return _add(draft, claim)


def _bound_claim(draft, mode=SHARED, **options):
    name = _fresh_name(draft)
    draft.others += storage.bound_pair(name, draft.home, mode=mode, **options)
    return name


def _attach(pod, **source):
    volumes = pod["spec"].setdefault("volumes", [])
    volumes.append({"name": f"v{len(volumes)}", **source})


def _mount(pod, claim):
    _attach(pod, persistentVolumeClaim={"claimName": claim})


def _somewhere(draft):
    if draft.chance(0.5):
        return storage.nodes_labelled(draft.zone_key, draft.rng.choice("pq"))
    return storage.nodes_labelled("kubernetes.io/hostname", name_of(draft.rng.choice(draft.nodes)))


def bound_volumes(draft):
    for pod in draft.waiting:
        _mount(pod, _bound_claim(draft, nodes=_somewhere(draft)))


def zonal_volumes(draft):
    for pod in draft.waiting:
        _mount(pod, _bound_claim(draft, labels={ZONE: draft.rng.choice(["p", "q", "q__r"])}))


def static_volumes(draft):
    rng = draft.rng
    static = _add(
        draft, storage.storage_class(_fresh_name(draft), provisioner="kubernetes.io/no-provisioner")
    )
    for _ in range(rng.randint(2, 5)):
        traits = {"size": rng.choice("123"), "mode": SHARED if draft.chance(0.85) else "ReadOnlyMany"}
        place = {"labels": UNBOUND | {"fast": rng.choice("yyn")}, "nodes": _somewhere(draft)}
        source = {"csi": None, "hostPath": {"path": "/data"}}
        _add(draft, storage.volume(_fresh_name(draft), storage_class=static, **traits, **place, **source))
    for size in rng.choice(["1", "2", "12"]):
        selector = {"selector": {"matchLabels": {"fast": "y"}}} if draft.chance(0.3) else {}
        _mount(draft.waiting[0], _unbound_claim(draft, static, size=size, **selector))


def _limited_driver(draft, storage_class):
    """It reports how large a volume each zone can still have."""
    driver = storage.csi_driver()
    driver["metadata"]["name"] = f"{draft.name}.example.invalid"
    for zone in draft.some("pqr", 0.8):
        nodes, size = {draft.zone_key: zone}, draft.rng.choice("123")
        _add(draft, storage.capacity(_fresh_name(draft), storage_class, nodes, size, draft.home))
    return _add(draft, driver)


def provisioned_volumes(draft):
    rng, name = draft.rng, _fresh_name(draft)
    way = rng.choice([*["zonal", "limited"] * 3, *["selected", "anywhere"] * 2, "immediate", "missing"])
    storage_class = storage.storage_class(name, waits=way != "immediate")
    _add(draft, storage_class)
    if way == "zonal":
        zones = {"key": draft.zone_key, "values": rng.sample("pqr", 2)}
        storage_class["allowedTopologies"] = [{"matchLabelExpressions": [zones]}]
    if way == "limited":
        storage_class["provisioner"] = _limited_driver(draft, name)
    selected = name_of(rng.choice(draft.nodes)) if way == "selected" else None
    claim = "missing" if way == "missing" else _unbound_claim(draft, name, size="2", selected_node=selected)
    _mount(draft.waiting[0], claim)


def read_write_once_pod(draft):
    claim, users = _bound_claim(draft, "ReadWriteOncePod"), draft.running_in(draft.home)
    for pod in (draft.waiting[0], *draft.rng.sample(users, min(1, len(users)))):
        _mount(pod, claim)


def inline_disks(draft):
    for pod in (*draft.some([*draft.running, *draft.nominees], 0.6), *draft.waiting):
        disk = {
            "targetPortal": "127.0.0.1",
            "lun": 0,
            "iqn": f"iqn.2001-01.com.example:{draft.rng.choice('aaab')}",
        }
        _attach(pod, iscsi=disk | {"readOnly": draft.chance(0.4)})


def attach_limits(draft):
    """Pods share one of the claims, which is attached once and freed only with its last user."""
    shared = _bound_claim(draft)
    for pod in (*draft.some([*draft.running_in(draft.home), *draft.nominees], 0.7), *draft.waiting):
        _mount(pod, shared if draft.chance(0.3) else _bound_claim(draft))
    for node in draft.some(draft.nodes, 0.9):
        nominees = [pod for pod in draft.nominees if pod["status"]["nominatedNodeName"] == name_of(node)]
        volumes = (
            each for pod in (*draft.pods_on(node), *nominees) for each in pod["spec"].get("volumes", ())
        )
        attached = {each["persistentVolumeClaim"]["claimName"] for each in volumes if "iscsi" not in each}
        _add(draft, storage.csi_node(name_of(node), max(1, len(attached) + draft.rng.choice([0, 0, 0, 1]))))
