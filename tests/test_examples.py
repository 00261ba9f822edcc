import shutil

from tests.support.project import ROOT, Command


def test_the_support_bot_is_allowed(tmp_path):
    skipped = shutil.ignore_patterns(".oloproof")
    folder = shutil.copytree(ROOT / "examples/support_bot", tmp_path / "bot", ignore=skipped)
    run = Command(["python", "bot.py", "oloproof", "run", "--json"], folder, {}).finish()
    assert (run.code, run.json["n_cases"]) == (0, 240)
    assert 0.8 < run.json["metrics"][0]["estimate"] < 1
