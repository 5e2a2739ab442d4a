"""Evictions under one budget take turns, and one that the API server keeps waiting holds up no other."""

import asyncio

from webhook.controller.client import Client


async def test_evictions_under_one_budget_do_not_overlap_and_others_need_not_wait():
    client, steps = Client(None, None, lambda: None), []

    async def evict(budget, name):
        async with client.budget_turn("shop", budget):
            steps.append(f"{name} begins")
            await asyncio.sleep(0)
            steps.append(f"{name} ends")

    await asyncio.gather(evict("web", "a"), evict("web", "b"), evict("db", "c"))

    assert steps == ["a begins", "c begins", "a ends", "c ends", "b begins", "b ends"]


async def test_a_slow_eviction_loses_its_turn():
    client, overtaken = Client(None, None, lambda: None), asyncio.Event()

    async def slow():
        async with client.budget_turn("shop", "web"):
            return await overtaken.wait()

    async def quick():
        async with client.budget_turn("shop", "web"):
            overtaken.set()

    assert await asyncio.wait_for(asyncio.gather(slow(), quick()), 60) == [True, None]
