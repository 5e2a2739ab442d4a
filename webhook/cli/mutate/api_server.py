"""What the API server does to a new pod before any webhook sees it."""

from msgspec import field
from msgspec.structs import replace

from webhook.model.meta import Metadata, NoAnnotations, Wire
from webhook.model.pod_json import Container, PodJson, Requirements
from webhook.model.quantity import Quantity
from webhook.policy.catalog import Catalog, PrioritySpec, fields_of
from webhook.policy.rank import Refusal, stock_fields


class Limit(Wire):
    """One entry of a LimitRange."""

    type: str = ""
    min: dict[str, Quantity] = field(default_factory=dict)
    max: dict[str, Quantity] = field(default_factory=dict)
    default: dict[str, Quantity] = field(default_factory=dict)
    default_request: dict[str, Quantity] = field(default_factory=dict)


class LimitRangeSpec(Wire):
    limits: tuple[Limit, ...] = ()


class LimitRange(Wire):
    """What a namespace fills in for containers that request nothing."""

    metadata: Metadata[NoAnnotations]
    spec: LimitRangeSpec = LimitRangeSpec()

    def default_requests(self) -> dict[str, Quantity]:
        """Each of the four falls back on the one before it."""
        return {
            name: amount
            for limit in self.spec.limits
            if limit.type == "Container"
            for name, amount in (limit.min | limit.max | limit.default | limit.default_request).items()
        }


def with_default_requests(pod: PodJson, defaults: dict[str, Quantity]) -> PodJson:
    """A LimitRange can lift a pod out of BestEffort, and so change its tier."""

    def filled(container: Container) -> Container:
        own = container.resources or Requirements()
        requests = defaults | (own.limits or {}) | (own.requests or {})
        return replace(container, resources=replace(own, requests=requests))

    return replace(pod, spec=replace(pod.spec, containers=tuple(map(filled, pod.spec.containers or ()))))


def filled_in(pod: PodJson, catalog: Catalog) -> PrioritySpec | Refusal:
    """The Priority plugin: it copies the class's values, and refuses a pod that states others."""
    spec = pod.spec
    name = spec.priority_class_name
    if not name:
        fields = stock_fields(None, catalog)
    elif name in catalog.classes:
        fields = fields_of(catalog.classes[name])
    elif variant := next((each for each in catalog.variants() if each.fields.class_name == name), None):
        fields = variant.fields
    else:
        return Refusal(
            f"there is no PriorityClass {name}; if the cluster has one, add it with -f or --snapshot"
        )
    for key, stated, given in (
        ("priority", spec.priority, fields.priority),
        ("preemptionPolicy", spec.preemption_policy, fields.preemption_policy),
    ):
        if stated not in (None, given):
            return Refusal(
                f"the API server takes {key} from the class, which gives {given}; remove spec.{key}"
            )
    return fields


def with_fields(pod: PodJson, fields: PrioritySpec) -> PodJson:
    spec = replace(
        pod.spec,
        priority_class_name=fields.class_name or None,
        priority=fields.priority,
        preemption_policy=fields.preemption_policy,
    )
    return replace(pod, spec=spec)
