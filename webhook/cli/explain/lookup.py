"""Finds what `explain` is asked about, or says why it cannot."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NoReturn

from webhook.cli.explain.target import Target
from webhook.cli.history import Preemption
from webhook.cli.source import Source
from webhook.cli.terminal import fail
from webhook.preemption import Ambiguous, Cache, NotFound, Subject, find


@dataclass
class Lookup:
    """Finds targets. `home` is the namespace to assume, or None to look in all."""

    cache: Cache
    home: str | None
    preemptions: Sequence[Preemption]
    source: Source

    def namespace(self, target: Target) -> str:
        if target.kind == "Reservation":
            return ""
        if given := target.namespace or self.home:
            return given
        homes = target.namespaces(self.source.store, self.preemptions)
        if homes[1:]:
            fail(f"there is a {target.kind} {target.name} in each of {', '.join(homes)}; choose with -n")
        return homes[0] if homes else fail(f"no namespace has a {target.kind} {target.name}")

    def subject(self, target: Target, namespace: str) -> Subject | None:
        try:
            return None if target.is_workload else find(target.ref(namespace), self.cache, target.api_version)
        except NotFound:
            return None
        except Ambiguous:
            example = f"podgroup.scheduling.volcano.sh/{target.name}"
            fail(f"several schedulers have that PodGroup; say which, as in {example}")

    def missing(self, target: Target, namespace: str) -> NoReturn:
        problem = f"{target.ref(namespace)} {'has no pods' if target.is_workload else 'was not found'}"
        if homes := [each for each in target.namespaces(self.source.store, ()) if each != namespace]:
            fail(f"{problem}; there is one in {', '.join(homes)}")
        unseen = f"; could not see {'; '.join(self.source.unseen)}" if self.source.unseen else ""
        fail(f"{problem}, and no Event says that it was preempted{unseen}")
