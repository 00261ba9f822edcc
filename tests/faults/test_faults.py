import pytest

from tests.faults.tally import Played, wrong_passes
from tests.faults.trials import trial_of

# Cheap ones, which need no server and wait for no outage.
SEEDS = {7: "resumed run", 13: "resumed run", 10: "sweep", 15: "bad system", 20: "bad system"}


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "kind"), SEEDS.items())
def test_a_trial_keeps_its_promises(seed, kind, tmp_path):
    trial = trial_of(seed)
    assert trial.traits[:3] == [kind, "in process", "SQLite"]
    trial.play(tmp_path, None, None)


def test_the_tally_tells_a_build_that_gains_from_retries_from_one_that_does_not():
    for passes, is_too_often in (22, False), (59, True):  # of 100: one chance of 20%, and four
        played = [Played(n, ["build version"], [], n < passes, 0, None) for n in range(100)]
        assert {row.passes > row.most for row in wrong_passes(played)} == {is_too_often}
