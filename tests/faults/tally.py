"""What many trials add up to."""

from collections import Counter, defaultdict
from typing import NamedTuple

from scipy.stats import binom

from tests.faults.trials import CONFIDENCE, BadSystem

_ERROR = (1 - CONFIDENCE) / 2
# For a build, the chance that any run passes: each retry may be taken for a changed system, at most
# once in a hundred, and be measured afresh. Otherwise that for one run, with the cache check's.
_PROMISED = {True: _ERROR * (1 + 0.01 * (BadSystem.runs - 1)), False: _ERROR + 0.001}
_BY_CHANCE = 0.0001  # that a sound product exceeds the most that one row allows


class Played(NamedTuple):
    seed: int
    traits: list[str]
    faults: list[str]
    exited_0: bool | None
    cpu_s: float
    failure: str | None


class WrongPasses(NamedTuple):
    setting: str
    trials: int
    passes: int
    promised: float

    @property
    def most(self):
        return int(binom.isf(_BY_CHANCE, self.trials, self.promised))


def wrong_passes(played):
    """Each trial gives one outcome, so the outcomes in a row are independent."""
    outcomes = defaultdict(list)
    for each in (each for each in played if each.exited_0 is not None):
        is_build = "build version" in each.traits
        whole = "any run of a build" if is_build else "the last run, with no build version"
        stopping = "early stopping" if "early stopping" in each.traits else "whole suite"
        for setting in whole, f"{whole}, {stopping}, {'faults' if each.faults else 'no faults'}":
            outcomes[setting, _PROMISED[is_build]].append(each.exited_0)
    return [
        WrongPasses(setting, len(found), sum(found), promised)
        for (setting, promised), found in sorted(outcomes.items())
    ]


def lines(played):
    for title, names_of in [
        ("Fault", lambda each: each.faults),
        ("Trial", lambda each: each.traits),
    ]:
        yield f"\n{title:<30}{'Times':>7}{'Failed':>8}{'CPU s a seed':>14}"
        for name, times in Counter(n for each in played for n in names_of(each)).most_common():
            those = [each for each in played if name in names_of(each)]
            failed, cpu_s = sum(bool(each.failure) for each in those), sum(e.cpu_s for e in those)
            yield f"{name:<30}{times:>7}{failed:>8}{cpu_s / len(those):>14.1f}"
    yield f"\n{'Exit 0 of a bad system':<64}{'Trials':>7}{'Passed':>8}{'Promised':>10}{'Most':>6}"
    for row in wrong_passes(played):
        yield f"{row.setting:<64}{row.trials:>7}{row.passes:>8}{row.promised:>10.1%}{row.most:>6}"
