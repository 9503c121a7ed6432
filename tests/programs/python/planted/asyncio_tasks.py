"""Finished tasks are never dropped, and keep their results. Prints the bytes of those."""
import asyncio
import sys

tasks = []


async def fetch(number):
    await asyncio.sleep(0)
    return [f"row {row} of page {number}" for row in range(200)]  # planted


async def crawl():
    for first in range(0, 1200, 50):
        batch = [asyncio.create_task(fetch(first + i)) for i in range(50)]
        tasks.extend(batch)
        await asyncio.gather(*batch)


asyncio.run(crawl())
print(sum(sys.getsizeof(t.result()) + sum(map(sys.getsizeof, t.result())) for t in tasks))
