"""The quantity parser against kube-apiserver's: the same texts are accepted, with the same values."""

import random
import re

from sandbox import objects
from sandbox.kube import ApiError
from webhook.model.errors import Unreadable
from webhook.model.quantity import parse_quantity

SUFFIXES = [
    "",
    "",
    *"numkMGTPE",
    "Ki",
    "Mi",
    "Gi",
    "Ti",
    "Pi",
    "Ei",
    "e3",
    "E-2",
    "e+06",
    "e0",
    "e-12",
    "e25",
]
WRONG_SUFFIXES = ["K", "ki", "i", "e", "e+", "KiB", "mi", "e1.5", "Mi3", " m", "_0", "x", "ee1"]
NAMED = [
    "",
    " 1 ",
    "1" * 70,
    "1e10002",
    "0." + "0" * 70 + "1",
    "8Ei",
    "9223372036854775808",
    "1e00000000000000000001",
]


def random_text(rng):
    def digits():
        return "".join(rng.choices("0012345789", k=rng.choice([0, 1, 1, 2, 3, 7, 12, 20])))

    sign = rng.choice(["", "", "", "", "+", "-", "+-"])
    number = digits() + rng.choice(["", "", f".{digits()}", f".{digits()}", ".."])
    return sign + number + rng.choice(WRONG_SUFFIXES if rng.random() < 0.15 else SUFFIXES)


def ours(text):
    try:
        return parse_quantity(text)
    except Unreadable:
        return None


def canonical(kube, text):
    """As the API server would store it, or None. It checks no sign or range in a LimitRange's minimum."""
    limits = [{"type": "Container", "min": {"memory": text}}]
    try:
        stored = kube.create(
            objects.ref("LimitRange", "probe", "default") | {"spec": {"limits": limits}}, dry_run=True
        )
    except ApiError as error:
        assert error.status == 400, error  # noqa: PT017 - a refusal is one of the two outcomes
        return None
    return stored["spec"]["limits"][0]["min"]["memory"]


def test_podrank_reads_a_quantity_as_the_api_server_does(kube):
    rng = random.Random(1)
    stored = {text: canonical(kube, text) for text in (*NAMED, *(random_text(rng) for _ in range(1000)))}
    differences = {
        text: (ours(text), form) for text, form in stored.items() if ours(text) != (form and ours(form))
    }
    # The API server reads `Ti` as zero and refuses `Pi`, by an accident of its parser. podrank takes both.
    assert {text for text in differences if not re.fullmatch(r"[+-]?\.?([PE]i|e-12)", text)} == set(), (
        differences
    )
    # So the comparison rests only on reading a whole number and a suffix.
    assert all(
        re.fullmatch(r"-?[0-9]+([mkMGTPE]|[KMGTPE]i|e-?[0-9]+)?", form)
        for form in filter(None, stored.values())
    )
    assert 0.3 < sum(map(bool, stored.values())) / len(stored) < 0.9
