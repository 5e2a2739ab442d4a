"""VolumeZone: a volume with a zone or region label can be used only by the nodes that have the same."""

from webhook.preemption.cache.node_info import NodeInfo
from webhook.preemption.cache.snapshot import Snapshot
from webhook.preemption.filters.claims import volumes_of
from webhook.preemption.filters.framework import NodeRule, RuledOut, Unresolvable
from webhook.preemption.preemptor import Preemptor

_ZONE, _REGION = "topology.kubernetes.io/zone", "topology.kubernetes.io/region"
_CURRENT_NAMES = {
    _ZONE: _ZONE,
    _REGION: _REGION,
    "failure-domain.beta.kubernetes.io/zone": _ZONE,
    "failure-domain.beta.kubernetes.io/region": _REGION,
}


def volume_zone(preemptor: Preemptor, snapshot: Snapshot) -> NodeRule | None:
    # A regional disk lists its zones as a__b. kube-scheduler ignores a list with an empty entry.
    wanted = {
        (key, frozenset(values))
        for volume in volumes_of(preemptor.pod, snapshot)
        for key in _CURRENT_NAMES
        if all(values := volume.labels.get(key, "").split("__"))
    }

    def check(node: NodeInfo) -> RuledOut | None:
        labels = node.node.labels
        # A node with none of these labels is taken to be in a cluster of one zone.
        if any(key in labels for key in _CURRENT_NAMES):
            for key, values in wanted:
                if labels.get(key, labels.get(_CURRENT_NAMES[key])) not in values:
                    return Unresolvable("volumeZone")
        return None

    return check if wanted else None
