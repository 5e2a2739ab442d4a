"""kube-scheduler's default filters. To add one, write its file and list it here."""

from webhook.model.meta import Record
from webhook.preemption.cache.node_info import NodeInfo
from webhook.preemption.cache.snapshot import Snapshot
from webhook.preemption.filters.declared_features import declared_features
from webhook.preemption.filters.dynamic_resources import device_claims, device_resources
from webhook.preemption.filters.framework import (
    Condition,
    Filter,
    NodeFilter,
    NodeRule,
    RuledOut,
    Shortfall,
    StaticFilter,
    TopologyFilter,
)
from webhook.preemption.filters.inter_pod_affinity import pod_affinity, pod_anti_affinity
from webhook.preemption.filters.node_affinity import node_affinity, node_name
from webhook.preemption.filters.node_ports import node_ports
from webhook.preemption.filters.node_resources import node_resources, node_size
from webhook.preemption.filters.taints import taints
from webhook.preemption.filters.topology_spread import topology_spread
from webhook.preemption.filters.unchecked import unchecked
from webhook.preemption.filters.volume_binding import volume_binding
from webhook.preemption.filters.volume_limits import volume_limits
from webhook.preemption.filters.volume_provisioning import volume_provisioning
from webhook.preemption.filters.volume_restrictions import disk_conflicts, read_write_once_pod
from webhook.preemption.filters.volume_zone import volume_zone
from webhook.preemption.preemptor import Preemptor
from webhook.preemption.steps import Steps

STATIC_FILTERS: tuple[StaticFilter, ...] = (
    node_name,
    taints,
    node_affinity,
    unchecked,
    declared_features,
    volume_binding,
    volume_zone,
    device_claims,
    device_resources,
    node_size,
)
"""No eviction changes what these find. The first finding is the one reported."""
TOPOLOGY_FILTERS: tuple[TopologyFilter, ...] = (
    topology_spread,
    pod_affinity,
    pod_anti_affinity,
    read_write_once_pod,
)
"""What these find depends on the pods of other nodes too."""
LOCAL_FILTERS: tuple[Filter, ...] = (
    node_ports,
    disk_conflicts,
    volume_provisioning,
    volume_limits,
    node_resources,
)
"""These depend on the pods of the node alone."""


class Needs(Record):
    """What the victims on one node have to achieve."""

    shortfalls: list[Shortfall]
    conditions: list[Condition]

    @property
    def met(self) -> bool:
        return not self.shortfalls and all(condition.holds(()) for condition in self.conditions)


class Filters:
    """Every filter, prepared for one preemptor on one snapshot."""

    def __init__(self, static: list[NodeRule], topology: list[NodeFilter], local: list[NodeFilter]) -> None:
        self._static, self._dynamic = static, topology + local
        self.span_nodes = bool(topology)

    def rule_out(self, node: NodeInfo) -> RuledOut | None:
        """Whatever pods are on it."""
        for check in self._static:
            if finding := check(node):
                return finding
        return None

    def needs(self, node: NodeInfo) -> Needs | RuledOut:
        """For a node that is not ruled out."""
        needs = Needs([], [])
        for check in self._dynamic:
            for finding in check(node):
                if isinstance(finding, Shortfall):
                    needs.shortfalls.append(finding)
                elif isinstance(finding, Condition):
                    needs.conditions.append(finding)
                else:
                    return finding
        return needs


def prepare_filters(preemptor: Preemptor, snapshot: Snapshot) -> Steps[Filters]:
    topology = []
    for each in TOPOLOGY_FILTERS:
        if check := (yield from each(preemptor, snapshot)):
            topology.append(check)
    static = [rule for each in STATIC_FILTERS if (rule := each(preemptor, snapshot))]
    local = [check for each in LOCAL_FILTERS if (check := each(preemptor, snapshot))]
    return Filters(static, topology, local)
