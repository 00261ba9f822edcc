"""What a sweep found, as a table of its variants."""

import re
from collections import Counter
from collections.abc import Callable, Iterator

from oloproof_core.config.overrides import as_options
from oloproof_core.jsondata import as_text
from oloproof_core.reports.blocks import Cell, Notes, Table, Toned, View
from oloproof_core.reports.wording import counted, dollars, number, span
from oloproof_core.results import Metric, Sweep, Variant
from oloproof_core.vocabulary import WITHHELD, DecisionState

_LONGEST_VALUE = 40
_RULE_WORDS = {DecisionState.PASS: "pass", DecisionState.FAIL: "fail"}


def leaderboard(sweep: Sweep) -> View:
    labels = _labels(sweep)
    has_cost = any(each.cost.estimate is not None for each in sweep.variants)
    has_rules = any(each.decisions for each in sweep.variants)
    columns: dict[str, Callable[[Variant], Cell]] = {
        "Variant": lambda each: f"{each.number}: {labels[each.number]}",
        "Standing": lambda each: _standing(sweep, each),
        sweep.by: lambda each: _with_interval(each.quality),
        **({"Median $ a case": lambda each: _with_interval(each.cost)} if has_cost else {}),
        "Median ms": lambda each: _with_interval(each.latency),
        "Cases": _cases,
        **({"Rules": _rules} if has_rules else {}),
        "Run": lambda each: each.run_id,
    }
    rows = [[cell(each) for cell in columns.values()] for each in sweep.variants]
    blocks = [Notes("Notes", list(_notes(sweep))), Notes("Next", list(_next_steps(sweep)))]
    table = Table("Leaderboard", list(columns), rows)
    headline = _headline(sweep, labels[sweep.variants[0].number])
    return View(headline, list(_summary(sweep)), [table, *(b for b in blocks if b.lines)])


def _headline(sweep: Sweep, leader: str) -> Toned:
    tied = sum(each.tied_with_best for each in sweep.variants)
    if sweep.exit_code:
        stopped = counted(sum(bool(each.stop) for each in sweep.variants), "variant")
        return Toned(f"The sweep is partial: {stopped} did not finish", "unsure")
    if tied > 1:
        return Toned(f"{tied} variants are tied on {sweep.by}, led by {leader}", "plain")
    return Toned(f"The best on {sweep.by} is {leader}", "plain")


def _summary(sweep: Sweep) -> Iterator[str]:
    paths = " and ".join(sweep.variants[0].settings)
    yield f"{counted(len(sweep.variants), 'variant')} of {paths}, in {sweep.project}"
    spent = sum(each.spending.usd for each in sweep.variants)
    cost = f", for {dollars(spent)}" if spent else ""
    yield f"{sweep.sweep_id}: {sweep.calls:,} of the full matrix's {sweep.full_calls:,} calls{cost}"
    yield f"All the intervals hold together, with {sweep.confidence_level * 100:g}% confidence."


def _labels(sweep: Sweep) -> dict[int, str]:
    """A name for each variant, by its number."""
    columns = [_value_names(sweep, path) for path in sweep.variants[0].settings]
    rows = zip(sweep.variants, *columns, strict=True)
    return {variant.number: ", ".join(names) for variant, *names in rows}


def _value_names(sweep: Sweep, path: str) -> list[str]:
    """Each variant's value in short, or its position if that would not tell it from another."""
    texts = _shortened([" ".join(as_text(each.settings[path]).split()) for each in sweep.variants])
    positions = [each.positions.get(path, each.number) for each in sweep.variants]
    sharing = Counter(text for text, _ in set(zip(texts, positions, strict=True)))
    return [
        f"value {position}" if text == WITHHELD or sharing[text] > 1 else text
        for text, position in zip(texts, positions, strict=True)
    ]


def _shortened(texts: list[str]) -> list[str]:
    """Long prompts often begin alike, so they are shown from the word at which they differ."""
    is_long = max(map(len, texts)) > _LONGEST_VALUE
    words = re.split("(?<=[ /,])", texts[0])[:-1] if is_long else []
    alike = ""
    for word in words:
        if not all(text.startswith(word, len(alike)) for text in texts):
            break
        alike += word
    texts = ["…" * bool(alike) + text.removeprefix(alike) for text in texts]
    return [t if len(t) <= _LONGEST_VALUE else f"{t[:_LONGEST_VALUE]}…" for t in texts]


def _standing(sweep: Sweep, variant: Variant) -> Toned:
    if variant.beaten_by:
        return Toned(f"worse than {variant.beaten_by}", "bad")
    if variant.stop:
        return Toned("stopped", "unsure")
    is_alone = sum(each.tied_with_best for each in sweep.variants) == 1
    return Toned("best" if is_alone else "tied", "good")


def _with_interval(metric: Metric) -> str:
    estimate = number(metric.estimate, metric.is_rate)
    interval = metric.interval
    if metric.estimate is None or not interval or (interval.lower, interval.upper) == (None, None):
        return estimate
    return f"{estimate} ({span(interval, metric.is_rate)})"


def _cases(variant: Variant) -> str:
    missing = variant.n_cases and variant.quality.n_missing
    return f"{variant.n_cases:,}" + (f", {missing:,} missing" if missing else "")


def _rules(variant: Variant) -> str:
    words = Counter(_RULE_WORDS.get(each.state, "undecided") for each in variant.decisions)
    return ", ".join(f"{count} {word}" for word, count in words.items())


def _notes(sweep: Sweep) -> Iterator[str]:
    stopped: dict[str, list[str]] = {}
    for each in sorted(sweep.variants, key=lambda variant: variant.number):
        if each.stop:
            why = " ".join(filter(None, [each.stop.message, each.stop.detail]))
            stopped.setdefault(why, []).append(str(each.number))
    for why, numbers in stopped.items():
        yield f"Variant{'s' * (len(numbers) > 1)} {', '.join(numbers)}: {why}"
    if any(WITHHELD in each.settings.values() for each in sweep.variants):
        yield "A withheld value is named by its place in its list under `matrix`."
    if any(each.n_cases and each.quality.n_missing for each in sweep.variants):
        yield "An estimate leaves missing cases out, but the ranking counts them as the worst."
    if sweep.variants[0].quality.no_method:
        yield f"{sweep.by} has no interval, so no variant can be shown to be worse."
    for criterion in dict.fromkeys(sweep.variants[0].quality.doubts.values()):
        yield f"The ranking rests on {criterion}, which could not decide a release as it stands."


def _next_steps(sweep: Sweep) -> Iterator[str]:
    if sweep.exit_code:
        yield "Mend what stopped it, and run the sweep again. Its answers are reused."
        return
    leader = sweep.variants[0]
    if failed := [each.rule_id for each in leader.decisions if each.state is DecisionState.FAIL]:
        yield f"The leader fails {', '.join(failed)}: `oloproof inspect {leader.run_id} --failures`"
    elif all(each != WITHHELD and len(as_text(each)) < 200 for each in leader.settings.values()):
        settings = as_options(sweep.overrides | leader.settings)
        yield f"A sweep decides no release. Gate the leader: `oloproof run{settings}`"
    else:
        yield (
            f"A sweep decides no release. Put the settings of variant {leader.number} in "
            f"oloproof.yaml, and gate it: `oloproof run{as_options(sweep.overrides)}`"
        )
