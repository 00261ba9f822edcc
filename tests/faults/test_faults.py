import pytest

from tests.faults import Trial

SEEDS = [1, 2, 15, 31]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_disturbed_run_keeps_its_promises(seed, tmp_path, postgres, request):
    trial = Trial(seed)
    trial.play(tmp_path, postgres, request.getfixturevalue("prefect") if trial.as_flow else None)
