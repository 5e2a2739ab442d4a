import pytest

from sandbox import objects
from tests.support.commands import ON_EXAMPLES, answer, error_of, podrank, saved
from tests.support.ranks import PREEMPT


def explain(*arguments):
    return answer("explain", *arguments, *ON_EXAMPLES)


def test_an_old_pod_has_two_ranks_and_every_guard_is_listed(tmp_path):
    pod = objects.pod(
        "db",
        labels={"app": "db", "podrank.io/preemptible": "false"},
        status=objects.running_status(),
        cpu=1,
        node="n1",
        priority=0,
        preemptionPolicy=PREEMPT,
    )
    snapshot = saved(
        tmp_path / "s", objects.namespace("default"), pod, objects.pdb("db", selector={"app": "db"})
    )
    policy = saved(tmp_path / "p", {"victims": {"minRuntime": "1h"}})
    found = answer("explain", "pod/db", "--snapshot", snapshot, "--policy", policy)
    assert (found["stored"]["priority"], found["effective"]["priority"]) == (0, 9500)
    assert found["effective"]["reason"].startswith("koord-prod is the tier")
    assert [each["reason"] for each in found["guards"]] == ["Protected", "MinRuntime", "DisruptionBudget"]
    assert found["plan"] is None


@pytest.mark.parametrize(
    ("target", "victim"),
    [("pod/checkout-1", "reports-0"), ("reservation/launch-day", "spare"), ("podgroup/retrain", "sweep-0")],
)
def test_whatever_waits_gets_a_plan(target, victim):
    placements = explain(target, "-A")["plan"]["placements"]
    assert [each["name"] for placement in placements for each in placement["victims"]] == [victim]
    assert victim in podrank("explain", target, "-A", *ON_EXAMPLES).stdout


@pytest.mark.parametrize(
    ("arguments", "guard"),
    [
        (["reservation/unmarked"], "ReservationNotMarked"),
        (["rsv/no-priority"], "ReservationHasNoPriority"),
        (["podgroups.scheduling.volcano.sh/ml/sweep"], "GangMinimum"),
        (["po/billing-0", "-n", "legacy"], "NotOptedIn"),
    ],
)
def test_guards(arguments, guard):
    assert [each["reason"] for each in explain(*arguments)["guards"]] == [guard]


def test_one_verdict():
    assert explain("pod/reports-0", "-n", "shop", "--by", "pod/checkout-1")["preemptible"]
    result = podrank("explain", "pod/billing-0", "-n", "legacy", "--by", "pod/shop/checkout-1", *ON_EXAMPLES)
    assert result.stdout.startswith("Pod shop/checkout-1 may not preempt Pod legacy/billing-0: NotOptedIn\n")


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["pod/web-0"], "Pod default/web-0 was not found; there is one in shop"),
        (["pod/nobody", "-A"], "no namespace has a Pod nobody"),
        (["deployment/web"], "is not pod/NAME"),
        (["pod/web-0", "--context", "a"], "not both"),
    ],
)
def test_mistakes(arguments, expected):
    assert expected in error_of("explain", *arguments, *ON_EXAMPLES)
