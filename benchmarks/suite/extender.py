"""The time that the kube-scheduler extender adds, at rest and while the sidecar is busy.

The sidecar holds 5,000 nodes and 150,000 pods from the replay server. Each call offers 500 nodes by UID, with
the victims that kube-scheduler's algorithm picks; on 50 nodes one of them is protected. Every answer must
name one node, with victims that may go and that make room. Times are the caller's round trip over TLS.

At rest, the figure is the median of five means of 20 calls, each for a new preemptor. It is set against the
PostFilter time of the plan benchmark, whose cluster is smaller.

While busy, a call is sent every 50 ms whether or not the last has been answered, so a stall counts against
every call that it delays. The sidecar is in turn listing all pods again, taking 1,000 pod events a second,
and planning for a group of 256 pods over and over. A quick 503 is a proper answer then, but it must not
flatter the figure: the p99 is the worse of that over all answers and that over the 200s.
"""

import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import cycle

from benchmarks.cluster import LARGE
from benchmarks.preemptions import EXTENDER_PATH, Examiner, Offer, replayed_sidecar
from benchmarks.results import Row
from benchmarks.run import Run, percentile_99, require, timed_post
from benchmarks.suite import plan
from sandbox.http import Reply
from sandbox.podrank import Podrank

CALL_INTERVAL = 0.05
CALLERS = 40
"""Enough to keep calling through a stall of two seconds."""
EVENT_RATE = 1000
P99_MILLISECONDS = 250


def _at_rest(sidecar: Podrank, examiner: Examiner, offers: Sequence[Offer]) -> float:
    def call(offer: Offer) -> float:
        milliseconds, answer = timed_post(sidecar, EXTENDER_PATH, offer.body)
        examiner.check_extender(offer, answer)
        return milliseconds

    means = (statistics.mean(map(call, offers[first : first + 20])) for first in range(0, len(offers), 20))
    return statistics.median(means)


def _while_busy(
    sidecar: Podrank, examiner: Examiner, offers: Sequence[Offer], what: str, work: Callable[[], object]
) -> Row:
    def call(offer: Offer, due: float) -> tuple[Offer, Reply, float]:
        reply = sidecar.https.post(EXTENDER_PATH, offer.body)
        return offer, reply, (time.perf_counter() - due) * 1000

    calls, turn = [], cycle(offers)
    with ThreadPoolExecutor(CALLERS + 1) as pool:
        working = pool.submit(work)
        while not working.done():
            calls.append(pool.submit(call, next(turn), time.perf_counter()))
            wait([working], CALL_INTERVAL)
        working.result()
    every, served = [], []
    for offer, reply, milliseconds in (each.result() for each in calls):
        require(reply.status in (200, 503), f"the extender answered {reply.status}: {reply.text[:300]}")
        every.append(milliseconds)
        if reply.status == 200:
            examiner.check_extender(offer, reply.json())
            served.append(milliseconds)
    require(served, f"during {what} every answer was 503")
    note = f"{len(every) - len(served)} of {len(every)} were 503; slowest {max(every):.0f} ms"
    p99 = max(percentile_99(every), percentile_99(served))
    return Row(f"Extender p99 during {what}", p99, "ms", at_most=P99_MILLISECONDS, note=note)


def measure(run: Run) -> Iterator[Row]:
    post_filter = plan.measure(run)[-1].peer_figure
    cluster, seconds = run.cluster(LARGE), run.pick(10, 1)
    examiner = Examiner(cluster)
    offers = examiner.offers(run.pick(100, 20))
    with replayed_sidecar(run, cluster) as (sidecar, replay):
        examiner.plan_pod(sidecar, 0)
        nodes, guarded = min((offer.nodes, offer.guarded_nodes) for offer in offers)
        note = f"{nodes} nodes offered, {guarded} with a protected victim"
        added = _at_rest(sidecar, examiner, offers)
        yield Row("Extender's added time", added, "ms", "PostFilter", post_filter, at_most=0.1, note=note)

        def plan_gangs() -> None:
            until = time.monotonic() + seconds
            while time.monotonic() < until:
                examiner.plan_gang(sidecar)

        def churn() -> None:
            replay.churn(seconds * EVENT_RATE, rate=EVENT_RATE, spared=examiner.offered_nodes)

        # Group plans come first: they are checked against the pods that the events replace.
        yield _while_busy(
            sidecar, examiner, offers, f"{cluster.size.waiting_gang}-pod group plans", plan_gangs
        )
        yield _while_busy(sidecar, examiner, offers, f"{EVENT_RATE:,} pod events a second", churn)
        yield _while_busy(sidecar, examiner, offers, "a relist", replay.force_relist)
