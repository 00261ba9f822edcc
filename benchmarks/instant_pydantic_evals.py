"""The suite of floor.py in pydantic-evals, on an aiohttp client. Prints how many cases passed."""

import asyncio
import json
import sys
from dataclasses import dataclass
from pathlib import Path

import aiohttp
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import Evaluator


@dataclass
class SameLabel(Evaluator):
    """Async, which costs it less than a thread for each case."""

    async def evaluate(self, ctx):
        return ctx.output["label"] == ctx.expected_output["label"]


async def main(url, concurrency):
    cases = [
        Case(name=case["id"], inputs=case["input"], expected_output=case["expected"])
        for case in map(json.loads, Path("cases.jsonl").read_text().splitlines())
    ]
    dataset = Dataset(name="benchmark", cases=cases, evaluators=[SameLabel()])
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:

        async def answer(question):
            async with session.post(url, json=question) as response:
                return (await response.json())["answer"]

        report = await dataset.evaluate(answer, max_concurrency=concurrency, progress=False)
    print(sum(case.assertions["SameLabel"].value for case in report.cases))


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], int(sys.argv[2])))
