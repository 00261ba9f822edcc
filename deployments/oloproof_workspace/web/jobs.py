"""The live page of a managed job."""

from fastapi import APIRouter, Request, Response

from oloproof_core.reports.view import view_of
from oloproof_workspace.jobs import book, tallies
from oloproof_workspace.web.auth import FROM_OUR_FORM, Here, Member, Reader
from oloproof_workspace.web.fields import Id
from oloproof_workspace.web.rendering import go_to, page

router = APIRouter()


@router.get("/jobs/{job_id}")
def job(workspace: Here, request: Request, _: Reader, job_id: Id) -> Response:
    found = book.current(workspace, job_id)
    status, run = book.status(workspace, found), book.run_of(workspace, found)
    view = view_of(status.result) if status.result is not None else None
    tables = tallies.so_far(run) if run and not view else []
    return page(request, "job.html", job=found, status=status, view=view, tables=tables)


@router.post("/jobs/{job_id}/cancel", dependencies=FROM_OUR_FORM)
def cancel(workspace: Here, _: Member, job_id: Id) -> Response:
    book.cancel(workspace, job_id)
    return go_to(f"/jobs/{job_id}")
