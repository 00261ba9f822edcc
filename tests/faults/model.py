"""A system that answers at random and remembers every answer that it gave, and its judge."""

import json
import random
import time
from itertools import count
from typing import NamedTuple

from tests.support.chat import SSE, FakeChat, pieces, sse
from tests.support.judge import FakeJudge
from tests.support.system import Raw

PROTOCOLS = ["JSON", "server-sent events", "JSON lines", "OpenAI stream", "Anthropic stream"]
MISHAPS = ["429", "503", "cut short", "error inside a 200", "stall"]
_OVERLOADED = {"type": "error", "error": {"code": 503, "message": "Try again."}}


class Said(NamedTuple):
    variant: str
    case: int
    is_right: bool


class Model(FakeChat):
    """No two answers are alike, so a stored one can be traced to the call that gave it."""

    def __init__(self, project, protocol, rates, seed):
        super().__init__(project)
        self.protocol, self.rates, self.respond = protocol, rates, self._respond
        self.reply = lambda messages: self._text(*messages[0]["asked"])
        self.said = {}  # by the text of the answer
        self.mishaps = {}  # by case; each happens once
        self.script = {}  # the verdicts to give before any random ones, by variant and case
        self.error_rate, self.down_with, self.latency_s = 0, None, 0.01
        self.judge = None
        self._luck, self._numbers = random.Random(seed), count()

    def settings(self):
        """Those of a project that calls it, with a variant for each rate."""
        first, kind = next(iter(self.rates)), "http"
        system = {"url": self.url, "body": {"model": first, "case": "{{ input }}"}}
        if self.protocol == "JSON":
            system["output_path"] = "text"
        elif self.protocol.endswith("stream"):
            provider = self.protocol.split()[0].lower()
            kind, system = "chat", self.options(provider, model=first, stream=True)
        else:
            lines = self.protocol == "JSON lines"
            system["stream"] = {"format": "ndjson" if lines else "sse", "delta_path": "text"}
        path = "system.chat.model" if kind == "chat" else "system.http.body.model"
        matrix = {"matrix": {path: list(self.rates)}} if len(self.rates) > 1 else {}
        return {"system": {"name": "bot", "version": "v1", kind: system}, **matrix}

    def asked(self, call):
        body = call.body
        return body["model"], int(
            body["messages"][0]["content"] if "messages" in body else body["case"]
        )

    def _respond(self, call):
        time.sleep(self.latency_s)
        if self.down_with:
            return Raw(status=self.down_with)
        if self._luck.random() < self.error_rate:
            return Raw(b"the model failed", 400)
        asked = self.asked(call)
        mishap = self.mishaps.pop(asked[1], "")
        if mishap.isdigit():
            return Raw(status=int(mishap))
        if mishap == "stall":
            time.sleep(0.2)
        sound = self._sound(call, asked)
        whole = b"".join(sound.body)
        if mishap == "cut short":  # before the event that says that it is whole
            sent = whole[: self._luck.randint(whole.index(b"{") + 1, len(whole) // 2)]
            length = {"Content-Length": len(whole)} if self.protocol == "JSON" else {}
            return Raw(sent, headers=sound.headers | length)
        if mishap == "error inside a 200":
            begun = sound.body[: len(sound.body) // 2]
            return Raw([*begun, *self._framed(_OVERLOADED)], headers=sound.headers)
        return Raw(whole, headers=sound.headers)

    def _sound(self, call, asked):
        if self.protocol.endswith("stream"):
            call.body["messages"][0]["asked"] = asked
            return self._chat(call)
        if self.protocol == "JSON":
            return Raw(self._framed({"text": self._text(*asked)}))
        deltas = ({"text": each} for each in pieces(self._text(*asked), self._luck))
        return Raw(self._framed(*deltas, {"done": True}), headers=SSE)

    def _framed(self, *events):
        if self.protocol.startswith("JSON"):
            return [json.dumps(each).encode() + b"\n" for each in events]
        return sse(*events)

    def _text(self, variant, case):
        scripted = self.script.get((variant, case))
        is_right = scripted.pop() if scripted else self._luck.random() < self.rates[variant]
        text = f"{'yes' if is_right else 'no'}, in wording {next(self._numbers)}."
        self.said[text] = Said(variant, case, is_right)
        return text


class Judge(FakeJudge):
    """Its verdicts are true, so any that differs or is missing is the product's doing."""

    def __init__(self, project, seed):
        super().__init__(project)
        self.verdict, self.down_with = self._verdict, None
        self._luck, self._seen = random.Random(seed), set()

    def _verdict(self, prompt):
        time.sleep(self._luck.choice([0.01] * 19 + [0.2]))
        is_new = prompt not in self._seen
        self._seen.add(prompt)
        if self.down_with or (is_new and self._luck.random() < 0.03):
            return Raw(status=self.down_with or self._luck.choice([429, 503]))
        return {"rationale": "So.", "passed": "yes, in wording" in prompt}
