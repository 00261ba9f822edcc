"""Single cases of a run, for `inspect`."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from operator import itemgetter
from typing import NamedTuple, Self

from oloproof_core.errors import ConfigError
from oloproof_core.jsondata import Json, readable
from oloproof_core.reports.blocks import Notes, Toned, View, printable
from oloproof_core.reports.wording import counted
from oloproof_core.runs.stored import Run
from oloproof_core.store import executions, failures, judgments, suites

_TIMING = ("status", "cause", "detail", "attempts", "latency_ms", "digest")
_USAGE = ("input_tokens", "output_tokens", "model")
_CASES_AT_ONCE = 500


class Selection(NamedTuple):
    run: Run
    positions: Sequence[int]
    n_failing: int | None = None

    @classmethod
    def of(cls, run: Run, case_id: str) -> Self:
        position = suites.position_of(run.store, run.row.suite, printable(case_id))
        if position is None:
            raise ConfigError(f"The run {run.id} has no case {case_id!r}.")
        return cls(run, [position])

    @classmethod
    def failures(cls, run: Run, limit: int) -> Self:
        positions = failures.positions(run.store, run.row)
        return cls(run, positions[:limit], len(positions))

    def document(self) -> dict[str, Json]:
        cases = sorted(case_documents(self.run, self.positions), key=itemgetter("case_id"))
        count = {} if self.n_failing is None else {"n_failing": self.n_failing}
        return {"run_id": self.run.id, **count, "cases": cases}

    def view(self) -> View:
        brief, replicated = self.n_failing is not None, self.run.row.replicates > 1
        blocks = [_describe(case, replicated, brief) for case in self.document()["cases"]]
        summary = []
        if self.n_failing is not None:
            summary.append(f"{counted(self.n_failing, 'case')} failed a check or had an error.")
            if self.n_failing > len(self.positions):
                summary.append(f"These are the first {len(self.positions):,}; --limit shows more.")
        elif not blocks:
            summary.append("The run stopped before this case finished.")
        return View(Toned(self.run.id, "plain"), summary, blocks)


def case_documents(run: Run, positions: Sequence[int]) -> Iterator[dict[str, Json]]:
    """One for each replicate that was executed."""
    for start in range(0, len(positions), _CASES_AT_ONCE):
        yield from _documents(run, positions[start : start + _CASES_AT_ONCE])


def _documents(run: Run, positions: Sequence[int]) -> Iterator[dict[str, Json]]:
    is_rate = {criterion.id: criterion.is_rate for criterion in run.criteria}
    details = {
        (row.position, row.replicate): row._mapping
        for row in executions.details(run.store, run.row, positions)
    }
    verdicts: dict[tuple[int, int], dict[str, Json]] = defaultdict(dict)
    for row in judgments.of_cases(run.store, run.row, positions):
        value = bool(row.value) if is_rate[row.criterion] and row.value is not None else row.value
        verdict = {"value": value, "reason": row.reason, "detail": row.detail}
        verdicts[row.position, row.replicate][row.criterion] = verdict
    for page in executions.evidence(run.store, run.row, positions):
        for each in page:
            detail = details[each[:2]]
            yield {
                "case_id": each.case_id,
                "replicate": each.replicate + 1,
                "input": json.loads(each.input),
                "expected": json.loads(each.expected),
                "metadata": json.loads(each.meta),
                "output": json.loads(each.output or "null"),
                "artifacts": json.loads(each.artifacts or "{}"),
                "usage": {name: detail[name] for name in _USAGE if detail[name] is not None},
                "reused": detail["source_run_id"] != run.id,
                **{name: detail[name] for name in _TIMING},
                "judgments": verdicts[each[:2]],
            }


def _describe(case: dict[str, Json], replicated: bool, brief: bool) -> Notes:
    shown = ["input", "expected", "output", *([] if brief else ["metadata", "artifacts", "usage"])]
    lines = [f"{name}: {readable(case[name])}" for name in shown if case[name] not in (None, {})]
    if case["cause"]:
        lines.append(f"{case['status']}, {case['cause']}: {case['detail']}")
    for criterion, verdict in case["judgments"].items():
        if not (brief and verdict["value"] is True):
            lines.append(f"{criterion}: {verdict_in_words(**verdict)}")
    if brief:
        lines = [line if len(line) <= 300 else f"{line[:300]}…" for line in lines]
    elif case["latency_ms"] is not None:
        origin = "reused from an earlier run" if case["reused"] else f"attempt {case['attempts']}"
        lines.append(f"latency: {case['latency_ms']:,.0f} ms ({origin})")
    replicate = f", replicate {case['replicate']}" if replicated else ""
    return Notes(f"{case['case_id']}{replicate}", lines)


def verdict_in_words(value: float | None, reason: str | None, detail: str | None) -> str:
    word = "no verdict" if value is None else f"{value:g}"
    if isinstance(value, bool):
        word = "passed" if value else "FAILED"
    why = ": ".join(filter(None, [reason, detail]))
    return f"{word} ({why})" if why else word
