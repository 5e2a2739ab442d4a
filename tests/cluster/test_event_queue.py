from collections import Counter

from webhook.cluster.event_queue import Content, EventLimits, EventQueue, ObjectRef

LIMITS = EventLimits()


def pod(name="web", namespace="shop"):
    return ObjectRef("v1", "Pod", namespace, name, f"{namespace}/{name}")


def emit(queue, about, message="why", at=0):
    return queue.add(about, "Reason", Content(message, "Warning", {}), at)


def write(queue, at, most=10**6):
    """The name and message of each Event that is written."""
    written = []
    while len(written) < most and (series := queue.take(at)):
        queue.written(series, series.latest, at)
        written.append((series.about.name, series.latest.message))
    return written


def test_a_repeat_is_no_news_and_is_written_only_before_it_would_expire():
    queue = EventQueue(LIMITS)
    news, writes = [], []
    for at in range(0, 7200, 10):
        news += [at] * emit(queue, pod(), at=at)
        writes += [at] * len(write(queue, at))

    assert (news, writes) == ([0], [0, 1800, 3600, 5400])


def test_of_the_changes_within_a_minute_the_last_is_written_without_being_emitted_again():
    queue = EventQueue(LIMITS)
    emit(queue, pod(), "first")
    write(queue, at=0)

    assert [emit(queue, pod(), message, at=1) for message in ("second", "third")] == [False, False]

    assert write(queue, at=59) == []
    assert write(queue, at=60) == [("web", "third")]
    assert emit(queue, pod(), "third", at=61)


def test_a_change_during_the_write_is_not_lost():
    queue = EventQueue(LIMITS)
    emit(queue, pod(), "first")
    series = queue.take(0)
    sent = series.latest
    emit(queue, pod(), "second")
    queue.written(series, sent, 0)

    assert write(queue, at=60) == [("web", "second")]


def test_each_of_300_objects_that_wait_for_hours_always_has_an_event():
    queue = EventQueue(LIMITS)
    last_written = {}
    for at in range(0, 3 * 3600, 60):
        for number in range(300):
            emit(queue, pod(f"pod-{number}"), at=at)
        last_written |= {name: at for name, _ in write(queue, at, most=100)}
        assert at < 120 or (len(last_written) == 300 and min(last_written.values()) > at - 3600)


def test_namespaces_take_turns():
    queue = EventQueue(LIMITS)
    for number in range(1000):
        emit(queue, pod(f"flood-{number}", "noisy"))
    emit(queue, pod())

    assert ("web", "why") in write(queue, at=0, most=2)


def test_a_full_queue_forgets_the_longest_backlog_and_takes_it_again_later():
    queue = EventQueue(EventLimits(remembered=10))
    emit(queue, pod())
    flood = [pod(f"flood-{number}", "noisy") for number in range(30)]
    seen = Counter()
    for at in range(5):
        for each in flood:
            if each.name not in seen:
                emit(queue, each, at=at)
        assert len(queue) == 10
        seen.update(name for name, _ in write(queue, at))

    assert set(seen) == {"web", *(each.name for each in flood)}


def test_a_failed_write_is_retried_and_holds_up_only_its_namespace():
    queue = EventQueue(LIMITS)
    emit(queue, pod("refused", "full"))
    tries = []
    for at in range(100):
        if series := queue.take(at):
            tries.append(at)
            queue.failed(series, at)
    emit(queue, pod(), at=99)

    assert tries == [0, 1, 2, 4, 8, 16, 32, 62, 92]
    assert write(queue, at=99) == [("web", "why")]
    assert write(queue, at=122) == [("refused", "why")]


def test_what_is_no_longer_emitted_is_forgotten():
    queue = EventQueue(LIMITS)
    emit(queue, pod())
    write(queue, at=0)

    assert (write(queue, at=3600), len(queue)) == ([], 0)
