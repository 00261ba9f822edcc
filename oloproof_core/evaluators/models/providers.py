"""The shape of a request and of a reply, for each chat API."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from oloproof_core.errors import CallFailed
from oloproof_core.evaluators.models.base import bearer
from oloproof_core.jsondata import Json, pick, readable
from oloproof_core.records import Usage

Body = dict[str, Json]


class Reply(NamedTuple):
    text: str
    usage: Usage
    problem: str | None = None


class Provider(ABC):
    url: str | None = None
    key_env: str | None = None
    token_limit: str = "max_tokens"
    format_parameter: str

    @abstractmethod
    def route(self, base_url: str, key: str | None) -> tuple[str, dict[str, str]]:
        """The path and the headers."""

    @abstractmethod
    def messages(self, instructions: str, data: str) -> Body: ...

    @abstractmethod
    def format(self, schema: Json) -> Json: ...

    @abstractmethod
    def read(self, response: Json) -> Reply: ...


class OpenAiCompatible(Provider):
    format_parameter = "response_format"

    def route(self, base_url: str, key: str | None) -> tuple[str, dict[str, str]]:
        return "/chat/completions", bearer(key)

    def messages(self, instructions: str, data: str) -> Body:
        return {"messages": [{"role": "system", "content": instructions}, _from_user(data)]}

    def format(self, schema: Json) -> Json:
        named = {"name": "verdict", "strict": True, "schema": schema}
        return {"type": "json_schema", "json_schema": named}

    def read(self, response: Json) -> Reply:
        if not isinstance(message := pick(response, "choices.0.message"), dict):
            raise CallFailed("error_response", readable(response))
        usage = _usage(response, "prompt_tokens", "completion_tokens")
        if refusal := message.get("refusal"):
            return Reply(str(refusal), usage, "judge_refused")
        problems = {"length": "judge_truncated", "content_filter": "judge_refused"}
        ending = str(pick(response, "choices.0.finish_reason"))
        return Reply(_text(message.get("content")), usage, problems.get(ending))


class OpenAi(OpenAiCompatible):
    url, key_env = "https://api.openai.com/v1", "OPENAI_API_KEY"
    token_limit = "max_completion_tokens"  # its reasoning models reject max_tokens


class Anthropic(Provider):
    url, key_env = "https://api.anthropic.com", "ANTHROPIC_API_KEY"
    format_parameter = "output_config"

    def route(self, base_url: str, key: str | None) -> tuple[str, dict[str, str]]:
        headers = {"x-api-key": key or "", "anthropic-version": "2023-06-01"}
        return "/messages" if base_url.endswith("/v1") else "/v1/messages", headers

    def messages(self, instructions: str, data: str) -> Body:
        # This API requires a token limit.
        return {"system": instructions, "messages": [_from_user(data)], "max_tokens": 4096}

    def format(self, schema: Json) -> Json:
        return {"format": {"type": "json_schema", "schema": schema}}

    def read(self, response: Json) -> Reply:
        if not isinstance(pick(response, "content"), list):
            raise CallFailed("error_response", readable(response))
        problems = {
            "max_tokens": "judge_truncated",
            "model_context_window_exceeded": "judge_truncated",
            "refusal": "judge_refused",
        }
        usage = _usage(response, "input_tokens", "output_tokens")
        return Reply(
            _text(response["content"]), usage, problems.get(str(response.get("stop_reason")))
        )


PROVIDERS = {"openai": OpenAi(), "anthropic": Anthropic(), "openai_compatible": OpenAiCompatible()}


def _usage(response: Json, sent: str, received: str) -> Usage:
    counts = response.get("usage")
    return Usage.reported(pick(counts, sent), pick(counts, received), response.get("model"))


def _from_user(text: str) -> Body:
    return {"role": "user", "content": text}


def _text(content: Json) -> str:
    if isinstance(content, list):
        return "".join(
            str(part.get("text", "")) for part in content if pick(part, "type") == "text"
        )
    return content if isinstance(content, str) else ""
