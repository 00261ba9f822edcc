import json
import sqlite3
from contextlib import closing

import pytest

from oloproof_core.jsondata import encode
from oloproof_core.push.protocol import name_of
from oloproof_core.store import runs
from oloproof_core.store.tables import CACHED_ANSWERS, JUDGMENTS
from tests.support.project import cases, outputs
from tests.support.system import FakeSystem, answer
from tests.support.trajectories import KIND, trajectory

JSON = {"content-type": "application/json"}


def pushed(project, *command):
    done = project.cli(*command or ["push"], "--json")
    assert "push" in done.json or done.code == 0, done.err
    return done.json.get("push") or done.json


def bodies(project):
    manifest, *parts, last = project.cli("push", "--dry-run").out.encode().splitlines()
    return json.loads(manifest), parts, last


def send(api, manifest, parts, last, **headers):
    """Returns the commit's response, or the first that is a refusal."""
    run = f"/api/pushes/{manifest['run']['id']}"
    response = api.post("/api/pushes", content=encode(manifest), headers=JSON | headers)
    for part in parts:
        if response.is_success:
            response = api.put(f"{run}/parts/{name_of(part)}", content=part)
    return (
        api.post(f"{run}/commit", content=last, headers=JSON) if response.is_success else response
    )


def altered(manifest, parts, old, new):
    changed, text = [part.replace(old, new) for part in parts], json.dumps(manifest)
    assert changed != parts
    for before, after in zip(parts, changed, strict=True):
        text = text.replace(name_of(before), name_of(after))
    return json.loads(text), changed


@pytest.mark.slow
def test_the_workspace_comes_to_the_same_figures_and_caches_nothing(
    either_database, project, workspace, system
):
    system.fail_on({1, 2}, answer("no"))
    project.cases([c | {"group_id": f"g{n // 2}"} for n, c in enumerate(cases(80))])
    p95 = {"id": "p95", "type": "quantile", "source": "latency_ms", "quantile": 0.5}
    project.configure(replicates=2, metrics=[p95], egress=["raw_outputs"])
    assert project.cli("pin-policy").code == 0
    local = project.cli("run", "--push", "--json").json
    hosted = workspace.result(local["run_id"])
    assert local["push"]["url"] == f"{workspace.url}/runs/{local['run_id']}"
    assert [hosted[part] for part in ("decisions", "metrics", "cache", "exit_code")] == [
        local[part] for part in ("decisions", "metrics", "cache", "exit_code")
    ]
    store = workspace.inside.store
    assert not store.rows(CACHED_ANSWERS.select())
    assert not store.rows(JUDGMENTS.select().where(JUDGMENTS.c.cache_key.is_not(None)))


@pytest.mark.slow
def test_a_run_that_spent_billions_of_tokens_is_taken(either_database, project, workspace, system):
    system.respond = lambda call: answer() | {"in": 10**9}
    project.http(usage={"input_tokens": "in"})
    project.configure(budget={"tokens": 10**11, "model_calls": 2**31}, egress=["system_config"])
    hosted = workspace.result(project.cli("run", "--push", "--json").json["run_id"])
    assert hosted["spending"]["input_tokens"] == 30 * 10**9


@pytest.mark.slow
def test_only_the_pinned_policy_decides(project, workspace):
    project.rules({"min": 0.1}, block_on=[])
    project.evaluate()
    assert pushed(project)["reasons"] == ["workspace_cannot_decide"]
    assert project.cli("push", "--gate").code == 3

    scoped = {"min": 0.1, "scope": "slice/metadata.topic=a"}
    project.rules({"min": 0.99}, {"min": 0.1}, {"metric": "absent", "min": 0.1}, scoped)
    project.cli("pin-policy")
    hosted = workspace.result(pushed(project)["run_id"])
    assert [each["reasons"][0] for each in hosted["decisions"]] == [
        *("interval_overlaps_threshold", "lower_bound_meets_minimum"),
        *["workspace_cannot_decide"] * 2,
    ]
    assert "no pinned policy" in workspace.browser().get(f"/runs/{hosted['run_id']}").text


@pytest.mark.slow
def test_an_early_stop_and_a_slice_with_its_metadata_are_decided(project, workspace):
    project.cases(cases(400, metadata={"topic": "a"}))
    project.configure(egress=["raw_inputs"])
    project.rules({"min": 0.8, "scope": "slice/metadata.topic=a"}, early_stopping=True)
    project.cli("pin-policy")
    local = project.cli("run", "--push", "--json").json
    hosted = workspace.result(local["run_id"])
    assert (hosted["status"], hosted["decisions"]) == ("DECIDED_EARLY", local["decisions"])


@pytest.mark.parametrize(
    ("plan", "exit_code"),
    [
        ({"stopped_after": 38}, 0),  # as release 0.1.0 made it
        ({"stopped_after": 25, "growth": 10}, 3),
        ({"stopped_after": 25, "least_step": 400}, 3),
        ({"stopped_after": 38, "spends_exactly": True}, 3),
    ],
)
@pytest.mark.slow
def test_an_early_stop_counts_only_under_a_standard_plan(project, workspace, plan, exit_code):
    project.cases(cases(400))
    project.rules({"min": 0.8})
    project.evaluate()
    manifest, parts, last = bodies(project)
    project.rules({"min": 0.8}, early_stopping=True)
    project.cli("pin-policy")
    manifest["run"]["early_stopping"] = {"seed": 0, "first_look": 25} | plan
    assert send(workspace.api("member"), manifest, parts, last).json()["exit_code"] == exit_code


@pytest.mark.slow
def test_no_prediction_reaches_a_workspace_or_counts_there(project, workspace):
    project.cases(cases(600))
    marks = outputs(("+" * 9 + "-") * 60)
    baseline = project.replay(marks, system_version="old").run_id
    project.rules({"min": 0.8}, early_stopping=True)
    project.cli("pin-policy")
    assert project.evaluate(system_version="new", baseline=baseline).allowed
    manifest, parts, last = bodies(project)
    assert "predictions" not in json.dumps(manifest)
    manifest["run"]["early_stopping"]["predictions"] = {"right": "ff" * 75}
    assert send(workspace.api("member"), manifest, parts, last).status_code == 200
    assert workspace.result(manifest["run"]["id"])["decisions"][0]["method"] == "exact_spending/1"
    options = "--system-version", "new", "--baseline", baseline
    local = project.cli("run", "--push", "--json", *options).json
    assert workspace.result(local["run_id"])["decisions"] == local["decisions"]


@pytest.mark.slow
def test_doctored_metrics_and_decisions_change_nothing(project, workspace, system):
    project.cli("pin-policy")
    project.evaluate()
    passing = bodies(project)[0]["run"]["result"]
    system.respond = lambda call: answer("no")
    project.evaluate(cache="refresh")
    manifest, parts, last = bodies(project)
    manifest["run"]["result"] = passing
    manifest["run"]["policy"]["rules"][0]["min"] = 0
    assert send(workspace.api("member"), manifest, parts, last).json()["exit_code"] == 1


@pytest.mark.parametrize(
    ("doctor", "outcome"),
    [
        (lambda m: m["evidence_parts"].pop(0), 5),
        (
            lambda m: m["run"].update(
                early_stopping={"seed": 0, "first_look": 25, "stopped_after": 29}
            ),
            3,
        ),
        (lambda m: m["run"]["criteria"][0].update(statistic="quantile"), 3),
        (lambda m: m["run"]["result"].update(n_cases=31), "do not make up the suite"),
    ],
)
@pytest.mark.slow
def test_evidence_that_does_not_add_up_is_no_pass(project, workspace, doctor, outcome):
    project.cli("pin-policy")
    run_id = project.evaluate().run_id
    manifest, parts, last = bodies(project)
    doctor(manifest)
    named = [part for part in parts if name_of(part) in json.dumps(manifest)]
    answered = send(workspace.api(), manifest, named, last).json()
    if isinstance(outcome, str):
        assert outcome in answered["detail"]
    else:
        assert answered["exit_code"] == outcome
        assert workspace.browser().get(f"/runs/{run_id}").status_code == 200


@pytest.mark.slow
def test_only_a_run_that_a_registered_runner_made_and_left_alone_is_verified(
    project, workspace, system
):
    project.cli("pin-policy", "--require-runner")
    project.evaluate()
    assert project.cli("runner", "register", "ci").code == 0
    assert pushed(project)["reasons"] == ["execution_not_verified"]

    signed = pushed(project, "run", "--push")
    assert (signed["signed_by"], signed["exit_code"]) == ("ci", 0)

    system.respond = lambda call: answer("no")
    project.cli("run", "--cache", "refresh")
    with closing(sqlite3.connect(project.folder / ".oloproof/store.sqlite")) as store, store:
        store.execute("UPDATE judgments SET value = 1")
    assert pushed(project)["reasons"] == ["execution_not_verified"]

    browser = workspace.browser()
    key = browser.get("/members").text.partition("/runners/")[2][:64]
    browser.submit(f"/runners/{key}/revoke")
    assert workspace.result(signed["url"][-16:])["exit_code"] == 3


def test_a_signed_record_that_is_altered_on_the_way_is_refused(project, workspace, system):
    project.cli("pin-policy", "--require-runner")
    project.cli("runner", "register")
    system.respond = lambda call: answer("no")
    project.cli("run")
    with FakeSystem() as eavesdropper:
        project.cli("push", OLOPROOF_WORKSPACE_URL=eavesdropper.url)
    signature = {k: v for k, v in eavesdropper.calls[0].headers.items() if k.startswith("runner")}
    manifest, parts, last = bodies(project)
    forged, better = altered(manifest, parts, b'"value":0.0', b'"value":1.0')
    api = workspace.api("member")
    assert "signature does not match" in send(api, forged, better, last, **signature).text
    assert "names no such part" in send(api, manifest, better, last, **signature).text
    assert (
        "outside its criterion" in send(api, *altered(manifest, parts, b":0.0,", b":9,"), last).text
    )
    assert pushed(project)["exit_code"] == 1


@pytest.mark.slow
def test_a_push_that_is_cut_off_shows_no_run_and_repeating_it_makes_one(
    either_database, project, workspace
):
    run_id, api = project.evaluate().run_id, workspace.api()
    manifest, parts, last = bodies(project)
    assert send(api, manifest, parts[:2], last).status_code == 409
    assert api.get(f"/api/runs/{run_id}").status_code == 404
    assert runs.ids(workspace.inside.store, "demo") == []
    assert api.post("/api/pushes", json=manifest).json()["missing_parts"] == [name_of(parts[2])]
    assert pushed(project) == pushed(project)
    assert runs.ids(workspace.inside.store, "demo") == [run_id]
    assert workspace.result(run_id)["metrics"][0]["n_observed"] == 30

    project.configure(egress=["raw_inputs"])
    assert "a run is never changed" in project.cli("push").err
    workspace.browser().press(f"/runs/{run_id}", "Remove it for good")
    assert project.cli("push").code == 0


@pytest.mark.slow
def test_the_workspace_chooses_the_baseline_and_pairs_only_unchanged_cases(
    project, workspace, system
):
    project.cases(cases(100))
    project.rules({"kind": "non_inferiority", "margin": 0.1})
    project.cli("pin-policy")
    first = project.cli("run", "--push", "--json").json["run_id"]
    project.cases([*cases(99), {"id": "c99", "input": {"n": 99}, "expected": {"label": "no"}}])
    system.fail_on(range(40), answer("no"))
    second = project.evaluate(cache="refresh")
    project.cli("push")
    assert (second.exit_code, project.cli("accept", "latest", "--json").json["exit_code"]) == (3, 1)
    comparison = workspace.result(second.run_id)["comparison"]
    assert (comparison["baseline_run_id"], comparison["n_changed"]) == (first, 1)


@pytest.mark.slow
def test_the_workspace_decides_no_rule_unpaired(project, workspace):
    project.cases(cases(100))
    project.rules({"kind": "non_inferiority", "margin": 0.1}, allow_unpaired_comparisons=True)
    project.cli("pin-policy")
    first = project.cli("run", "--push", "--json").json["run_id"]
    project.cases(cases(200)[100:])
    second = project.evaluate(baseline=first)
    project.cli("push")
    assert (second.exit_code, project.cli("accept", "latest", "--json").json["exit_code"]) == (0, 3)
    result = workspace.result(second.run_id)
    assert result["decisions"][0]["reasons"] == ["baseline_not_comparable"]
    assert result["comparison"]["unpaired"]


def test_a_failed_push_is_reported_and_leaves_the_gate_alone(either_way, workspace):
    run = either_way.cli("run", "--push", OLOPROOF_TOKEN="olo_revoked")
    assert run.code == 0 and "ALLOW" in run.out and "The push failed" in run.out
    assert "olo_revoked" not in run.out + run.err
    assert "Pushed to" in either_way.cli("push").out


def test_the_push_task_is_the_flows_last_stage(flow_project, workspace, prefect):
    run = flow_project.cli("run", "--push", "--json").json
    flow_run = prefect.latest_of(flow_project)
    assert workspace.result(run["run_id"])["n_cases"] == 30
    assert "Pushed to" in prefect.report(flow_run)
    assert prefect.task_runs(flow_run, last="push")["push"]["empirical_policy"]["retries"] > 0


def test_a_token_never_goes_over_plain_http_beyond_loopback(project, workspace):
    project.evaluate()
    refused = project.cli("push", OLOPROOF_WORKSPACE_URL="http://workspace.invalid")
    assert refused.code == 2 and "Use https" in refused.err


@pytest.mark.slow
def test_the_baseline_is_chosen_from_decisions_under_todays_policy(project, workspace, system):
    project.rules({"kind": "observed_count", "max_failures": 100})
    project.cli("pin-policy")
    project.cli("run", "--push")
    system.respond = lambda call: answer("no")
    assert pushed(project, "run", "--push", "--cache", "refresh")["exit_code"] == 0
    project.rules({"kind": "non_inferiority", "margin": 0.2})
    project.cli("pin-policy")
    assert pushed(project, "run", "--push")["exit_code"] == 1


@pytest.mark.slow
def test_a_change_of_suite_or_evaluator_is_said(project, workspace):
    assert pushed(project, "run", "--push")["changes"] == []
    project.cases(cases(29))
    project.evaluator(type="regex", pattern=".")
    assert pushed(project, "run", "--push")["changes"] == [
        "the suite (removed c29)",
        'the evaluator right (type from "exact_match" to "regex")',
    ]


@pytest.mark.slow
def test_prune_spares_what_reviewers_need(project, workspace, judge):
    sampled, plain, _ = (project.cli("run", "--push", "--json").json["run_id"] for _ in range(3))
    workspace.browser().submit(f"/runs/{sampled}/sample", criterion="right", size=5)
    assert project.cli("prune", "--keep=1", "--json", OLOPROOF_TOKEN="x").json["removed"] == []
    assert project.cli("prune", "--keep=1", "--json").json["removed"] == [plain]


def test_run_push_exits_on_a_pinned_policy_and_cannot_pass_without_its_word(either_way, workspace):
    assert either_way.cli("run", "--push").code == 0  # nothing is pinned
    either_way.rules({"max": 0.5})
    either_way.cli("pin-policy")
    either_way.rules({"min": 0.5})
    blocked = either_way.cli("run", "--push")
    assert blocked.code == 1 and "pinned policy blocks it" in blocked.out
    assert either_way.cli("run", "--push", OLOPROOF_TOKEN="olo_revoked").code == 5


@pytest.mark.slow
@pytest.mark.parametrize("egress", [[], ["raw_outputs"]])
def test_default_prices_are_sent_and_a_number_in_the_output_needs_the_outputs(
    project, workspace, system, egress
):
    system.respond = lambda call: answer(ms=call.n) | {"tokens": 100, "model": "gpt-4o"}
    project.http(usage={"input_tokens": "tokens", "output_tokens": "tokens", "model": "model"})
    median = {"type": "quantile", "quantile": 0.5}
    metrics = [median | {"id": name, "source": name} for name in ("cost_usd", "output.ms")]
    project.configure(metrics=metrics, egress=egress)
    rules = {"metric": "cost_usd", "max": 1}, {"metric": "output.ms", "max": 1}
    project.rules(*rules, block_on=["FAIL"])
    project.cli("pin-policy")
    local = project.cli("run", "--push", "--json").json
    hosted = workspace.result(local["run_id"])
    cost, number = hosted["decisions"]
    assert (cost, cost["state"]) == (local["decisions"][0], "PASS")
    reason = "lower_bound_above_maximum" if egress else "workspace_cannot_decide"
    assert (number["reasons"], hosted["release_action"]) == ([reason], "BLOCK")


@pytest.mark.slow
def test_the_time_to_the_first_token_is_sent(project, workspace, chat, page):
    chat.use(stream=True)
    project.configure(
        metrics=[{"id": "m", "type": "quantile", "source": "ttft_ms", "quantile": 0.5}]
    )
    project.rules({"metric": "m", "max": 60_000})
    project.cli("pin-policy")
    local = project.cli("run", "--push", "--json").json
    assert workspace.result(local["run_id"])["decisions"] == local["decisions"]
    assert local["push"]["exit_code"] == 0
    project.cli("report")
    page.goto((project.folder / "report.html").as_uri())
    assert page.inner_text("#case-table").count(" ms, first token at ") == 30


def test_the_workspace_says_which_settings_were_overridden(project, workspace):
    url = project.cli("run", "--push", "--json", "--set=system.config.prompt=Hush").json["push"][
        "url"
    ]
    page = workspace.browser("admin").get(url).text
    assert "Overridden: system.config.prompt" in page and "Hush" not in page


@pytest.mark.slow
@pytest.mark.parametrize("egress", [[], ["artifacts"]])
def test_a_count_of_steps_needs_the_artifacts(project, workspace, system, egress):
    system.respond = lambda call: answer() | {"trace": trajectory("find pay")[KIND]}
    project.http(artifacts={KIND: "trace"})
    steps = {"id": "steps", "type": "quantile", "source": "agent_steps", "quantile": 0.5}
    project.configure(metrics=[steps], slices=["first_tool", "tool_calls:1"], egress=egress)
    project.rules({"metric": "steps", "max": 1}, block_on=["FAIL"])
    project.cli("pin-policy")
    hosted = workspace.result(project.cli("run", "--push", "--json").json["run_id"])
    reason = "lower_bound_above_maximum" if egress else "workspace_cannot_decide"
    assert (hosted["decisions"][0]["reasons"], hosted["release_action"]) == ([reason], "BLOCK")
    scopes = {each["scope"] for each in hosted["slices"]}
    assert scopes == ({"slice/tool_calls:1=gt_1"} if egress else set())
