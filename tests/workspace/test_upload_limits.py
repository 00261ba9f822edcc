"""An upload that is too large, or wrong throughout, is refused by a server that stays up."""

import json
import resource

import pytest

from oloproof_core.errors import ConfigError
from oloproof_core.push.bounds import require_few_values
from oloproof_core.push.protocol import MAX_PART_VALUES, name_of
from tests.support.workspace import served_apart

RUN = "run_0123456789ab"


def listed(start, item, count, end):
    return start + b",".join([item] * count) + end


def test_only_values_count_towards_the_limit_of_a_part():
    require_few_values(json.dumps(['\\",[{' * MAX_PART_VALUES, "\\"]).encode())
    require_few_values(listed(b"[", b"0", MAX_PART_VALUES - 1, b"]"))
    with pytest.raises(ConfigError, match="1,000,000 JSON values"):
        require_few_values(listed(b'["\\\\",', b"0", MAX_PART_VALUES, b"]"))


@pytest.mark.slow
def test_wrong_uploads_under_a_cap_on_memory(tmp_path):
    keys = b"{%b}" % b",".join(b'"%x":0' % each for each in range(700_000))
    rules = listed(b'{"policy":{"rules":[', b"{}", 2_500_000, b"]}}")
    documents = [
        ("POST", "/api/pushes", listed(b'{"suite_parts":[', b"0", 3_900_000, b"]}"), "format"),
        ("POST", f"/api/pushes/{RUN}/commit", listed(b'{"labels":[', b"{}", 10**6, b"]}"), "s.0."),
        ("POST", "/api/jobs", listed(b'{"parts":[', b"0", 3_900_000, b"]}"), "parts.0"),
        ("PUT", "/api/policy", rules, "rules.0"),
        ("POST", "/api/runners", keys, "700,002 unknown or wrong fields"),
    ]
    for count, said in [(400_000, "cases.0."), (21_000_000, "1,000,000 JSON values")]:
        part = listed(b'{"cases":[', b"{}", count, b"]}")
        for owner in (f"pushes/{RUN}", "suites"):
            documents.append(("PUT", f"/api/{owner}/parts/{name_of(part)}", part, said))
    with served_apart(tmp_path, "--no-jobs", OPENBLAS_NUM_THREADS="1") as workspace:
        resource.prlimit(workspace.service.process.pid, resource.RLIMIT_DATA, (10**9, 10**9))
        api, headers = workspace.api(), {"content-type": "application/json"}
        for method, path, body, said in documents:
            refused = api.request(method, path, content=body, headers=headers)
            assert refused.status_code == 422 and said in refused.text, (path, refused.text)


def test_a_run_whose_verdicts_would_not_fit_in_memory(project, workspace):
    project.cli("run")
    manifest = json.loads(project.cli("push", "--dry-run").out.splitlines()[0])
    run = manifest["run"]
    run["replicates"], run["result"]["n_cases"] = 1000, 5000
    for count, status in [(10, 200), (11, 422)]:
        run["criteria"] = [run["criteria"][0] | {"id": f"c{each}"} for each in range(count)]
        answer = workspace.api().post("/api/pushes", json=manifest)
        assert answer.status_code == status, answer.text
    assert "50,000,000 verdicts" in answer.text
