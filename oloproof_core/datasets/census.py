"""What a suite holds, noted as it is read, so that a name that no case has is caught early."""

from collections.abc import Iterable

from oloproof_core.config.slices import split_scope, values_at
from oloproof_core.datasets.attacks import is_attack
from oloproof_core.errors import ConfigError, suggest
from oloproof_core.jsondata import Json, paths

_ENOUGH_NAMES = 200


class Census:
    def __init__(self, slice_paths: Iterable[str]) -> None:
        self.slices: dict[str, set[str]] = {path: set() for path in slice_paths}
        self._fields: set[str] = set()
        self._cases = self.attacks = 0

    def add(self, case: dict[str, Json]) -> None:
        for path, values in self.slices.items():
            values.update(values_at(case, path))
        self._cases += 1
        self.attacks += is_attack(case)
        if self._cases <= 1000 and len(self._fields) < _ENOUGH_NAMES:
            self._fields.update(paths({key: case.get(key) for key in ("metadata", "expected")}))

    def expected_fields(self) -> list[str]:
        prefix = "expected."
        return sorted(name.removeprefix(prefix) for name in self._fields if name.startswith(prefix))

    def require_path(self, path: str) -> None:
        if not self.slices[path]:
            raise ConfigError(f"no case has {path}.", suggest(path, self._fields))

    def require_scope(self, scope: str) -> None:
        path, value = split_scope(scope)
        self.require_path(path)
        if value not in self.slices[path]:
            raise ConfigError(f"no case has {path}={value}.", suggest(value, self.slices[path]))
