"""Turning a case into the messages of a chat."""

from collections.abc import Callable, Collection

from oloproof_core.config.placeholders import map_texts
from oloproof_core.config.settings import Limits
from oloproof_core.errors import ConfigError
from oloproof_core.jsondata import Json, as_text, pick
from oloproof_core.models.base import Image, Message
from oloproof_core.models.images import Images
lazy from oloproof_core.models.templates import Template

_ROLES = ("system", "user", "assistant")


class JsonTemplate:
    """JSON data whose texts are templates. One of exactly one `{{ … }}` keeps its JSON type."""

    def __init__(
        self,
        written: Json,
        name: str,
        limits: Limits,
        is_local: bool,
        variables: Collection[str] = ("input",),
    ) -> None:
        self.reads_input = False
        self._written, self._fill = written, dict[str, Callable[..., Json]]()

        def compile_text(text: str) -> None:
            template = Template(text, name, limits, is_local, variables)
            self.reads_input |= "input" in template.reads
            self._fill[text] = template.value

        map_texts(compile_text, written)

    def filled(self, **values: Json) -> Json:
        return map_texts(lambda text: self._fill[text](**values), self._written)


def as_messages(written: list[Json], images: Images) -> list[Message]:
    """From the `role` and `content` of each, in which markers stand for the images."""
    return [_message(each, images) for each in written]


def _message(written: Json, images: Images) -> Message:
    if not isinstance(written, dict) or written.keys() != {"role", "content"}:
        raise ConfigError("each message should have a `role` and a `content`, and nothing else.")
    if (role := written["role"]) not in _ROLES:
        raise ConfigError(f"a message's `role` should be one of {', '.join(_ROLES)}.")
    text = text_of(written["content"])
    # The APIs take images only from the user.
    return Message(role, images.placed(text) if role == "user" else images.named(text))


def text_of(content: Json) -> str:
    """A list of texts and of `{type: text}` parts is joined. Other data is written as JSON."""
    if isinstance(content, list) and content:
        parts = [part["text"] if _is_text_part(part) else part for part in content]
        if all(isinstance(part, str) for part in parts):
            return "\n".join(parts)
    return as_text(content)


def _is_text_part(part: Json) -> bool:
    return pick(part, "type") in ("text", "input_text") and "text" in part


def with_images(messages: list[Message], images: list[Image]) -> list[Message]:
    """With these images at the start of the user's last message."""
    if not images:
        return messages
    at = max((n for n, each in enumerate(messages) if each.role == "user"), default=None)
    if at is None:
        return [*messages, Message("user", images)]
    content = messages[at].content
    parts = [*images, *([content] if isinstance(content, str) else content)]
    return [*messages[:at], Message("user", parts), *messages[at + 1 :]]
