"""The least that any tool must do: call, compare, and insert into SQLite."""

import asyncio
import json
import sqlite3
import sys
from pathlib import Path

import aiohttp


async def main(url, concurrency):
    cases = map(json.loads, Path("cases.jsonl").read_text().splitlines())
    database = sqlite3.connect("floor.sqlite")
    database.execute("CREATE TABLE IF NOT EXISTS results (id, output, passed)")

    async def work(session):
        for case in cases:
            async with session.post(url, json=case["input"]) as response:
                output = (await response.json())["answer"]
            row = case["id"], json.dumps(output), output["label"] == case["expected"]["label"]
            database.execute("INSERT INTO results VALUES (?, ?, ?)", row)

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        await asyncio.gather(*(work(session) for _ in range(concurrency)))
    database.commit()


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], int(sys.argv[2])))
