"""`${NAME}` in a setting."""

import os
import re
from collections.abc import Callable

from oloproof_core.errors import ConfigError

Lookup = Callable[[str], str | None]

_VARIABLE = re.compile(r"\$\{([^}]*)\}")


class Variables:
    """Expands names, and remembers the values that it gave so that they can be masked."""

    def __init__(self, secrets: Lookup | None = None) -> None:
        self._secrets = secrets
        self.used: dict[str, str] = {}
        self.from_secret_store: list[str] = []

    def expand(self, text: str) -> str:
        return _VARIABLE.sub(lambda match: self.value(match[1]), text)

    def value(self, name: str) -> str:
        if name not in self.used:
            # CI systems hand over an absent secret as an empty string.
            self.used[name] = os.environ.get(name, "").strip() or self._secret(name)
        return self.used[name]

    def _secret(self, name: str) -> str:
        if self._secrets and (value := (self._secrets(name) or "").strip()):
            self.from_secret_store.append(value)
            return value
        elsewhere = ", and there is no Secret block for it" if self._secrets else ""
        raise ConfigError(f"the environment variable {name} is not set or is empty{elsewhere}.")
