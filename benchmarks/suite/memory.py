"""Resident memory after a million admissions and a million pod events, beside that after ten thousand.

The webhook runs the large policy and is sent its mixed pods, each with a name and a label of its own. The
sidecar holds the large cluster while the replay server rolls every workload out anew, as fast as it can
be followed: new pods have new names, UIDs, labels and owners, so whatever outlives a pod shows. Each
reading waits until the sidecar knows the newest pod and has made a plan, so both include what it works out
only when asked.
"""

import json
from collections.abc import Iterator

from benchmarks.cluster import LARGE
from benchmarks.machine import resident_megabytes
from benchmarks.preemptions import replayed_sidecar, wait_until_seen
from benchmarks.results import Row
from benchmarks.run import Run, require, timed_post
from benchmarks.suite.policy import large_policy

EVENTS_PER_ORDER = 90_000
"""Few enough to be sent within a client's timeout."""


def _row(what: str, late: float, early: float, first: int) -> Row:
    return Row(what, late, "MB", f"after {first:,}", early, at_most=1.1)


def _admissions(run: Run, first: int, total: int) -> Row:
    readings, done = [], 0
    with large_policy(run) as (webhook, load):
        for goal in (first, total):
            while done < goal:
                done += load(seconds=run.pick(5, 1), stop_at=goal - done).answers
            readings.append(resident_megabytes(webhook.pid))
        require(webhook.metric("podrank_admissions_total") >= total, "the webhook counted too few admissions")
    return _row(f"Webhook memory after {total:,} admissions", readings[1], readings[0], first)


def _events(run: Run, first: int, total: int) -> Row:
    cluster = run.cluster(LARGE)
    with replayed_sidecar(run, cluster) as (sidecar, replay):

        def megabytes_after(events: int) -> float:
            for sent in range(0, events, EVENTS_PER_ORDER):
                newest = replay.churn(min(EVENTS_PER_ORDER, events - sent))
            wait_until_seen(sidecar, newest)
            _, plan = timed_post(
                sidecar, "/v1/plan", json.dumps({"preemptor": cluster.preemptor(0)}).encode()
            )
            require(plan["feasible"], f"no plan after the events: {plan['message']}")
            return resident_megabytes(sidecar.pid)

        early, late = megabytes_after(first), megabytes_after(total - first)
        require(sidecar.metric("podrank_cache_lists_total", resource="pods") == 1, "the sidecar listed again")
    return _row(f"Sidecar memory after {total:,} pod events", late, early, first)


def measure(run: Run) -> Iterator[Row]:
    first, total = run.pick((10_000, 1_000_000), (1000, 10_000))
    yield _admissions(run, first, total)
    yield _events(run, first, total)
