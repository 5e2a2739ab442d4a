"""Which pods bear on a preemptor's filters, from whatever node."""

from collections.abc import Callable, Iterable

from webhook.model.pod import Pod
from webhook.preemption.cache.snapshot import Snapshot
from webhook.preemption.preemptor import Preemptor
from webhook.preemption.victim import Victim


def bears_on(preemptors: Iterable[Preemptor], snapshot: Snapshot) -> Callable[[Victim], bool]:
    """Whether a victim's going or staying could change what they find on another node."""
    pods = [each.pod for each in preemptors]
    terms = {term for pod in pods for term in (*pod.placement.affinity, *pod.anti_affinity)}
    spreads = {
        (pod.namespace, each.selector) for pod in pods for each in pod.placement.spread if each.selector
    }
    claims = {(pod.namespace, name) for pod in pods if pod.volumes for name in pod.volumes.claims}
    labelled = {(pod.namespace, id(pod.labels)): pod for pod in pods}.values()

    def is_related(other: Pod) -> bool:
        namespace, labels = other.namespace, other.labels
        return (
            any(term.matches(namespace, labels, snapshot.namespace_labels(namespace)) for term in terms)
            or (
                other.volumes is not None
                and any((namespace, name) in claims for name in other.volumes.claims)
            )
            or any(namespace == own and selector.matches(labels) for own, selector in spreads)
            or any(
                term.matches(pod.namespace, pod.labels, snapshot.namespace_labels(pod.namespace))
                for term in other.anti_affinity
                for pod in labelled
            )
        )

    return lambda victim: any(is_related(each.pod) for each in victim.pods)
