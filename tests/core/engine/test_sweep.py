import random
import re
import signal

import pytest

from oloproof_core import ConfigError, sweep
from oloproof_core.reports.leaderboard import leaderboard
from oloproof_core.reports.markdown import as_markdown
from tests.support.project import cases
from tests.support.system import Raw, answer
from tests.support.waiting import until


def varying(project, system, size=200, **rates):
    """A variant for each rate, which it reaches with answers that vary at random."""
    rng = random.Random(0)
    system.respond = lambda call: answer("yes" if rng.random() < rates[call.body["v"]] else "no")
    project.http(body={"n": "{{ input.n }}", "v": next(iter(rates))})
    project.cases(cases(size))
    project.configure(matrix={"system.http.body.v": list(rates)})


def by_name(found):
    return {each.settings["system.http.body.v"]: each for each in found.variants}


def calls_to(system, name):
    return [call.n for call in system.calls if call.body["v"] == name]


def test_a_worse_variant_is_dropped_and_equals_stay_tied(project, system):
    varying(project, system, poor=0.3, good=1, same=1)
    found = sweep(project.config_path)
    poor, good, same = map(by_name(found).get, ("poor", "good", "same"))
    assert [each.tied_with_best for each in (poor, good, same)] == [False, True, True]
    assert found.variants[-1] is poor and poor.beaten_by in (2, 3)
    assert (good.calls, same.calls, found.full_calls) == (200, 200, 600)
    assert poor.calls == poor.n_cases == len(calls_to(system, "poor")) < 50
    assert set(calls_to(system, "poor")) == set(calls_to(system, "good")[: poor.calls])
    assert [each.state for each in good.decisions] == ["PASS"]


def test_a_leader_that_fails_a_rule_is_not_sent_to_the_gate(project, system):
    varying(project, system, poor=0.3, worse=0)
    out = project.cli("sweep", "--exhaustive").out
    assert "The leader fails r1" in out and "Gate the leader" not in out


def test_it_ends_when_one_is_left_unless_it_is_exhaustive(project, system):
    varying(project, system, good=1, poor=0)
    assert [each.calls for each in sweep(project.config_path).variants] == [25, 25]
    found = sweep(project.config_path, exhaustive=True)
    assert [(each.n_cases, each.calls) for each in found.variants] == [(200, 175)] * 2
    assert [each.tied_with_best for each in found.variants] == [True, False]
    assert sweep(project.config_path, cache="refresh").calls == 50


def test_intervals_and_rules_allow_for_the_choice(project, system):
    varying(project, system, size=30, one=1, two=1, three=1)
    project.rules({"min": 0.87})
    best = sweep(project.config_path, exhaustive=True).variants[0]
    assert best.quality.interval.lower == pytest.approx((0.025 / 9) ** (1 / 30))
    assert best.decisions[0].interval.lower == pytest.approx((0.025 / 3) ** (1 / 30))
    assert best.decisions[0].state != "PASS" and project.evaluate().allowed


def test_a_variant_cannot_lead_by_failing_on_what_it_would_get_wrong(project, system):
    varying(project, system, shy=1, honest=1)
    system.respond = lambda call: (
        Raw(status=400)
        if call.body["v"] == "shy" and call.n % 2
        else answer("no" if call.body["v"] == "honest" and call.n % 20 == 1 else "yes")
    )
    honest, shy = sweep(project.config_path).variants
    assert shy.quality.estimate == 1 and shy.quality.n_missing and shy.beaten_by == honest.number


def test_lower_may_be_better_and_a_quantile_can_rank(project, system):
    varying(project, system, long=1, short=1)
    system.respond = lambda call: answer() | {"used": 900 if call.body["v"] == "long" else call.n}
    project.http(usage={"output_tokens": "used"})
    size = {"id": "size", "type": "quantile", "source": "output_tokens", "quantile": 0.5}
    project.configure(metrics=[size])
    found = sweep(project.config_path, by="size")
    assert [(name, each.tied_with_best) for name, each in by_name(found).items()] == [
        *(("short", True), ("long", False))
    ]
    assert found.calls < 100


def test_variants_share_the_concurrency_and_the_budget(project, system):
    varying(project, system, one=1, two=1, three=1)
    project.configure(concurrency={"system": 2}, budget={"model_calls": 100})
    found = sweep(project.config_path)
    assert (len(system.calls), found.exit_code) == (100, 5) and system.most_in_flight <= 2
    assert {each.stop.reason for each in found.variants} == {"budget"}


def test_a_variant_that_breaks_is_out_and_the_others_go_on(project, system):
    varying(project, system, size=60, gone=1, one=1, two=1)
    system.respond = lambda call: Raw(status=404) if call.body["v"] == "gone" else answer()
    command = project.cli("sweep")
    assert command.code == 5 and "Variant 1: No call to the system succeeded" in command.out
    found = by_name(sweep(project.config_path))
    assert [(name, each.tied_with_best, each.n_cases) for name, each in found.items()] == [
        *(("one", True, 60), ("two", True, 60), ("gone", False, 0))
    ]


@pytest.mark.slow
def test_a_signal_ends_every_variants_run_and_shows_what_is_known(project, system):
    varying(project, system, one=1, two=1, three=1)
    system.hang_after(90)
    command = project.start("sweep", "--json")
    until(lambda: len(system.calls) > 90)
    found = command.signal(signal.SIGTERM).finish().json
    assert command.code == 5
    assert [each["stop"]["reason"] for each in found["variants"]] == ["cancelled"] * 3


def test_a_sweep_decides_nothing_and_lends_a_release_no_answer(project, system):
    varying(project, system, size=30, good=1, same=1)
    (project.folder / "release.yaml").unlink()
    shown = project.cli("sweep").out
    assert "2 variants are tied on right" in shown and "ALLOW" not in shown
    assert "oloproof run --set system.http.body.v=good" in shown
    run_id = project.cli("sweep", "--json").json["variants"][0]["run_id"]
    project.rules({"min": 0.8})
    assert "has no run 'latest'" in project.cli("gate").err
    for command in (["gate", run_id], ["run", "--baseline", run_id], ["pin", run_id]):
        assert "so it decides nothing" in project.cli(*command).err
    system.take_calls()
    assert project.evaluate(cache="trust").allowed and len(system.calls) == 30


def test_an_override_holds_for_every_variant_and_is_not_varied(project, system):
    varying(project, system, size=30, good=1, poor=0)
    project.configure(matrix=project.settings["matrix"] | {"system.version": ["v1", "v2"]})
    shown = project.cli("sweep", "--set", "system.version=v3").out
    assert "2 variants of system.http.body.v," in shown
    assert "oloproof run --set system.version=v3 --set system.http.body.v=good" in shown


def test_a_secret_in_the_matrix_is_not_stored(project, system):
    project.configure(matrix={"system.http.headers.X-Key": ["first-0123456789", "${HOME}"]})
    shown = [each.settings for each in sweep(project.config_path).variants]
    assert sorted(value for each in shown for value in each.values()) == ["${HOME}", "<withheld>"]
    assert b"first-0123456789" not in project.stored_bytes()


@pytest.mark.parametrize(
    ("matrix", "options", "message"),
    [
        (None, {}, "a sweep needs settings to vary"),
        ({"system.name": ["a"]}, {}, "2 to 64 variants, and this makes 1"),
        ({"system.name": list("abcdefghi"), "system.version": list("12345678")}, {}, "makes 72"),
        ({"system": {"name": ["a", "b"]}}, {}, "a list of values under a whole path"),
        ({"system.name": ["a", "a"]}, {}, "lists a value twice"),
        ({"evaluators.0.field": ["a", "b"]}, {}, "only `system` can be varied"),
        ({"system.nme": ["a", "b"]}, {}, "Did you mean 'name'"),
        ({"system.http.timeout_s": [5, -1]}, {}, "In variant 2 of the matrix"),
        ({"system.name": ["a", "b"]}, {"by": "rigt"}, "Did you mean 'right'"),
    ],
)
def test_mistakes_are_refused_before_any_call_and_trouble_no_other_command(
    project, system, matrix, options, message
):
    project.configure(matrix=matrix)
    with pytest.raises(ConfigError) as raised:
        sweep(project.config_path, **options)
    assert message in str(raised.value) and not system.calls
    assert project.evaluate().allowed


def test_as_a_flow_run_each_variant_is_a_subflow(flow_project, prefect, system):
    varying(flow_project, system, size=60, private_poor=0, private_good=1)
    command = flow_project.cli("sweep", "--json")
    assert [each["calls"] for each in command.json["variants"]] == [25, 25]
    parent = re.search(r"flow run (\S+): Ranked", command.err)[1]
    of_parent = {"flow_runs": {"parent_flow_run_id": {"any_": [parent]}}}
    children = prefect.request("POST", "/flow_runs/filter", of_parent)
    assert sorted(each["name"].split()[1:3] for each in children) == [
        *(["variant", "1"], ["variant", "2"])
    ]
    assert {each["state_type"] for each in children} == {"COMPLETED"}
    [artifact] = prefect.of_flow_run("artifacts", {"id": parent})
    assert "worse than 2" in artifact["data"] and "private" not in artifact["data"]


def test_variants_whose_values_are_withheld_are_named_by_their_place(project, system):
    url = project.settings["system"]["http"]["url"]
    urls = [f"{url}?key=first-0123456789", f"{url}?key=second-0123456789"]
    project.configure(matrix={"system.name": ["a", "b"], "system.http.url": urls})
    shown = project.cli("sweep").out
    labels = ["1: a, value 1", "2: a, value 2", "3: b, value 1", "4: b, value 2"]
    assert all(label in shown for label in labels) and "<withheld>" not in shown
    assert "Put the settings of variant 1 in oloproof.yaml" in shown
    assert b"0123456789" not in project.stored_bytes()
    sent = as_markdown(leaderboard(sweep(project.config_path).for_egress([])))
    assert "1: value 1, value 1" in sent and "4: value 2, value 2" in sent and "--set" not in sent


@pytest.mark.parametrize(
    ("endings", "labels"),
    [
        (["Be brief.", "Be kind."], ["1: …brief.", "2: …kind."]),
        (["A" * 50 + "1", "A" * 50 + "2", "B"], ["1: value 1", "2: value 2", "3: …B"]),
        (["", "Be kind."], ["1: …shop.", "2: …shop. Be kind."]),
    ],
)
def test_long_prompts_are_named_by_where_they_differ(project, endings, labels):
    start = "You answer the questions of a shop. " * 6
    project.http(body={"n": "{{ input.n }}", "v": ""})
    project.configure(matrix={"system.http.body.v": [start + each for each in endings]})
    shown = project.cli("sweep").out
    assert all(label in shown for label in labels), shown
    assert "Put the settings of variant 1 in oloproof.yaml" in shown
