"""The API for credentials and managed jobs."""

from typing import Annotated

from fastapi import APIRouter, Path
from pydantic import Field

from oloproof_core.push.bounds import BOUNDED
from oloproof_core.push.protocol import Wanted, Wire
from oloproof_flows.cloud.job_request import JobRequest, JobStatus
from oloproof_workspace import projects
from oloproof_workspace.errors import Refused
from oloproof_workspace.jobs import credentials, service, suites
from oloproof_workspace.models import Credential, Job
from oloproof_workspace.web.api import REFUSALS, Body
from oloproof_workspace.web.auth import ApiAdmin, ApiMember, ApiReader, CurrentWorkspace
from oloproof_workspace.web.fields import Id

router = APIRouter(prefix="/api", responses=REFUSALS)

CredentialName = Annotated[str, Path(pattern=r"^[A-Za-z_][A-Za-z0-9_]{0,99}$")]


class NewCredential(Wire):
    value: Annotated[str, Field(max_length=20_000)]
    hosts: Annotated[list[str], Field(max_length=50)]


class SealingKey(Wire):
    key: Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{43}=$")]


class Listed(Wire):
    name: str
    hosts: list[str]


@router.put("/credentials/{name}")
def set_credential(
    workspace: CurrentWorkspace,
    caller: ApiAdmin,
    name: CredentialName,
    new: Annotated[NewCredential, BOUNDED],
) -> Listed:
    hosts = credentials.store(workspace, name, new.value, new.hosts)
    credentials.record_setting(workspace, caller.email, name, hosts)
    return Listed(name=name, hosts=hosts)


@router.delete("/credentials/{name}")
def remove_credential(workspace: CurrentWorkspace, caller: ApiAdmin, name: CredentialName) -> None:
    credentials.remove(workspace, caller.email, name)


@router.get("/credentials")
def list_credentials(workspace: CurrentWorkspace, _: ApiMember) -> list[Listed]:
    return [Listed(name=each.name, hosts=each.hosts) for each in workspace.all(Credential, "name")]


@router.put("/suites/parts/{name}")
def upload(workspace: CurrentWorkspace, name: Id, body: Body) -> None:
    suites.take_part(workspace, name, body)


@router.post("/jobs")
def submit(
    workspace: CurrentWorkspace, caller: ApiMember, job_request: Annotated[JobRequest, BOUNDED]
) -> JobStatus | Wanted:
    if not workspace.options.max_runtime_s:
        raise Refused("This workspace takes no managed jobs.")
    found = service.submit(workspace, job_request, caller.email)
    return (
        service.status(workspace, found) if isinstance(found, Job) else Wanted(missing_parts=found)
    )


@router.get("/jobs/{job_id}")
def status(workspace: CurrentWorkspace, _: ApiReader, job_id: Id) -> JobStatus:
    return service.status(workspace, workspace.get(Job, id=job_id))


@router.post("/jobs/{job_id}/unseal-setup")
def unseal_setup(
    workspace: CurrentWorkspace, _: ApiMember, job_id: Id, given: Annotated[SealingKey, BOUNDED]
) -> None:
    projects.unseal_setup(workspace, workspace.get(Job, id=job_id).project, given.key)


@router.post("/jobs/{job_id}/cancel")
def cancel(workspace: CurrentWorkspace, caller: ApiMember, job_id: Id) -> JobStatus:
    service.cancel(workspace, job_id, caller.email)
    return service.status(workspace, workspace.get(Job, id=job_id))
