"""The deployments in a project's prefect.yaml, served from this process."""

from pathlib import Path
from typing import Any

from prefect import serve
from prefect.client.schemas.objects import ConcurrencyLimitConfig
from prefect.deployments.runner import RunnerDeployment
from prefect.schedules import Schedule
from prefect.types.entrypoint import EntrypointType

from oloproof_core.config.source import Source
from oloproof_flows import evaluation
from oloproof_flows.names import slug
from oloproof_flows.project_template import TEMPLATE

_POLL_S = 2


def deployments(
    config: Path, project: str, cron: str | None, timezone: str | None
) -> list[RunnerDeployment]:
    """`cron` and `timezone` override the nightly schedule."""
    candidates = [config.with_name(name) for name in ("prefect.oloproof.yaml", "prefect.yaml")]
    for path in [*filter(Path.exists, candidates), TEMPLATE / "prefect.yaml"]:
        source = Source.read(path, "prefect.yaml")
        entries = enumerate(source.data.get("deployments") or [])
        ours = [
            (n, e) for n, e in entries if str(e.get("entrypoint")).startswith(evaluation.__name__)
        ]
        if ours:
            break
    served = []
    for index, entry in ours:
        try:
            served.append(_deployment(entry, config, slug(project), cron, timezone))
        except (ValueError, TypeError, LookupError, AttributeError) as error:
            where = "--cron or --timezone" if cron or timezone else "this deployment"
            raise source.error(("deployments", index), f"check {where}: {error}") from None
    return served


def serve_forever(served: list[RunnerDeployment]) -> None:
    serve(*served, print_starting_message=False, query_seconds=_POLL_S)


def _deployment(
    entry: dict[str, Any], config: Path, project: str, cron: str | None, timezone: str | None
) -> RunnerDeployment:
    flow = getattr(evaluation, entry["entrypoint"].rpartition(".")[2])
    limit = entry.get("concurrency_limit")
    schedules = entry.get("schedules") or []
    if flow is evaluation.nightly:
        schedules = _overridden(schedules, cron, timezone)
    deployment: RunnerDeployment = flow.to_deployment(
        entry["name"].replace("PROJECT_NAME", project),
        parameters=(entry.get("parameters") or {}) | {"config": str(config)},
        schedules=[Schedule(**schedule) for schedule in schedules],
        concurrency_limit=ConcurrencyLimitConfig(**limit) if isinstance(limit, dict) else limit,
        tags=[tag.replace("PROJECT_NAME", project) for tag in entry.get("tags") or []],
        entrypoint_type=EntrypointType.MODULE_PATH,
    )
    return deployment


def _overridden(
    schedules: list[dict[str, Any]], cron: str | None, timezone: str | None
) -> list[dict[str, Any]]:
    if cron:
        zone = schedules[0].get("timezone") if schedules else None
        schedules = [{"cron": cron, "timezone": zone or "UTC"}]
    return [schedule | ({"timezone": timezone} if timezone else {}) for schedule in schedules]
