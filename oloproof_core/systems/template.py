"""A request body with `{{ input.… }}` placeholders. Case text is never itself expanded."""

import re

from oloproof_core.jsondata import ABSENT, Json, as_text, leaves, pick

_PLACEHOLDER = re.compile(r"\{\{\s*([^{}\s\"]+)\s*\}\}")


def placeholders(template: Json) -> list[str]:
    texts = (leaf for leaf in leaves(template) if isinstance(leaf, str))
    return [path for text in texts for path in _PLACEHOLDER.findall(text)]


def first_unfilled(paths: list[str], value: Json) -> str | None:
    return next((path for path in paths if pick({"input": value}, path) is ABSENT), None)


def render(template: Json, value: Json) -> Json:
    if isinstance(template, dict):
        return {key: render(child, value) for key, child in template.items()}
    if isinstance(template, list):
        return [render(child, value) for child in template]
    if not isinstance(template, str):
        return template
    scope = {"input": value}
    if whole := _PLACEHOLDER.fullmatch(template):
        return pick(scope, whole[1])
    return _PLACEHOLDER.sub(lambda match: as_text(pick(scope, match[1])), template)
