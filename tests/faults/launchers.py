"""The ways to start a run, each with the faults that can strike it."""

import json
import os
import resource
import signal
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import psutil

from oloproof_core.store import runs
from oloproof_core.store.database import Store
from oloproof_flows.server import local_server
from tests.flows.test_nightly_recovery import copy_database
from tests.support.deployed import Serve, write_prefect_file
from tests.support.forking import Fork
from tests.support.postgres import free_port
from tests.support.prefect_api import PrefectApi
from tests.support.project import BIN, Finished
from tests.support.relay import Relay

SIGNALS = {"Ctrl-C": signal.SIGINT, "SIGTERM": signal.SIGTERM, "kill -9": signal.SIGKILL}
_PRELOADED = "oloproof_core.models.templates", "oloproof_core.engine.sweep"


class PrefectRelay(Relay):
    """One address for every trial of a process, because a warm process is tied to its address."""

    def __init__(self, prefect):
        super().__init__(prefect.url)
        self.shared, self._shared_port = prefect, self._target

    def lead_to(self, port=None):
        self._target = port or self._shared_port


class InProcess:
    """The command, in a fork of a warm process."""

    prefect, down_with = None, 503

    def __init__(self, project, model, rng, database):
        self._project, self._model, self._rng, self._database = project, model, rng, database
        self._stack, self._relays = ExitStack(), {}
        self._threads = self._stack.enter_context(ThreadPoolExecutor(3))
        if database:
            relay = self._relays["PostgreSQL gone"] = self._stack.enter_context(Relay(database))
            project.environment["OLOPROOF_STORE_URL"] = relay.url

    def close(self):
        self._stack.close()

    def store(self):
        return closing(Store(self._project.folder / ".oloproof", self._database))

    def start(self, command, **options):
        logs = self._stack.enter_context(tempfile.TemporaryDirectory())
        pipes = [Path(logs, name) for name in "12"]
        for each in pipes:  # not files, which a full disk would stop too
            os.mkfifo(each)
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
        script, environment = [BIN / "oloproof", command, "--json"], self._project.environment
        self._fork = Fork(
            script + flags, self._project.folder, os.environ | environment, logs, _PRELOADED
        )
        self._output = [self._threads.submit(each.read_text) for each in pipes]
        self._code = self._threads.submit(self._fork.wait)
        self._stack.callback(self._kill, self._fork.pid, self._code)

    def has_ended(self):
        return self._code.done()

    def finish(self):
        ended = Finished(self._code.result(), *(each.result(30) for each in self._output))
        for relay in self._relays.values():
            relay.is_cut = False
        for server in filter(None, [self._model, self._model.judge]):
            server.down_with = None
        return ended

    def strike(self, fault):
        with suppress(ProcessLookupError, psutil.NoSuchProcess):
            self._strike(fault)

    def _strike(self, fault):
        if fault in SIGNALS:
            os.killpg(self._fork.pid, SIGNALS[fault])
        elif fault == "system down":
            self._model.down_with = self.down_with
        elif fault == "judge down":
            self._model.judge.down_with = self.down_with
        elif fault == "disk full":  # from now on, no write to any file succeeds
            psutil.Process(self._fork.pid).rlimit(resource.RLIMIT_FSIZE, (0, 0))
        else:
            self._relays[fault].cut()

    def _kill(self, pid, code):
        if not code.done():
            os.killpg(pid, signal.SIGKILL)


class AsFlow(InProcess):
    """The command as a flow run."""

    down_with = 401  # a flow run would wait for an outage to end

    def connect(self, relay, has_own_server):
        self._relay = self._relays["Prefect gone"] = relay
        self.prefect, self._project.environment["PREFECT_API_URL"] = relay.shared, relay.url
        if has_own_server:
            port, folder = free_port(), self._project.folder / "server"
            copy_database(relay.shared, folder)
            self.prefect = PrefectApi(f"http://127.0.0.1:{port}/api", folder)
            self._start_server(port)
            relay.lead_to(port)
            self._stack.callback(relay.lead_to)

    def _start_server(self, port):
        others = set(psutil.Process().children())
        self._stack.enter_context(local_server(self.prefect.folder, port))
        [self._server], self._port = set(psutil.Process().children()) - others, port

    def _strike(self, fault):
        if fault == "Prefect restarted":
            self._server.kill()
            self._server.wait()
            self._start_server(self._port)
        elif fault == "cancel in Prefect":
            with self.store() as store:
                for run_id in runs.running(store):
                    flow_run = {"id": runs.get(store, run_id).flow_run_id}
                    self.prefect.set_state(flow_run, "CANCELLING")
        else:
            super()._strike(fault)
        # A run waits long for a server that stays away, so most come back.
        if fault == "Prefect gone" and self._rng.random() < 0.8:
            time.sleep(self._rng.uniform(0, 2))
            self._relay.is_cut = False


class Served(InProcess):
    """The on-demand deployment of `oloproof serve`, which has a Prefect server of its own."""

    def connect(self, shared):
        copy_database(shared, self._project.folder / ".oloproof/prefect")
        write_prefect_file(self._project, "demo")
        self._port = free_port()
        self.prefect = PrefectApi(f"http://127.0.0.1:{self._port}/api", None)
        self._serve()

    def _serve(self):
        serve = Serve(self._project, self.prefect, "--port", str(self._port))
        self._service = self._stack.enter_context(serve)
        self._deployment = serve.ready("demo-on-demand")

    def start(self, command, **options):
        self._flow_run = self.prefect.start(self._deployment["id"], **options)
        self._was_stopped, self._asked_at = False, 0

    def has_ended(self):
        if time.monotonic() < self._asked_at + 1:
            return False
        self._asked_at = time.monotonic()
        return self.prefect.flow_run(self._flow_run["id"])["end_time"]

    def _strike(self, fault):
        if fault == "serve stopped and restarted":
            self._service.process.terminate()
            self._service.process.wait(90)
        self._service.kill()
        self._serve()
        self._was_stopped = True

    def finish(self):
        """As if the command had made the run: a killed one prints nothing."""
        state = self.prefect.ended(self._flow_run)["state_name"]
        with self.store() as store:
            made = [
                r for r in runs.recent(store, "demo", 9) if r.flow_run_id == self._flow_run["id"]
            ]
        result = made and made[0].result
        assert result or self._was_stopped, self._service.log.read_text()
        if state in ("Crashed", "Cancelled") or not result:
            return Finished(-signal.SIGKILL, "", "")
        assert (state == "Allowed") == (result["exit_code"] == 0), state
        return Finished(result["exit_code"], json.dumps(result), "")
