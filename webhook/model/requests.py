"""How much of a node a pod takes, counted as kube-scheduler counts it."""

from webhook.model.pod_json import Container, ContainerStatus, PodSpec, PodStatus, Requirements
from webhook.model.quantity import UNIT, add_into, parse_quantity, parse_resources, raise_to

POD_SLOTS = "pods"
RESIZE_CONDITION = "PodResizePending"

HostPort = tuple[str, int, str]
"""Protocol, port and address; an empty address is every address."""


def effective_requests(spec: PodSpec, status: PodStatus) -> dict[str, int]:
    """Includes the pod's one slot, so that the pod count needs no rule of its own."""
    infeasible = any(
        each.type == RESIZE_CONDITION and each.reason == "Infeasible" for each in status.conditions or ()
    )
    if status.resources is not None and status.resources.requests and status.allocated_resources:
        # Only a cluster that resizes whole pods reports these, and its scheduler takes the largest total.
        total = {} if infeasible else _total(spec, {}, infeasible)
        raise_to(total, parse_resources(status.resources.requests))
        raise_to(total, parse_resources(status.allocated_resources))
    else:
        statuses = (*(status.container_statuses or ()), *(status.init_container_statuses or ()))
        total = _total(spec, {each.name: each for each in statuses}, infeasible)
    if spec.overhead:
        add_into(total, parse_resources(spec.overhead))
    total[POD_SLOTS] = UNIT
    # Only CPU is divisible: the scheduler rounds everything else up to whole units.
    return {
        name: amount if name == "cpu" else -(-amount // UNIT) * UNIT
        for name, amount in total.items()
        if amount
    }


def _total(spec: PodSpec, statuses: dict[str, ContainerStatus], infeasible: bool) -> dict[str, int]:
    """Each running container counts with the largest of its spec and its status."""

    def running(container: Container) -> dict[str, int]:
        return _while_resizing(container, statuses.get(container.name), infeasible)

    total: dict[str, int] = {}
    init_peak: dict[str, int] = {}
    for container in spec.init_containers or ():
        if container.is_sidecar:
            add_into(total, running(container))
        else:
            # What only the sidecars request is in the total anyway.
            own = _requested(container.resources)
            raise_to(init_peak, {name: amount + total.get(name, 0) for name, amount in own.items()})
    for container in spec.containers or ():
        add_into(total, running(container))
    raise_to(total, init_peak)
    if spec.resources is not None:
        _apply_pod_level(total, spec.resources)
    return total


def _requested(resources: Requirements | None) -> dict[str, int]:
    """In a template, which the API server has not defaulted, a limit alone is the request too."""
    if resources is None:
        return {}
    return parse_resources({**(resources.limits or {}), **(resources.requests or {})})


def _while_resizing(container: Container, status: ContainerStatus | None, infeasible: bool) -> dict[str, int]:
    if status is None or status.resources is None:
        return _requested(container.resources)
    held = {} if infeasible else _requested(container.resources)
    counted = None if infeasible or container.resources is None else container.resources.requests
    for reported in (status.resources.requests, status.allocated_resources):
        if reported != counted:  # they differ only during a resize
            raise_to(held, parse_resources(reported))
    return held


def _apply_pod_level(total: dict[str, int], resources: Requirements) -> None:
    from_limits = {
        name: limit for name, limit in parse_resources(resources.limits).items() if name not in total
    }
    for name, amount in (from_limits | parse_resources(resources.requests)).items():
        if name in ("cpu", "memory") or name.startswith("hugepages-"):
            total[name] = amount


def is_best_effort(spec: PodSpec) -> bool:
    """Kubernetes' QoS class looks at CPU and memory alone, and at the pod's own figures if it has any."""
    containers = (*(spec.containers or ()), *(spec.init_containers or ()))
    stated = spec.resources is not None and (spec.resources.requests or spec.resources.limits)
    for resources in [spec.resources] if stated else [container.resources for container in containers]:
        for quantities in (resources.requests, resources.limits) if resources else ():
            for name in ("cpu", "memory"):
                if quantities and name in quantities and parse_quantity(quantities[name]) > 0:
                    return False
    return True


def host_ports(spec: PodSpec) -> tuple[HostPort, ...]:
    sidecars = [container for container in spec.init_containers or () if container.is_sidecar]
    return tuple(
        (
            port.protocol or "TCP",
            port.host_port or port.container_port,
            "" if port.host_ip == "0.0.0.0" else port.host_ip,
        )
        for container in (*(spec.containers or ()), *sidecars)
        for port in container.ports or ()
        if port.host_port or spec.host_network
    )


def ports_collide(wanted: tuple[HostPort, ...], held: tuple[HostPort, ...]) -> bool:
    if not (wanted and held):
        return False
    addresses: dict[tuple[str, int], set[str]] = {}
    for protocol, port, address in held:
        addresses.setdefault((protocol, port), set()).add(address)
    return any(
        (taken := addresses.get((protocol, port))) and (not address or address in taken or "" in taken)
        for protocol, port, address in wanted
    )
