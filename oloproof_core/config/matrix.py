"""`matrix:` in oloproof.yaml, which only a sweep reads."""

from collections.abc import Collection
from itertools import product
from math import prod

from oloproof_core.config.source import Source
from oloproof_core.jsondata import Json, canonical

MOST_VARIANTS = 64

_EXAMPLE = "`matrix: {system.chat.model: [small, large]}`"


def variants_of(source: Source, fixed: Collection[str] = ()) -> list[dict[str, Json]]:
    """Each combination, as values by dotted path. The paths in `fixed` are not varied."""
    matrix = source.data.get("matrix")
    if not (isinstance(matrix, dict) and matrix):
        raise source.error(("matrix",), f"a sweep needs settings to vary, as in {_EXAMPLE}.")
    for path, values in matrix.items():
        if cause := _why_unusable(str(path), values):
            raise source.error(("matrix", path), cause)
    varied = {path: values for path, values in matrix.items() if path not in fixed}
    if not 2 <= (count := prod(map(len, varied.values()))) <= MOST_VARIANTS:
        cause = f"a sweep takes 2 to {MOST_VARIANTS} variants, and this makes {count:,}."
        raise source.error(("matrix",), cause)
    return [dict(zip(varied, values, strict=True)) for values in product(*varied.values())]


def positions_of(settings: dict[str, Json], source: Source) -> dict[str, int]:
    """Where each of a variant's values stands in its list, from 1."""
    matrix = source.data["matrix"]
    return {
        path: list(map(canonical, matrix[path])).index(canonical(value)) + 1
        for path, value in settings.items()
    }


def _why_unusable(path: str, values: Json) -> str | None:
    if not (isinstance(values, list | tuple) and values):
        return f"should be a list of values under a whole path, as in {_EXAMPLE}."
    if path.partition(".")[0] != "system":
        return "only `system` can be varied, so that all variants are judged alike."
    try:
        is_repeated = len(set(map(canonical, values))) < len(values)
    except TypeError, ValueError:
        return "should hold only JSON data."
    return "lists a value twice." if is_repeated else None
