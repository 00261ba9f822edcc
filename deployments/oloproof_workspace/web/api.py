"""The API for logging in, pushing and reading."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Form, Header, Query, Request
from fastapi.responses import JSONResponse
from pydantic import Field

from oloproof_core.config.policy import Policy
from oloproof_core.config.settings import Name
from oloproof_core.push.bounds import BOUNDED
from oloproof_core.push.client import DEVICE_GRANT
from oloproof_core.push.protocol import Closing, Manifest, Wanted, Wire
from oloproof_core.push.setup import Setup
from oloproof_core.push.signing import public_key
from oloproof_core.results import Pushed, Result
from oloproof_workspace import (
    blinding,
    history,
    ingest,
    keys,
    pins,
    projects,
    review,
    sign_offs,
    verdicts,
)
from oloproof_workspace.auth import devices, team
from oloproof_workspace.decisions import HostedRun
from oloproof_workspace.models import Job, Runner, Token
from oloproof_workspace.web.auth import (
    ApiAdmin,
    ApiMember,
    ApiReader,
    CurrentWorkspace,
    address_of,
    throttle,
)
from oloproof_workspace.web.fields import Id


class Problem(Wire):
    detail: str


REFUSALS: dict[int | str, dict[str, Any]] = {
    status: {"model": Problem} for status in (400, 401, 403, 404, 409, 412, 422, 429, 503)
}
router = APIRouter(responses=REFUSALS)


class Pin(Wire):
    project: Name
    policy: Policy
    requires_runner: bool | None = None


class Pinned(Wire):
    requires_runner: bool
    has_setup: bool
    has_jobs: bool
    difference: str | None  # from the policy that was pinned before, if there was one


class FirstSetup(Wire):
    project: Name
    setup: Setup
    sealed_setup: Annotated[str, Field(pattern=r"^[A-Za-z0-9_=-]+$")] | None = None


class Accepted(Wire):
    changes: tuple[str, ...]
    receipt: Pushed


class Signing(Wire):
    reason: Annotated[str, Field(max_length=sign_offs.LONGEST_REASON, pattern=r"^[^\x00]*$")]


class Done(Wire):
    confirmation: str


class NewRunner(Wire):
    name: Name
    public_key: Annotated[str, Field(pattern="^[0-9a-f]{64}$")]


async def _members_body(_: ApiMember, request: Request) -> bytes:
    """Read the request's body only after the sender has been authenticated."""
    return await request.body()


KeyId = Annotated[str | None, Header(pattern="^[0-9a-f]{32}$")]
Body = Annotated[bytes, Depends(_members_body)]


@router.post("/oauth/device_authorization")
def begin_login(workspace: CurrentWorkspace, request: Request) -> dict[str, Any]:
    throttle(request, "30 per minute", address_of(request))
    return devices.begin(workspace)


@router.post("/oauth/token", responses={400: {"model": dict[str, str]}})
def finish_login(
    workspace: CurrentWorkspace,
    grant_type: Annotated[str, Form()] = "",
    device_code: Annotated[str, Form()] = "",
) -> JSONResponse:
    is_ours = grant_type == DEVICE_GRANT
    answer = (
        devices.poll(workspace, device_code) if is_ours else {"error": "unsupported_grant_type"}
    )
    return JSONResponse(answer, 400 if "error" in answer else 200)


@router.get("/api/me")
def me(workspace: CurrentWorkspace, caller: ApiReader) -> dict[str, str]:
    about = {"url": workspace.options.url, "grant_key": public_key(workspace.key_for("grants"))}
    return {"email": caller.email, "role": caller.role, **about}


@router.delete("/api/me/token")
def log_out(workspace: CurrentWorkspace, caller: ApiReader) -> None:
    team.revoke_token(workspace, caller.email, workspace.get(Token, digest=caller.token_digest))


@router.post("/api/pushes")
def begin_push(
    workspace: CurrentWorkspace,
    caller: ApiMember,
    manifest: Annotated[Manifest, BOUNDED],
    body: Body,
    runner_key: Annotated[str | None, Header()] = None,
    runner_signature: Annotated[str | None, Header()] = None,
    key_id: KeyId = None,
) -> Wanted:
    key = ingest.signer(body, runner_key, runner_signature)
    return Wanted(missing_parts=ingest.begin(workspace, manifest, caller.email, key, key_id))


@router.put("/api/pushes/{run_id}/parts/{name}")
def take_part(workspace: CurrentWorkspace, run_id: Id, name: Id, body: Body) -> None:
    ingest.take_part(workspace, run_id, name, body)


@router.post("/api/pushes/{run_id}/commit")
def commit(
    workspace: CurrentWorkspace, _: ApiMember, run_id: Id, closing: Annotated[Closing, BOUNDED]
) -> Pushed:
    ingest.commit(workspace, run_id, closing)
    hosted, decision = verdicts.decided(workspace, run_id)
    if not (hosted.project.key_id or hosted.awaits_acceptance):
        keys.adopt(workspace, hosted.project, hosted.upload.key_id)
    return verdicts.receipt(hosted, decision)


@router.get("/api/runs/{run_id}")
def result(workspace: CurrentWorkspace, _: ApiReader, run_id: Id) -> Result:
    return blinding.blinded(workspace, verdicts.awaited(workspace, run_id)[1])


@router.post("/api/runs/{run_id}/accept")
def accept(workspace: CurrentWorkspace, caller: ApiAdmin, run_id: Id) -> Accepted:
    changes = pins.accept(HostedRun(workspace, run_id), caller.email)
    return Accepted(changes=changes, receipt=verdicts.receipt(*verdicts.decided(workspace, run_id)))


@router.post("/api/runs/{run_id}/sign-off")
def sign_off(
    workspace: CurrentWorkspace, caller: ApiAdmin, run_id: Id, new: Annotated[Signing, BOUNDED]
) -> Done:
    hosted, decision = verdicts.decided(workspace, run_id)
    return Done(confirmation=sign_offs.sign(hosted, decision, caller.email, new.reason, None))


@router.put("/api/policy")
def pin_policy(
    workspace: CurrentWorkspace, caller: ApiAdmin, pin: Annotated[Pin, BOUNDED]
) -> Pinned:
    if (required := pin.requires_runner) is not None:
        pins.change_settings(workspace, pin.project, caller.email, requires_runner=required)
    before = pins.as_yaml(projects.named(workspace, pin.project).policy)
    pins.pin_policy(workspace, pin.project, pin.policy.model_dump(mode="json"), caller.email)
    project = projects.named(workspace, pin.project)
    return Pinned(
        requires_runner=project.requires_runner,
        has_setup=projects.accepted(workspace, project.name) is not None,
        difference=history.difference(before, pins.as_yaml(project.policy)) if before else None,
        has_jobs=workspace.find(Job, project=project.name) is not None,
    )


@router.post("/api/setup")
def pin_first_setup(
    workspace: CurrentWorkspace,
    caller: ApiAdmin,
    new: Annotated[FirstSetup, BOUNDED],
    key_id: KeyId = None,
) -> None:
    about = new.project, new.setup, caller.email, key_id
    pins.pin_first_setup(workspace, *about, sealed_setup=new.sealed_setup)


@router.post("/api/runners")
def register_runner(
    workspace: CurrentWorkspace, caller: ApiAdmin, runner: Annotated[NewRunner, BOUNDED]
) -> None:
    is_known = workspace.find(Runner, **runner.model_dump())
    projects.register_runner(workspace, Runner(**runner.model_dump(), registered_by=caller.email))
    if not is_known:
        history.record(workspace, caller.email, f'Registered the runner "{runner.name}".')


@router.get("/api/labels")
def labels(
    workspace: CurrentWorkspace, _: ApiReader, project: Annotated[str, Query(pattern=r"^[^\x00]*$")]
) -> list[dict[str, Any]]:
    return review.samples_of(workspace, project)
