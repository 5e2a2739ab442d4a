"""A plan for a gang of 256 pods, where every victim is a whole gang.

The sidecar holds 5,000 nodes and 150,000 pods from the replay server. Each pod belongs to a gang of 4 to 32
that is scattered over the nodes and has none to spare. The gangs that wait have 256 pods or a tenth of that,
all alike or each with requests of its own. Figures are the caller's round trip, as medians of five. Every
plan must place every pod, make room for it, and leave no gang in part.
"""

from collections.abc import Iterator
from functools import partial

from benchmarks.cluster import TRAINING
from benchmarks.preemptions import Examiner, replayed_sidecar
from benchmarks.results import Row
from benchmarks.run import Run


def measure(run: Run) -> Iterator[Row]:
    cluster = run.cluster(TRAINING)
    examiner = Examiner(cluster)
    with replayed_sidecar(run, cluster) as (sidecar, _):
        examiner.plan_gang(sidecar)
        for unlike, pods in ((False, "like pods"), (True, "unlike pods")):
            full, tenth = (gang for gang in cluster.waiting_gangs if gang.unlike == unlike)
            plans = {gang.name: partial(examiner.plan_gang, sidecar, gang) for gang in (full, tenth)}
            times = run.medians(5, plans)
            what = f"A plan for {full.replicas} {pods} against whole gangs"
            yield Row(what, times[full.name], "ms", at_most=1000)
            smaller, growth = f"for {tenth.replicas}", full.replicas / tenth.replicas
            yield Row(what, times[full.name], "ms", smaller, times[tenth.name], at_most=growth)
