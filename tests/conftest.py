import os

import pytest
from hypothesis import settings

from oloproof_flows.server import local_server
from tests.support.browser import browser_page
from tests.support.deployed import Deployed, Worker
from tests.support.judge import FakeJudge
from tests.support.postgres import postgres_server
from tests.support.prefect_api import PrefectApi
from tests.support.project import Project
from tests.support.system import FakeSystem
from tests.support.workspace import served_here

settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")


def pytest_collection_modifyitems(items):
    # These wait the longest, so they start first and the quick ones fill the gaps.
    items.sort(key=lambda item: not {"deployed", "cloud"} & set(item.fixturenames))


@pytest.fixture(scope="session", autouse=True)
def isolated_environment(tmp_path_factory):
    """Nothing in the developer's environment may send a test to a real server or store."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            ours = name.startswith(("PREFECT_", "OLOPROOF_")) and not name.endswith("_ENABLED")
            if (ours and "TELEMETRY" not in name) or name.lower().endswith("_proxy"):
                patch.delenv(name)
        patch.setenv("PREFECT_HOME", str(tmp_path_factory.mktemp("prefect-home")))
        patch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("config")))
        yield


@pytest.fixture
def system():
    with FakeSystem() as fake:
        yield fake


@pytest.fixture
def project(tmp_path, system):
    with Project(tmp_path / "project", system.url) as made:
        yield made


@pytest.fixture(scope="session")
def prefect(tmp_path_factory, isolated_environment):
    folder = tmp_path_factory.mktemp("prefect-server")
    with local_server(folder, ui=True) as url:
        yield PrefectApi(url, folder)


@pytest.fixture
def flow_project(project, prefect):
    """A project whose `run` command is a flow run."""
    project.environment["PREFECT_API_URL"] = prefect.url
    return project


@pytest.fixture(params=["in process", "as a flow run"])
def either_way(request):
    return request.getfixturevalue("project" if request.param == "in process" else "flow_project")


@pytest.fixture(scope="session")
def postgres():
    with postgres_server() as new_database:
        yield new_database


@pytest.fixture
def postgres_store(postgres, monkeypatch):
    monkeypatch.setenv("OLOPROOF_STORE_URL", postgres())


@pytest.fixture(params=["SQLite", "PostgreSQL"])
def either_store(request):
    if request.param == "PostgreSQL":
        request.getfixturevalue("postgres_store")


@pytest.fixture(scope="session")
def worker(prefect, tmp_path_factory):
    with Worker(prefect, "oloproof", tmp_path_factory.mktemp("worker")) as started:
        yield started


@pytest.fixture
def deployed(flow_project, prefect, worker):
    with Deployed(flow_project, prefect) as deployments:
        yield deployments


@pytest.fixture
def judge(project, monkeypatch):
    """A model server, and `project` judged by it."""
    monkeypatch.setenv("JUDGE_SECRET", FakeJudge.KEY)
    with FakeJudge(project) as fake:
        yield fake


@pytest.fixture
def page():
    with browser_page() as opened:
        yield opened


@pytest.fixture
def workspace(project, tmp_path):
    """A workspace on a real socket, with `project` signed in to it as its Owner."""
    with served_here(tmp_path / "workspace") as served:
        served.sign_in(project)
        yield served
