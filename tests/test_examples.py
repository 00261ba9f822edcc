import shutil

from tests.support.project import ROOT, Command


def test_the_support_bot_is_allowed(tmp_path):
    skipped = shutil.ignore_patterns(".oloproof")
    folder = shutil.copytree(ROOT / "examples/support_bot", tmp_path / "bot", ignore=skipped)
    run = Command(["python", "bot.py", "oloproof", "run", "--json"], folder, {}).finish()
    assert (run.code, run.json["n_cases"]) == (0, 240)
    assert 0.8 < run.json["metrics"][0]["estimate"] < 1


def test_the_rag_example_waits_only_for_its_judge_to_be_validated(tmp_path, judge):
    skipped = shutil.ignore_patterns(".oloproof")
    folder = shutil.copytree(ROOT / "examples/rag", tmp_path / "rag", ignore=skipped)
    judge.verdict = lambda prompt: {"rationale": "Quoted.", "passed": True}
    environment = {"JUDGE_URL": judge.base_url}
    run = Command(["oloproof", "run", "--json"], folder, environment).finish()
    assert [each["reasons"][0] for each in run.json["decisions"]] == [
        *("lower_bound_meets_minimum", "observed_failures_within_limit", "evaluator_not_validated")
    ]
