"""The quantity parser against kube-apiserver's: the same texts are accepted, with the same values."""

import random
import re

from sandbox import objects
from sandbox.kube import ApiError
from webhook.model.errors import Unreadable
from webhook.model.quantity import parse_quantity

LARGEST = (2**63 - 1) * 1000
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
    f"1e{2**32}",
    f"1e-{2**32 + 2}",
    f"1e{2**62 + 3}",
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


def probe(kube, *limits):
    """A dry run gives 400 for a quantity that does not parse, and 422 for a minimum above its maximum."""
    try:
        kube.create(
            objects.ref("LimitRange", "probe", "default") | {"spec": {"limits": limits}}, dry_run=True
        )
    except ApiError as error:
        return error.status
    return 201


def between(kind, low, high):
    return {"type": kind, "min": {"memory": low}, "max": {"memory": high}}


def agrees(kube, text):
    """The API server itself compares the text with podrank's value, from both sides."""
    if (amount := ours(text)) is None:
        return probe(kube, between("Pod", text, text)) == 400
    exact = f"{amount}m"
    below, above = between("Pod", exact, text), between("Container", text, exact)
    # podrank stops at int64, which only some of the API server's forms do.
    return probe(kube, *{LARGEST: [below], -LARGEST: [above]}.get(amount, [below, above])) == 201


def test_podrank_reads_a_quantity_as_the_api_server_does(kube):
    rng = random.Random(1)
    texts = {*NAMED, *(random_text(rng) for _ in range(1000))}
    # By an accident of its parser, the API server reads `Ti` as zero and refuses `Pi`. podrank takes both.
    texts = {text for text in texts if not re.fullmatch(r"[+-]?\.?([PE]i|e-12)", text)}
    assert sorted(text for text in texts if not agrees(kube, text)) == []
    assert 0.3 < sum(ours(text) is not None for text in texts) / len(texts) < 0.9


def test_the_probe_notices_a_thousandth(kube):
    assert probe(kube, between("Pod", "1024001m", "1Ki")) == 422
    assert probe(kube, between("Container", "1Ki", "1023999m")) == 422
