"""Quantities, durations, selectors and managed class names: named cases, then fuzzing."""

import math
import re
from contextlib import suppress
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from webhook.model.duration import parse_duration
from webhook.model.errors import Unreadable
from webhook.model.meta import parse_int32
from webhook.model.quantity import parse_quantity
from webhook.model.selector import Requirement, SelectorJson, read_selector
from webhook.policy.managed import base_in, managed_name, shortened

LARGEST = (2**63 - 1) * 1000
SUFFIXES = (
    {suffix: Fraction(1000) ** power for power, suffix in enumerate(["n", "u", "m", "", *"kMGTPE"], -3)}
    | {f"{letter}i": 1024**power for power, letter in enumerate("KMGTPE", 1)}
    | {f"e{power}": Fraction(10) ** power for power in (-90, -4, 0, 3, 30)}
)
UNITS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
DIGITS = st.text("0123456789", min_size=1, max_size=80)
INT32 = st.integers(-(2**31), 2**31 - 1)


@pytest.mark.parametrize(
    ("quantity", "thousandths"),
    [
        ("500m", 500),
        ("1.5Gi", 1536 * 2**20 * 1000),
        ("1E", 10**21),
        ("1E3", 10**6),
        (" +.5 ", 500),
        ("1n", 1),
        ("-1n", -1),
        (0.5, 500),
        (1e22, LARGEST),
        ("8Ei", LARGEST),
        pytest.param("m", 0, id="no digits"),
        pytest.param("1e99999999999", LARGEST, id="a long exponent"),
        pytest.param(f"1e{2**62 + 3}", 1_000_000, id="an exponent past 32 bits wraps"),
        pytest.param("1e-99999999999", 1, id="a long negative exponent"),
        pytest.param("9" * 2_000_000, LARGEST, id="two million digits"),
        pytest.param(f"1.{'0' * 200}1", 1001, id="a digit far behind the point"),
        pytest.param(f"0.{'0' * 199}1e200", 1000, id="digits and exponent cancel"),
    ],
)
def test_quantities(quantity, thousandths):
    assert parse_quantity(quantity) == thousandths


@pytest.mark.parametrize(
    "text",
    [
        "",
        "1K",
        "1ki",
        "1GB",
        "1 Gi",
        "1,5",
        "1_000",
        "1e",
        "1e1.5",
        "1.2.3",
        "--1",
        "nan",
        "\N{ARABIC-INDIC DIGIT ONE}",
        pytest.param("1" * 500_000 + "!", id="long digits"),
        pytest.param("1e" + "0" * 500_000 + "!", id="long exponent"),
    ],
)
def test_junk_is_no_quantity(text):
    with pytest.raises(Unreadable, match="is not a quantity") as raised:
        parse_quantity(text)
    assert len(str(raised.value)) < 200


@given(DIGITS | st.sampled_from("019"), DIGITS, st.sampled_from(sorted(SUFFIXES)))
def test_a_quantity_is_exact_and_rounded_up(whole, fraction, suffix):
    exact = Fraction(f"{whole}.{fraction}") * SUFFIXES[suffix] * 1000
    assert parse_quantity(f"{whole}.{fraction}{suffix}") == min(math.ceil(exact), LARGEST)


@given(st.text() | st.text("0123456789.+-eEiKMmn ") | st.floats() | st.integers())
def test_anything_is_a_quantity_or_unreadable(value):
    with suppress(Unreadable):
        assert abs(parse_quantity(value)) <= LARGEST


@pytest.mark.parametrize(
    ("text", "seconds"), [("0", 0), ("90s", 90), ("1h30m", 5400), ("1.5h", 5400), ("24h0m0s", 86400)]
)
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "10", "1d", "-1s", "1h 30m", "1H", ".s", "1s\n"])
def test_junk_is_no_duration(text):
    with pytest.raises(Unreadable, match="is not a duration"):
        parse_duration(text)


@given(st.lists(st.tuples(st.integers(0, 10**9), st.sampled_from(sorted(UNITS))), min_size=1, max_size=8))
def test_a_duration_is_the_sum_of_its_parts(parts):
    text = "".join(f"{number}{unit}" for number, unit in parts)
    assert parse_duration(text) == pytest.approx(sum(number * UNITS[unit] for number, unit in parts))


@given(st.text() | st.text("0123456789.hmsun-"))
def test_anything_is_a_duration_or_unreadable(text):
    with suppress(Unreadable):
        assert 0 <= parse_duration(text) < math.inf


@given(st.integers(-(2**32), 2**32) | st.sampled_from([2**31, 2**31 - 1, -(2**31), -(2**31) - 1]))
def test_an_int32_is_read_back_only_in_range(number):
    assert parse_int32(str(number)) == (number if -(2**31) <= number < 2**31 else None)


WORDS = st.sampled_from(["a", "b", "", "7", "-7", "1_0", "9" * 5000])
LABELS = st.dictionaries(st.sampled_from("xyz"), WORDS)
OPERATORS = st.sampled_from(["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt", "in", ""])
TERMS = st.builds(
    Requirement, st.sampled_from("xyz"), OPERATORS, st.none() | st.lists(WORDS, max_size=2).map(tuple)
)


@given(LABELS, st.lists(TERMS, max_size=2), LABELS)
def test_a_selector_is_refused_or_means_what_kubernetes_says(pairs, terms, labels):
    def meaning(term):
        listed = any(labels.get(term.key) == value for value in term.values or ())
        if term.values:
            return {"In": listed, "NotIn": not listed}.get(term.operator)
        return {"Exists": term.key in labels, "DoesNotExist": term.key not in labels}.get(term.operator)

    meanings, selector = list(map(meaning, terms)), SelectorJson(pairs, tuple(terms))
    if None in meanings:
        with pytest.raises(Unreadable, match="operator"):
            read_selector(selector)
    else:
        assert read_selector(selector).matches(labels) == (pairs.items() <= labels.items() and all(meanings))


@given(st.sampled_from(["Gt", "Lt"]), st.lists(WORDS, max_size=2), st.none() | WORDS)
def test_only_one_plain_number_is_compared(operator, values, value):
    expected = (value, values) == (("7", ["-7"]) if operator == "Gt" else ("-7", ["7"]))
    assert Requirement("x", operator, tuple(values)).accepts(value) == expected


SUBDOMAIN = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*"
PIECES = st.sampled_from(["a", "b-c", "0", "minus1", "never", "podrank", "x" * 19, "y" * 18 + "-z"])
BASES = st.lists(PIECES, min_size=1, max_size=10).map(".".join)
CLASSES = st.tuples(BASES, INT32, st.sampled_from(["Never", "PreemptLowerPriority"]))


@given(CLASSES)
def test_a_managed_name_is_valid_and_gives_its_base_back(parts):
    name = managed_name(*parts)
    assert len(name) <= 63
    assert re.fullmatch(SUBDOMAIN, name)
    assert base_in(name) in (parts[0], shortened(parts[0]))


@given(st.lists(CLASSES, unique=True))
def test_unlike_classes_have_unlike_names(classes):
    assert len({managed_name(*parts) for parts in classes}) == len(classes)


@given(st.text() | BASES)
def test_only_a_managed_name_has_a_base(name):
    assert base_in(name) is None or (
        name.startswith(f"podrank.{base_in(name)}.") and name.endswith(("never", "preempt"))
    )
