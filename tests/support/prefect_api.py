"""A real Prefect server, read through its REST API."""

import httpx

from tests.support.waiting import until


class PrefectApi:
    def __init__(self, url, folder):
        self.url, self.folder = url, folder

    def request(self, method, path, body=None):
        response = httpx.request(method, f"{self.url}{path}", json=body, timeout=60)
        return response.raise_for_status().json() if response.content else None

    def flow_run(self, flow_run_id):
        return self.request("GET", f"/flow_runs/{flow_run_id}")

    def latest_of(self, project):
        """The flow run that made the project's latest run."""
        return self.flow_run(project.cli("runs", "--json").json["runs"][0]["flow_run_id"])

    def of_flow_run(self, kind, flow_run):
        query = {"flow_runs": {"id": {"any_": [flow_run["id"]]}}}
        return self.request("POST", f"/{kind}/filter", query)

    def task_runs(self, flow_run):
        """By name, once the gate's has been recorded."""

        def recorded():
            runs = {each["name"]: each for each in self.of_flow_run("task_runs", flow_run)}
            ended = all(each["state_type"] == "COMPLETED" for each in runs.values())
            return ended and "gate" in runs and runs

        return until(recorded)

    def report(self, flow_run):
        artifacts = self.of_flow_run("artifacts", flow_run)
        [report] = [each["data"] for each in artifacts if each["type"] == "markdown"]
        return report
