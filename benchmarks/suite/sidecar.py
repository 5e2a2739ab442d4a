"""What it costs the sidecar to hold 5,000 nodes, 150,000 pods of 6 to 8 KB, 500 PDBs and 1,000 gangs.

A third of the pods have a topology spread or an anti-affinity. A fifth have a claim, each with its volume and
attachment.

It lists them over TLS from the replay server. CPU is all that the process has used from its start until its
first plan is answered, so work that is put off until a request needs it counts too. Memory is the peak
resident size after that, further plans, a group plan and a full relist.
"""

from collections.abc import Iterator

from benchmarks.cluster import LARGE
from benchmarks.machine import cpu_seconds, peak_megabytes
from benchmarks.preemptions import Examiner, replayed_sidecar, wait_until_seen
from benchmarks.results import Row
from benchmarks.run import Run, require


def measure(run: Run) -> Iterator[Row]:
    cluster = run.cluster(LARGE)
    examiner, pods = Examiner(cluster), cluster.size.pods
    with replayed_sidecar(run, cluster) as (sidecar, replay):
        examiner.plan_pod(sidecar, 0)
        yield Row(f"Sidecar CPU to sync {pods:,} pods", cpu_seconds(sidecar.pid), "s", at_most=15)
        for number in range(1, 20):
            examiner.plan_pod(sidecar, number)
        examiner.plan_gang(sidecar)
        replay.force_relist()
        wait_until_seen(sidecar, cluster.replica(0).ref)
        examiner.plan_pod(sidecar, 20)
        cached = sidecar.metric("podrank_cache_objects", resource="pods")
        require(cached == pods + cluster.size.waiting_gang, f"the sidecar holds {cached:.0f} pods")
        claims = sidecar.metric("podrank_cache_objects", resource="persistentvolumeclaims")
        require(claims >= pods / 5, f"the sidecar holds {claims:.0f} claims")
        yield Row(f"Sidecar memory at {pods:,} pods", peak_megabytes(sidecar.pid), "MB", at_most=400)
