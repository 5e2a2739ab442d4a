"""Runs one watch in the test's own event loop."""

import asyncio
import json
from contextlib import asynccontextmanager

from sandbox.waiting import PATIENCE
from webhook.cluster.watch import Pace, Watch
from webhook.model.store import Table

QUICK = Pace(watch_seconds=1, grace=3, first_retry=0.01, longest_retry=0.1, absent_retry=0.02)


def write_kubeconfig(folder, cluster, token):
    config = {
        "clusters": [{"name": "a", "cluster": cluster}],
        "users": [{"name": "a", "user": {"token": token}}],
        "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
        "current-context": "a",
    }
    (path := folder / "kubeconfig").write_text(json.dumps(config))
    return path


@asynccontextmanager
async def following(api, kind, pace):
    watch = Watch(api, kind, Table(), pace)
    task = asyncio.create_task(watch.run())
    try:
        yield watch
    finally:
        task.cancel()
        await asyncio.wait([task])


async def eventually(condition):
    async with asyncio.timeout(PATIENCE):
        while not condition():  # noqa: ASYNC110 - the code under test signals nothing
            await asyncio.sleep(0.01)
