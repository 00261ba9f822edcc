"""`${NAME}` in a setting."""

import os
import re
from collections.abc import Callable

from oloproof_core.errors import ConfigError

Lookup = Callable[[str], str | None]

_VARIABLE = re.compile(r"\$\{([^}]*)\}")


class Variables:
    """Expands names, and remembers the values that it gave so that they can be masked."""

    def __init__(self, lookup: Lookup = os.environ.get) -> None:
        self._lookup = lookup
        self.used: dict[str, str] = {}

    def expand(self, text: str) -> str:
        return _VARIABLE.sub(lambda match: self._value(match[1]), text)

    def _value(self, name: str) -> str:
        if name not in self.used:
            # CI systems hand over an absent secret as an empty string.
            if not (value := (self._lookup(name) or "").strip()):
                raise ConfigError(f"the environment variable {name} is not set, or is empty.")
            self.used[name] = value
        return self.used[name]
