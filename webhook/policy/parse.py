"""From the bytes of a policy file to a `Policy`, or to an error that names the key and the fix."""

import msgspec

from webhook.policy.schema import Policy


class InvalidPolicy(Exception):
    pass


def parse_policy(content: bytes) -> Policy:
    try:
        return msgspec.convert(msgspec.yaml.decode(content) or {}, Policy)
    except msgspec.DecodeError as error:
        raise InvalidPolicy(str(error)) from None
