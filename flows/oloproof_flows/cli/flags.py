"""How `--help` shows an option that takes no value."""

from typing import Any

from typer.core import TyperOption

_display_type = TyperOption.display_type_rich


def show_flags_without_a_type() -> None:
    """Typer writes `<bool>` beside a flag, as if it took a value, and has no setting for that."""

    def display_type(self: TyperOption, ctx: Any) -> str | None:
        return None if self.is_flag else _display_type(self, ctx)

    TyperOption.display_type_rich = display_type  # type: ignore[method-assign]
