"""The commit and branch that a project is at, from CI's variables or else from git."""

import json
import os
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from oloproof_core.jsondata import pick
from oloproof_core.results import Checkout

_ORIGIN = "refs/remotes/origin/"
_USUAL_DEFAULTS = ("main", "master")
_PATIENCE_S = 5

# The commit, its branch, the default branch, and whether it is a pull request's.
_Found = tuple[str, str | None, str | None, bool]


def checkout_of(folder: Path) -> Checkout | None:
    """CI's variables come first, because CI checks out a commit and not a branch."""
    if not (found := _in_ci(os.environ) or _in_git(folder)):
        return None
    commit, branch, default, is_a_proposal = found
    default = default or default_branch(folder)
    # A fork's pull request may come from a branch of the same name.
    is_default = False if is_a_proposal else (branch == default if branch and default else None)
    return Checkout(
        commit=commit[:100], branch=branch and branch[:500], is_default_branch=is_default
    )


def repository_of(folder: Path) -> Path | None:
    folder = folder.resolve()
    return next((each for each in (folder, *folder.parents) if (each / ".git").exists()), None)


def default_branch(folder: Path) -> str | None:
    if head := _git(folder, "symbolic-ref", f"{_ORIGIN}HEAD"):
        return head.removeprefix(_ORIGIN)
    usual = [f"{where}{name}" for name in _USUAL_DEFAULTS for where in ("refs/heads/", _ORIGIN)]
    refs = (_git(folder, "for-each-ref", "--format=%(refname)", *usual) or "").split()
    return next((each.rpartition("/")[2] for each in usual if each in refs), None)


def _in_git(folder: Path) -> _Found | None:
    commit = _git(folder, "rev-parse", "HEAD")
    return (commit, _git(folder, "branch", "--show-current"), None, False) if commit else None


def _in_ci(env: Mapping[str, str]) -> _Found | None:
    if commit := env.get("GITHUB_SHA"):
        proposed = env.get("GITHUB_HEAD_REF")
        pushed = env.get("GITHUB_REF_NAME") if env.get("GITHUB_REF_TYPE") != "tag" else None
        return commit, proposed or pushed or None, _default_on_github(env), bool(proposed)
    if commit := env.get("CI_COMMIT_SHA"):
        proposed = env.get("CI_MERGE_REQUEST_SOURCE_BRANCH_NAME")
        branch = proposed or env.get("CI_COMMIT_BRANCH") or None
        return commit, branch, env.get("CI_DEFAULT_BRANCH"), bool(proposed)
    if commit := env.get("BUILDKITE_COMMIT"):
        is_proposed = env.get("BUILDKITE_PULL_REQUEST", "false") != "false"
        default = env.get("BUILDKITE_PIPELINE_DEFAULT_BRANCH")
        return commit, env.get("BUILDKITE_BRANCH") or None, default, is_proposed
    if commit := env.get("CIRCLE_SHA1"):
        return commit, env.get("CIRCLE_BRANCH") or None, None, bool(env.get("CIRCLE_PR_NUMBER"))
    if (commit := env.get("GIT_COMMIT")) and env.get("JENKINS_URL"):
        proposed = env.get("CHANGE_BRANCH")
        pushed = env.get("BRANCH_NAME") or env.get("GIT_BRANCH", "").removeprefix("origin/")
        return commit, proposed or pushed or None, None, bool(proposed)
    return None


def _default_on_github(env: Mapping[str, str]) -> str | None:
    with suppress(OSError, ValueError, RecursionError):
        event = json.loads(Path(env.get("GITHUB_EVENT_PATH", "")).read_bytes())
        if isinstance(name := pick(event, "repository.default_branch"), str):
            return name
    return None


def _git(folder: Path, *arguments: str) -> str | None:
    """None if there is no repository, no git or no answer: a run needs none of them."""
    if not repository_of(folder):
        return None
    with suppress(OSError, subprocess.SubprocessError):
        output = subprocess.check_output(
            ["git", *arguments], cwd=folder, stderr=subprocess.DEVNULL, timeout=_PATIENCE_S
        )
        return output.decode(errors="replace").strip() or None
    return None
