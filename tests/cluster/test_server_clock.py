from email.utils import formatdate

import pytest

from webhook.cluster.server_clock import ServerClock

TRUE = 2_000_000_000.5


class Machine:
    def __init__(self, error=0):
        self.error, self.elapsed = error, 0
        self.clock = ServerClock(lambda: TRUE + self.elapsed + self.error, lambda: self.elapsed)


@pytest.mark.parametrize(("error", "left"), [(0, 0), (1.5, 1.5), (-30, 0), (16 * 86400, 0)])
def test_only_a_clock_that_is_clearly_wrong_is_corrected(error, left):
    machine = Machine(error)
    machine.clock.observe(formatdate(TRUE, usegmt=True), round_trip=0.01)
    machine.elapsed = 7

    assert machine.clock.now() == TRUE + 7 + left


def test_a_step_is_corrected_before_the_next_answer():
    machine = Machine()
    machine.clock.observe(formatdate(TRUE, usegmt=True), round_trip=0.01)
    machine.error = 86400

    assert machine.clock.now() == TRUE


@pytest.mark.parametrize(("date", "round_trip"), [(formatdate(TRUE, usegmt=True), 20), ("", 0), ("soon", 0)])
def test_a_late_or_unreadable_date_changes_nothing(date, round_trip):
    machine = Machine(error=86400)
    machine.clock.observe(formatdate(TRUE, usegmt=True), round_trip=0.01)
    machine.elapsed = 20
    machine.clock.observe(date, round_trip)

    assert machine.clock.now() == TRUE + 20
