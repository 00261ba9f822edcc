import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom

from oloproof_core.stats.binomial import clopper_pearson

ORACLE = json.loads(Path(__file__).with_name("intervals.json").read_text())


@pytest.mark.parametrize("row", ORACLE["clopper_pearson"])
def test_matches_independently_computed_values(row):
    tail = (1 - row["confidence"]) / 2
    bounds = clopper_pearson(row["k"], row["n_observed"], row["n_missing"], tail)
    assert bounds == pytest.approx((row["lower"], row["upper"]), abs=1e-12)


@pytest.mark.parametrize("n", [1, 2, 7, 30, 200])
def test_each_bound_errs_no_more_than_its_tail_by_exact_enumeration(n):
    lower, upper = np.array([clopper_pearson(k, n, 0, 0.025) for k in range(n + 1)]).T
    # The error peaks just beside a bound.
    for rate in np.clip([*(lower - 1e-9), *(upper + 1e-9)], 0, 1):
        chance = binom.pmf(np.arange(n + 1), n, rate)
        assert chance[lower > rate].sum() <= 0.025
        assert chance[upper < rate].sum() <= 0.025


@given(*[st.integers(0, 300)] * 2, *[st.integers(0, 30)] * 2)
def test_covers_whatever_the_missing_cases_held(passes, failures, lost_passes, lost_failures):
    lost, seen = lost_passes + lost_failures, passes + failures
    lower, upper = clopper_pearson(passes, seen, lost, 0.025)
    true_lower, true_upper = clopper_pearson(passes + lost_passes, seen + lost, 0, 0.025)
    assert lower <= true_lower <= true_upper <= upper
