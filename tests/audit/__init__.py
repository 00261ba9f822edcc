"""The audit that admits an interval method. `python -m tests.audit` prints its table.

Each audit returns the worst one-sided error that it found at a tail of 2.5%, exactly or from seeded
simulation, on samples chosen to be hard: tiny, skewed, constant, or with the worst cases missing.
"""

import itertools
import math
from bisect import bisect_left
from collections import Counter
from functools import cache
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
from scipy import stats

from oloproof_core.config.metrics import MetricSpec, Quantile
from oloproof_core.config.policy import Policy
from oloproof_core.engine.recheck import to_ask_again
from oloproof_core.metrics.estimates import (
    Design,
    Looks,
    Side,
    estimate_difference,
    estimate_metric,
    estimate_unpaired,
)
from oloproof_core.metrics.values import Cells, Values, code_of
from oloproof_core.stats import (
    methods,
    predicted,
    quantile,
    racing,
    sequential,
    unpaired,
    unpaired_rates,
)
from oloproof_core.stats.binomial import Counts, clopper_pearson
from oloproof_core.stats.cache_checks import (
    MISS_CHANCE,
    MOST_PROBES,
    ROUND,
    Moves,
    ResumeMoves,
    resume_probes,
)
from oloproof_core.stats.correction import Corrected
from oloproof_core.stats.drift import Detector
from oloproof_core.stats.gaffke import Gaffke
from oloproof_core.stats.ranking import RocAuc
from oloproof_core.store.run import EarlyStopping, Schedule
from oloproof_core.vocabulary import NOT_RUN

TAIL = 0.025
RATE = MetricSpec(id="m", type="t", version="v")
SCORE = RATE.model_copy(update={"is_rate": False})


class Finding(NamedTuple):
    error: float
    how: str
    trials: int | None = None  # None if exact
    limit: float = TAIL

    @property
    def allowance(self):
        """What a method that errs at exactly the tail would stay under, 999 times in 1,000."""
        trials, limit = self.trials, self.limit
        return stats.binom.ppf(0.999, trials, limit) / trials if trials else limit


def values(cells, groups=None, spec=RATE):
    cells = np.array(cells, dtype=float).reshape(len(cells), -1)
    filled = Cells.blank(*cells.shape)._replace(values=cells)
    return Values.of(filled, spec, np.arange(len(cells)) if groups is None else groups)


def worst_error(bounds, chances, truths):
    """`chances` is distribution by sample."""
    lower, upper = np.array(bounds).T
    wrong = lower > truths[:, None], upper < truths[:, None]
    return max((chances * side).sum(axis=1).max() for side in wrong)


def simulated(draw, truth, trials, seed=0):
    rng = np.random.default_rng(seed)
    lower, upper = np.array([draw(rng) for _ in range(trials)]).T
    return max((lower > truth).mean(), (upper < truth).mean())


def three_valued_samples(n, steps):
    """Every sample of n from three points, the distributions on a grid, and their chances."""

    def splits(total):
        pairs = itertools.product(range(total + 1), repeat=2)
        return np.array([(a, b, total - a - b) for a, b in pairs if a + b <= total])

    samples, shares = splits(n), splits(steps) / steps
    ways = [math.factorial(n) / math.prod(map(math.factorial, sample)) for sample in samples]
    return samples, shares, ways * (shares[:, None, :] ** samples).prod(axis=2)


def three_valued(points, n, interval):
    """Every sample of n from three points, against every distribution on a grid of 1/100."""
    samples, shares, chances = three_valued_samples(n, 100)
    bounds = [interval(np.repeat(points, sample)) for sample in samples]
    return worst_error(bounds, chances, shares @ points)


def clopper_pearson_audit():
    def error(n):
        bounds = [clopper_pearson(k, n, 0, TAIL) for k in range(n + 1)]
        rates = np.add(bounds, [-1e-9, 1e-9]).ravel().clip(0, 1)  # the error peaks there
        return worst_error(bounds, stats.binom.pmf(np.arange(n + 1), n, rates[:, None]), rates)

    return [Finding(max(map(error, (1, 2, 7, 30, 200))), "every sample, n from 1 to 200")]


def gaffke_audit():
    def interval(sample):
        return estimate_metric(SCORE, values(sample, spec=SCORE), Design(TAIL)).metric.interval.ends

    def worst_missing(rng):
        sample = rng.beta(2, 0.3, 25)
        return interval(np.where(sample < 0.3, np.nan, sample))

    shapes = itertools.product([(0, 0.5, 1), (0, 0.02, 1), (0.6, 0.7, 0.9)], (1, 3, 14))
    exact = max(three_valued(np.array(points), n, interval) for points, n in shapes)
    skewed = simulated(lambda rng: interval(rng.beta(0.05, 1, 40)), 0.05 / 1.05, 400)
    return [
        Finding(exact, "every sample of 1, 3 and 14 from three values, constants included"),
        Finding(skewed, "40 values from Beta(0.05, 1)", 400),
        Finding(simulated(worst_missing, 2 / 2.3, 400), "25 values with the lowest missing", 400),
    ]


def grouped_audit():
    def interval(rng):
        # Large groups are the good ones, and a group's cases and replicates stand or fall together.
        rates = rng.beta(0.4, 0.1, 20)
        groups = np.repeat(np.arange(20), 1 + (rates * 6).astype(int))
        cells = (rng.random((len(groups), 2)) < rates[groups, None]).astype(float)
        cells[(cells == 0) & (rng.random(cells.shape) < 0.2)] = np.nan
        design = Design(TAIL, replicated=True, grouped=True)
        return estimate_metric(RATE, values(cells, groups), design).metric.interval.ends

    how = "20 uneven groups of correlated replicates, with failures missing"
    return [Finding(simulated(interval, 0.8, 400), how, 400)]


def paired_audit():
    def interval(differences):
        sides = values(differences > 0), values(differences < 0)
        return estimate_difference(RATE, *sides, Design(TAIL)).metric.interval.ends

    exact = max(three_valued(np.array([-1, 0, 1]), n, interval) for n in (2, 25))
    return [Finding(exact, "every split of 2 and 25 pairs into wins, ties and losses")]


def order_statistics_audit():
    def error(n, q):
        lower, upper = quantile.ranks(n, q, TAIL)
        below = stats.binom(n, q)
        return max(below.cdf(lower - 1) if lower else 0, below.sf(upper - 1) if upper else 0)

    sizes = itertools.product([*range(1, 120), 1000], (0.05, 0.5, 0.95, 0.99))
    return [Finding(max(itertools.starmap(error, sizes)), "1 to 1,000 cases, four quantiles")]


def paired_quantiles_audit():
    def error(n, q, correlation, relative, shape=np.exp, missing=0.0):
        """The candidate is a fifth slower, and more spread out."""
        spec = Quantile(id="m", source="latency_ms", quantile=q).spec({})
        mix = np.array([[1, 0], [correlation, math.sqrt(1 - correlation**2)]])

        def interval(rng):
            old, new = mix @ rng.normal(size=(2, n))
            # The candidate's slowest calls time out, and the baseline's quickest are lost.
            new = np.where(stats.norm.sf(new) < missing, np.nan, 1.2 * shape(1.5 * new))
            old = np.where(stats.norm.cdf(old) < missing, np.nan, shape(old))
            sides = values(new, spec=spec), values(old, spec=spec)
            found = estimate_difference(spec, *sides, Design(TAIL), relative=relative)
            return found.metric.interval.ends

        new, old = 1.2 * shape(1.5 * stats.norm.ppf(q)), shape(stats.norm.ppf(q))
        return simulated(interval, new / old - 1 if relative else new - old, 400)

    def in_steps(z):
        return np.ceil(2 * np.exp(z + 0.1))

    sizes = [(20, 0.5), (400, 0.5), (300, 0.95)]
    shapes = itertools.product(sizes, (-0.9, 0, 0.99), (False, True))
    skewed = max(error(*size, *rest) for size, *rest in shapes)
    tied = max(error(200, 0.5, 0.5, False, in_steps, missing) for missing in (0, 0.1))
    return [
        Finding(skewed, "20 to 400 skewed pairs, correlated from -0.9 to 0.99", 400),
        Finding(tied, "200 pairs with many ties, and with the worst missing", 400),
    ]


def two_sample_error(bounds, new, old):
    """`bounds` is new sample by old. Each side has its distributions' means, and their chances."""
    lower, upper = np.moveaxis(np.array(bounds), 2, 0)
    return max(
        first @ wrong @ second
        for (now, first), (before, second) in itertools.product(
            zip(*new, strict=True), zip(*old, strict=True)
        )
        for wrong in (lower > now - before + 1e-12, upper < now - before - 1e-12)
    )


def unpaired_interval(spec, new, old, relative=False):
    return estimate_unpaired(spec, new, [old], relative=relative).metric.interval.ends


def unpaired_rates_audit():
    def error(n, m):
        new, old = ([Counts(k, size - k, 0) for k in range(size + 1)] for size in (n, m))
        bounds = [[unpaired_rates.difference_bounds(a, b, TAIL) for b in old] for a in new]
        rates = np.linspace(0, 1, 101)
        sides = ((rates, stats.binom.pmf(range(size + 1), size, rates[:, None])) for size in (n, m))
        return two_sample_error(bounds, *sides)

    def large(n, m, now, before):
        """For each old count, finds the least new one that makes the lower bound wrong."""

        def lower(x, y):
            sides = (values(np.arange(size) < k) for k, size in ((x, n), (y, m)))
            return unpaired_interval(RATE, *(Side(each, Design(TAIL)) for each in sides))[0]

        x, wrong = int(stats.binom.ppf(1e-6, n, now)), 3e-6  # for the counts that are skipped
        least, most = map(int, stats.binom.ppf([1e-6, 1 - 1e-6], m, before))
        for y in range(least, most + 1):
            while lower(x, y) <= now - before:
                x += 1
            wrong += stats.binom.pmf(y, m, before) * stats.binom.sf(x - 1, n, now)
        return wrong

    exact = max(itertools.starmap(error, [(1, 1), (2, 40), (17, 17)]))
    return [
        Finding(exact, "every outcome of 1 against 1, 2 against 40 and 17 against 17"),
        Finding(large(3000, 800, 0.9, 0.97), "every outcome of 3,000 at 90% against 800 at 97%"),
    ]


def unpaired_means_audit():
    def error(*shapes):
        samples, sides = [], []
        for points, n in shapes:
            splits, shares, chances = three_valued_samples(n, 12)
            drawn = (np.repeat(points, each) for each in splits)
            samples.append([unpaired.Sample(n, cache(Gaffke(x, x, (0, 1)).bounds)) for x in drawn])
            sides.append((shares @ points, chances))
        bounds = [[unpaired.difference_bounds(a, b, TAIL) for b in samples[1]] for a in samples[0]]
        return two_sample_error(bounds, *sides)

    def grouped(rng):
        # A group's cases and replicates stand or fall together, and the large groups are good.
        passes = rng.random(60) < 0.7
        groups = np.repeat(np.arange(60), 1 + 5 * passes)
        new = values(np.repeat(passes[groups, None], 2, axis=1), groups)
        old = values(rng.random(150) < 0.8)
        design = Design(TAIL, replicated=True, grouped=True)
        return unpaired_interval(RATE, Side(new, design), Side(old, Design(TAIL)))

    even, skewed = np.array([0, 0.5, 1]), np.array([0, 0.02, 1])
    exact = max(error((even, 7), (skewed, 7)), error((skewed, 1), (even, 9)))
    return [
        Finding(exact, "every sample of 7 against 7, and 1 against 9, from three values"),
        Finding(simulated(grouped, -0.1, 400), "60 uneven groups against 150 cases", 400),
    ]


def unpaired_quantiles_audit():
    def error(n, m, q, relative, shape=np.exp, missing=0.0):
        """The candidate is a fifth slower, and more spread out."""
        spec = Quantile(id="m", source="latency_ms", quantile=q).spec({})

        def interval(rng):
            new, old = rng.normal(size=n), rng.normal(size=m)
            new = np.where(new > stats.norm.isf(missing), np.nan, 1.2 * shape(1.5 * new))
            sides = (Side(values(each, spec=spec), Design(TAIL)) for each in (new, shape(old)))
            return unpaired_interval(spec, *sides, relative)

        new, old = 1.2 * shape(1.5 * stats.norm.ppf(q)), shape(stats.norm.ppf(q))
        return simulated(interval, new / old - 1 if relative else new - old, 400)

    skewed = max(
        error(20, 400, 0.5, False), error(500, 500, 0.5, True), error(900, 200, 0.95, False)
    )
    tied = error(200, 200, 0.5, False, lambda z: np.ceil(2 * np.exp(z + 0.1)), missing=0.1)
    return [
        Finding(skewed, "20 to 900 skewed values in each run", 400),
        Finding(tied, "200 in each with many ties, and with the worst missing", 400),
    ]


def auc_audit(method):
    def error(positives, negatives, shift, spread):
        def interval(rng):
            auc = RocAuc(rng.normal(shift, spread, positives), rng.normal(0, 1, negatives))
            return getattr(auc, method if auc.variance else "hoeffding")(TAIL)

        return simulated(interval, stats.norm.cdf(shift / math.hypot(1, spread)), 1000)

    shapes = [(3, 200, 10, 10), (10, 200, 30, 30), (15, 15, 2, 1), (100, 100, 1, 1)]
    return [
        Finding(max(itertools.starmap(error, shapes)), "3 to 100 positives, uneven spreads", 1000)
    ]


def label_corrected_audit():
    def error(labelled, weight, false_pass, false_fail):
        def interval(rng):
            truth = rng.random(600) < 0.85
            verdicts = rng.random(600) < np.where(truth, 1 - false_fail, false_pass)
            return Corrected(truth[:labelled] * 1.0, verdicts * 1.0, weight).bounds(TAIL)

        return simulated(interval, 0.85, 400)

    judges = [(100, 1, 0.05, 0.05), (20, 1, 0.9, 0), (70, 0.5, 1, 1)]
    how = "20 to 100 labels; a good, a lenient and an always wrong judge"
    return [Finding(max(itertools.starmap(error, judges)), how, 400)]


def bounds_at_looks(plan, size, counts=slice(None)):
    """For each analysis, how many cases count, and the interval for each number of passes.

    `counts` picks the places in the order that count, as a slice or exclusions would.
    """
    schedule, counted = Schedule(size, None, plan), np.arange(size)[counts]
    ends, found = schedule.interim_analyses, []
    for number, end in enumerate([*ends, size], start=1):
        looks = Looks(np.arange(size), ends[:number], TAIL, {}) if plan.spends_exactly else None
        design = Design(TAIL * schedule.share(end), looks=looks if end < size else None)

        @cache
        def interval(passes, cases=counted[counted < end], design=design):
            sample = values(np.arange(len(cases)) < passes, cases)
            return estimate_metric(RATE, sample, design).metric.interval.ends

        if n := int((counted < end).sum()):
            found.append((n, interval))
    return found


def passing_counts(n, interval, rate):
    """Which numbers of passes have a lower bound above the rate."""
    least = bisect_left(range(n + 1), True, key=lambda passes: interval(passes)[0] > rate)
    return np.arange(n + 1) >= least


def crossing(stops, rate):
    """The chance of ever stopping, and the mean calls. Each stop is a size, and flags by count."""
    alive, seen, calls = np.ones(1), 0, 0
    for n, flags in sorted(stops, key=lambda stop: stop[0]):
        calls += alive.sum() * (n - seen)
        alive = np.convolve(alive, stats.binom.pmf(np.arange(n - seen + 1), n - seen, rate))
        alive, seen = alive * ~flags, n
    return 1 - alive.sum(), calls


def ever_above(looks, rate):
    """The chance that any lower bound is above the true rate, whatever stops the run."""
    return crossing([(n, passing_counts(n, each, rate)) for n, each in looks], rate)[0]


def exact_spending_audit():
    def every_rate(size, first, counts):
        """The error peaks just short of each bound that can occur, on either side."""
        *looks, _ = bounds_at_looks(EarlyStopping.new(0, first), size, counts)
        tables = [(n, np.array([each(k) for k in range(n + 1)]).T) for n, each in looks]
        lowers, uppers = np.concatenate([table for _, table in tables], axis=1)
        above = (
            crossing([(n, table[0] > rate) for n, table in tables], rate)[0]
            for rate in np.unique(lowers[lowers > 0]) - 1e-12
        )
        below = (
            crossing([(n, table[1] < rate) for n, table in tables], rate)[0]
            for rate in np.unique(uppers[uppers < 1]) + 1e-12
        )
        return max(*above, *below)

    uneven = np.random.default_rng(0).random(300) < 0.2
    small = max(every_rate(100, 25, slice(None)), every_rate(300, 3, uneven))
    *looks, _ = bounds_at_looks(EarlyStopping.new(0, 25), 2000)
    large = max(ever_above(looks, rate) for rate in (0.05, 0.5, 0.8, 0.8337, 0.95, 0.99))
    return [
        Finding(small, "every path and rate, on 100 cases and a slice of 300", limit=0.2 * TAIL),
        Finding(large, "every path through 2,000 cases, at six rates", limit=0.2 * TAIL),
    ]


def early_stopping_audit():
    """With the analysis of the whole suite. A pusher has a choice of two plans, so also both."""
    new, old, either = [], [], []
    for size in (60, 2000, 7000):
        plans = EarlyStopping.new(0, 25), EarlyStopping(seed=0, first_look=25)
        now, before = (bounds_at_looks(plan, size) for plan in plans)
        for rate in (0.05, 0.2, 0.5, 0.8, 0.95) if size < 7000 else (0.8,):
            for found, looks in ((new, now), (old, before), (either, now + before)):
                found.append(ever_above(looks, rate))
    return [
        Finding(max(new), "every path through 60, 2,000 and 7,000 cases"),
        Finding(max(old), "the same, under the plan of release 0.1.0"),
        Finding(max(either), "the same, under whichever of the two is luckier"),
    ]


def predicted_stop(verdicts, predictions, is_over):
    """As a run does, on cases in their order. Returns the calls, and the interval at the end."""
    size, sample = len(verdicts), values(verdicts)
    ends = sequential.interim_analyses(25, size)
    for end in ends:
        so_far = sample._replace(exclusion=(np.arange(size) >= end) * code_of(NOT_RUN))
        looks = Looks(np.arange(size), ends, TAIL, {})
        if is_over(*(bounds := looks.sample(so_far, predictions).bounds(TAIL))):
            return end, bounds
    passes, failures = (int((verdicts == each).sum()) for each in (1, 0))
    return size, Counts(passes, failures, size - passes - failures).bounds(0.8 * TAIL)


def predicted_rate_audit():
    def every_order(suite, tail):
        """With an analysis after each case. An error is a bound inside the whole suite's own."""
        size = len(suite)
        passes, n_predicted = map(sum, zip(*suite, strict=True))
        whole = clopper_pearson(passes, size, 0, 0.8 * tail)

        def bounds(path):
            passed, guesses = np.array(path, bool).T
            return predicted.Sample(passed, ~passed, guesses, n_predicted, size).bounds(tail)

        def wrong(path, left):
            lower, upper = bounds(path) if path else (0, 1)
            errs = np.array([lower > whole[0] + 1e-12, upper < whole[1] - 1e-12])
            if errs.any() or left.total() == 1:
                return errs
            rest = (n * wrong((*path, kind), left - Counter([kind])) for kind, n in left.items())
            return sum(rest) / left.total()

        return wrong((), Counter(suite)).max()

    def error(rate, predict, missing=0.0):
        def interval(rng):
            verdicts = (rng.random(300) < rate) * 1.0
            predictions = predict(rng, verdicts == 1)
            verdicts[(verdicts == 0) & (rng.random(300) < missing)] = np.nan
            return predicted_stop(verdicts, predictions, lambda a, b: not a <= rate <= b)[1]

        return simulated(interval, rate, 200)

    simulated_worst = max(
        error(0.8, lambda rng, passed: passed ^ (rng.random(300) < 0.03)),
        error(0.8, lambda rng, passed: passed | (rng.random(300) < 0.3), missing=0.3),
        error(0.5, lambda rng, passed: ~passed),
    )
    # Each case is a verdict and a prediction. At a smaller tail, so few cases would never err.
    foreseen, hidden_failure, hidden_pass = (1, 1), (0, 1), (1, 0)
    suites = (
        [foreseen] * 10 + [hidden_failure] * 4,
        [foreseen] * 11 + [hidden_pass] * 3,
        [foreseen] * 7 + [hidden_failure] * 3 + [hidden_pass],
    )
    exact = max(every_order(suite, 0.5) for suite in suites)
    return [
        Finding(exact, "every order of three suites of 11 to 14, at a = 50%", limit=0.2 * 0.5),
        Finding(simulated_worst, "300 cases; good, hopeful and always wrong predictions", 200),
    ]


def race(verdicts, alpha=2 * TAIL):
    """As a sweep does, on a row of verdicts for each variant. Returns those left, and the calls."""
    size, left = verdicts.shape[1], list(range(len(verdicts)))
    chance, calls, seen = alpha / (len(left) - 1), 0, 0
    for n in [*sequential.interim_analyses(25, size, racing.GROWTH, least_step=8), size]:
        calls, seen, so_far = calls + len(left) * (n - seen), n, verdicts[:, :n]
        pairs = itertools.permutations(left, 2)
        lost = {b for a, b in pairs if racing.is_shown_ahead(so_far[a] - so_far[b], chance)}
        if len(left := [each for each in left if each not in lost]) < 2:
            break
    return left, calls


def racing_audit():
    def error(variants, draw):
        rng = np.random.default_rng(0)
        return np.mean([0 not in race(draw(rng, (variants, 300)))[0] for _ in range(300)])

    def coins(rng, shape):
        return (rng.random(shape) < 0.5) * 1.0

    def rare_wins(rng, shape):
        """The first has the same mean as the others, but all of it from a few cases."""
        return np.vstack([rng.random((1, shape[1])) < 0.1, np.full(shape, 0.1)[1:]])

    def exactly(pairs=200, chance=2 * TAIL):
        """Every path of wins and losses between two equal variants, looked at after each."""
        alive, wrong = np.ones(1), 0
        for n in range(1, pairs + 1):
            alive = np.convolve(alive, [0.5, 0.5])
            samples = (np.repeat([1.0, -1.0], [wins, n - wins]) for wins in range(n // 2, n + 1))
            ahead = [False] * (n // 2) + [racing.is_shown_ahead(each, chance) for each in samples]
            wrong, alive = wrong + alive[ahead].sum(), alive * ~np.array(ahead)
        return wrong

    simulated_worst = max(error(4, coins), error(2, rare_wins))
    return [
        Finding(exactly(), "every path through 200 wins and losses of equals", limit=2 * TAIL),
        Finding(simulated_worst, "4 equal variants; a skewed score", 300, limit=2 * TAIL),
    ]


def drift_audit():
    def ever_alarms(rng):
        detector = Detector()
        for _ in range(60):
            detector = detector.after((rng.random(200) < 0.85).astype(float), 0.85)
            if detector.alarms(TAIL):
                return True
        return False

    rng = np.random.default_rng(0)
    error = np.mean([ever_alarms(rng) for _ in range(500)])
    return [Finding(error, "60 nights of 200 cases, exactly at the floor", 500)]


def cache_audit():
    def error(size, passes, floor):
        """For each number of passes that could have turned: no draw sees one, yet it matters."""
        look = StoredRun([1] * passes + [0] * (size - passes), min=floor)
        drawn = look.values[to_ask_again(look, np.arange(size)).positions]

        def state(count):
            lower, upper = clopper_pearson(count, size, 0, TAIL)
            return (lower >= floor) * 1 - (upper < floor)

        worst = 0
        for verdict, cases, way in ((1, passes, -1), (0, size - passes, 1)):
            turned = [n for n in range(cases + 1) if state(passes + way * n) != state(passes)]
            unseen = stats.hypergeom.pmf(0, cases, turned, (drawn == verdict).sum())
            worst += max(unseen, default=0)
        return worst

    suites = [
        (30, 30),
        (240, 228),
        (240, 190),
        (240, 100),
        (2000, 1800),
        (2000, 1700),
        (2000, 1590),
    ]
    worst = max(error(size, passes, 0.8) for size, passes in suites)
    return [Finding(worst, "every change to 30, 240 and 2,000 stored cases", limit=MISS_CHANCE)]


def chance_of_change(worse, better, test=Moves, most=MOST_PROBES):
    """Every path through the rounds, for cases that get worse and better at these rates."""
    rounds = itertools.product(range(ROUND + 1), repeat=2)
    steps = {
        (w, b): stats.multinomial.pmf(
            [w, b, ROUND - w - b], ROUND, [worse, better, 1 - worse - better]
        )
        for w, b in rounds
        if w + b <= ROUND
    }
    going, changed = {test(): 1}, 0
    while going:
        after = Counter()
        for (moves, chance), ((w, b), step) in itertools.product(going.items(), steps.items()):
            after[test(moves.asked + ROUND, moves.worse + w, moves.better + b)] += chance * step
        going = {m: p for m, p in after.items() if m.asked < most and not m.are_few()}
        changed += sum(p for m, p in after.items() if m not in going and m.show_change())
    return changed


def spot_check_audit():
    false_change = max(chance_of_change(p * (1 - p), p * (1 - p)) for p in (0.05, 0.2, 0.5))
    missed = 1 - min(chance_of_change(0.45, 0), chance_of_change(0.475, 0.025))
    return [
        Finding(false_change, "an unchanged system, wrong on 5% to 50% at random", limit=0.01),
        Finding(missed, "a fall from 95% to 50%", limit=0.01),
    ]


def resume_check_audit():
    def chance(was, now):
        return chance_of_change(was * (1 - now), (1 - was) * now, ResumeMoves, resume_probes(170))

    unchanged = max(chance(rate, rate) for rate in (0.97, 0.9, 0.8, 0.5))
    return [
        Finding(unchanged, "an unchanged system, wrong on 3% to 50% at random", limit=0.05),
        Finding(1 - chance(0.97, 0.78), "a fall from 97% to 78%, with 170 stored", limit=0.03),
    ]


class StoredRun:
    """As much of an Analysis as the cache check reads, for one rule on these verdicts."""

    pairing = None

    def __init__(self, verdicts, **bar):
        self.values, size = np.array(verdicts), len(verdicts)
        stored, design = values(verdicts), Design(TAIL)
        policy = Policy(rules=[{"id": "r", "metric": "m", **bar}])
        self.frame = SimpleNamespace(values=lambda _: stored, group=np.arange(size), design=design)
        row = SimpleNamespace(min_slice_support=0)
        self.run = SimpleNamespace(policy=policy, specs={"m": RATE}, row=row)
        self.by_rule = {"r": estimate_metric(RATE, stored, design)}
        self.samples_for = lambda rule: [np.arange(size)]
        self.unpaired_for = lambda rule: None


METHODS = {
    methods.CLOPPER_PEARSON: clopper_pearson_audit,
    methods.EXACT_SPENDING: exact_spending_audit,
    methods.PREDICTED_RATE: predicted_rate_audit,
    methods.GAFFKE: gaffke_audit,
    methods.GAFFKE_GROUPED: grouped_audit,
    methods.GAFFKE_PAIRED: paired_audit,
    methods.ORDER_STATISTICS: order_statistics_audit,
    methods.PAIRED_QUANTILES: paired_quantiles_audit,
    methods.UNPAIRED_RATES: unpaired_rates_audit,
    methods.UNPAIRED_MEANS: unpaired_means_audit,
    methods.UNPAIRED_QUANTILES: unpaired_quantiles_audit,
    methods.HOEFFDING_AUC: lambda: auc_audit("hoeffding"),
    methods.LABEL_CORRECTED: label_corrected_audit,
}
PROCEDURES = {
    "Early stopping": early_stopping_audit,
    "Racing variants": racing_audit,
    "Drift alarm": drift_audit,
    "Cache check": cache_audit,
    "Spot check": spot_check_audit,
    "Resume check": resume_check_audit,
}
APPROXIMATE = {methods.DELONG_LOGIT: lambda: auc_audit("delong")}
