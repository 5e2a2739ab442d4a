"""From the bytes of a policy file to a `Policy`, or to an error that names the key and the fix."""

import msgspec

from webhook.files.yaml_reader import line_of, read_yaml
from webhook.model.errors import Unreadable
from webhook.model.text import Misread, as_utf8
from webhook.policy.schema import Policy
from webhook.policy.shape import Mistake, checked
from webhook.policy.validation import mistakes

MAX_POLICY_BYTES = 1 << 20
"""What a ConfigMap can hold."""


class InvalidPolicy(Exception):
    pass


def parse_policy(content: bytes) -> Policy:
    if len(content) > MAX_POLICY_BYTES:
        raise InvalidPolicy(f"it is larger than {MAX_POLICY_BYTES >> 20} MiB, the limit for a policy")
    try:
        return _parse(as_utf8(content))
    except Unreadable as error:
        raise InvalidPolicy(str(error)) from None


def _parse(content: bytes) -> Policy:
    policy = None
    for number, document in enumerate(read_yaml(content, strict=True)):
        if document is None:
            continue
        try:
            if policy is not None:
                raise Mistake((), "a policy is one YAML document; remove the --- above this line")
            policy = msgspec.convert(checked(document), Policy)
            for mistake in mistakes(policy):
                raise mistake
        except Mistake as mistake:
            raise Misread(line_of(content, number, mistake.path), str(mistake)) from None
    return policy or Policy()
