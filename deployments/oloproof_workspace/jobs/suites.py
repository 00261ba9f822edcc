"""A job's cases: uploaded in parts, and kept only once a worker has checked every digest."""

import time
from collections.abc import Iterator
from contextlib import closing

from oloproof_core.config.settings import Limits
from oloproof_core.datasets.rows import Row
from oloproof_core.datasets.suite import Suite, as_written
from oloproof_core.jsondata import parse
from oloproof_core.push.bounds import require_few_values, validated
from oloproof_core.records import Case
from oloproof_core.store import dumps, suites
from oloproof_core.store.locks import OPENING
from oloproof_flows.cloud.job_request import JobRequest, SuitePart
from oloproof_workspace.errors import Refused
from oloproof_workspace.ingest import require_digest
from oloproof_workspace.models import Job, SuiteUpload
from oloproof_workspace.workspace import DAY_S, Workspace, table_of

_UPLOADS = table_of(SuiteUpload)
_WRAPPING = 3  # the levels of JSON nesting that a part adds around a case


def take_part(workspace: Workspace, name: str, body: bytes) -> None:
    require_digest(name, body)
    require_few_values(body)
    _read(body)
    now = time.time()
    workspace.store.write(_UPLOADS.delete().where(_UPLOADS.c.received_at < now - 30 * DAY_S))
    workspace.put(SuiteUpload(digest=name, received_at=now, body=body))


def missing_parts(workspace: Workspace, job_request: JobRequest) -> list[str]:
    if suites.is_held(workspace.store, job_request.suite):
        return []
    held = workspace.column(SuiteUpload, "digest")
    return [name for name in job_request.parts if name not in held]


def rows(
    workspace: Workspace, job_request: JobRequest, reported_digests: dict[str, str] | None = None
) -> Iterator[Row]:
    """Yield the job's cases from the store, or else from its uploads.

    For uploads, `reported_digests` is filled with the digest that the sender gave for each case.
    """
    if suites.is_held(workspace.store, job_request.suite):
        for stored in dumps.cases(workspace.store, job_request.suite):
            case = Case._make(stored[name] for name in Case._fields)
            yield Row("suite", stored["position"] + 1, as_written(case))
        return
    parts = (_read(workspace.get(SuiteUpload, digest=name).body) for name in job_request.parts)
    for number, each in enumerate((each for part in parts for each in part.cases), start=1):
        if reported_digests is not None:
            reported_digests[str(each["case"].get("id"))] = each["digest"]
        yield Row("suite", number, each["case"])


def keep(workspace: Workspace, job_request: JobRequest) -> None:
    """Check every uploaded case against its digest, and move the suite into the store."""
    with workspace.store.locks.exclusive(OPENING):
        if suites.is_held(workspace.store, job_request.suite):
            return
        reported_digests: dict[str, str] = {}
        with closing(Suite(rows(workspace, job_request, reported_digests), "suite")) as suite:
            for case in suite:
                if reported_digests.get(case.case_id) != case.digest:
                    raise Refused(f"The case {case.case_id!r} does not match its digest.")
            if suite.digest != job_request.suite:
                raise Refused("The uploaded cases do not match the suite's digest.")
            suites.save(workspace.store, suite)
        # Two suites may share a part, so one that another job is waiting on stays.
        waiting = workspace.all(Job, exit_code=None)
        needed = {
            n
            for job in waiting
            if job.order["suite"] != job_request.suite
            for n in job.order["parts"]
        }
        for name in set(job_request.parts) - needed:
            workspace.remove(SuiteUpload, digest=name)


def _read(body: bytes) -> SuitePart:
    try:
        document = parse(body.decode(), Limits().nesting + _WRAPPING)
    except ValueError:
        raise Refused("This part is not plain JSON, or is nested too deeply.") from None
    return validated(SuitePart, document)
