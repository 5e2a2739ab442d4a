"""A first policy for a cluster: it turns the guards on, and leaves every pod's rank as it is today."""

import json
from collections.abc import Iterable, Iterator

from webhook.model.names import HIGHEST_USER_PRIORITY, PREEMPT, SYSTEM_CLASS_PREFIX
from webhook.model.pod import Pod
from webhook.model.priority_class import PriorityClass
from webhook.model.store import Store
from webhook.policy.catalog import Catalog
from webhook.policy.effective import is_tier
from webhook.policy.managed import base_in
from webhook.policy.schema import DEFAULT_TIERS, Policy


def starting_policy(store: Store, exempt_namespaces: frozenset[str]) -> str:
    """Commented YAML. Names go in only as JSON strings, so none is read as a number, or ends a comment."""
    catalog = Catalog(Policy(), store.priority_classes)
    own = sorted(
        (
            each
            for each in catalog.classes.values()
            if base_in(each.name) is None and not each.name.startswith(SYSTEM_CLASS_PREFIX)
        ),
        key=lambda each: (-each.value, each.name),
    )
    platform = {
        pod.namespace
        for pod in store.pods
        if pod.ask.class_name.startswith(SYSTEM_CLASS_PREFIX) and pod.namespace not in exempt_namespaces
    }
    sections = (_heading(own), _priority(catalog, own), _preemption(own), _VICTIMS, _rules(sorted(platform)))
    return "\n\n".join("\n".join(lines) for lines in sections) + "\n"


def is_ranked_by_tier(pod: Pod, catalog: Catalog) -> bool:
    return base_in(pod.ask.class_name) is not None and is_tier(pod.ask.class_name, catalog)


_VICTIMS = (
    "victims:",
    "  disruptionBudgets: Strict # never broken; Prefer breaks one if nothing else makes room",
    "  gangs: Whole # a gang loses its surplus, or else all of its pods",
    "  minRuntime: 0s # 10m would keep each pod safe for that long after it is scheduled",
)


def _heading(own: list[PriorityClass]) -> Iterator[str]:
    yield "# A starting policy. After each edit, run: podrank preview --policy FILE --opt-in-all"
    yield "# The cluster's own classes, highest first:" if own else "# The cluster has no class of its own."
    for each in own:
        default = ", the global default" if each.global_default else ""
        yield f"#   {each.value:>11} {json.dumps(each.name)} ({each.preemption_policy}{default})"


def _priority(catalog: Catalog, own: list[PriorityClass]) -> Iterator[str]:
    floor = catalog.unnamed.value
    yield "priority:"
    yield f"  # Pods that name no class stay at {floor}. With true, they are ranked by the label"
    yield f"  # podrank.io/tier, a rule's defaultClass or {'the global default' if floor else 'their QoS'}."
    yield "  enabled: false"
    above = [each.value for each in own if each.value > floor and each.name not in DEFAULT_TIERS]
    if not above or min(above) > max(DEFAULT_TIERS.values()):
        return
    step = (min(above) - floor) // (len(DEFAULT_TIERS) + 1)
    if not step:
        yield f"  # No four tiers fit between {floor} and your class at {min(above)}."
        return
    tiers = sorted(DEFAULT_TIERS, key=DEFAULT_TIERS.__getitem__)
    yield "  # The default tiers would then overtake your classes. These stay below them:"
    yield "  tiers:"
    for position, name in reversed(list(enumerate(tiers, 1))):
        if name not in catalog.classes:
            yield f"    {name}: {floor + position * step}"


def _preemption(own: list[PriorityClass]) -> Iterator[str]:
    yield "preemptionPolicy:"
    yield "  # Each pod may preempt if its class says so. With Never, only the classes listed below would."
    yield "  default: Keep"
    yield f"  preempting: {_list(each.name for each in own if each.preemption_policy == PREEMPT)}"


def _rules(platform: list[str]) -> Iterator[str]:
    yield "rules: # the first that matches a namespace applies"
    if platform:
        yield "  - name: platform # these run system-* pods today; take out any that a tenant controls"
        yield "    namespaceSelector:"
        yield "      matchExpressions:"
        yield f"        - {{key: kubernetes.io/metadata.name, operator: In, values: {_list(platform)}}}"
    yield "  - name: tenants"
    yield f"    maxPriority: {HIGHEST_USER_PRIORITY} # any class but system-*, which passes every guard"


def _list(names: Iterable[str]) -> str:
    return json.dumps(list(names))
