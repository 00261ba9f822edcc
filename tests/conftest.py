import os
import signal
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from xmlrpc.client import ServerProxy

import pytest
from hypothesis import settings

from tests.support.browser import browser_page
from tests.support.chat import FakeChat
from tests.support.deployed import Deployed
from tests.support.importing import Imports
from tests.support.judge import FakeJudge
from tests.support.postgres import find_initdb, new_database
from tests.support.prefect_api import PrefectApi
from tests.support.processes import LOG
from tests.support.project import Project, cases
from tests.support.shared import offering_servers
from tests.support.system import FakeSystem
from tests.support.workspace import served_here

settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")


# A test that uses one of these fixtures is slow, as is one marked so.
SLOW_FIXTURES = {"shared_servers", "page", "cloud"}
SERVERS = pytest.StashKey[str]()


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="leave out the slow tests")


def pytest_configure(config):
    # A background job ignores Ctrl-C, and the commands that tests interrupt would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # Nothing in the developer's environment may send a test to a real server or store.
    for name in list(os.environ):
        ours = name.startswith(("PREFECT_", "OLOPROOF_")) and not name.endswith("_ENABLED")
        of_ci = name.startswith(("GITHUB_", "CI_", "BUILDKITE_", "CIRCLE_", "JENKINS_"))
        if (ours and "TELEMETRY" not in name) or of_ci or name.lower().endswith("_proxy"):
            del os.environ[name]
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # its idle threads spin in every process that starts
    if hasattr(config, "workerinput"):
        config.stash[SERVERS] = config.workerinput["servers"]
    else:
        stack = ExitStack()
        config.add_cleanup(stack.close)
        config.stash[SERVERS] = stack.enter_context(offering_servers())


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node):
    node.workerinput["servers"] = node.config.stash[SERVERS]


@pytest.hookimpl(tryfirst=True)  # before `-m slow` is applied
def pytest_collection_modifyitems(config, items):
    for item in items:
        if SLOW_FIXTURES & set(item.fixturenames):
            item.add_marker("slow")
    if config.getoption("quick"):
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("slow")])
        items[:] = [item for item in items if not item.get_closest_marker("slow")]
    # These wait the longest, so they start first and the quick ones fill the gaps.
    items.sort(key=lambda item: not {"deployed", "cloud"} & set(item.fixturenames))


@pytest.fixture(scope="session", autouse=True)
def isolated_environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PREFECT_HOME", str(tmp_path_factory.mktemp("prefect-home")))
        patch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("config")))
        yield


@pytest.fixture(scope="session")
def shared_servers(pytestconfig):
    if pytestconfig.getoption("quick"):  # the test asked for a server only once it was running
        pytest.skip("--quick starts no servers")
    with ServerProxy(pytestconfig.stash[SERVERS]) as servers:
        yield servers


@pytest.fixture
def system():
    with FakeSystem() as fake:
        yield fake


@pytest.fixture
def project(tmp_path, system):
    with Project(tmp_path / "project", system.url) as made:
        yield made


@pytest.fixture
def imports(project):
    return Imports(project)


@pytest.fixture(scope="session")
def prefect(shared_servers, tmp_path_factory):
    url, folder = shared_servers.prefect(str(tmp_path_factory.mktemp("prefect-server")))
    return PrefectApi(url, Path(folder))


@pytest.fixture
def flow_project(project, prefect):
    """A project whose `run` command is a flow run."""
    project.environment["PREFECT_API_URL"] = prefect.url
    return project


@pytest.fixture(params=["in process", pytest.param("as a flow run", marks=pytest.mark.slow)])
def either_way(request):
    return request.getfixturevalue("project" if request.param == "in process" else "flow_project")


@pytest.fixture(scope="session")
def postgres(shared_servers):
    """Makes an empty database and returns its URL."""
    find_initdb()
    return partial(new_database, shared_servers.postgres())


@pytest.fixture
def postgres_store(postgres, monkeypatch):
    monkeypatch.setenv("OLOPROOF_STORE_URL", postgres())


@pytest.fixture(params=["SQLite", pytest.param("PostgreSQL", marks=pytest.mark.slow)])
def either_store(request):
    if request.param == "PostgreSQL":
        request.getfixturevalue("postgres_store")


@pytest.fixture(scope="session")
def worker(shared_servers, prefect, tmp_path_factory):
    home = Path(shared_servers.worker(str(tmp_path_factory.mktemp("worker"))))
    return SimpleNamespace(home=home, log=home / LOG)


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
def chat(project, monkeypatch):
    """A model server, and `project` as a chat system on it that should answer `yes`."""
    monkeypatch.setenv("CHAT_SECRET", FakeChat.KEY)
    with FakeChat(project) as fake:
        project.cases(cases(30, expected="yes"))
        project.evaluator(type="exact_match")
        fake.use()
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
