"""Everything that a push of one run would send."""

from collections.abc import Iterator
from itertools import chain

from oloproof_core.errors import ConfigError
from oloproof_core.gate.result import as_decided
from oloproof_core.jsondata import Json, encode
from oloproof_core.push import fields
from oloproof_core.push.protocol import Parts, cut
from oloproof_core.push.redaction import Record, Redactor
from oloproof_core.push.setup import project_key
from oloproof_core.results import Result
from oloproof_core.store import dumps
from oloproof_core.store.run import Run
from oloproof_core.vocabulary import RunStatus


class PushDocuments:
    def __init__(self, run: Run, redactor: Redactor | None = None) -> None:
        self._run = Run.load(run.store, run.id)  # reloaded, to get its final status
        if self._run.row.status == RunStatus.RUNNING:
            raise ConfigError("A run is pushed once it has been gated.")
        self._redactor = redactor or Redactor(run.egress, project_key(run.store, run.row.project))
        self.withheld = self._redactor.withheld
        self.parts = Parts()
        cases = map(self._redactor.case, dumps.cases(run.store, run.row.suite))
        self.manifest = encode(
            {
                "format": 1,
                "run": self._header(),
                "suite_parts": self.parts.add(cut("cases", cases)),
                "evidence_parts": self.parts.add(self._evidence()),
            }
        ).encode()
        labels = dumps.labels(run.store, run.row)
        self.closing = encode(
            {"labels": [self._redactor.record(fields.LABEL, each) for each in labels]}
        ).encode()

    def close(self) -> None:
        self.parts.close()

    def bodies(self) -> Iterator[bytes]:
        """Yield the body of each request, in the order in which they are sent."""
        return chain([self.manifest], map(self.parts.__getitem__, self.parts), [self.closing])

    def _evidence(self) -> Iterator[bytes]:
        run, redactor = self._run, self._redactor
        yield from cut("executions", map(redactor.execution, dumps.executions(run.store, run.row)))
        explains = {spec.id: (spec.explains_with, *spec.also_quotes) for spec in run.criteria}
        verdicts = dumps.judgments(run.store, run.row)
        yield from cut(
            "judgments", (redactor.judgment(v, explains[v["criterion"]]) for v in verdicts)
        )

    def _header(self) -> Record:
        row, part = self._run.row, self._redactor.part
        inner = {
            "criteria": [part(fields.SPEC, each) for each in row.criteria],
            "declared_metrics": [part(fields.SPEC, each) for each in row.declared_metrics],
            "stop": row.stop and part(fields.STOP, row.stop),
            "early_stopping": row.early_stopping
            and {name: each for name, each in row.early_stopping.items() if name != "predictions"},
            "result": self._reported_result(as_decided(self._run)),
        }
        # Sorted, so that the same run always gives the same manifest, byte for byte.
        values = dict(sorted((row.model_dump() | inner).items()))
        duplicates = self._run.suite.duplicates
        header = part(fields.RUN, values) | {"withheld": self.withheld}
        if row.overrides:  # their values are the system's settings, but their paths are always sent
            header["overrides"] = as_decided(self._run).for_egress(self._run.egress).overrides
        return header | {"duplicates": duplicates} if duplicates else header

    def _reported_result(self, result: Result) -> Record:
        """Build the reported result. Tiny slices are left out, as they could identify cases."""
        support = self._run.row.min_slice_support
        tiny = {(each.id, each.scope) for each in result.slices if each.n_observed < support}
        document = result.for_egress(self._run.egress).model_dump(mode="json")

        def open_part(classes: fields.Fields, values: dict[str, Json]) -> Record:
            return {key: value for key, value in values.items() if classes.get(key) == fields.OPEN}

        for decision in document["decisions"]:
            if (decision["metric"], decision["scope"]) in tiny:
                decision |= {"estimate": None, "interval": None}
        slices = (each for each in document["slices"] if (each["id"], each["scope"]) not in tiny)
        return open_part(fields.RESULT, document) | {
            "decisions": [open_part(fields.DECISION, each) for each in document["decisions"]],
            "metrics": [open_part(fields.METRIC, each) for each in document["metrics"]],
            "slices": [open_part(fields.METRIC, each) for each in slices],
        }
