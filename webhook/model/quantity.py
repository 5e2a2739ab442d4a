"""Kubernetes quantities, such as `500m`, `1.5Gi` and `2e3`, as whole thousandths."""

import re
from collections.abc import Mapping
from decimal import ROUND_UP, Context, Decimal
from functools import lru_cache

from webhook.model.errors import Unreadable

Quantity = str | int | float
"""Files may hold `cpu: 0.5`; the API server always sends text."""

Resources = Mapping[str, int]
"""Thousandths of a unit, by resource name. Shared between objects, so never changed in place."""

UNIT = 1000
MAX_LENGTH = 64
"""Far above the 29 characters that an int64 with nine decimals takes."""

_LARGEST = Decimal((2**63 - 1) * UNIT)
_EXACT = Context(prec=2 * MAX_LENGTH, rounding=ROUND_UP)
_FORM = re.compile(r"([+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+))(?:([KMGTPE]i)|([numkMGTPE])|[eE]([+-]?[0-9]{1,4}))?")
_POWER_OF_1024 = {"Ki": 1, "Mi": 2, "Gi": 3, "Ti": 4, "Pi": 5, "Ei": 6}
_POWER_OF_10 = {"n": -9, "u": -6, "m": -3, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}


def parse_quantity(quantity: Quantity) -> int:
    """Rounds away from zero and stops at int64, as Kubernetes does."""
    text = str(quantity).strip()
    if len(text) > MAX_LENGTH:
        raise Unreadable(f"a quantity has {len(text)} characters; the limit is {MAX_LENGTH}")
    return _thousandths(text)


@lru_cache(maxsize=4096)
def _thousandths(text: str) -> int:
    form = _FORM.fullmatch(text)
    if form is None:
        raise Unreadable(f"{text!r} is not a quantity such as 500m, 2 or 1Gi")
    number, binary, decimal, exponent = form.groups()
    amount = _EXACT.multiply(Decimal(number), UNIT * 1024 ** _POWER_OF_1024.get(binary, 0))
    amount = _EXACT.scaleb(amount, int(exponent) if exponent else _POWER_OF_10.get(decimal, 0))
    return int(_EXACT.to_integral_value(max(-_LARGEST, min(amount, _LARGEST))))


def parse_resources(quantities: Mapping[str, Quantity] | None) -> dict[str, int]:
    amounts = {}
    for name, quantity in (quantities or {}).items():
        try:
            amounts[name] = amount = parse_quantity(quantity)
        except Unreadable as error:
            raise Unreadable(f"{name}: {error}") from None
        if amount < 0:
            raise Unreadable(f"{name}: {quantity!r} is negative")
    return amounts


def add_into(total: dict[str, int], more: Resources) -> None:
    for name, amount in more.items():
        total[name] = total.get(name, 0) + amount


def raise_to(total: dict[str, int], floor: Resources) -> None:
    for name, amount in floor.items():
        if amount > total.get(name, 0):
            total[name] = amount
