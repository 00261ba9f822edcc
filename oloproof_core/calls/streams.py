"""Reading a response as it arrives: server-sent events, lines of JSON, or plain text."""

import asyncio
import re
from abc import ABC, abstractmethod
from contextlib import suppress
from time import perf_counter
from typing import TYPE_CHECKING, Self

from oloproof_core.calls.embedded_errors import embedded_error
from oloproof_core.config.settings import MB, Limits
from oloproof_core.errors import CallFailed
from oloproof_core.jsondata import Json, TooDeep, parse, readable

if TYPE_CHECKING:
    from aiohttp import ClientResponse

DONE = "[DONE]"

# An event wraps each token in some hundred bytes, so a stream is far larger than its answer.
_STREAM_SIZE_FACTOR = 10
_LINGER_S = 1
_KEPT_STRAY_LINES = 20
# Such as error, RUN_ERROR and response.failed. An agent goes on after a tool's error.
_ERROR_NAME = re.compile(r"(?!.*tool)(?:.*[\W_])?(?:error|failed|failure|exception)", re.IGNORECASE)


def too_large(what: str, limits: Limits, factor: int = 1) -> CallFailed:
    size = f"{limits.response_mb * factor:g} MB"
    return CallFailed("response_too_large", f"{what} is over {size} (limits.response_mb)")


class StreamReader:
    """Reads one response. Make it just before the request, which starts its clock."""

    def __init__(self, limits: Limits) -> None:
        self._limits, self._started = limits, perf_counter()
        self.ttft_ms: float | None = None

    def _saw(self, text: str | bytes) -> None:
        """White space shows the user nothing, so it is not the first token."""
        if self.ttft_ms is None and text.strip():
            self.ttft_ms = (perf_counter() - self._started) * 1000


class TextReader(StreamReader):
    async def read(self, response: ClientResponse) -> Self:
        content = bytearray()
        while chunk := await response.content.readany():
            self._saw(chunk)
            content += chunk
            if len(content) > self._limits.response_mb * MB:
                raise too_large("the response", self._limits)
        self.text = _decoded(content, response.charset or "utf-8")
        if response.content_type == "text/html":  # such as a proxy's sign-in page
            raise CallFailed("not_text", f"the response is HTML: {self.text}")
        return self


class EventReader(StreamReader, ABC):
    """A subclass builds a reply from the events, and says when it has seen the last one."""

    _when_cut_off = "the stream closed before its last event"

    def __init__(self, limits: Limits, is_sse: bool = True) -> None:
        super().__init__(limits)
        self._is_sse = is_sse
        self._has_ended = self._has_begun = self._is_closed = False
        self._name, self._data, self._stray = "", list[str](), list[str]()
        self._event_size = 0

    @abstractmethod
    def _take(self, name: str, data: str) -> None:
        """Use one event. A line of JSON has no name."""

    def _is_whole(self) -> bool:
        return self._has_ended

    async def read(self, response: ClientResponse) -> Self:
        self._headers = response.headers
        limit, total, pending = self._limits.response_mb * MB, 0, bytearray()
        while not self._has_ended and (chunk := await response.content.readany()):
            total += len(chunk)
            lines, newline, rest = chunk.rpartition(b"\n")
            if total > limit * _STREAM_SIZE_FACTOR:
                raise too_large("the stream", self._limits, _STREAM_SIZE_FACTOR)
            if newline:
                self._take_lines(pending + lines + newline)
                pending.clear()
            pending += rest
            if len(pending) > limit:
                raise too_large("one event", self._limits)
        if self._has_ended:
            await _drain(response)
        else:
            self._is_closed = True
            self._take_lines(pending + b"\n\n")  # many servers leave out the last blank line
        self._require_whole()
        return self

    def _take_lines(self, lines: bytearray) -> None:
        # Split as bytes, because str.splitlines also splits at characters that JSON may hold.
        for raw in lines.splitlines():
            line = _decoded(raw, errors="replace" if self._is_closed else "strict") if raw else ""
            if self._is_sse:
                self._take_field(line)
            elif line.strip():
                self._dispatch("", line)

    def _take_field(self, line: str) -> None:
        field, _, value = line.partition(":")
        if field == "data":
            self._data.append(value.removeprefix(" "))
            self._event_size += len(line)
            if self._event_size > self._limits.response_mb * MB:
                raise too_large("one event", self._limits)
        elif field == "event":
            self._name = value.strip()
        elif not line:
            if self._data or self._name:
                self._dispatch(self._name, "\n".join(self._data))
            self._name, self._data, self._event_size = "", [], 0
        elif field not in ("", "id", "retry") and len(self._stray) < _KEPT_STRAY_LINES:
            self._stray.append(line)

    def _dispatch(self, name: str, data: str) -> None:
        self._has_begun = True
        if name and _ERROR_NAME.fullmatch(name):
            raise self._failure(self._loosely_parsed(data))
        if not self._has_ended:
            self._take(name, data)

    def _parsed(self, data: str) -> Json:
        """The JSON of an event. Raises the error that it reports, if it is one."""
        try:
            event = parse(data, self._limits.nesting)
        except TooDeep as error:
            raise CallFailed("response_too_deep", f"an event is {error}") from None
        except ValueError as error:
            if self._is_closed:
                raise self._cut_off() from None
            raise CallFailed("not_json", f"an event is not JSON: {error}: {data}") from None
        if reports_an_error(event):
            raise self._failure(event)
        return event

    def _loosely_parsed(self, text: str) -> Json:
        try:
            return parse(text, self._limits.nesting)
        except ValueError:
            return text

    def _failure(self, event: Json) -> CallFailed:
        reported = event if isinstance(event, dict) and "error" in event else {"error": event}
        known = embedded_error(reported, self._headers, has_answer=lambda _: False)
        return known or CallFailed("error_response", readable(event))

    def _cut_off(self) -> CallFailed:
        return CallFailed("stream_cut_off", self._when_cut_off, transient=True)

    def _require_whole(self) -> None:
        if self._stray:  # such as an error that was written in place of an event
            text = "\n".join(self._stray)
            if isinstance(sent := self._loosely_parsed(text), dict) and sent.get("error"):
                raise self._failure(sent)
            if not self._has_begun:
                raise CallFailed("not_a_stream", f"the response has no events: {text}")
        if not self._is_whole():
            raise self._cut_off()


def reports_an_error(event: Json) -> bool:
    if not isinstance(event, dict):
        return False
    if event.get("error") or event.get("errors"):
        return True
    kinds = [each for key in ("type", "event", "status") if isinstance(each := event.get(key), str)]
    return any(map(_ERROR_NAME.fullmatch, kinds)) and "tool" not in " ".join(kinds).lower()


def _decoded(content: bytearray, charset: str = "utf-8", errors: str = "strict") -> str:
    try:
        return content.decode(charset, errors).removeprefix("\ufeff")
    except UnicodeError, LookupError:
        raise CallFailed("not_text", f"the response is not {charset} text") from None


async def _drain(response: ClientResponse) -> None:
    """Wait briefly for the end of the body, without which the connection cannot be used again."""
    from aiohttp import ClientError

    if not response.content.at_eof():
        with suppress(TimeoutError, ClientError):
            async with asyncio.timeout(_LINGER_S):
                while await response.content.readany():
                    pass
