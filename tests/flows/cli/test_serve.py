import signal

import psutil
import pytest
from playwright.sync_api import expect

import oloproof_flows
from tests.support.browser import browser_page
from tests.support.postgres import free_port
from tests.support.prefect_api import PrefectApi
from tests.support.processes import Service
from tests.support.system import Raw
from tests.support.waiting import until


@pytest.mark.slow
def test_a_run_is_started_from_the_form_and_its_result_read(project, system, tmp_path):
    system.fail_on({0}, Raw(status=400))
    port = free_port()
    options = "--port", str(port), "--cron", "30 3 29 2 *", "--timezone", "Europe/Paris"
    with Service(project.folder, "oloproof", "serve", *options) as serve, browser_page() as page:
        site = f"http://127.0.0.1:{port}"
        prefect = PrefectApi(f"{site}/api", None)
        until(lambda: "Serving regate/demo-regate" in serve.log.read_text())

        def ready():
            found = prefect.request("POST", "/deployments/filter", {"sort": "NAME_ASC"})
            return [each["status"] for each in found] == ["READY"] * 3 and found

        nightly, on_demand, _ = until(ready)
        schedule = nightly["schedules"][0]["schedule"]
        assert (schedule["cron"], schedule["timezone"]) == ("30 3 29 2 *", "Europe/Paris")

        page.goto(f"{site}/deployments/deployment/{on_demand['id']}/run")
        expect(page.get_by_text("The build under test")).to_be_visible(timeout=60_000)
        page.get_by_role("textbox", name="system_version").fill("build-41")
        page.get_by_role("button", name="Select cache").click()
        page.get_by_role("option", name="refresh").click()
        editor, overrides = page.locator(".cm-content"), '{"concurrency.system": 3}'
        expect(editor).to_have_text("null")

        def typed():  # the menu that has just closed may take the focus back
            editor.press("Control+a")  # `fill` races with the editor's selection, and may append
            page.keyboard.insert_text(overrides)
            page.wait_for_timeout(500)
            return editor.inner_text() == overrides

        until(typed)

        def submit():
            with page.expect_response("**/create_flow_run") as sent:
                page.get_by_role("button", name="Submit").click()
            return sent.value.status != 503 and sent.value.status  # its SQLite may be busy

        assert until(submit) == 201

        query = {"deployments": {"id": {"any_": [on_demand["id"]]}}}
        [flow_run] = until(lambda: prefect.request("POST", "/flow_runs/filter", query))
        flow_run = prefect.ended(flow_run)
        assert flow_run["state_name"] == "Allowed"
        assert flow_run["name"].startswith("demo build-41 run_")
        assert flow_run["parameters"]["cache"] == "refresh"
        assert flow_run["parameters"]["overrides"] == {"concurrency.system": 3}

        artifacts = prefect.of_flow_run("artifacts", flow_run)
        [report] = [each for each in artifacts if each["type"] == "markdown"]
        page.goto(f"{site}/artifacts/artifact/{report['id']}")
        for text in ("lower_bound_meets_minimum", "29 observed of 30, 1 missing", "http_400"):
            expect(page.get_by_role("cell", name=text)).to_be_visible(timeout=60_000)
        page.screenshot(path=tmp_path / "result.png")

        started = serve.process.children(recursive=True)
        serve.process.send_signal(signal.SIGTERM)
        assert serve.process.wait(60) == 0
        assert psutil.wait_procs(started, timeout=30)[1] == []


def test_a_bad_schedule_or_a_busy_port_is_exit_2(flow_project, system):
    bad = flow_project.cli("serve", "--cron", "every night")
    assert bad.code == 2 and "--cron" in bad.err
    del flow_project.environment["PREFECT_API_URL"]
    early = flow_project.cli("serve", "--port=0", "--cron", "every night")
    assert early.code == 2 and "--cron" in early.err and "Its UI" not in early.err
    busy = flow_project.cli("serve", "--port", str(system.port))
    assert busy.code == 2 and "already in use" in busy.err


@pytest.mark.slow
def test_a_form_that_is_left_as_it_is_can_be_submitted():
    """The form sends every default, and the server checks them against the flow's schema."""
    from prefect import Flow
    from prefect.utilities.schema_tools import validate

    exported = (getattr(oloproof_flows, name) for name in oloproof_flows.__all__)
    schemas = [each.parameters.model_dump_for_openapi() for each in exported if type(each) is Flow]
    assert len(schemas) >= 5
    for schema in schemas:
        defaults = {name: each["default"] for name, each in schema["properties"].items()}
        validate(defaults, schema, raise_on_error=True)
