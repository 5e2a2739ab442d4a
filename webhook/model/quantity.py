"""Kubernetes quantities, such as `500m`, `1.5Gi` and `2e3`, as whole thousandths."""

import re
from collections.abc import Mapping
from ctypes import c_int32
from decimal import MAX_EMAX, MIN_EMIN, ROUND_UP, Context, Decimal
from functools import lru_cache

from webhook.model.errors import Unreadable

Quantity = str | int | float
"""Files may hold `cpu: 0.5`; the API server always sends text."""

Resources = Mapping[str, int]
"""Thousandths of a unit, by resource name. Shared between objects, so never changed in place."""

UNIT = 1000

_REMEMBERED_LENGTH = 64
"""Far above the 29 characters that an int64 with nine decimals takes. The API server sets no limit."""
_LARGEST = Decimal((2**63 - 1) * UNIT)
_UPWARDS = Context(prec=64, rounding=ROUND_UP, Emin=MIN_EMIN, Emax=MAX_EMAX)
"""Any precision above that of `_LARGEST` leaves the rounded-up result exact."""
_FORM = re.compile(
    r"(?=.)([+-]?)([0-9]*+)\.?+([0-9]*+)(?:([KMGTPE]i)|([numkMGTPE])|[eE]([+-]?)0*([0-9]{1,19}))?"
)
"""Kubernetes takes absent digits for zero, as in `m` or `.`."""
_POWER_OF_1024 = {"Ki": 1, "Mi": 2, "Gi": 3, "Ti": 4, "Pi": 5, "Ei": 6}
_POWER_OF_10 = {"n": -9, "u": -6, "m": -3, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}


def parse_quantity(quantity: Quantity) -> int:
    """Rounds away from zero, as Kubernetes does, and stops at int64."""
    text = str(quantity).strip()
    return _remembered(text) if len(text) <= _REMEMBERED_LENGTH else _thousandths(text)


def _thousandths(text: str) -> int:
    form = _FORM.fullmatch(text)
    if form is None:
        raise Unreadable(f"{text[:_REMEMBERED_LENGTH]!r} is not a quantity such as 500m, 2 or 1Gi")
    sign, whole, fraction, binary, decimal, exponent_sign, exponent = form.groups()
    # Kubernetes reads an int64 exponent and keeps 32 bits of it, so it stores 1e4294967296 and means 1.
    power = c_int32(int(exponent_sign + exponent)).value if exponent else _POWER_OF_10.get(decimal, 0)
    # Further out than this, any digits give the largest amount or the smallest.
    reach = len(text) + _UPWARDS.prec
    number = Decimal(f"0{whole}.{fraction}e{max(-reach, min(power, reach))}")
    amount = min(_UPWARDS.multiply(number, UNIT * 1024 ** _POWER_OF_1024.get(binary, 0)), _LARGEST)
    return int(_UPWARDS.to_integral_value(amount)) * (-1 if sign == "-" else 1)


_remembered = lru_cache(maxsize=4096)(_thousandths)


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
