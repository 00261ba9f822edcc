import re
import shutil
import subprocess
from contextlib import closing

import pytest
import yaml

from tests.support.absent import lacking
from tests.support.ci_hosts import GitHub, GitLab
from tests.support.git import git
from tests.support.project import ROOT, Project, cases

pytestmark = pytest.mark.slow


def require(*programs):
    for each in programs:
        if not shutil.which(each):
            lacking(each)


@pytest.fixture
def repository(tmp_path, system):
    """Its default branch is trunk, and its project is in a folder of its own."""
    git(tmp_path, "init", "--initial-branch=trunk", "origin")
    origin = tmp_path / "origin"
    git(origin, "symbolic-ref", "refs/remotes/origin/HEAD", "refs/remotes/origin/trunk")
    project = Project(origin / "my evals", system.url)
    project.cases(cases(200))
    project.rules({"kind": "non_inferiority", "margin": 0.05})
    return project


@pytest.mark.parametrize(("name", "kind"), [("github", GitHub), ("gitlab", GitLab)])
def test_fresh_clones_that_share_only_the_bundle(repository, system, tmp_path, name, kind):
    require("curl", "jq")
    assert repository.cli("init", "--ci", name).out.count("Wrote") == 1
    origin = repository.folder.parent

    def job(branch, wrong, **options):
        git(origin, "checkout", "-B", branch)
        git(origin, "add", ".")
        git(origin, "commit", "--allow-empty", "--message", f"{wrong} wrong")
        system.vary(wrong_on=range(wrong), seed=host.jobs)
        return host.job(branch, **options)

    with closing(kind(origin, tmp_path)) as host:
        assert job("trunk", 0) == 3, host.log  # there is nothing to compare with yet
        good = host.bundle
        quote = {"body": "<!-- oloproof-demo -->", "user": {"type": "User"}, "author": {"id": 9}}
        host.comments.append(dict(quote))

        assert job("change", 40) == 1, host.log
        assert "BLOCK" in (said := host.comments[1]["body"]) and "got worse on c0, c1, c10" in said
        assert job("change", 0) == 0, host.log
        [theirs, ours] = host.comments
        assert theirs == quote and "ALLOW" in ours["body"]
        assert not re.search(r"\bc10\b", ours["body"])  # a commit's hash may hold those letters

        # A regression that was merged does not lower the bar until it is accepted.
        assert (job("trunk", 40), host.bundle) == (1, good)
        assert job("trunk", 40, accept=True) == 1
        assert job("change", 40) == 0, host.log

        host.is_down = True
        system.take_calls()
        assert job("trunk", 100) not in (0, 3) and system.calls == []


def test_actionlint_accepts_the_workflows(project):
    require("actionlint", "shellcheck")
    assert project.cli("init", "new", "--ci", "github").code == 0
    assert project.cli("run", "--config", "new/oloproof.yaml").code == 0
    workflows = project.folder.glob("new/.github/workflows/*.yml")
    command = ["actionlint", next(workflows), ROOT / "deployments/ci/github-actions.yml"]
    checked = subprocess.run(command, capture_output=True, text=True)
    assert (checked.returncode, checked.stdout) == (0, "")


def test_a_pipeline_of_the_users_own_is_left_alone(repository):
    theirs = repository.write("../.gitlab-ci.yml", "build: {script: make}\n")
    assert "under `include:`" in repository.cli("init", "--ci", "gitlab").out
    assert list(yaml.safe_load(theirs.read_text())) == ["build"]
    assert repository.cli("init", "--ci", "gitlab").code == 2


def test_a_folders_name_is_never_an_expression(repository):
    refused = repository.cli("init", "../${{ secrets.KEY }}", "--ci", "github")
    assert refused.code == 2 and not list(repository.folder.parent.glob("$*"))
