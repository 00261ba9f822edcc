"""How large an input may be before it is refused."""

import os
from typing import Annotated

from pydantic import Field

from oloproof_core.config.model import Positive, Settings
from oloproof_core.errors import ConfigError

MB = 1_000_000
MAX_YAML_NESTING = 100


class Limits(Settings):
    response_mb: Positive = 10
    case_mb: Positive = 10
    nesting: Annotated[int, Field(ge=1, le=250)] = 100
    regex_s: Positive = 1


def yaml_limit_bytes() -> int:
    """Set in the environment, since it applies before any file has been read."""
    try:
        return int(float(os.environ.get("OLOPROOF_YAML_MB", 1)) * MB)
    except (ValueError, OverflowError):
        raise ConfigError("OLOPROOF_YAML_MB should be a number of megabytes.") from None
