"""Names of managed PriorityClasses: `podrank.<base>.<value>.<never|preempt>`.

Pods and quotas store these names, so the format must never change.
"""

import hashlib
import re

from webhook.model.names import NEVER, PreemptionPolicy

MAX_LENGTH = 63
"""A quota's scope is evaluated as a label selector, so a longer name could not be added to one."""

_KEPT_CHARACTERS = 20
_HASH_CHARACTERS = 10
_NAME = re.compile(r"podrank\.(.+)\.(?:minus)?[0-9]+\.(?:never|preempt)")


def managed_name(base: str, value: int, policy: PreemptionPolicy) -> str:
    suffix = f"{'minus' if value < 0 else ''}{abs(value)}.{'never' if policy == NEVER else 'preempt'}"
    name = f"podrank.{base}.{suffix}"
    return name if len(name) <= MAX_LENGTH else f"podrank.{shortened(base)}.{suffix}"


def shortened(base: str) -> str:
    """Short enough beside the longest value and policy."""
    digest = hashlib.sha256(base.encode()).hexdigest()[:_HASH_CHARACTERS]
    return f"{base[:_KEPT_CHARACTERS].rstrip('.-')}-{digest}"


def base_in(class_name: str) -> str | None:
    """The base as a managed name spells it, perhaps shortened; None for any other class."""
    form = _NAME.fullmatch(class_name)
    return form[1] if form else None
