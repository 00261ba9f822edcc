"""A system that is a prompt and a model, with tools if it has any."""

import json
from collections.abc import Sequence
from copy import copy
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from oloproof_core.calls.access import Access
from oloproof_core.calls.streams import too_large
from oloproof_core.config.files import read_prompt
from oloproof_core.config.placeholders import literal
from oloproof_core.config.settings import MB, Count, Limits, Positive, Settings, Text, problem
from oloproof_core.config.source import read_data
from oloproof_core.errors import CallFailed, ConfigError
from oloproof_core.jsondata import Json, encode
from oloproof_core.models.base import Ask, Completion, History, Message, ToolRound
from oloproof_core.models.images import Images, may_hold_images
from oloproof_core.models.providers import ModelOptions
from oloproof_core.records import Answer, Call, Usage
from oloproof_core.systems.base import Send, SystemAdapter
from oloproof_core.systems.endings import require_usable, sets_token_limit
from oloproof_core.systems.files import CHAT_FILE_SETTINGS
from oloproof_core.systems.prompts import JsonTemplate, as_messages, with_images
from oloproof_core.systems.tools import Toolbox
from oloproof_core.vocabulary import TRAJECTORY

_PROMPTS = ("prompt", "prompt_file", "messages", "messages_file")


class ChatSettings(Settings, ModelOptions):
    prompt: Text | None = None
    prompt_file: Text | None = None
    messages: str | list[dict[str, Any]] | None = None
    messages_file: Text | None = None
    system_prompt: Text | None = None
    system_prompt_file: Text | None = None
    stream: bool = False
    tools: str | list[dict[str, Any]] | None = None
    max_steps: Annotated[Count, Field(ge=1, le=1000)] = 10
    response_schema: str | dict[str, Any] | None = None
    timeout_s: Positive = 120

    @model_validator(mode="after")
    def _is_usable(self) -> Self:
        self.check_model()
        if sum(getattr(self, name) is not None for name in _PROMPTS) > 1:
            raise problem(
                "give only one of `prompt`, `prompt_file`, `messages` and `messages_file`."
            )
        if self.system_prompt is not None and self.system_prompt_file:
            raise problem("give `system_prompt` or `system_prompt_file`, not both.")
        for name in ("stream", "tools") if self.has_own_model else ():
            if getattr(self, name):
                raise problem("applies to a named model only, and not to a ChatModel.", name)
        return self

    def files(self) -> dict[str, str]:
        """The settings that name a file to read, with their paths."""
        given = {name: getattr(self, name) for name in CHAT_FILE_SETTINGS}
        return {name: path for name, path in given.items() if isinstance(path, str)}

    def from_files(self, folder: Path) -> dict[str, Json]:
        """What those files hold, as the settings that could be written in their place."""
        return {
            name.removesuffix("_file"): (read_prompt if "prompt" in name else read_data)(
                folder / path
            )
            for name, path in self.files().items()
        }


class ChatSystem(SystemAdapter):
    def __init__(
        self,
        settings: ChatSettings,
        folder: Path,
        access: Access,
        limits: Limits,
        is_conversation: bool,
    ) -> None:
        given = dict(settings) | settings.from_files(folder)
        if is_conversation and given["prompt"] is not None:
            raise ConfigError("in a conversation the user's turns take the place of a `prompt`.")
        has_prompt = given["prompt"] is not None or given["messages"] is not None
        self._sends_whole_input = not (is_conversation or has_prompt)
        if self._sends_whole_input:
            given["prompt"] = "{{ input }}"
        self._templates = {
            name: JsonTemplate(
                given[name], given.get(f"{name}_file") or f"`{name}`", limits, access.is_local
            )
            for name in ("system_prompt", "messages", "prompt")
            if given[name] is not None
        }
        self._tools = Toolbox(given["tools"] or [], limits, access.is_local)
        if is_conversation and not self._tools.all_have_results:
            raise ConfigError("in a conversation each tool needs a `result`, so that it can go on.")
        self._model = settings.connect(folder, access, limits)
        schema = literal(given["response_schema"], "`response_schema`")
        self._ask = Ask(schema, tools=self._tools.tools, stream=settings.stream)
        self._limits, self._max_steps = limits, settings.max_steps
        self._sets_token_limit = sets_token_limit(dict(self._model.params))
        self._is_conversation = is_conversation
        self._history: list[Message | ToolRound] = []  # of a conversation's earlier turns
        self.scrubber = self._model.scrubber
        decisive = *self._templates, "provider", "tools", "max_steps", "response_schema", "stream"
        self.identity = {name: given[name] for name in decisive} | {
            "model": [self._model.version, self._model.address, self._model.params],
            "headers": access.without_secrets(settings.headers or {}),
        }

    def check_input(self, value: Json) -> None:
        turns = value.get("turns") if isinstance(value, dict) else None
        if self._sends_whole_input and isinstance(turns, list):
            raise ConfigError(
                "this case's `turns` would be sent as one message of JSON. Add "
                "`conversation: scripted` to the system, or give it a `prompt`."
            )
        messages = self._messages(value, may_hold_images(encode(value)))
        varies = self._is_conversation or any(t.reads_input for t in self._templates.values())
        if not varies and all(isinstance(each.content, str) for each in messages):
            raise ConfigError(
                "the prompt has no {{ input… }} placeholder, so every case would send the same."
            )

    def for_conversation(self) -> Self:
        own = copy(self)
        own._history = []
        return own

    async def close(self) -> None:
        await self._model.close()

    async def _exchange(self, call: Call, send: Send) -> Answer:
        value = json.loads(call.input)
        try:
            history = [*self._history, *self._messages(value, may_hold_images(call.input))]
        except ConfigError as error:  # a later turn of a conversation, which was not checked
            raise CallFailed("unsendable_input", str(error)) from None
        replies: list[Completion] = []
        steps: list[Json] = []
        for _ in range(self._max_steps):
            replies.append(reply := await send(partial(self._complete, history)))
            results = self._tools.results(reply.tool_calls, value)
            steps += self._tools.steps(reply.tool_calls, results, first=len(steps))
            if not results:
                if self._is_conversation:
                    self._history = [*history, Message("assistant", reply.text)]
                return self._as_answer(replies, steps)
            history.append(ToolRound(reply, results))
        detail = f"the model was still calling tools after {self._max_steps} replies (max_steps)"
        raise CallFailed("too_many_steps", detail)

    def _messages(self, value: Json, has_images: bool) -> list[Message]:
        """Those that this input adds to the history."""
        images = Images()
        if self._is_conversation:  # the earlier turns are in the history, with their images
            value = value | {"messages": value["messages"][-1:]}
        if has_images:
            value = images.marked({"message": value["message"]} if self._history else value)
        written: list[Json] = []
        for name, template in () if self._history else self._templates.items():
            filled = template.filled(input=value)
            if name == "messages":
                written += filled if isinstance(filled, list) else [filled]
            else:
                written.append(
                    {"role": "user" if name == "prompt" else "system", "content": filled}
                )
        if self._is_conversation:
            written.append({"role": "user", "content": value["message"]})
        return with_images(as_messages(written, images), images.unplaced())

    async def _complete(self, history: History, spent: list[Usage]) -> Completion:
        reply = await self._model.complete(history, self._ask)
        spent.append(reply.usage)
        ending, says_something = reply.finish_reason, bool(reply.text.strip() or reply.tool_calls)
        is_meant = ending == "refused" or (ending == "truncated" and self._sets_token_limit)
        require_usable(ending, reply.text, is_meant and says_something)
        # An agent may have nothing to add once its tools have done the work.
        if not (says_something or isinstance(history[-1], ToolRound)):
            raise CallFailed("output_missing", "the reply is empty")
        return reply

    def _as_answer(self, replies: Sequence[Completion], steps: list[Json]) -> Answer:
        last, artifacts = replies[-1], dict[str, Json]()
        if steps or self._tools.tools:
            artifacts[TRAJECTORY] = {"steps": steps}
        if last.finish_reason != "finished":
            artifacts["reply/v1"] = {"finish_reason": last.finish_reason}
        usage = Usage.total([each.usage for each in replies])
        answer = Answer(encode(last.text), encode(artifacts), usage, replies[0].ttft_ms)
        if len(last.text) + len(answer.artifacts) > self._limits.response_mb * MB:
            raise too_large("the answer", self._limits)
        return answer
