"""The `system:` section of oloproof.yaml."""

import inspect
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, PlainValidator, model_validator

from oloproof_core.calls.access import Access
from oloproof_core.calls.user_modules import (
    Loaded,
    Reference,
    is_reference,
    load,
    load_instance,
    secrets_in,
)
from oloproof_core.config.settings import Limits, Name, Positive, Settings, Text, problem, typed_as
from oloproof_core.config.source import Source
from oloproof_core.datasets.files import PathOrRowFile
from oloproof_core.errors import ConfigError, suggest
from oloproof_core.systems.base import FunctionSystem, System, SystemAdapter
from oloproof_core.systems.chat import ChatSettings, ChatSystem
from oloproof_core.systems.conversation import Conversation, ConversationSettings, UserSettings
from oloproof_core.systems.files import digest_of_files
from oloproof_core.systems.http import HttpSettings, HttpSystem
from oloproof_core.systems.rag import RagSettings, RagSystem

_KINDS = ("chat", "http", "callable", "type", "recorded", "rag")


def _class_or_object(value: Any) -> Any:
    if is_reference(value) or isinstance(value, System):
        return value
    raise problem("should be `module:Class`, such as `bot:Bot`, or an instance of System.")


ClassOrObject = Annotated[Any, PlainValidator(_class_or_object, json_schema_input_type=str)]


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _scripted(value: Any) -> Any:
    if not isinstance(value, dict) and value != "scripted":
        raise problem("should be `scripted`, or a mapping with `turns` or `user`.")
    return value if isinstance(value, dict) else {}


_SCRIPTED_OR_SETTINGS = BeforeValidator(
    _scripted, json_schema_input_type=Literal["scripted"] | ConversationSettings
)


class SystemSettings(Settings):
    name: Name = "system"
    version: Name | None = None
    config: dict[str, Any] = {}  # noqa: RUF012 - pydantic copies defaults
    files: Annotated[tuple[Text, ...], BeforeValidator(_listed), typed_as("string", "array")] = ()
    conversation: Annotated[ConversationSettings, _SCRIPTED_OR_SETTINGS] | None = None
    chat: ChatSettings | None = None
    http: HttpSettings | None = None
    callable: Reference | None = None
    type: ClassOrObject | None = None
    recorded: PathOrRowFile | None = None
    rag: RagSettings | None = None
    timeout_s: Positive = 120
    records: tuple[Name, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _takes_an_object(cls, data: Any) -> Any:
        if inspect.isclass(data):
            raise problem(f"should be an object and not a class: try {data.__name__}().")
        if isinstance(data, dict) and "type" in data:
            for key in data.keys() - cls.model_fields.keys():
                hint = suggest(str(key), cls.model_fields)
                raise problem(f"unknown setting. A class's options go under `config`. {hint}", key)
        return {"type": data} if isinstance(data, System) else data

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if sum(getattr(self, kind) is not None for kind in _KINDS) != 1:
            raise problem(f"give exactly one of {', '.join(f'`{kind}`' for kind in _KINDS)}.")
        if self.conversation and self.recorded:
            hint = "To judge recorded transcripts, set `turn` on the evaluators."
            raise problem(f"needs a system that can answer. {hint}", "conversation")
        for name in {"timeout_s", "records"} & self.model_fields_set:
            if not self.is_user_code:
                hint = "; for HTTP see system.http.timeout_s and .artifacts" if self.http else ""
                hint = "; see system.chat.timeout_s" if self.chat else hint
                raise problem(f"applies to a callable, type or rag system only{hint}.", name)
        if self.http and self.http.version and self.version not in (None, self.http.version):
            raise problem("differs from system.http.version; keep one of them.", "version")
        return self

    @property
    def kind(self) -> str:
        return next(kind for kind in _KINDS if getattr(self, kind) is not None)

    @property
    def is_user_code(self) -> bool:
        return self.kind in ("callable", "type", "rag")

    @property
    def request_timeout_s(self) -> float | None:
        """None unless it is called over HTTP, with none of the user's code."""
        models = filter(None, [self.chat, self.simulated_user])
        server = None if any(each.has_own_model for each in models) else self.http or self.chat
        return server.timeout_s if server else None

    @property
    def declared_version(self) -> str | None:
        return self.version or (self.http.version if self.http else None)

    @property
    def simulated_user(self) -> UserSettings | None:
        return self.conversation.user if self.conversation else None

    @property
    def streams(self) -> bool:
        return bool((self.chat and self.chat.stream) or (self.http and self.http.stream))

    def build(
        self, source: Source, access: Callable[[], Access], limits: Limits, fields: Sequence[str]
    ) -> SystemAdapter:
        """`fields` are the parts of an output that the evaluators read."""
        with source.locating("system", *([] if self.kind == "type" else [self.kind])):
            system = self._of_its_kind(source.folder, access(), limits, fields)
        if self.conversation:
            with source.locating("system", "conversation"):
                system = Conversation(system, self.conversation, source.folder, access(), limits)
        if self.files:
            with source.locating("system", "files"):
                system.identity = [system.identity, digest_of_files(self.files, source.folder)]
        return system

    def _of_its_kind(
        self, folder: Path, access: Access, limits: Limits, fields: Sequence[str]
    ) -> SystemAdapter:
        if self.chat:
            return ChatSystem(self.chat, folder, access, limits, bool(self.conversation))
        if self.http:
            return HttpSystem(self.http, folder, access, limits, fields)
        if self.callable:
            function = load(self.callable, folder)
            if inspect.isclass(function.target) and issubclass(function.target, System):
                raise ConfigError("this is a System class, so name it under `type`.")
            return FunctionSystem(function, self.timeout_s, self.records, limits)
        if self.type is not None:
            system, version = load_instance(self.type, System, self.config, folder, ("config",))
            # Masked in errors only: an honest answer may hold the value of an `output_key`.
            answer, private = Loaded(system.answer, version), secrets_in(vars(system) | self.config)
            return FunctionSystem(answer, self.timeout_s, self.records, limits, private)
        assert self.rag, "recorded answers are read together with the suite"
        return RagSystem(self.rag, folder, self.timeout_s, self.records, limits)
