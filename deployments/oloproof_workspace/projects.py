"""Projects, and the settings that their runs are decided under."""

from typing import Any

from oloproof_core.jsondata import digest
from oloproof_workspace.tables import Project, Runner
from oloproof_workspace.workspace import Workspace, table_of


def id_of(name: str) -> str:
    return digest(name)[:12]


def named(workspace: Workspace, name: str) -> Project:
    if not (found := workspace.find(Project, id=id_of(name))):
        workspace.add(found := Project(id=id_of(name), name=name))
    return found


def revise(workspace: Workspace, project: Project, **settings: Any) -> None:
    """Its runs are decided again when they are next asked for."""
    workspace.change(Project, {"id": project.id}, revision=_next_revision(), **settings)


def register_runner(workspace: Workspace, runner: Runner) -> None:
    workspace.put(runner)
    workspace.change(Project, {}, revision=_next_revision())


def revoke_runner(workspace: Workspace, public_key: str) -> None:
    workspace.remove(Runner, public_key=public_key)
    workspace.change(Project, {}, revision=_next_revision())


def _next_revision() -> Any:
    return table_of(Project).c.revision + 1
