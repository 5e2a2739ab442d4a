"""What pods looked like before admission. The servers have no use for this, so their records omit it."""

import re
import sys
from dataclasses import replace

import msgspec

from webhook.model.kinds import PODS
from webhook.model.meta import Ref
from webhook.model.pod import Pod, read_pod
from webhook.model.pod_json import PodJson
from webhook.model.priority_request import PriorityRequest
from webhook.policy.catalog import UNCLASSED, Catalog
from webhook.policy.managed import base_in

_CAME_WITH = re.compile(r"; came with (?:no class|class (\S+))$")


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
        if came_with := _CAME_WITH.search(self.reasons.get(pod.ref, "")):
            class_name = came_with[1] or ""
        elif (spelling := base_in(pod.ask.class_name)) is None:
            return pod.ask
        elif (base := catalog.base(pod.ask.class_name)) is not None:
            class_name = base.stock.class_name if base.stock else ""
        else:
            class_name = "" if spelling == UNCLASSED else spelling
        return msgspec.structs.replace(pod.ask, class_name=class_name)
