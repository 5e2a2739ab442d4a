"""What pods looked like before admission. The servers have no use for this, so their records omit it."""

import sys
from dataclasses import replace

import msgspec

from webhook.model.kinds import PODS
from webhook.model.meta import Ref
from webhook.model.pod import Pod, read_pod
from webhook.model.pod_json import PodJson
from webhook.model.priority_request import PriorityRequest
from webhook.policy.catalog import Catalog


class Origins:
    """Read pods as `self.pods`, and their reason annotations are kept here."""

    def __init__(self) -> None:
        self.reasons: dict[Ref, str] = {}
        self.pods = replace(PODS, convert=self._read)

    def _read(self, body: PodJson) -> Pod:
        pod, annotations = read_pod(body), body.metadata.annotations
        if annotations is not None and annotations.reason:
            self.reasons[pod.ref] = sys.intern(annotations.reason)
        return pod

    def successor(self, pod: Pod, catalog: Catalog) -> PriorityRequest:
        """What its replacement will ask for: the class in its template, not the one that podrank gave it."""
        class_name = catalog.original_class(pod.ask.class_name, self.reasons.get(pod.ref, ""))
        return msgspec.structs.replace(pod.ask, class_name=class_name)
