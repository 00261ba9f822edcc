"""The loopback system that every benchmark calls. It waits as long as the case tells it to."""

import asyncio
import json
import socket
import time
from collections import deque
from functools import cache

from aiohttp import web

SLOTS, PER_SECOND = 128, 40

stats = {
    "refused": 0,
    "calls": 0,
    "judge_calls": 0,
    "streams": 0,
    "busy_s": 0.0,
    "first_at": None,
    "last_at": None,
    "busy_by_last_s": 0.0,
}
in_flight = 0
ticked_at = 0.0
slots = asyncio.Semaphore(SLOTS)
admitted = deque(maxlen=PER_SECOND)


def tick(change):
    """Integrates the number of calls in flight over time."""
    global in_flight, ticked_at
    now = time.monotonic()
    stats["busy_s"] += in_flight * (now - ticked_at)
    in_flight, ticked_at = in_flight + change, now
    if change > 0:
        stats.update(calls=stats["calls"] + 1, last_at=now, busy_by_last_s=stats["busy_s"])
        stats["first_at"] = stats["first_at"] or now


async def answer(request):
    case = await request.json()
    tick(+1)
    if case.get("wait"):
        await asyncio.sleep(case["wait"])
    tick(-1)
    label = case.get(request.query.get("side", "label"))
    return web.json_response({"answer": {"label": label, "text": "x" * case.get("pad", 0)}})


async def queueing(request):
    async with slots:
        return await answer(request)


async def throttling(request):
    now = time.monotonic()
    if len(admitted) == PER_SECOND and now - admitted[0] < 1:
        stats["refused"] += 1
        return web.Response(status=429, headers={"Retry-After": "1"})
    admitted.append(now)
    return await answer(request)


async def judge(request):
    await request.read()
    await asyncio.sleep(0.1)
    # Each tool reads its own key.
    return completion('{"rationale": "Fine.", "passed": true, "pass": true}')


async def instant_judge(request):
    asked = "winner" if b"winner" in await request.read() else "passed"
    return completion(json.dumps({"rationale": "Fine.", asked: 1 if asked == "winner" else True}))


def completion(verdict):
    message = {"role": "assistant", "content": verdict}
    choice = {"index": 0, "message": message, "finish_reason": "stop"}
    usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
    stats["judge_calls"] += 1
    return web.json_response({"model": "judge", "choices": [choice], "usage": usage})


def reply_to(n):
    """About 40 words. Each of the chat suite's checks fails on some cases."""
    return (
        f"The capital of France is {'Paris' if n % 10 else 'Lyon'}, which lies on a river and has "
        "been the seat of the government for most of the history of the country, as any atlas or "
        f"guide will tell you {'[1]' if n % 7 else 'too'}. {'Enjoy' if n % 13 else '4111' * 4}!"
    )


@cache
def events(reply):
    """As OpenAI streams a reply: its role, a chunk for each word, why it ended, and its usage."""
    words = reply.split()
    deltas = [{"role": "assistant", "content": ""}, *({"content": f"{each} "} for each in words)]
    choices = [{"delta": each, "finish_reason": None} for each in deltas]
    choices.append({"delta": {}, "finish_reason": "stop"})
    usage = {"prompt_tokens": 15, "completion_tokens": len(words), "total_tokens": 15 + len(words)}
    chunks = [{"choices": [{"index": 0, **each}]} for each in choices]
    chunks.append({"choices": [], "usage": usage})
    about = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": "small"}
    texts = [*(json.dumps(about | each) for each in chunks), "[DONE]"]
    return [f"data: {text}\n\n".encode() for text in texts]


async def stream(request):
    """The question starts with its case's number."""
    body = await request.json()
    stats["streams"] += body["stream"] is True
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    for event in events(reply_to(int(body["messages"][-1]["content"].split()[0]))):
        await response.write(event)
    return response


async def take_stats(request):
    taken = dict(stats)
    stats.update(calls=0, judge_calls=0, streams=0, busy_s=0.0, first_at=None, last_at=None)
    stats["refused"] = 0
    return web.json_response(taken)


if __name__ == "__main__":
    app = web.Application()
    app.add_routes(
        [
            web.post("/", answer),
            web.post("/queueing", queueing),
            web.post("/throttling", throttling),
            web.post("/v1/chat/completions", judge),
            web.post("/instant/v1/chat/completions", instant_judge),
            web.post("/streaming/v1/chat/completions", stream),
            web.get("/stats", take_stats),
        ]
    )
    listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
    print(f"http://127.0.0.1:{listener.getsockname()[1]}/", flush=True)
    web.run_app(app, sock=listener, access_log=None, print=None, backlog=1024)
