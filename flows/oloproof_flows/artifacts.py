"""What a flow run shows in Prefect."""

import logging
from collections.abc import Callable
from typing import TypeVar

from prefect.artifacts import create_markdown_artifact

from oloproof_core.reports.markdown import as_markdown
from oloproof_core.reports.view import headline, view_of
from oloproof_core.results import Result
from oloproof_core.threads import in_background
from oloproof_flows.names import slug

T = TypeVar("T")

_PATIENCE_S = 10

logger = logging.getLogger(__name__)


def publish(result: Result) -> None:
    """`result` must be fit to leave the machine."""
    markdown = as_markdown(view_of(result))
    key = f"{slug(result.project)}-gate"
    try_briefly(lambda: create_markdown_artifact(markdown, key, description=headline(result)))


def try_briefly(call: Callable[[], T]) -> T | None:
    """The result is in the store already; a server that is slow or gone must not change it."""
    try:
        return in_background(call).result(_PATIENCE_S)
    except Exception as error:
        logger.warning("Prefect's server did not take an update: %s", type(error).__name__)
        return None
