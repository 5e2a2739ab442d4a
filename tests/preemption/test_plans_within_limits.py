"""Full nodes, on which few of the many sets of victims are within the budgets."""

import random

import pytest

from sandbox.objects import node
from tests.support.clusters import budget, cluster_of, placements, plan_for, running, waiting


@pytest.mark.parametrize("apps", ["a", "abc"])
@pytest.mark.parametrize("seed", range(5))
def test_only_the_largest_of_a_hundred_unlike_pods_will_do(apps, seed):
    rng = random.Random(seed)
    sizes = rng.sample(range(100, 4000), 100)
    by_app = {app: sorted(sizes[start :: len(apps)]) for start, app in enumerate(apps)}
    pods = [
        running(f"p{size}", rng.randint(1, 9), cpu=f"{size}m", labels={"app": app})
        for app, own in by_app.items()
        for size in own
    ]
    largest = [size for own in by_app.values() for size in own[-3:]]
    cluster = cluster_of(node("n1", cpu=f"{sum(sizes)}m"), *pods, *(budget(app, 3) for app in apps))
    _, victims = placements(plan_for(cluster, waiting(cpu=f"{sum(largest)}m")))["preemptor"]
    assert set(victims) == {f"p{size}" for size in largest}
    assert not plan_for(cluster, waiting(cpu=f"{sum(largest) + 1}m")).feasible
