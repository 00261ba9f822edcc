"""`trigger`'s requests to a real server, counted by a relay. Time passes only when it sleeps."""

from types import SimpleNamespace
from uuid import uuid4

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oloproof_core.errors import OloproofError
from tests.support.relay import Relay

THROTTLED = b"HTTP/1.1 429 Slow down\r\nRetry-After: 0\r\nContent-Length: 0\r\n\r\n"


class FakeClock:
    def __init__(self):
        self.time = 0

    def now(self):
        return self.time

    def sleep(self, seconds):
        self.time += seconds


def busiest_minute(times):
    return max(sum(start <= each <= start + 60 for each in times) for start in times)


class Followed:
    """The command, run in this process, on a deployment that only the test works on."""

    def __init__(self, prefect, monkeypatch):
        self.prefect, self.clock, self.requests = prefect, FakeClock(), []
        self.name = f"p{uuid4().hex[:8]}"
        flow = prefect.request("POST", "/flows/", {"name": self.name})
        made = {"name": self.name, "flow_id": flow["id"]}
        self.deployment = prefect.request("POST", "/deployments/", made)
        monkeypatch.setattr("prefect.client.base.time", SimpleNamespace(sleep=self.clock.sleep))
        monkeypatch.setattr("oloproof_flows.cli.trigger.Clock", lambda: self.clock)
        monkeypatch.setattr("oloproof_flows.cli.output.Outputs.conclude", lambda _, work: work())

    def until_it_fails(self, meanwhile=lambda: None, **options):
        """`meanwhile` is called at each request for the flow run, and may answer it."""
        from prefect.settings import temporary_settings

        from oloproof_flows.cli.trigger import trigger

        def on_request(line):
            self.requests.append(self.clock.time)
            return meanwhile() if "/flow_runs/" in line else None

        with (
            Relay(self.prefect.url, on_request=on_request) as relay,
            temporary_settings({"api.url": relay.url}),
            pytest.raises(OloproofError) as raised,
        ):
            trigger(self.name, **options)
        assert busiest_minute(self.requests) < 60
        return str(raised.value)

    def flow_run(self):
        query = {"deployments": {"id": {"any_": [self.deployment["id"]]}}}
        return self.prefect.request("POST", "/flow_runs/filter", query)[0]

    def report_progress(self):
        artifact = {"type": "progress", "data": 0, "flow_run_id": self.flow_run()["id"]}
        self.prefect.request("POST", "/artifacts/", artifact)


@pytest.fixture
def followed(prefect, monkeypatch):
    return Followed(prefect, monkeypatch)


def test_while_no_worker_takes_the_run(followed):
    assert "No worker is taking runs" in followed.until_it_fails(patience=130)
    assert 130 < followed.clock.time < 140


@pytest.mark.parametrize(("patience", "waited"), [(45, 45), (1, 15)])
def test_while_it_runs_and_until_its_worker_falls_silent(followed, patience, waited):
    beats = list(range(0, 80, 5))

    def work():
        if beats and followed.clock.time >= beats[0]:
            beats.pop(0)
            followed.report_progress()

    error = followed.until_it_fails(work, patience=patience)
    assert f"fell silent, after {waited} s" in error
    assert 75 + waited < followed.clock.time < 95 + waited


@pytest.mark.parametrize(("reply", "cause"), [(THROTTLED, "answered 429"), (b"", "be reached")])
def test_while_the_server_refuses_or_hangs_up(followed, reply, cause):
    assert cause in followed.until_it_fails(lambda: reply, patience=130)
    assert followed.clock.time > 130


@pytest.mark.parametrize(("ends_at", "delay"), [(4.5, 1), (70.5, 2)])
def test_the_end_of_a_run_is_soon_noticed(followed, monkeypatch, ends_at, delay):
    def sleep(seconds):
        if followed.clock.time < ends_at <= followed.clock.time + seconds:
            followed.prefect.set_state(followed.flow_run(), "COMPLETED")
        followed.clock.time += seconds

    monkeypatch.setattr(followed.clock, "sleep", sleep)
    assert "ended as Completed" in followed.until_it_fails(patience=100)
    assert followed.clock.time <= ends_at + delay


@pytest.mark.slow
@given(st.lists(st.tuples(st.floats(0, 100), st.integers(1, 80)), min_size=1, max_size=5))
def test_no_bursts_pass_the_limit_and_no_request_waits_long(bursts):
    from oloproof_flows.deployments.client import RequestLimit

    clock, sent = FakeClock(), []
    limit = RequestLimit(clock)
    for pause, size in bursts:
        clock.sleep(pause)
        for _ in range(size):
            asked_at = clock.time
            limit(None)
            sent.append(clock.time)
            assert clock.time - asked_at < 1.5
    assert busiest_minute(sent) < 60
