"""When the command and the workspace disagree, the reader is told why."""

import pytest

from oloproof_core.errors import ConfigError
from oloproof_workspace.jobs import credentials
from tests.support.system import Raw


@pytest.fixture(autouse=True)
def signed_in(project, workspace):
    workspace.sign_in(project)


def test_a_block_that_does_not_bind_is_explained(project):
    project.cli("pin-policy")
    project.configure(project="renamed")
    run = project.cli("run", "--push")
    assert run.code == 0 and "does not bind" in run.out and "renamed project" in run.out


@pytest.mark.slow
def test_a_judge_must_be_validated_in_the_workspace_too(project, judge):
    project.cli("pin-policy")
    project.rules({"min": 0.8}, require_validated_evaluators=False)
    run = project.cli("run", "--push")
    assert run.code == 3 and "draw a blind sample" in run.out


@pytest.mark.slow
def test_a_run_with_no_baseline_of_its_own_is_told_that_the_workspace_has_one(project):
    project.rules({"kind": "non_inferiority", "margin": 0.2})
    project.cli("pin-policy")
    project.cli("run", "--push", "--system-version=b1")
    run = project.cli("run", "--push", "--system-version=b2")
    assert run.code == 3 and "says ALLOW" in run.out
    assert "chooses its own baseline" in run.out and "push --gate" in run.out


@pytest.mark.slow
def test_the_page_of_a_withheld_run_does_not_blame_the_evidence(project, workspace):
    project.cli("pin-policy")
    project.evaluator(type="exact_match", field="label", casefold=True)
    run_id = project.cli("run", "--push", "--json").json["run_id"]
    page = workspace.browser().get(f"/runs/{run_id}").text
    assert "a change awaits acceptance" in page and "evidence cannot settle" not in page


def test_a_block_under_the_pinned_policy_names_its_rule(project):
    project.rules({"id": "pinned-bar", "max": 0.5})
    project.cli("pin-policy")
    project.rules({"min": 0.5})
    run = project.cli("run", "--push", "--summary=markdown")
    assert run.code == 1 and "“pinned-bar”, which needs right ≤ 50%" in run.out
    assert "1 of 1 rule. The workspace's pinned policy blocks it" in run.out


def test_an_address_that_is_not_a_workspace(project, system):
    project.cli("run")
    system.respond = lambda call: Raw(b'{"detail": "Not Found"}', status=404)
    push = project.cli("push", OLOPROOF_WORKSPACE_URL=f"http://127.0.0.1:{system.port}")
    assert push.code == 2 and "does not answer like a workspace" in push.err


def test_a_short_credential_is_told_the_least_length(project):
    refused = project.cli("credentials", "set", "BOT", "--host=bot.example.com", BOT="abcdefghij")
    assert refused.code == 2 and "16 if they are all letters" in refused.err


def test_a_lost_worker_key_is_called_missing(workspace):
    credentials.public_key(workspace.inside)
    (workspace.inside.data / credentials.KEY_FILE).unlink()
    with pytest.raises(ConfigError, match="is missing"):
        credentials.worker_key(workspace.inside)
