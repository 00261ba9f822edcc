"""The system's and the evaluators' settings as a run keeps them: with nothing like a secret."""

import re

from oloproof_core.config.source import Source
from oloproof_core.jsondata import Json
from oloproof_core.scrubbing import SECRET_NAME, Scrubber

_HOST = re.compile(r"(\w+://)(?:[^/]*@)?([^/?#]*)")


def described(source: Source) -> dict[str, Json]:
    scrubber = Scrubber()

    def cleaned(value: Json, key: str = "") -> Json:
        if key == "headers" or SECRET_NAME.search(key):
            return "[not kept]"
        if isinstance(value, dict):
            return {str(name): cleaned(child, str(name)) for name, child in value.items()}
        if isinstance(value, list | tuple):
            return [cleaned(child) for child in value]
        if isinstance(value, str):  # any part of a URL but its host may be a secret
            url = _HOST.match(value)
            return "".join(url.groups()) if url else scrubber.clean(value)
        return value if isinstance(value, int | float | None) else type(value).__name__

    return {part: cleaned(source.data[part]) for part in ("system", "evaluators")}
