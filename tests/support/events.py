"""Events as podrank and kube-scheduler write them."""

from sandbox import objects
from webhook.model import event_names as names

AT = "2027-01-02T15:00:00Z"


def event(reason, name, namespace, *, kind="Pod", at=AT, annotations=None, message="", source="podrank"):
    return {
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"name": f"{name}.{reason.lower()}", "namespace": namespace, "annotations": annotations},
        "involvedObject": {"kind": kind, "namespace": namespace, "name": name, "uid": f"uid-{name}"},
        "reason": reason,
        "message": message,
        "source": {"component": source},
        "firstTimestamp": at,
        "lastTimestamp": at,
    }


def preempted(name, namespace, *, workload=None, ran="3725", plan="p1", **options):
    noted = {names.NODE: "n1", names.WHY: "It ranked lowest.", names.PREEMPTION: plan, names.RAN_SECONDS: ran}
    annotations = objects.present(**noted, **{names.WORKLOAD: workload})
    return event(names.PREEMPTED, name, namespace, annotations=annotations, **options)


def preempting(name, namespace, plan="p1"):
    return event(names.PREEMPTING, name, namespace, annotations={names.PREEMPTION: plan})
