"""A plan for a gang of 256 pods on 5,000 nodes, where every victim is a whole gang.

Each running pod belongs to a gang of 4 to 32 that is scattered over the nodes and has none to spare. The
gangs that wait have 256 pods or a tenth of that, all alike or each with requests of its own. Figures are the
caller's round trip, as medians of five. Every plan must place every pod, make room for it, and leave no gang
in part.

There are two clusters, from the replay server. In the first, 40,000 large pods each make room for one that
waits, so ten times the gang needs ten times the victims. The second has 150,000 pods of all sizes. Its few
cheap gangs run out, so the victims grow far faster. In both, the time may grow only as the gang does.
"""

from collections.abc import Iterator
from functools import partial

from benchmarks.cluster import LARGE_PODS, TRAINING, Size
from benchmarks.preemptions import Examiner, replayed_sidecar
from benchmarks.results import Row
from benchmarks.run import Run


def _measure(run: Run, size: Size) -> Iterator[Row]:
    cluster = run.cluster(size)
    examiner = Examiner(cluster)
    with replayed_sidecar(run, cluster) as (sidecar, _):
        examiner.plan_gang(sidecar)
        for unlike, pods in ((False, "like pods"), (True, "unlike pods")):
            full, tenth = (gang for gang in cluster.waiting_gangs if gang.unlike == unlike)
            times = run.medians(
                5, {gang.name: partial(examiner.plan_gang, sidecar, gang) for gang in (full, tenth)}
            )
            what = f"A plan for {full.replicas} {pods} against whole gangs of {cluster.size.pods:,} pods"
            yield Row(what, times[full.name], "ms", at_most=1000)
            growth = full.replicas / tenth.replicas
            yield Row(
                what, times[full.name], "ms", f"for {tenth.replicas}", times[tenth.name], at_most=growth
            )


def measure(run: Run) -> Iterator[Row]:
    yield from _measure(run, LARGE_PODS)
    yield from _measure(run, TRAINING)
