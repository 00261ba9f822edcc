import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from oloproof_core.stats import quantile
from oloproof_core.stats.binomial import clopper_pearson
from oloproof_core.stats.discovery import chance_this_low, discoveries
from oloproof_core.stats.drift import Detector
from oloproof_core.stats.gaffke import Gaffke
from oloproof_core.stats.ranking import RocAuc, average_precision

ORACLE = json.loads(Path(__file__).with_name("intervals.json").read_text())
SAMPLES = st.lists(st.floats(0, 1), min_size=1, max_size=30).map(np.array)


def tail_of(row):
    return (1 - row["confidence"]) / 2


def gaffke(sample, missing=0, ends=(0, 1), tail=0.025):
    low, high = (np.append(sample, [end] * missing).astype(float) for end in ends)
    return Gaffke(low, high, ends).bounds(tail)


def chance_below(sample, m):
    """The exact recurrence for P(Dirichlet mean ≤ m), an anti-diagonal at a time."""
    offsets = np.append(sample, 0) - m
    up, down = offsets[offsets > 0], -offsets[offsets < 0]
    w = np.append(1.0, np.zeros(len(up)))
    for diagonal in range(2, len(up) + len(down) + 1):
        i = np.arange(max(1, diagonal - len(down)), min(len(up), diagonal - 1) + 1)
        u, v = up[i - 1], down[diagonal - i - 1]
        w[i] = (v * w[i - 1] + u * w[i]) / (u + v)
    return w[-1]


def assert_matches_the_recurrence(sample, tail):
    lower, upper = gaffke(sample, tail=tail)
    for side, bound in [(sample, lower), (1 - sample, 1 - upper)]:
        assert chance_below(side, bound - 1e-6) <= tail <= chance_below(side, bound + 1e-6)


@pytest.mark.parametrize("row", ORACLE["clopper_pearson"])
def test_clopper_pearson_matches_the_oracle(row):
    bounds = clopper_pearson(row["k"], row["n_observed"], row["n_missing"], tail_of(row))
    assert bounds == pytest.approx((row["lower"], row["upper"]), abs=1e-12)


@pytest.mark.parametrize("row", ORACLE["quantile_ranks"])
def test_quantile_ranks_match_the_oracle(row):
    lower, upper = quantile.ranks(row["n"], row["q"], tail_of(row))
    assert (lower, upper) == (row["lower_rank"], row["upper_rank"])
    below = stats.binom(row["n"], row["q"]).cdf
    assert below((upper or row["n"] + 1) - 1) - below((lower or 0) - 1) == pytest.approx(
        row["coverage"]
    )


@pytest.mark.parametrize("row", ORACLE["gaffke"])
def test_gaffke_matches_the_oracle(row):
    bounds = gaffke(
        np.repeat(row["values"], row["counts"]), row["n_missing"], row["range"], tail_of(row)
    )
    assert bounds == pytest.approx((row["lower"], row["upper"]), abs=1e-7)


@pytest.mark.parametrize("size", [1, 4, 50, 1500])
@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, n: rng.random(n),
        lambda rng, n: rng.beta(0.1, 2, n),
        lambda rng, n: np.append(np.ones(n), 0.5),
        lambda rng, n: np.append(rng.random(n) * 0.004, 1),
        lambda rng, n: np.append(np.full(n, 0.5), [0, 1]),
        lambda rng, n: 0.7 + rng.random(n) * 1e-6,
    ],
)
def test_gaffke_matches_the_recurrence_on_hard_shapes(draw, size):
    for tail in (0.025, 1e-5):
        assert_matches_the_recurrence(draw(np.random.default_rng(size), size), tail)


@given(SAMPLES, st.sampled_from([0.25, 0.025, 1e-4]))
def test_gaffke_matches_the_recurrence_anywhere(sample, tail):
    assert_matches_the_recurrence(sample, tail)


@given(SAMPLES, st.randoms(use_true_random=False))
def test_gaffke_is_order_free_holds_its_estimate_and_widens_for_a_missing_case(sample, random):
    lower, upper = gaffke(sample)
    assert gaffke(random.sample(list(sample), len(sample))) == (lower, upper)
    assert lower - 1e-12 <= sample.mean() <= upper + 1e-12
    wider_lower, wider_upper = gaffke(sample[1:], missing=1)
    assert wider_lower <= lower + 1e-7 and upper <= wider_upper + 1e-7


@given(*[st.integers(0, 300)] * 2, *[st.integers(0, 30)] * 2)
def test_a_rate_covers_whatever_the_missing_cases_held(
    passes, failures, lost_passes, lost_failures
):
    lost, seen = lost_passes + lost_failures, passes + failures
    lower, upper = clopper_pearson(passes, seen, lost, 0.025)
    true_lower, true_upper = clopper_pearson(passes + lost_passes, seen + lost, 0, 0.025)
    assert lower <= true_lower <= true_upper <= upper


@given(*[st.lists(st.integers(0, 5), min_size=1, max_size=20).map(np.array)] * 2)
def test_auc_is_the_mann_whitney_statistic_and_lies_in_its_interval(positives, negatives):
    auc = RocAuc(positives, negatives)
    wins = stats.mannwhitneyu(positives, negatives).statistic
    assert auc.estimate == pytest.approx(wins / len(positives) / len(negatives))
    lower, upper = auc.hoeffding(0.025)
    assert 0 <= lower <= auc.estimate <= upper <= 1


def test_a_perfect_ranking_of_ten_pairs_proves_what_ten_passes_do():
    auc = RocAuc(np.arange(100, 110), np.arange(50))
    assert auc.hoeffding(0.025) == pytest.approx((0.025**0.1, 1))


def test_average_precision():
    found = average_precision(np.array([0.9, 0.5, 0.2]), np.array([0.7, 0.5]))
    assert found == pytest.approx((1 + 2 / 4 + 3 / 5) / 3)


def test_a_slices_chance_is_fishers_exact_test():
    inside = np.array([1.0] * 14 + [0.0] * 6)
    assert chance_this_low(inside, 200, 180, True) == pytest.approx(
        stats.hypergeom.cdf(14, 200, 180, 20)
    )
    assert chance_this_low(inside, 200, 180, False) > chance_this_low(inside, 200, 180, True)


@given(st.lists(st.floats(0, 0.05), min_size=1, max_size=20))
def test_discoveries_are_benjamini_yekutielis(chances):
    adjusted = stats.false_discovery_control(chances, method="by")
    assert sorted(discoveries(chances, 0.0501)) == list(np.flatnonzero(adjusted <= 0.0501))


def test_a_late_drop_raises_the_alarm_in_about_nine_nights():
    rng = np.random.default_rng(0)

    def nights_to_alarm():
        detector = Detector()
        for night in range(-99, 100):
            detector = detector.after((rng.random(200) < (0.8 if night > 0 else 0.9)) * 1.0, 0.85)
            if detector.alarms(0.025):
                return night
        return None

    assert np.mean([nights_to_alarm() for _ in range(60)]) == pytest.approx(8.7, abs=1.2)
