"""The priority of a kube-batch or Volcano job."""

from webhook.model.group import Dialect, GroupKey, PodGroup
from webhook.model.meta import Record
from webhook.model.names import INT32_MAX
from webhook.policy.effective import is_tier
from webhook.policy.managed import base_in
from webhook.policy.ranker import Ranker


class Job(Record):
    """A PodGroup that has a priority and a queue."""

    key: GroupKey
    priority: int
    queue: str
    from_tier: bool = False
    unreadable: bool = False


def is_batch_scheduler(name: str) -> bool:
    """Only these compare jobs. Under any other, a tenant could borrow a job's priority with an annotation."""
    return "volcano" in name or "kube-batch" in name


def job_of(group: PodGroup | None, ranker: Ranker) -> Job | None:
    """None for the other dialects, whose groups have no priority."""
    if group is None or group.dialect is not Dialect.BATCH:
        return None
    catalog, terms = ranker.catalog, ranker.namespace_policy(group.namespace)
    priority = (
        INT32_MAX if group.parse_error else (catalog.classes.get(group.class_name) or catalog.unnamed).value
    )
    if terms is not None:
        # No webhook sees a PodGroup, so its class could otherwise lift a tenant over its rule.
        if terms.rule.max_priority is not None:
            priority = min(priority, terms.rule.max_priority)
        if terms.rule.allowed_classes is not None:
            allowed = filter(None, map(catalog.base, terms.rule.allowed_classes))
            priority = min(priority, max((base.value for base in allowed), default=0))
    podranks_doing = group.class_name in catalog.classes and (terms or base_in(group.class_name))
    from_tier = bool(podranks_doing) and is_tier(group.class_name, catalog)
    return Job(group.group_key, priority, group.queue, from_tier, unreadable=bool(group.parse_error))
